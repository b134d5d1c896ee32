package laneres

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"example.com/laneres/internal/clock"
	"example.com/laneres/internal/limit"
	"example.com/laneres/internal/safe"
)

// A Call is one attempt on one lane, as a [Resolver.Serve] callback sees it.
// Like the callback's context, it is good until the callback returns. Its
// methods are safe for concurrent use.
type Call struct {
	lease                       *lease
	now                         func() time.Time // Request.Now, which may be nil
	at                          clock.Instant    // of its start, and then of its end
	firstTimeout, timeout, idle time.Duration    // the first is shorter for a probe of a lane that hangs
	ctx                         context.Context
	cancel                      context.CancelCauseFunc

	mu        sync.Mutex
	attempt   Attempt
	open      bool // the callback is running
	spent     bool
	progress  bool // the provider has shown that it is working
	wanted    int  // the size of a Spend that found the lane or the wallet busy
	stalled   bool // it has outlasted Timeout or Idle
	watchdog  clock.Watchdog
	innerSkip *skip // that a nested turn has ended with, after its Commit
	purse
	replies

	// Set when the callback has returned.
	lasted time.Duration // by the real clock
	silent bool          // it met the turn's deadline with no sign of life
	skip   *skip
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
// After a watched reply to one Spend, another is a further request, and holds more.
func (c *Call) Spend(tokens int) error {
	var err error
	var covered int
	var earlier float64
	if c.update(func() { covered, earlier = c.covered, c.costSoFar() }) {
		if err = c.Budget().Admit(c.Lane().ID(), tokens); err == nil && (tokens > covered || earlier > 0) {
			err = c.cover(tokens, earlier)
		}
	}
	if !c.update(func() {
		if err == nil {
			c.attempt.Sent, c.spent, c.earlier, c.replied = tokens, true, earlier, len(c.bills)
		} else if !c.spent {
			c.attempt.Sent = 0
		}
	}) {
		return errors.New("laneres: Spend on a call whose callback has returned")
	}
	return err
}

// cover extends the call's hold and its share of the TPM to a larger payload.
func (c *Call) cover(tokens int, earlier float64) error {
	v := c.hold(c.ctx, earlier+c.Budget().worstCase(tokens))
	c.update(func() {
		need := c.lease.need.Resized(tokens, c.Budget().reserve)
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
		return &skip{source: safe.Hide(v.reason), verdict: v}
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
	now := clock.Read(c.now).Now
	c.update(func() {
		if c.attempt.FirstOutput = now.Sub(c.attempt.Start); !c.stalled {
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
	if c.attempt.committed {
		c.timeout = c.idle
	}
	c.watchdog.Restart(c.timeout)
}

func (c *Call) stall() {
	c.update(func() {
		c.stalled = true
		c.cancel(TooSlow)
	})
}

// run makes the call, and returns the error that the turn would end with.
func (c *Call) run(turn context.Context, callback func(context.Context, *Call) error) error {
	c.attempt.Start = c.at.Now
	c.lease.start(c.at)
	err := c.callBack(turn, callback)
	end := clock.Read(c.now)
	c.at, c.lasted, c.attempt.Took = end, end.Real.Sub(c.at.Real), end.Now.Sub(c.at.Now)
	return c.classify(turn, err)
}

func (c *Call) callBack(turn context.Context, callback func(context.Context, *Call) error) error {
	c.ctx, c.cancel = context.WithCancelCause(turn)
	defer c.cancel(nil)
	c.open = true
	c.update(func() { c.watchdog.Start(c.firstTimeout, c.at.Real, c.stall) })
	defer c.update(func() {
		c.open = false
		c.watchdog.Restart(0)
	})
	return callback(context.WithValue(c.ctx, callKey{}, c), c)
}

// classify sets the attempt's outcome from the callback's error.
func (c *Call) classify(turn context.Context, err error) error {
	a := &c.attempt
	if err == nil && !c.broken {
		if a.Outcome = Succeeded; !a.committed {
			a.FirstOutput = a.Took
		}
		return nil
	}
	if over := clock.Ended(turn); over != nil {
		c.silent = over == context.DeadlineExceeded && !c.progress && c.failure == nil
		return over
	}
	if s, ok := search(err, isSkip).(*skip); ok {
		if !a.committed && s != c.innerSkip {
			a.Outcome, c.skip = Skipped, s
		} else if outer, ok := turn.Value(callKey{}).(*Call); ok {
			outer.update(func() { outer.innerSkip = s })
		}
		return err
	}
	if a.Failure = c.blame(err); a.Failure == nil {
		return err
	}
	if a.Outcome = Failed; a.committed {
		a.Outcome = Interrupted
	}
	return a.Failure.final()
}

// blame returns the lane's failure, given the callback's error, or nil if the
// error is the caller's own or a nested turn's.
func (c *Call) blame(err error) *Failure {
	own := func(e error) bool { return holdsCause(e) && !isFinal(e) }
	if !c.stalled {
		if f := failureFrom(search(err, own), err); f != nil || search(err, isAnswer) != nil {
			return f
		}
		return c.failure
	}
	// After a timeout the error says little, but a refusal must still stop the turn.
	if declined := search(err, func(e error) bool { return holdsCause(e) && errors.Is(e, Declined) }); isFinal(declined) {
		return nil
	} else if declined != nil {
		return failureFrom(declined, err)
	}
	if errors.Is(err, context.Canceled) { // or it would pass for the client's doing
		err = nil
	}
	return cmp.Or(c.failure, &Failure{Cause: TooSlow, source: safe.Hide(err)})
}

func (c *Call) movesOn() bool {
	return c.attempt.Outcome == Skipped || c.attempt.Outcome == Failed && c.attempt.Failure.Cause != Declined
}

// reported returns the call's failure or the one in its Skip, which may have no Cause.
func (c *Call) reported() *Failure {
	if c.skip == nil {
		return c.attempt.Failure
	}
	return cmp.Or(failureIn(c.skip.Unwrap()), new(Failure))
}

// verdict says why the turn moved on from the call.
func (c *Call) verdict() verdict {
	f := c.reported()
	if f.Cause == 0 {
		return c.skip.verdict
	}
	v := verdict{reason: Unhealthy, cause: f.Cause, source: safe.Hide(f)}
	if f.Cause != TooLarge {
		v.waitFor(f.RetryAfter, c.attempt.end())
		return v
	}
	v.reason = Overflowed
	if budget, shown := c.Decision().overflowedBy(f); shown {
		v.figures = figures{need: f.Input, held: max(0, budget.room(f.ceiling()))}
	}
	return v
}
