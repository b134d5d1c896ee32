package laneres

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"example.com/laneres/internal/limit"
)

// A Call is one attempt on one lane, as a [Resolver.Serve] callback sees it.
// Like the callback's context, it is good until the callback returns. Its
// methods are safe for concurrent use.
type Call struct {
	lease         *lease
	now           func() time.Time // Request.Now, which may be nil
	timeout, idle time.Duration
	ctx           context.Context
	cancel        context.CancelCauseFunc

	mu       sync.Mutex
	attempt  Attempt
	open     bool // the callback is running
	spent    bool
	progress bool // the provider has shown that it is working
	wanted   int  // the size of a Spend that found the lane or the wallet busy
	clock    watchdog
	purse

	// Set when the callback has returned.
	ended  time.Time // on the real clock
	silent bool      // it met the turn's deadline with no sign of life
	skip   *skip
}

func newCall(d Decision, l *lease, q *Request, tokens int, timeout time.Duration) *Call {
	c := &Call{lease: l, now: q.Now, timeout: q.Timeout, idle: q.Idle, attempt: Attempt{Decision: d, Sent: q.Tokens, Outcome: Abandoned}}
	if c.clock.left, c.covered = timeout, tokens; q.charges(c.Lane().spec) {
		c.wallet = q.Wallet.Hold
	}
	return c
}

// Decision returns the decision that the call is made under.
func (c *Call) Decision() Decision { return c.attempt.Decision }

// Lane returns the lane to call.
func (c *Call) Lane() Lane { return c.attempt.Decision.Lane() }

// Budget returns that lane's budget for this call.
func (c *Call) Budget() Budget { return c.attempt.Decision.budget }

// String describes the call's decision.
func (c *Call) String() string { return c.Decision().String() }

// update runs change under the call's lock, unless the callback has returned.
func (c *Call) update(change func()) (open bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.open {
		change()
	}
	return c.open
}

// Spend declares the size of the payload, before it is sent. If it fails, return
// its error and the turn moves on: the budget does not admit that size, or, as a
// [Skip], the wallet or the lane's TPM has no room for more than Request.Tokens.
// An overflow is taken to refer to this size, or, without a Spend, to Request.Tokens.
func (c *Call) Spend(tokens int) error {
	var err error
	var covered int
	if c.update(func() { covered = c.covered }) {
		if err = c.Budget().Admit(c.Lane().ID(), tokens); err == nil && tokens > covered {
			err = c.cover(tokens)
		}
	}
	if !c.update(func() {
		if err == nil {
			c.attempt.Sent, c.spent = tokens, true
		} else if !c.spent {
			c.attempt.Sent = 0
		}
	}) {
		return errors.New("laneres: Spend on a call whose callback has returned")
	}
	return err
}

// cover extends the call's hold and its share of the TPM to a larger payload.
func (c *Call) cover(tokens int) error {
	v, need := c.hold(c.ctx, tokens), c.lease.need.Resized(tokens, c.Budget().reserve)
	c.update(func() {
		if v.reason == 0 && !c.lease.grow(need) {
			v = refused(Busy, figures{word: ": " + need.Describe(limit.Tokens)})
		}
		switch v.reason {
		case 0:
			c.covered = max(c.covered, tokens)
		case Busy:
			c.wanted = tokens
		}
	})
	if v.reason != 0 {
		return &skip{source: hide(v.reason), verdict: v}
	}
	return nil
}

// Commit declares that output is about to reach the user. Call it before each
// piece. From the first Commit on, no other lane is called in this turn, and
// Request.Idle takes the place of Request.Timeout.
func (c *Call) Commit() {
	first := false
	c.update(func() {
		first, c.attempt.committed = !c.attempt.committed, true
		c.advance()
	})
	if !first {
		return
	}
	now := clocks(c.now).now
	c.update(func() {
		if c.attempt.FirstOutput = now.Sub(c.attempt.Start); !c.clock.expired {
			c.lease.commit(&c.attempt)
		}
	})
}

// Progress declares that the provider is working, though the user sees nothing
// yet: it is thinking, or its answer is being buffered. It restarts
// Request.Timeout, or Request.Idle after a Commit.
func (c *Call) Progress() { c.update(c.advance) }

func (c *Call) advance() {
	c.progress = true
	c.restartClock()
}

func (c *Call) restartClock() {
	if c.clock.left = c.timeout; c.attempt.committed {
		c.clock.left = c.idle
	}
	c.runClock()
}

// A watchdog cancels a call that stays silent for too long.
type watchdog struct {
	timer   *time.Timer
	left    time.Duration // 0: no limit
	expired bool
}

func (c *Call) runClock() {
	switch w := &c.clock; {
	case w.left == 0 || !c.open:
		if w.timer != nil {
			w.timer.Stop()
		}
	case w.timer == nil:
		w.timer = time.AfterFunc(w.left, c.stall)
	default:
		w.timer.Reset(w.left)
	}
}

func (c *Call) stall() {
	c.update(func() {
		c.clock.expired = true
		c.cancel(TooSlow)
	})
}

// run makes the call, and returns the error that the turn would end with.
func (c *Call) run(turn context.Context, callback func(context.Context, *Call) error) error {
	start := clocks(c.now)
	c.attempt.Start = start.now
	c.lease.start(start)
	err := c.callBack(turn, callback)
	end := clocks(c.now)
	c.attempt.Took, c.ended = end.now.Sub(start.now), end.real
	return c.classify(turn, err)
}

func (c *Call) callBack(turn context.Context, callback func(context.Context, *Call) error) error {
	c.ctx, c.cancel = context.WithCancelCause(turn)
	defer c.cancel(nil)
	c.mu.Lock()
	c.open = true
	c.runClock()
	c.mu.Unlock()
	defer c.update(func() {
		c.open = false
		c.runClock()
	})
	return callback(c.ctx, c)
}

func (c *Call) endedAt() time.Time {
	if c.ended.IsZero() {
		return time.Now()
	}
	return c.ended
}

// classify sets the attempt's outcome from the callback's error.
func (c *Call) classify(turn context.Context, err error) error {
	a := &c.attempt
	if err == nil {
		if a.Outcome = Succeeded; !a.committed {
			a.FirstOutput = a.Took
		}
		return nil
	}
	if over := ended(turn); over != nil {
		c.silent = over == context.DeadlineExceeded && !c.progress
		return over
	}
	first := search(err, func(e error) bool { return isSkip(e) || holdsCause(e) && !isFinal(e) })
	if s, ok := first.(*skip); ok {
		if !a.committed {
			a.Outcome, c.skip = Skipped, s
		}
		return err
	}
	if c.clock.expired { // the timeout is in the error too, but a refusal must stop the turn
		first = search(err, func(e error) bool { return holdsCause(e) && errors.Is(e, Declined) })
	}
	if a.Failure = failureFrom(first, err); isFinal(first) {
		a.Failure = nil
	} else if c.clock.expired && first == nil {
		a.Failure = &Failure{Cause: TooSlow}
		if !errors.Is(err, context.Canceled) { // or it would pass for the client's doing
			a.Failure.source = hide(err)
		}
	}
	if a.Failure == nil {
		return err
	}
	if a.Outcome = Failed; a.committed {
		a.Outcome = Interrupted
	}
	return a.Failure.final()
}

// ended is ctx.Err, but does not wait for the context's timer: a dial can time
// out on the deadline a moment before the context does.
func ended(ctx context.Context) error {
	if deadline, ok := ctx.Deadline(); ok && ctx.Err() == nil && time.Until(deadline) <= 0 {
		return context.DeadlineExceeded
	}
	return ctx.Err()
}

func (c *Call) movesOn() bool {
	return c.attempt.Outcome == Skipped || c.attempt.Outcome == Failed && c.attempt.Failure.Cause != Declined
}

// failure returns the call's failure or the one in its Skip, which may have no Cause.
func (c *Call) failure() *Failure {
	if c.skip == nil {
		return c.attempt.Failure
	}
	return cmp.Or(failureIn(c.skip.Unwrap()), new(Failure))
}

// verdict says why the turn moved on from the call.
func (c *Call) verdict() verdict {
	f := c.failure()
	if f.Cause == 0 {
		return c.skip.verdict
	}
	v := verdict{reason: Unhealthy, cause: f.Cause, source: hide(f)}
	if f.Cause != TooLarge {
		v.waitFor(f.RetryAfter, c.attempt.Start.Add(c.attempt.Took))
		return v
	}
	v.reason = Overflowed
	if budget, shown := c.Decision().overflowedBy(f); shown {
		v.figures = figures{need: f.Input, held: max(0, budget.room(f.ceiling()))}
	}
	return v
}
