package laneres

import (
	"cmp"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"example.com/laneres/internal/clock"
	"example.com/laneres/internal/limit"
)

// A turn is a selection that makes calls, and goes on after a failure.
type turn struct {
	selection
	Receipt
	lease *lease // from acquire to release
	call  *Call  // likewise

	history    map[*spec]*history
	rejections []*Call // those that a lane found Invalid
	jitter     float64 // drawn once, so that lanes which failed together come due together

	// What the current pass over the lanes has set aside.
	again   *want   // a lane to call next, with a narrower budget
	lingers *want   // the latest that may serve later, until the turn has gone past it
	busy    []*want // lanes to queue for before any last resort
	waits   []*want // other lanes that may serve later
	demoted []*want // last resorts

	waiter                   limit.Waiter
	patienceLeft, lingerLeft time.Duration
	halfway                  time.Time // to the context's deadline, if it has one
}

// A history is what a turn knows of a lane that it has called in vain.
type history struct {
	verdict
	calls    int
	blamed   bool
	barred   bool      // until a wait for a retry is met
	retryAt  time.Time // on the real clock; zero: never
	narrowed Decision  // if an overflow has narrowed the budget
	tokens   int       // of a Spend that found no room
}

// acquire readies the next call, and waits for a lane if need be.
func (t *turn) acquire() bool {
	for len(t.Attempts) < t.maxAttempts() && t.ctx.Err() == nil {
		w, ok := t.choose()
		if !ok {
			return false
		}
		if w.lane == nil {
			t.restart()
			continue
		}
		v := t.try(&w)
		if v.reason == 0 {
			return t.ctx.Err() == nil
		}
		t.release()
		t.setAside(&w, v)
	}
	return false
}

// choose returns the lane to try next, or none after a wait that calls for a new
// pass over the lanes. It returns false when nothing is left.
func (t *turn) choose() (want, bool) {
	if w := t.again; w != nil {
		t.again = nil
		return *w, true
	}
	if w := t.lingers; w != nil && t.lingerLeft > 0 {
		t.lingers = nil
		left := t.beforeHalfway(t.lingerLeft)
		if wants := t.hopeful([]*want{w}, left, -1); len(wants) > 0 {
			return t.wait(wants, &t.lingerLeft, left), true
		}
	}
	if c, ok := t.next(); ok {
		return want{candidate: c}, true
	}
	if len(t.demoted) > 0 {
		return t.queueOrLastResort(), true
	}
	if wants := t.hopeful(slices.Concat(t.busy, t.waits), t.patienceLeft, t.patience()); len(wants) > 0 {
		return t.wait(wants, &t.patienceLeft, t.patienceLeft), true
	}
	return want{}, false
}

// queueOrLastResort queues for the busy lanes, if one may admit the turn while
// there is still time for a last resort. It watches the demoted lanes meanwhile.
func (t *turn) queueOrLastResort() want {
	left := t.beforeHalfway(t.patienceLeft)
	wants := t.hopeful(t.busy, left, 0)
	if len(wants) == 0 {
		w := t.demoted[0]
		t.demoted, w.lastResort = t.demoted[1:], true
		return *w
	}
	for _, w := range t.demoted {
		if w.until == untilWell {
			wants = append(wants, w)
		}
	}
	return t.wait(append(wants, t.hopeful(t.waits, left, t.patience())...), &t.patienceLeft, left)
}

// beforeHalfway shortens a wait so that half of the turn's time is left for the
// lane that it would take instead.
func (t *turn) beforeHalfway(wait time.Duration) time.Duration {
	if t.halfway.IsZero() {
		return wait
	}
	return max(0, min(wait, time.Until(t.halfway)))
}

func (t *turn) restart() {
	t.selection.restart()
	t.lingers, t.busy, t.waits, t.demoted = nil, nil, nil, nil
}

// try takes a lane through the gates, acquires it, and holds the call's worst
// case. Any of that may wait, so consent is checked last of all.
func (t *turn) try(w *want) verdict {
	t.lease = w.lease
	v, h := t.judge(w.candidate), t.history[w.lane]
	if h == nil {
		h = new(history)
	}
	if h.barred && (v.reason == 0 || v.reason == Unhealthy) {
		return h.verdict
	}
	if v.reason != 0 {
		return v
	}
	tokens, now := max(t.Tokens, h.tokens), t.clocks()
	w.account, w.need = t.account(w.lane), t.need(w.lane, tokens)
	t.waiter.End = t.patienceEnd(now.Real)
	v = t.board.acquire(w, &t.Request, &t.waiter, now)
	if t.lease, v.candidate = w.lease, w.candidate; v.reason != 0 {
		return v
	}
	d := t.decide(v, w.lastResort)
	t.lease.declared, t.lease.size, t.lease.repeat = mint(w.lane, &t.Request), d.size, h.blamed
	if n := h.narrowed; n.overflow.Sent > 0 && n.budget.payload <= d.budget.payload {
		d.budget, d.overflow = n.budget, n.overflow
	}
	c := &Call{lease: t.lease, now: t.Now, at: now, firstTimeout: t.timeout(now.Real), timeout: t.Timeout, idle: t.Idle}
	t.call, c.attempt.Decision, c.attempt.Sent, c.attempt.Outcome, c.covered = c, d, t.Tokens, Abandoned, tokens
	if t.charges(w.lane) {
		c.wallet = t.Wallet.Hold
		if v := c.hold(t.ctx, d.budget.worstCase(tokens)); v.reason != 0 {
			return v
		}
	}
	if c.wallet != nil || t.lease.hangs { // the caller's functions may have taken time
		c.at = t.clocks()
	}
	return verdict{reason: t.withoutConsent(w.lane)}
}

// timeout returns how long the acquired call may stay silent. A probe of a lane
// that hangs leaves half of the turn's time to a later lane.
func (t *turn) timeout(real time.Time) time.Duration {
	deadline, limited := t.ctx.Deadline()
	if !t.lease.hangs || !limited {
		return t.Timeout
	}
	half := max(deadline.Sub(real)/2, 2*t.lease.usual)
	if half <= 0 || t.Timeout > 0 && t.Timeout < half {
		return t.Timeout
	}
	rest := t.order
	rest.seen = maps.Clone(rest.seen)
	for {
		later, ok := rest.next(t.arrange)
		if !ok {
			return t.Timeout
		}
		if t.able(later.lane) {
			return half
		}
	}
}

// setAside notes why a lane does not serve now, and whether it may yet.
func (t *turn) setAside(old *want, v verdict) {
	w := &want{candidate: old.candidate, account: old.account, need: old.need, lastResort: old.lastResort}
	h := t.history[w.lane]
	switch {
	case v.reason.facts().gate != GateHealthy:
	case h != nil && h.barred:
		if w.until, w.after, w.account = untilRetry, h.retryAt, t.account(w.lane); !h.retryAt.IsZero() {
			t.waits, t.lingers = append(t.waits, w), w
		}
	case v.reason == Busy:
		if w.until = untilRoom; v.onHold {
			w.until, w.after = untilMoney, time.Now().Add(pollEvery)
		}
		t.busy, t.lingers = append(t.busy, w), w
	case v.reason == Unhealthy:
		if w.after = time.Now().Add(v.wait); v.wait > 0 {
			t.waits = append(t.waits, w)
		}
		if v.banned {
			w.until = untilWell
		}
		if h != nil {
			v.source = h.source
		}
	default:
		if v.reason == Demoted {
			w.until, w.after = untilWell, time.Now().Add(math.MaxInt64)
		}
		if t.demoted = append(t.demoted, w); h != nil {
			v = h.verdict // what the turn saw for itself says more
		}
	}
	v.candidate = w.candidate
	t.refuse(v)
}

// remember notes a call that the turn moves on from.
func (t *turn) remember(c *Call) {
	d, f := c.Decision(), c.attempt.Failure
	w := &want{candidate: candidate{c.Lane().spec, d.rank}}
	h := t.history[w.lane]
	if h == nil {
		if h = new(history); t.history == nil {
			t.history = map[*spec]*history{}
		}
		t.history[w.lane] = h
	}
	h.calls++
	h.verdict, h.blamed, h.tokens = c.verdict(), h.blamed || f != nil, c.wanted
	h.candidate = w.candidate
	t.left = nil // the call may have spent money
	if c.attempt.rejected() {
		t.rejections = append(t.rejections, c)
	}
	if smaller, ok := d.Narrow(f, c.attempt.Sent); ok && h.calls < callsPerLane {
		h.narrowed, t.again = smaller, w
		return
	}
	if 2*len(t.Attempts) >= t.maxAttempts() || t.beforeHalfway(c.lasted) < c.lasted {
		t.lingerLeft = 0 // half of the attempts and of the time are for later lanes
	} else if h.calls > 1 {
		t.lingerLeft = max(0, t.lingerLeft-c.lasted)
	}
	h.barred, h.retryAt = true, t.backoff(c, h.calls)
	t.setAside(w, h.verdict)
}

const callsPerLane = 3

// backoff returns when to call a lane again after the turn's nth call to it, or
// the zero time if it is worth no more.
func (t *turn) backoff(c *Call, n int) time.Time {
	f := c.reported()
	unlimited := f.Cause == RateLimited && c.attempt.Outcome == Failed
	if !f.Cause.facts().retry && c.wanted == 0 || f.noRetry || n >= callsPerLane && !unlimited {
		return time.Time{}
	}
	t.jitter = cmp.Or(t.jitter, 0.8+0.4*rand.Float64())
	return time.Now().Add(limit.Backoff(n, f.RetryAfter, t.patience(), t.jitter))
}

func (t *turn) patienceEnd(real time.Time) time.Time {
	return clock.Within(t.ctx, clock.Within(t.ctx, real, t.lingerLeft), t.patienceLeft)
}

func (t *turn) hopeful(wants []*want, left, tolerated time.Duration) []*want {
	now := t.clocks()
	t.waiter.End = t.patienceEnd(now.Real)
	return t.board.hopeful(wants, &t.waiter, now, clock.Within(t.ctx, now.Real, left), tolerated)
}

// wait spends some of the time left on the wants, and returns the one whose lane
// it has acquired, if any. It goes by the real clock.
func (t *turn) wait(wants []*want, left *time.Duration, most time.Duration) (acquired want) {
	start := time.Now()
	for _, w := range wants {
		if h := t.history[w.lane]; w.until == untilRetry && len(t.Attempts) >= callsPerLane {
			w.first = h.cause == RateLimited && h.blamed && w.lane.weight > 0 && !w.lane.limited()
		}
	}
	t.board.wait(t.ctx, wants, t.waiter, clock.Within(t.ctx, start, most))
	*left = max(0, *left-max(time.Since(start), time.Millisecond)) // or a Now that stands still could keep it spinning
	for _, w := range wants {
		if w.lease != nil {
			acquired = *w
		} else if w.met && w.until == untilRetry {
			t.history[w.lane].barred = false
		}
	}
	isAcquired := func(w *want) bool { return w.lease != nil }
	t.busy, t.waits = slices.DeleteFunc(t.busy, isAcquired), slices.DeleteFunc(t.waits, isAcquired)
	return acquired
}
