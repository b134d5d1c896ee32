package laneres

import (
	"context"
	"time"
)

// A callContext is the context that a callback is given. It is made by
// context.WithCancelCause on first use, since making and cancelling one is a
// third of a turn's cost, and locks a parent that many turns may share.
type callContext Call

func (c *callContext) Deadline() (time.Time, bool) { return c.parent.Deadline() }
func (c *callContext) Done() <-chan struct{}       { return c.made().Done() }
func (c *callContext) Err() error                  { return c.made().Err() }
func (c *callContext) Value(key any) any           { return c.made().Value(key) }
func (c *callContext) String() string              { return "laneres.Call" }

func (c *callContext) made() context.Context {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ctx == nil {
		c.ctx, c.cancel = context.WithCancelCause(c.parent)
		c.sync()
	}
	return c.ctx
}

// sync cancels the context, if it is made and the call is over. It needs c.mu.
func (c *callContext) sync() {
	switch {
	case c.ctx == nil:
	case c.stalled:
		c.cancel(TooSlow)
	case !c.open:
		c.cancel(nil)
	}
}
