package laneres

import (
	"bytes"
	"context"
	"errors"
	"io"
	"sync/atomic"

	"example.com/laneres/internal/reply"
)

// Watch returns a reply's body, checked as it is read. Call it on every reply in
// an http.RoundTripper, with the request's context, and a [Resolver.Serve]
// callback need only make its SDK's call and return the error.
//
// An error status passes through for the SDK to report, and the [Call] notes its
// cause. A success passes through unchanged, each event as soon as it is whole.
// Read returns a *[Failure] in place of an error event, and for an empty body, a
// web page, or a document or a stream that is cut short. A failed reply fails the
// call even if the callback returns nil, unless a later reply succeeds.
//
// Watch also reports the reply's usage, and its events as [Call.Progress]. The
// call's timeout pauses while no Read is waiting, so a slow reader is never the
// lane's fault. Outside a call, it still checks the body.
func Watch(ctx context.Context, status int, header map[string][]string, body io.ReadCloser) io.ReadCloser {
	if status/100 == 1 { // a change of protocol, whose body is the connection
		return body
	}
	if body == nil {
		body = io.NopCloser(new(bytes.Reader))
	}
	if ctx == nil {
		ctx = context.Background()
	}
	c, _ := ctx.Value(callKey{}).(*Call)
	if c == nil {
		c = new(Call) // which is not open, and so hears nothing
	}
	if status/100 != 2 {
		return c.watchError(status, header, body)
	}
	w := &watched{ctx: ctx, call: c, status: status, source: body, body: reply.NewBody(status, header)}
	c.update(func() {
		c.failure, c.broken, c.answered = nil, false, true
		c.bills = append(c.bills, &w.bill)
		c.watchdog.Add(1, 0)
	})
	return w
}

type callKey struct{}

// replies is what a call's watched replies have shown.
type replies struct {
	failure  *Failure // of the last
	broken   bool     // that stands even if the callback returns nil
	answered bool     // one had a good status
	bills    []*bill
}

type bill struct {
	usage reply.Usage
	known bool // so its worst case is not charged
}

// Failure returns the failure of the last reply that [Watch] saw in this call, or
// nil. A callback may return it in a [Skip].
func (c *Call) Failure() *Failure {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.failure
}

func (c *Call) watchError(status int, header map[string][]string, body io.ReadCloser) io.ReadCloser {
	e, body := reply.Peek(status, header, body)
	f := failureOf(status, e)
	// After a good reply, this may be a side request that the callback can do without.
	c.update(func() {
		if !c.broken || c.failure.Cause != Declined { // a refusal must not be sent on to another lane
			c.failure, c.broken = f, c.broken || !c.answered
		}
	})
	return body
}

// A watched is the body of a reply with a good status.
type watched struct {
	ctx           context.Context
	call          *Call
	status        int
	source        io.ReadCloser
	body          *reply.Body
	bill          bill
	err           error // for Read to return after the last good byte
	closed, ended atomic.Bool
}

func (w *watched) Read(p []byte) (int, error) {
	for len(p) > 0 {
		if n := w.body.Take(p); n > 0 {
			if w.body.Spent() {
				w.stopPausing()
			}
			return n, nil
		}
		if w.err != nil {
			if f, ok := w.err.(*Failure); ok && !w.closed.Swap(true) {
				w.call.update(func() { w.call.failure, w.call.broken = f, true })
			}
			w.stopPausing()
			return 0, w.err
		}
		if w.fill() == 0 && w.err == nil {
			break
		}
	}
	return 0, nil
}

// fill reads from the source once, with the call's clock running.
func (w *watched) fill() int {
	c := w.call
	c.update(func() { c.watchdog.Add(0, 1) })
	n, err := w.source.Read(w.body.Space())
	progress, cutShort := w.body.Add(n), false
	if err != nil && w.body.Err() == nil {
		cutShort = w.body.End(err != io.EOF)
	}
	cancelled := w.closed.Load() || w.ctx.Err() == context.Canceled && !errors.Is(context.Cause(w.ctx), TooSlow)
	switch {
	case w.body.Err() != nil:
		w.err = failureOf(w.status, w.body.Err())
	case cutShort && cancelled:
		w.err = err
	case cutShort && w.ctx.Err() == context.Canceled:
		w.err = &Failure{Cause: TooSlow}
	case cutShort:
		w.err = Transport(err)
	case err != nil:
		w.err = io.EOF
	}
	usage, known := w.body.Bill()
	c.update(func() {
		c.watchdog.Add(0, -1)
		if w.bill = (bill{usage, known && !cutShort}); progress {
			c.advance()
		}
	})
	return n
}

// stopPausing restarts the call's clock, once, when the body has ended.
func (w *watched) stopPausing() {
	if c := w.call; !w.ended.Swap(true) {
		c.update(func() {
			c.watchdog.Add(-1, 0)
			c.restartClock()
		})
	}
}

func (w *watched) Close() error {
	w.closed.Store(true)
	w.stopPausing()
	return w.source.Close()
}
