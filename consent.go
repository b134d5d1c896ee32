package laneres

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"example.com/laneres/internal/safe"
	"example.com/laneres/internal/scan"
)

// Consent is the user's instruction about spending and about work leaving the
// device. Every lane needs it, unless the lane is both local and free.
//
// The zero value means that the user has not been asked, and grants nothing.
// Consent is comparable, and its text form is stable, for programs to store.
type Consent struct {
	answer answer
	ends   bool
	scope  string
	end    time.Time // in UTC and without a monotonic reading, so that == works
}

type answer uint8

const (
	unasked answer = iota
	granted
	grantedForScope
	localOnly
)

// Granted returns consent to use any lane.
func Granted() Consent { return Consent{answer: granted} }

// GrantedFor returns consent for requests whose Scope is scope. An empty scope
// matches no request.
func GrantedFor(scope string) Consent { return Consent{answer: grantedForScope, scope: scope} }

// LocalOnly returns the instruction to use only lanes that are local and free.
func LocalOnly() Consent { return Consent{answer: localOnly} }

// Until returns a grant that has ended from the instant t on. It never extends
// a grant, and the zero time has passed. Anything but a grant is unchanged.
func (c Consent) Until(t time.Time) Consent {
	// The text form has four digits for the year.
	if last := time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC); t.After(last) {
		t = last
	} else if t.Before(time.Time{}) {
		t = time.Time{}
	}
	if (c.answer == granted || c.answer == grantedForScope) && (!c.ends || t.Before(c.end)) {
		c.ends, c.end = true, t.Round(0).UTC()
	}
	return c
}

// withoutConsent returns why the request has no consent for a lane now, or 0.
func (q *Request) withoutConsent(lane *spec) Reason {
	switch c := &q.Consent; {
	case !lane.needsConsent():
	case c.answer == localOnly:
		return KeptLocal
	case c.answer == unasked:
		return NoConsent
	case c.answer == grantedForScope && (c.scope == "" || c.scope != q.Scope):
		return OutOfScope
	case c.ends && !q.now().Before(c.end):
		return ConsentExpired
	}
	return 0
}

// String returns the text form: "unasked", "local-only", or "granted" with an
// optional scope and end, as in
//
//	granted for "book" until 2030-01-02T15:04:05Z
func (c Consent) String() string {
	text := "granted"
	switch c.answer {
	case unasked:
		return "unasked"
	case localOnly:
		return "local-only"
	case grantedForScope:
		text += " for " + strconv.Quote(c.scope)
	}
	if c.ends {
		text += " until " + c.end.Format(time.RFC3339Nano)
	}
	return text
}

// MarshalText returns the text form described at [Consent.String].
func (c Consent) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText reads the text form, ignoring white space around it and the
// case of its keywords. After an error, c grants nothing.
func (c *Consent) UnmarshalText(text []byte) error {
	parsed, ok := parseConsent(strings.TrimSpace(strings.TrimPrefix(string(text), scan.ByteOrderMark)))
	if !ok {
		*c = Consent{}
		return fmt.Errorf(`laneres: %s is not a consent (use unasked, local-only, or granted [for "SCOPE"] [until RFC-3339-TIME])`,
			safe.Quote(string(text)))
	}
	*c = parsed
	return nil
}

func parseConsent(text string) (c Consent, ok bool) {
	take := func(keyword string) bool {
		found := len(text) >= len(keyword) && strings.EqualFold(text[:len(keyword)], keyword)
		if found {
			text = text[len(keyword):]
		}
		return found
	}
	switch {
	case take("unasked"):
		return Consent{}, text == ""
	case take("local-only"):
		return LocalOnly(), text == ""
	case take("granted for "):
		quoted, err := strconv.QuotedPrefix(text)
		if err != nil || quoted[0] != '"' {
			return c, false
		}
		scope, _ := strconv.Unquote(quoted) // QuotedPrefix has checked it
		c, text = GrantedFor(scope), text[len(quoted):]
	case take("granted"):
		c = Granted()
	default:
		return c, false
	}
	if take(" until ") {
		end, err := time.Parse(time.RFC3339, strings.ToUpper(text))
		return c.Until(end), err == nil
	}
	return c, text == ""
}
