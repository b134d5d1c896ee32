package laneres

import (
	"context"
	"errors"
	"sync"
	"time"
)

// A Call is one attempt on one lane, as a [Resolver.Serve] callback sees it.
// Like the callback's context, it is good until the callback returns. Its
// methods are safe for concurrent use.
type Call struct {
	attempt Attempt
	board   *Board
	idle    time.Duration

	mu      sync.Mutex
	cancel  context.CancelCauseFunc
	ticket  ticket
	timer   *time.Timer
	open    bool // the callback is running
	spent   bool
	stalled bool // it has outlasted Timeout or Idle
}

// Decision returns the decision that the call is made under.
func (c *Call) Decision() Decision { return c.attempt.Decision }

// Lane returns the lane to call.
func (c *Call) Lane() Lane { return Lane{c.attempt.Decision.lane} }

// Budget returns that lane's budget for this call.
func (c *Call) Budget() Budget { return c.attempt.Decision.Budget() }

// String describes the call's decision.
func (c *Call) String() string { return c.Decision().String() }

// Spend declares the size of the payload, before it is sent. If the budget does
// not admit that size, return Spend's error and the turn moves on. An overflow
// is taken to refer to this size, or, without a Spend, to Request.Tokens.
func (c *Call) Spend(tokens int) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.open {
		return errors.New("laneres: Spend on a call whose callback has returned")
	}
	err := c.Budget().Admit(c.Lane().ID(), tokens)
	if err == nil {
		c.attempt.Sent, c.spent = tokens, true
	} else if !c.spent {
		c.attempt.Sent = 0
	}
	return err
}

// Commit declares that output is about to reach the user. Call it before each
// piece. From the first Commit on, no other lane is called in this turn, and
// Request.Idle takes the place of Request.Timeout.
func (c *Call) Commit() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.open {
		return
	}
	if !c.ticket.committed && !c.stalled && !c.board.read(c.Lane().spec).clean() {
		c.board.update(c.Lane().spec, func(s standing) standing { return s.answered(c.ticket) })
	}
	c.ticket.committed = true
	c.watch(c.idle)
}

// watch gives the callback that long for its next step; 0 is no limit.
func (c *Call) watch(limit time.Duration) {
	switch {
	case c.timer == nil && limit > 0:
		c.timer = time.AfterFunc(limit, c.stall)
	case limit > 0:
		c.timer.Reset(limit)
	case c.timer != nil:
		c.timer.Stop()
	}
}

func (c *Call) stall() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stalled = true
	c.cancel(TooSlow)
}

// run calls back, and closes the call even if the callback panics.
func (c *Call) run(ctx context.Context, timeout time.Duration, callback func(context.Context, *Call) error) (stalled bool, err error) {
	ctx, c.cancel = context.WithCancelCause(ctx)
	c.open = true
	c.watch(timeout)
	returned := false
	defer func() {
		c.mu.Lock()
		c.open, stalled = false, c.stalled
		c.watch(0)
		c.cancel(nil)
		c.mu.Unlock()
		if !returned {
			c.release()
		}
	}()
	err = callback(ctx, c)
	returned = true
	return false, err
}

// release frees the lane's probe, if this call holds it.
func (c *Call) release() {
	c.board.update(c.Lane().spec, func(s standing) standing { return s.released(c.ticket) })
}

// record tells the Board how the call ended.
func (c *Call) record(now time.Time) {
	a, t := &c.attempt, c.ticket
	c.board.update(c.Lane().spec, func(s standing) standing {
		if a.Outcome == Succeeded {
			return s.finished(t).held(t, a.Decision.Budget(), a.Sent, now).released(t)
		}
		if _, shown := a.Decision.overflowedBy(a.Failure); shown {
			s = s.overflowed(t, a.Failure.Window, a.Sent, now)
		} else if a.Failure != nil && a.Failure.Cause.facts().blame > onSize {
			s = s.failed(t, a.Failure, now)
		}
		return s.released(t)
	})
}
