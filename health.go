package laneres

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"example.com/laneres/internal/breaker"
	"example.com/laneres/internal/clock"
	"example.com/laneres/internal/limit"
)

// look returns the Board's verdict on a lane. It changes and reserves nothing.
func (b *Board) look(lane *spec, q *Request) verdict {
	if b == nil {
		return verdict{}
	}
	key := keyOf(q.account(lane))
	if b.clear(lane, key) {
		return verdict{}
	}
	t := q.clocks()
	b.mu.Lock()
	defer b.mu.Unlock()
	l, a := b.find(lane.id, key)
	if l == nil {
		return verdict{}
	}
	if a == nil {
		a = new(account)
	}
	v := l.health(a, lane, q, t.Now, false)
	if v.reason == 0 {
		turn := limit.Waiter{End: t.Real.Add(q.patience()), Arrival: math.MaxUint64}
		v = a.admit(v, q.need(lane, q.Tokens), &turn, t)
	}
	return v
}

// clear reports whether the Board has nothing against a lane at any time, which
// spares most lanes the clock.
func (b *Board) clear(lane *spec, key accountKey) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	l, a := b.find(lane.id, key)
	return l == nil || !l.troubled(a) && (a == nil || !lane.limited())
}

func (l *laneState) troubled(a *account) bool {
	return l.service.Open() || l.stream.Open() || l.window.Open() || a != nil && a.breaker.Open()
}

// health returns what the breakers say of a lane. For a turn, a lane whose lone
// stated wait is over is still demoted, and due a probe.
func (l *laneState) health(a *account, lane *spec, q *Request, now time.Time, turn bool) verdict {
	if !l.troubled(a) {
		return verdict{}
	}
	state := l.gravest(a, now, turn)
	v := demotionOf(state, now)
	v.probe = state.Due
	window := l.windowState(now)
	if window.Cause == 0 || state.Forbidden {
		return v
	}
	v.stated = l.stated
	if room := mint(lane, q).within(l.stated, q.size()).payload; room < max(1, q.Tokens) {
		return verdict{reason: Overflowed, cause: TooLarge, figures: figures{need: q.Tokens, held: max(0, room)}, probe: v.probe && window.Due}
	}
	return v
}

// demoters are the breakers that concern a call of any size.
func (l *laneState) demoters(a *account) [3]*breaker.Breaker {
	return [...]*breaker.Breaker{&a.breaker, &l.service, &l.stream}
}

// gravest returns the demotion that most stands in the way of a call, or none.
// It is Due if no breaker is against a probe.
func (l *laneState) gravest(a *account, now time.Time, turn bool) (gravest breaker.State) {
	due := true
	for _, b := range l.demoters(a) {
		s := b.State(now, turn)
		if s.Cause == 0 {
			continue
		}
		if due = due && s.Due; gravest.Cause == 0 || s.Forbidden && !gravest.Forbidden {
			gravest = s
		}
	}
	gravest.Due = due
	return gravest
}

func (l *laneState) windowState(now time.Time) breaker.State {
	if l.window.Quiet(now) {
		return breaker.State{}
	}
	return l.window.State(now, true)
}

func demotionOf(s breaker.State, now time.Time) (v verdict) {
	switch v.cause = Cause(s.Cause); {
	case s.Forbidden:
		v.reason, v.banned = Unhealthy, true
	case s.Cause != 0:
		v.reason = Demoted
	}
	v.waitFor(s.Wait, now)
	return v
}

// admit returns v if the account has room for a call and no waiter ahead of the
// turn, and otherwise makes it Busy.
func (a *account) admit(v verdict, need limit.Need, turn *limit.Waiter, t clock.Instant) verdict {
	full, at := a.meter.Room(need, t.Real)
	if full == 0 && !a.waiting.Ahead(turn) {
		return v
	}
	v = verdict{reason: Busy, stated: v.stated}
	if v.waitFor(at.Sub(t.Real), t.Now); full != 0 {
		v.word = ": " + need.Describe(full)
	}
	if n := a.waiting.Len(); n > 0 {
		v.word += fmt.Sprintf(", with %d waiting", n)
	}
	return v
}

// recall returns what a report shows of a lane, whichever gate it reached.
func (b *Board) recall(lane *spec, q *Request) (last Cause, window int) {
	if b == nil {
		return 0, 0
	}
	key, now := keyOf(q.account(lane)), q.now()
	b.mu.Lock()
	defer b.mu.Unlock()
	l, a := b.find(lane.id, key)
	if a != nil {
		last = Cause(a.breaker.Last())
	}
	if l != nil {
		stated := l.windowState(now)
		if last = cmp.Or(last, Cause(cmp.Or(l.service.Last(), l.stream.Last(), stated.Cause))); stated.Cause != 0 {
			window = l.stated.tokens
		}
	}
	return last, window
}

// shares returns the part of its weight that each lane of a tier keeps: less if
// it has just drawn a 429, or is slow beside the others that could do the work.
func (b *Board) shares(lanes tier, s *selection) []float64 {
	type entrant struct {
		account accountKey
		able    bool
		usual   time.Duration
	}
	entrants, shares := make([]entrant, len(lanes)), make([]float64, len(lanes))
	unasked := selection{Request: s.Request}
	unasked.Configured = nil // since lanes behind the winner are asked nothing
	for i, lane := range lanes {
		entrants[i] = entrant{account: keyOf(s.account(lane)), able: unasked.able(lane)}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	best, real := time.Duration(0), time.Now()
	for i, lane := range lanes {
		e := &entrants[i]
		l, a := b.find(lane.id, e.account)
		if shares[i] = 1; a != nil {
			shares[i] = a.meter.Share(real)
		}
		if l != nil {
			if e.usual = l.latency.Usual(); e.usual > 0 && e.able && !l.service.Open() {
				best = min(cmp.Or(best, e.usual), e.usual)
			}
		}
	}
	for i, e := range entrants {
		shares[i] *= limit.Share(e.usual, best)
	}
	return shares
}
