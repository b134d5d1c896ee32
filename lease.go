package laneres

import (
	"time"

	"example.com/laneres/internal/breaker"
	"example.com/laneres/internal/clock"
	"example.com/laneres/internal/limit"
)

// A lease is a turn's right to make one call. Probes, limits and latency all go
// through it: it is acquired, started if the call is made, and always released.
type lease struct {
	board   *Board
	lane    *laneState
	account *account
	need    limit.Need
	entry   limit.Entry

	declared     Budget
	size         size
	repeat       bool          // the turn has failed on this lane before
	probe, hangs bool          // the second, if the lane was too slow
	usual        time.Duration // the lane's time, if so

	calls             [breakers]breaker.Call // 0 where a breaker is not waiting to hear
	resets, ownResets int                    // of the lane and of the account, when it started
	started, accepted bool
}

// acquire gives the want a lease, unless it has one from a queue, or says why
// the turn should pass on. A demoted lane is acquired as a probe or a last resort.
func (b *Board) acquire(w *want, q *Request, turn *limit.Waiter, t clock.Instant) verdict {
	b.mu.Lock()
	defer b.mu.Unlock()
	l, a := b.enter(w.lane.id, w.account, t.Real)
	if l.seen = t; l.window.Quiet(t.Now) {
		l.forgetWindow()
	}
	if turn.Arrival == 0 {
		b.arrivals++
		turn.Arrival = b.arrivals
	}
	if a.meter.Declare(w.lane.limits, turn) {
		a.waiting.Wake()
	}
	w.need = a.meter.Current(w.need)
	v := l.health(a, w.lane, q, t.Now, true)
	if v.reason == Unhealthy {
		return v
	}
	wanted := v.reason == 0 || w.lastResort
	call := wanted || v.probe
	if call && w.lease == nil {
		room := a.admit(verdict{}, w.need, turn, t)
		if call = room.reason == 0; call {
			w.lease = b.take(l, a, w.need, t.Real)
		} else if wanted {
			v = room
		}
	}
	for _, b := range l.demoters(a) {
		b.Turn(call, t.Now)
	}
	if v.reason == Overflowed {
		l.window.Turn(call, t.Now)
	}
	if !call {
		return v
	}
	if w.lease.probe = !wanted; !wanted && v.cause == TooSlow {
		w.lease.hangs, w.lease.usual = true, l.latency.Usual()
	}
	w.lastResort = w.lastResort && v.reason != 0
	return verdict{stated: v.stated}
}

func (b *Board) take(l *laneState, a *account, need limit.Need, real time.Time) *lease {
	a.meter.Take(need, real)
	return &lease{board: b, lane: l, account: a, need: need}
}

func (l *lease) breaker(kind breakerKind) *breaker.Breaker {
	return [...]*breaker.Breaker{&l.lane.service, &l.account.breaker, &l.lane.stream, &l.lane.window}[kind]
}

// start notes that the call is being made.
func (l *lease) start(t clock.Instant) {
	l.board.mu.Lock()
	defer l.board.mu.Unlock()
	l.started, l.resets, l.ownResets = true, l.lane.resets, l.account.resets
	l.entry = l.account.meter.Start(l.need, t.Real)
	l.account.calls++
	l.account.retries.Called()
	for kind := range breakers {
		if kind != onWindow || l.tooLarge(l.size.tokens) {
			l.calls[kind] = l.breaker(kind).Start(t.Now)
		}
	}
}

func (l *lease) tooLarge(sent int) bool {
	return sent > l.declared.within(l.lane.stated, l.size).payload
}

// conclude returns the call's number on a breaker, which must then be told how
// it ended. A breaker that was not following the call numbers it now, unless
// the lane has been Reset.
func (l *lease) conclude(kind breakerKind, now time.Time) breaker.Call {
	call := l.calls[kind]
	if l.calls[kind] = 0; call == 0 && l.resets == l.lane.resets && (kind != onAccount || l.ownResets == l.account.resets) {
		call = l.breaker(kind).Start(now)
	}
	return call
}

// grow counts a larger payload toward the TPM, if there is room for it.
func (l *lease) grow(need limit.Need) (fits bool) {
	l.board.mu.Lock()
	defer l.board.mu.Unlock()
	if need.Tokens() <= l.need.Tokens() {
		return true
	}
	if l.entry, fits = l.account.meter.Grow(l.entry, need, time.Now()); fits {
		l.need = need
	}
	return fits
}

// commit notes the call's first output.
func (l *lease) commit(a *Attempt) {
	l.board.mu.Lock()
	defer l.board.mu.Unlock()
	l.accept(a)
}

func (l *lease) accept(a *Attempt) {
	if l.accepted {
		return
	}
	l.accepted = true
	l.lane.latency.Add(a.FirstOutput)
	now := a.Start.Add(a.FirstOutput)
	for kind := range breakers {
		if kind != onStream && (kind != onWindow || l.tooLarge(a.Sent)) {
			l.breaker(kind).Accept(l.conclude(kind, now), now)
		}
	}
}

// release ends the lease. The call may be nil if it was not started.
func (l *lease) release(c *Call, real time.Time) {
	l.board.mu.Lock()
	defer l.board.mu.Unlock()
	meter := &l.account.meter
	defer l.account.waiting.Wake()
	if l.account.usedAt = real; !l.started {
		meter.Cancel(l.need, real)
		for kind := range breakers {
			if l.probe {
				l.breaker(kind).Refund()
			}
		}
		return
	}
	a := &c.attempt
	if meter.End(); a.Usage.valid() && !c.unmetered() || a.Sent == 0 { // as it is if Spend refused the payload
		meter.Recount(l.entry, l.need, a.Usage.tokens(), real)
	}
	switch now := a.end(); {
	case a.Outcome == Succeeded:
		l.accept(a)
		l.lane.stream.Accept(l.conclude(onStream, now), now)
	case a.Failure != nil:
		l.failed(a, a.Failure, real)
	case c.silent && a.Took >= max(5*time.Second, 2*l.lane.latency.Usual()):
		l.failed(a, &Failure{Cause: TooSlow}, real)
	}
	for kind := range breakers {
		if kind == onAccount && a.rejected() { // see judge
			l.breaker(kind).Returned(l.calls[kind])
		} else {
			l.breaker(kind).Drop(l.calls[kind])
		}
	}
}

// failed tells the breakers that a failure concerns.
func (l *lease) failed(a *Attempt, f *Failure, real time.Time) {
	l.account.failures++
	facts, now := f.Cause.facts(), a.end()
	if facts.retry {
		l.account.retries.Failed()
	}
	if f.Cause == RateLimited {
		l.account.meter.Throttled(real)
	}
	report := breaker.Failure{
		Cause: uint8(f.Cause), Took: a.Took, Wait: f.boardWait(), Lasting: facts.lasting, Late: f.Cause == TooSlow, Repeat: l.repeat,
	}
	_, overflowed := a.Decision.overflowedBy(f)
	switch kind := facts.breaker; {
	case kind == onNone:
		return
	case kind == onService && l.accepted:
	case kind != onWindow || overflowed && l.resets == l.lane.resets:
		l.breaker(kind).Fail(l.conclude(kind, now), report, now)
		if overflowed {
			l.lane.stated = f.ceiling()
		}
		fallthrough
	default:
		report.Wait, report.Lasting = 0, false // which concern one account, or one size
	}
	if l.accepted {
		report.Late = true
		l.lane.stream.Fail(l.conclude(onStream, now), report, now)
	}
}

// judge settles a rejection, once its turn is over. If another lane served the
// request, the request was sound, and the rejection was this lane's failure.
func (l *lease) judge(a *Attempt, served bool, now time.Time) {
	l.board.mu.Lock()
	defer l.board.mu.Unlock()
	if call := l.calls[onAccount]; served {
		l.account.breaker.Fail(call, breaker.Failure{Cause: uint8(Invalid), Took: a.Took, Repeat: l.repeat}, now)
	} else {
		l.account.breaker.Drop(call)
	}
}
