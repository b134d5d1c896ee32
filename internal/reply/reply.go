// Package reply reads providers' replies into plain values.
package reply

import (
	"bytes"
	"cmp"
	"strings"
	"time"

	"example.com/laneres/internal/scan"
)

// A Cause is why a call failed. The values are those of laneres.Cause.
type Cause uint8

// The causes.
const (
	Unreachable Cause = iota + 1
	Overloaded
	TooSlow
	RateLimited
	OutOfQuota
	Unauthorized
	ModelMissing
	TooLarge
	Declined
	Invalid
)

// An Error is what a reply says about its failure.
type Error struct {
	Cause      Cause
	RetryAfter time.Duration
	NoRetry    bool
	Overflow
	Message string // the provider's words, unmasked
	Note    string // our own, for a reply that says nothing
}

// An Overflow is the figures of a request that was too large.
type Overflow struct {
	Input, Window int
	AtLeast       bool // Input is only where the provider stopped counting
	InputOnly     bool // Window is a cap on the input alone
}

// Check returns the error in a reply, or in a part of a stream, or nil.
func Check(status int, header map[string][]string, body []byte) *Error {
	body = bytes.TrimPrefix(body, []byte(scan.ByteOrderMark))
	var r reading
	if r.take(body); !r.failed && status/100 == 2 {
		return nil
	}
	return r.explain(status, header, body)
}

// explain reads the document that failed, or else the whole body.
func (r *reading) explain(status int, header map[string][]string, body []byte) *Error {
	if r.failure != nil {
		body = r.failure
	}
	s := statement{sent: httpDate(headerValue(header, "Date"))}
	s.read(body, 0, false)
	s.addCode(headerValue(header, "X-Amzn-ErrorType"))
	if status < 400 || status >= 500 { // a gateway's, or a stream's
		status = cmp.Or(s.status, status)
	}
	text, codes := withoutEchoes(strings.Join(s.messages, "\n")), wordsOf(strings.Join(s.codes, "\n"))
	words := wordsOf(text) + codes[1:]

	e := &Error{Cause: causeOf(status, words), Message: strings.Join(s.messages, ": ")}
	switch {
	case r.stop == Declined || r.stop != 0 && len(s.messages) == 0 && e.Cause == Overloaded:
		e.Cause = r.stop
	case (status == 400 || status == 422) && e.Cause < TooLarge && hasAny(words, requestParts):
		e.Cause = causeOf(status, codes) // the message may quote any name, without quotes
	case e.Cause == TooLarge && status != 413 && !hasAny(words, tokenSigns) && hasAny(wordsOf(e.Message), shortFields):
		e.Cause = Invalid
	}
	e.NoRetry = strings.EqualFold(headerValue(header, "X-Should-Retry"), "false")
	e.RetryAfter = cmp.Or(headerWait(header, s.sent), s.wait, textWait(text, s.sent))
	if e.Cause == OutOfQuota || e.Cause == RateLimited {
		e.RetryAfter = cmp.Or(e.RetryAfter, s.reset, headerReset(header, s.sent))
	}
	if e.Cause == RateLimited && e.RetryAfter > time.Hour && hasAny(words, allowanceSigns) {
		e.Cause = OutOfQuota
	}
	if e.Cause != OutOfQuota {
		e.RetryAfter = min(e.RetryAfter, maxRetryAfter)
	}
	if e.Cause == TooLarge {
		if e.Input, e.Window = s.input, s.window; s.input == 0 || s.window == 0 {
			e.Overflow = figuresIn(text, words)
		}
	}
	return e
}

func headerValue(header map[string][]string, name string) string {
	for key, values := range header {
		if len(values) > 0 && strings.EqualFold(key, name) {
			return strings.TrimSpace(values[0])
		}
	}
	return ""
}
