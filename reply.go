package laneres

import (
	"bytes"
	"cmp"
	"errors"
	"strings"

	"example.com/laneres/internal/scan"
)

// CheckReply reads a provider's reply. It returns nil for a success, and
// otherwise a *[Failure] with the cause, any wait that was asked for, and the
// figures of an overflow where they are beyond doubt.
//
// The body may be JSON, server-sent events, NDJSON or plain text, and header
// may be nil. An error inside a 200 is found, so hand it each event of a stream,
// with status 200: a success costs no allocation. Only an error's own fields
// are read, never a success's content or an echo of the request.
func CheckReply(status int, header map[string][]string, body []byte) error {
	success := status/100 == 2
	if success && !mayHoldError(body) {
		return nil
	}
	body = bytes.TrimPrefix(body, []byte(scan.ByteOrderMark))
	document, found := errorDocument(body, success)
	if !found {
		return nil
	}
	var c complaint
	c.read(document, 0)
	c.addCode(headerValue(header, "X-Amzn-ErrorType"))

	f := &Failure{Status: status}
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
	if len(c.messages) > 0 {
		f.message = hide(errors.New(excerpt(strings.Join(c.messages, ": "))))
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
