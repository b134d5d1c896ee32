package laneres

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"example.com/laneres/internal/clock"
	"example.com/laneres/internal/enum"
	"example.com/laneres/internal/limit"
	"example.com/laneres/internal/safe"
)

// Work says how demanding a request is, which sets the order of the lanes. The
// caller judges it: the package never reads a prompt.
type Work uint8

// The kinds of work.
const (
	Open    Work = iota // needs the best lane: higher quality first, then paid before free
	Bounded             // any lane will do: free first, then local, then the lower price
)

var works = enum.New[Work]("work", []string{"open", "bounded"})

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
	Output int
	// MaxOutput is the most that the reply may take, such as a client's max_tokens.
	// It lowers the reserve and refuses no lane. With Output too, the reserve is as
	// much of it as fits. 0: no ceiling.
	MaxOutput  int
	Needs      []Feature // features that the lane must have
	MinQuality int       // a weaker lane is refused

	Configured    func(ID) bool                     // the lanes in play; nil: all. See Only
	Consent       Consent                           // zero: not asked, so not granted
	Scope         string                            // what a GrantedFor consent must match
	Policy        func(context.Context, Lane) error // a veto; nil: none
	Wallet        Wallet                            // a cap on spending; nil: none
	Credentials   Credentials                       // nil: every key is absent
	Constructible func(ID) bool                     // can the lane's client be built? nil: yes
	Health        func(ID) Health                   // nil: nothing is known
	Board         *Board                            // what other turns showed, and the limits in use; nil: nothing
	Account       func(Lane) string                 // names whose key is used on that lane; nil or "": the service's own

	Prefer   []ID             // tried first, in this order; admits no lane
	Affinity string           // requests with the same Affinity prefer the same of the weighted equals
	Now      func() time.Time // nil: time.Now

	// The rest apply to Serve only.

	Timeout     time.Duration // the longest a call may take to return, Commit or show Progress; 0: no limit
	Idle        time.Duration // the longest silence after a Commit; 0: no limit
	Patience    time.Duration // the longest a turn waits for lanes, in all; 0: 5 s; negative: never; a minute or more: a batch
	Linger      time.Duration // how long it waits for its best lane before it takes a later one, apart from Patience
	MaxAttempts int           // the most calls in a turn; 0: 64
}

// Only returns a function, for Request.Configured or Request.Constructible,
// that admits the given lanes. Only() admits none.
func Only(ids ...ID) func(ID) bool {
	admitted := make(map[ID]bool, len(ids))
	for _, id := range ids {
		admitted[id] = true
	}
	return func(id ID) bool { return admitted[id] }
}

func (q *Request) check() error {
	for i, n := range [...]int64{int64(q.Tokens), int64(q.Output), int64(q.MaxOutput), int64(q.MinQuality), int64(q.Timeout), int64(q.Idle), int64(q.Linger), int64(q.MaxAttempts)} {
		if n < 0 {
			return fmt.Errorf("laneres: Request.%s must not be negative", [...]string{"Tokens", "Output", "MaxOutput", "MinQuality", "Timeout", "Idle", "Linger", "MaxAttempts"}[i])
		}
	}
	if q.MaxOutput > 0 && q.MaxOutput < q.Output {
		return fmt.Errorf("laneres: Request.MaxOutput is %d, which is less than its Output of %d", q.MaxOutput, q.Output)
	}
	if q.Work > Bounded {
		return fmt.Errorf("laneres: Request.Work is %d, which is neither Open nor Bounded", uint8(q.Work))
	}
	return nil
}

func (q *Request) size() size { return size{q.Tokens, q.Output} }

func (q *Request) patience() time.Duration { return max(0, cmp.Or(q.Patience, 5*time.Second)) }

func (q *Request) account(lane *spec) string {
	if q.Account == nil {
		return ""
	}
	return q.Account(Lane{lane})
}

func (q *Request) need(lane *spec, tokens int) limit.Need {
	return lane.limits.Need(tokens, mint(lane, q).reserve, q.Patience >= time.Minute)
}

func (q *Request) clocks() clock.Instant { return clock.Read(q.Now) }

func (q *Request) now() time.Time { return q.clocks().Now }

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
func Ready(detail string) Health { return Health{ready: true, detail: safe.Excerpt(detail)} }

// Down says that a lane cannot serve before the instant until. With the zero
// time, it is down for as long as the caller says so.
func Down(cause Cause, until time.Time) Health {
	if !causes.Valid(cause) {
		cause = 0
	}
	return Health{down: true, cause: cause, until: until.Round(0)} // by the wall clock, which runs while the machine sleeps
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
	return "down (" + h.cause.String() + ") until " + safe.Timestamp(h.until)
}
