package laneres

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// Work says how demanding a request is, which sets the order of the lanes. The
// caller judges it: the package never reads a prompt.
type Work uint8

// The kinds of work.
const (
	Open    Work = iota // needs the best lane: higher quality first, then paid before free
	Bounded             // any lane will do: free first, then local, then the lower price
)

var works = enum[Work]{"work", []string{"open", "bounded"}}

// A Request is one piece of work, and what the caller knows right now. The zero
// value can elect only a lane that is local, free and keyless. Its functions
// are called on the caller's goroutine, and never under a lock.
type Request struct {
	Role Role
	Work Work
	// Tokens is the least payload that the work needs: its whole size, unless
	// it can be cut into parts. Serve requires it.
	Tokens int
	// Output is how many tokens the reply needs, and becomes the budget's
	// reserve. A lane with a smaller Reserve is refused. 0: the lane's Reserve.
	Output     int
	Needs      []Feature // features that the lane must have
	MinQuality int       // a weaker lane is refused

	Configured    func(ID) bool                     // the lanes in play; nil: all. See Only
	Consent       Consent                           // zero: not asked, so not granted
	Scope         string                            // what a GrantedFor consent must match
	Policy        func(context.Context, Lane) error // a veto, such as a spend cap; nil: none
	Credentials   Credentials                       // nil: every key is absent
	Constructible func(ID) bool                     // can the lane's client be built? nil: yes
	Health        func(ID) Health                   // nil: nothing is known
	Board         *Board                            // what earlier turns showed; nil: nothing

	Prefer   []ID             // tried first, in this order; admits no lane
	Affinity string           // spreads load over weighted equals; one key keeps one lane
	Now      func() time.Time // nil: time.Now

	// The rest apply to Serve only.

	Timeout     time.Duration // the longest a call may take to return or Commit; 0: no limit
	Idle        time.Duration // the longest silence after a Commit; 0: no limit
	Patience    time.Duration // the longest a turn waits between calls, in all; 0: 5 s; negative: never
	MaxAttempts int           // the most calls in a turn; 0: 8
}

// Only returns a function, for Request.Configured or Request.Constructible,
// that admits the given lanes. Only() admits none.
func Only(ids ...ID) func(ID) bool {
	admitted := setOf(ids)
	return func(id ID) bool { return admitted[id] }
}

func (q *Request) check() error {
	switch {
	case q.Tokens < 0:
		return errNegative("Tokens")
	case q.Output < 0:
		return errNegative("Output")
	case q.MinQuality < 0:
		return errNegative("MinQuality")
	case q.Timeout < 0:
		return errNegative("Timeout")
	case q.Idle < 0:
		return errNegative("Idle")
	case q.MaxAttempts < 0:
		return errNegative("MaxAttempts")
	case q.Work > Bounded:
		return fmt.Errorf("laneres: Request.Work is %d, which is neither Open nor Bounded", uint8(q.Work))
	}
	return nil
}

func errNegative(field string) error {
	return errors.New("laneres: Request." + field + " must not be negative")
}

// Health is what the caller knows about a lane. The zero value means that
// nothing is known, which passes the gate.
type Health struct {
	ready, down bool
	cause       Cause
	detail      string
	until       time.Time
}

// Ready says that a lane is known to work. A [Report] shows the detail, with
// anything that looks like a key masked.
func Ready(detail string) Health { return Health{ready: true, detail: excerpt(detail)} }

// Down says that a lane cannot serve before the instant until. With the zero
// time, it is down for as long as the caller says so.
func Down(cause Cause, until time.Time) Health {
	if !causes.valid(cause) {
		cause = 0
	}
	return Health{down: true, cause: cause, until: until}
}

// String describes the health in one line.
func (h Health) String() string {
	switch {
	case h.detail != "":
		return "ready: " + h.detail
	case h.ready:
		return "ready"
	case !h.down:
		return "unknown"
	case h.until.IsZero():
		return "down (" + h.cause.String() + ")"
	}
	return "down (" + h.cause.String() + ") until " + timestamp(h.until)
}

// timestamp formats t for people and programs alike, and the zero time as "".
func timestamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339Nano)
}

// sooner returns the earlier of two times, where the zero time means never.
func sooner(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
