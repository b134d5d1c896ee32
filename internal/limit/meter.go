// Package limit decides when a lane has room for a call, and whose turn it is.
// Time is passed in, and the caller does the waiting and, except for a Fund, the locking.
package limit

import (
	"cmp"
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
	size  int
	Batch bool // it can wait, so it is spread evenly
}

// Tokens returns what the call counts toward the TPM.
func (n Need) Tokens() int { return n.count(n.size) }

// Need returns the claim of a call with a payload of that size.
func (l Limits) Need(size, reserve int, batch bool) Need {
	return Need{l, size + min(reserve, maxReserved), batch}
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

	calls, tokens tally
	spreadUntil   time.Time
	limits        Limits // as the latest turn to arrive declared them
	declaredBy    uint64
}

// Declare notes the limits by which a turn goes, unless a later turn has come. It
// reports whether they have changed, as they do when the lanes are reloaded.
func (m *Meter) Declare(l Limits, by *Waiter) (changed bool) {
	if by.Arrival > m.declaredBy {
		changed, m.limits, m.declaredBy = l != m.limits, l, by.Arrival
	}
	return changed
}

// Current returns the same claim under the latest limits, if any were declared.
func (m *Meter) Current(n Need) Need {
	if m.declaredBy > 0 {
		n.Limits = m.limits
	}
	return n
}

// An Entry identifies a started call's tokens.
type Entry int64

// Room returns the limit that has no room for the call, or 0, and the earliest
// time at which it may. For Slots that is now, since a call may end at any time.
func (m *Meter) Room(n Need, now time.Time) (full Kind, at time.Time) {
	at = now
	if room := m.calls.room(1, n.RPM, n.Batch || now.Before(m.spreadUntil), now); room.After(at) {
		full, at = Calls, room
	}
	if room := m.tokens.room(n.Tokens(), n.TPM, n.Batch, now); room.After(at) {
		full, at = Tokens, room
	}
	if full == 0 && n.Parallel > 0 && m.InFlight >= n.Parallel {
		full = Slots
	}
	return full, at
}

// Take counts a call for which there is Room.
func (m *Meter) Take(n Need, now time.Time) { m.add(n, 1, now) }

// Cancel gives back a call that was taken and never started.
func (m *Meter) Cancel(n Need, now time.Time) { m.add(n, -1, now) }

func (m *Meter) add(n Need, calls int, now time.Time) {
	m.InFlight += calls
	m.calls.add(calls, n.RPM, now)
	m.tokens.add(calls*n.Tokens(), n.TPM, now)
}

// Start begins the minute for which a taken call counts.
func (m *Meter) Start(n Need, now time.Time) Entry {
	m.calls.date(1, n.RPM, now)
	return m.tokens.date(n.Tokens(), n.TPM, now)
}

// Recount makes a started call count the tokens that it used, in place of its
// need's. If its minute is over, any excess counts from now.
func (m *Meter) Recount(e Entry, n Need, used int, now time.Time) {
	more := n.count(used) - n.Tokens()
	if entry := m.tokens.find(e, now); entry != nil {
		entry.n += more
		m.tokens.add(more, n.TPM, now)
	} else if more > 0 {
		m.tokens.add(more, n.TPM, now)
		m.tokens.date(more, n.TPM, now)
	}
}

// Grow raises a started call to a larger need, if there is room for that. Its
// minute starts again, since the payload has yet to be sent.
func (m *Meter) Grow(e Entry, larger Need, now time.Time) (Entry, bool) {
	old := cmp.Or(m.tokens.find(e, now), new(entry))
	more := larger.Tokens() - old.n
	if m.tokens.room(more, larger.TPM, false, now).After(now) {
		return e, false
	}
	old.n = 0
	m.tokens.add(more, larger.TPM, now)
	return m.tokens.date(larger.Tokens(), larger.TPM, now), true
}

// End frees a started call's slot.
func (m *Meter) End() { m.InFlight-- }

// Throttled notes a 429: the provider counts by less than a minute, and has
// nothing left of this second.
func (m *Meter) Throttled(now time.Time) {
	m.spreadUntil, m.calls.pace = now.Add(spreadFor), bucket{time.Second, now}
}

// Share returns the part of its weight that the account keeps among its equals.
// After a 429, it falls once a quarter of the second's burst is in use, so that no
// lane's allowance goes to waste while another's is drained.
func (m *Meter) Share(now time.Time) float64 {
	if !now.Before(m.spreadUntil) {
		return 1
	}
	return max(math.Pow(min(1, m.calls.pace.free(now)/0.75), 4), leastShare)
}

// Idle reports whether the meter says no more than a new one would.
func (m *Meter) Idle(now time.Time) bool {
	m.calls.expire(now)
	m.tokens.expire(now)
	return m.InFlight == 0 && m.calls.total+m.tokens.total == 0 && !now.Before(m.spreadUntil)
}
