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
	Cause         Cause
	RetryAfter    time.Duration
	Input, Window int
	Message       string // unmasked
}

// Check returns the error in a reply, or nil.
func Check(status int, header map[string][]string, body []byte) *Error {
	success := status/100 == 2
	if success && !mayHoldError(body) {
		return nil
	}
	body = bytes.TrimPrefix(body, []byte(scan.ByteOrderMark))
	document, found := errorDocument(body, success)
	if !found {
		return nil
	}
	var c statement
	c.read(document, 0)
	c.addCode(headerValue(header, "X-Amzn-ErrorType"))

	f := &Error{Message: strings.Join(c.messages, ": ")}
	if status < 400 || status >= 500 { // a gateway's, or a stream's
		status = cmp.Or(c.status, status)
	}
	text := withoutEchoes(strings.Join(c.messages, "\n"))
	words := wordsOf(text + "\n" + strings.Join(c.codes, "\n"))
	f.Cause = causeOf(status, words)
	f.RetryAfter = cmp.Or(headerWait(header), c.wait, textWait(text))
	if f.Cause == TooLarge {
		if f.Input, f.Window = c.input, c.window; c.input == 0 || c.window == 0 {
			f.Input, f.Window = figuresIn(text, words)
		}
	}
	return f
}

func headerValue(header map[string][]string, name string) string {
	for key, values := range header {
		if len(values) > 0 && strings.EqualFold(key, name) {
			return strings.TrimSpace(values[0])
		}
	}
	return ""
}
