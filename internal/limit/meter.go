// Package limit decides when a lane has room for a call, and whose turn it is.
// Time is passed in, and the caller does the locking and the waiting.
package limit

import (
	"fmt"
	"math"
	"time"
)

const (
	spreadFor   = 10 * time.Minute // after a 429
	maxReserved = 1000             // tokens of a reserve that a call counts
)

// Limits are what a lane declares. 0 is no limit.
type Limits struct{ RPM, TPM, Parallel int }

// A Need is one call's claim on a lane's limits.
type Need struct {
	Limits
	Tokens int
	Batch  bool // it can wait, so it is spread evenly
}

// Need returns the claim of a call with a payload of that size.
func (l Limits) Need(size, reserve int, batch bool) Need {
	return Need{l, l.count(size + min(reserve, maxReserved)), batch}
}

// Resized returns the same call's claim for another size of payload.
func (n Need) Resized(size, reserve int) Need { return n.Need(size, reserve, n.Batch) }

// count caps a call's tokens, so that no call is too large ever to be admitted.
func (l Limits) count(tokens int) int { return min(tokens, l.TPM, math.MaxInt32) }

// A Kind is one of the limits.
type Kind uint8

// The kinds. The zero Kind is none.
const (
	Calls Kind = iota + 1
	Tokens
	Slots
)

// Describe names one of the limits, with its figure.
func (l Limits) Describe(k Kind) string {
	return fmt.Sprintf("its limit is %d %s", [...]int{Calls: l.RPM, Tokens: l.TPM, Slots: l.Parallel}[k],
		[...]string{Calls: "calls a minute", Tokens: "tokens a minute", Slots: "calls at once"}[k])
}

// A Meter counts what one account sends to one lane. The zero value is ready.
//
// A call is counted from Take. Then it is either given back with Cancel, or it
// is started with Start and ended with End.
type Meter struct {
	InFlight int

	sent    []entry // the last minute's calls, oldest first
	expired int64   // entries dropped from the front of sent
	calls   int     // in sent, or taken and not started
	tokens  int64   // likewise

	callPace, tokenPace bucket
	spreadUntil         time.Time
}

type entry struct {
	until  time.Time
	tokens int
}

// An Entry identifies a started call.
type Entry int64

// Room returns the limit that has no room for the call, or 0, and the earliest
// time at which it may. For Slots that is now, since a call may end at any time.
func (m *Meter) Room(n Need, now time.Time) (full Kind, at time.Time) {
	m.expire(now)
	at = now
	wait := func(kind Kind, until time.Time) {
		if until.After(at) {
			full, at = kind, until
		}
	}
	if n.RPM > 0 {
		if over := m.calls + 1 - n.RPM; over > 0 {
			wait(Calls, m.expiry(over-1, now))
		}
		if n.Batch || now.Before(m.spreadUntil) {
			wait(Calls, m.callPace.room(1, n.RPM, now))
		}
	}
	if n.TPM > 0 {
		wait(Tokens, m.roomForTokens(n.Tokens, n.TPM, now))
		if n.Batch {
			wait(Tokens, m.tokenPace.room(n.Tokens, n.TPM, now))
		}
	}
	if full == 0 && n.Parallel > 0 && m.InFlight >= n.Parallel {
		full = Slots
	}
	return full, at
}

func (m *Meter) expire(now time.Time) {
	for len(m.sent) > 0 && !m.sent[0].until.After(now) {
		m.calls, m.tokens = m.calls-1, m.tokens-int64(m.sent[0].tokens)
		m.sent, m.expired = m.sent[1:], m.expired+1
	}
}

// expiry returns when the i'th oldest call stops counting.
func (m *Meter) expiry(i int, now time.Time) time.Time {
	if i >= len(m.sent) { // it has yet to start
		return now.Add(time.Minute)
	}
	return m.sent[i].until
}

func (m *Meter) roomForTokens(tokens, tpm int, now time.Time) time.Time {
	over := m.tokens + int64(tokens) - int64(tpm)
	if over <= 0 {
		return now
	}
	i := 0
	for ; i < len(m.sent); i++ {
		if over -= int64(m.sent[i].tokens); over <= 0 {
			break
		}
	}
	return m.expiry(i, now)
}

// Take counts a call for which there is Room.
func (m *Meter) Take(n Need, now time.Time) { m.add(n, 1, now) }

// Cancel gives back a call that was taken and never started.
func (m *Meter) Cancel(n Need, now time.Time) { m.add(n, -1, now) }

func (m *Meter) add(n Need, calls int, now time.Time) {
	m.InFlight += calls
	if n.metered() {
		m.calls, m.tokens = m.calls+calls, m.tokens+int64(calls*n.Tokens)
		m.callPace.add(calls, n.RPM, now)
		m.tokenPace.add(calls*n.Tokens, n.TPM, now)
	}
}

func (l Limits) metered() bool { return l.RPM > 0 || l.TPM > 0 }

// Start begins the minute for which a taken call counts.
func (m *Meter) Start(n Need, now time.Time) Entry {
	if !n.metered() {
		return -1
	}
	m.sent = append(m.sent, entry{now.Add(time.Minute), n.Tokens})
	return Entry(m.expired + int64(len(m.sent)) - 1)
}

// Recount makes a started call count that many tokens.
func (m *Meter) Recount(e Entry, l Limits, tokens int, now time.Time) {
	if i := int64(e) - m.expired; i >= 0 {
		more := l.count(tokens) - m.sent[i].tokens
		m.sent[i].tokens, m.tokens = m.sent[i].tokens+more, m.tokens+int64(more)
		m.tokenPace.add(more, l.TPM, now)
	}
}

// Grow raises a started call to a larger need, if the minute has room for that.
func (m *Meter) Grow(e Entry, n Need, now time.Time) bool {
	m.expire(now)
	i := int64(e) - m.expired
	if i < 0 { // a call that is over a minute old is no longer counted
		return true
	}
	fits := m.tokens+int64(n.Tokens-m.sent[i].tokens) <= int64(n.TPM)
	if fits {
		m.Recount(e, n.Limits, n.Tokens, now)
	}
	return fits
}

// End frees a started call's slot.
func (m *Meter) End() { m.InFlight-- }

// Throttled notes a 429: the provider counts by less than a minute, and has
// nothing left of this second.
func (m *Meter) Throttled(now time.Time) {
	m.spreadUntil, m.callPace = now.Add(spreadFor), bucket{time.Second, now}
}

// Idle reports whether the meter says no more than a new one would.
func (m *Meter) Idle(now time.Time) bool {
	m.expire(now)
	return m.InFlight == 0 && m.calls == 0 && !now.Before(m.spreadUntil)
}
