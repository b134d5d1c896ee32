package laneres

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"example.com/laneres/internal/clock"
)

const (
	defaultAttempts = 64
	refusalPause    = 250 * time.Millisecond
)

// Serve carries one turn of work to a lane that answers it. It resolves as
// Resolve does and calls back. If the lane fails, it calls back again with the
// next lane that passes all five gates, and that lane's own budget. It never
// sees the payload, and it requires Request.Tokens, because some servers
// truncate a prompt in silence.
//
// What the callback returns decides what follows:
//   - nil is a success.
//   - An error that holds a [Cause] or a *[Failure] is the lane's, and the turn
//     moves on. After [Call.Commit], or for [Declined], it stops and returns a
//     copy of the *Failure.
//   - A [Skip] moves on, and blames no lane.
//   - Any other error, a nested turn's included, is the caller's own, and comes
//     back unchanged.
//
// Serve takes a lane that is ready. Failing that, it queues for the busy ones,
// then tries the demoted ones, and then retries, all within Request.Patience.
// When nothing is left it returns a *[Refusal], or the first *Failure if every
// lane found the request [Invalid]. When the context ends, it returns the
// context's error. The receipt lists every call made, whatever the error.
func (r *Resolver) Serve(ctx context.Context, req Request, callback func(context.Context, *Call) error) (Receipt, error) {
	t := turn{selection: selection{Request: req}}
	if err := t.begin(ctx, r, callback != nil); err != nil {
		return Receipt{}, err
	}
	defer t.end() // which releases the lane after a panic
	for t.acquire() {
		call := t.call
		err := call.run(ctx, callback)
		t.release()
		t.Attempts = append(t.Attempts, call.attempt)
		if !call.movesOn() {
			return t.Receipt, err
		}
		t.remember(call)
	}
	return t.Receipt, t.giveUp()
}

func (t *turn) begin(ctx context.Context, r *Resolver, hasCallback bool) error {
	switch err := t.selection.begin(ctx, r, serving); {
	case err != nil:
		return err
	case t.Tokens == 0:
		return errors.New("laneres: Serve needs Request.Tokens, the size of the work")
	case !hasCallback:
		return errors.New("laneres: Serve needs a callback")
	case t.Board == nil && r.limited:
		return errors.New("laneres: the lanes declare limits, so Serve needs Request.Board to keep them")
	}
	// The gates do not look at the Board, since acquire does so as it takes the lane.
	if t.board, t.Board = t.Board, nil; t.board == nil {
		t.board = new(Board)
	}
	t.patienceLeft, t.lingerLeft = t.patience(), t.Linger
	if deadline, ok := ctx.Deadline(); ok {
		t.halfway = deadline.Add(-time.Until(deadline) / 2)
	}
	return nil
}

func (t *turn) maxAttempts() int { return cmp.Or(t.MaxAttempts, defaultAttempts) }

// release gives back the lane and settles the money, if the turn holds any.
func (t *turn) release() {
	c, l := t.call, t.lease
	t.call, t.lease = nil, nil
	switch {
	case c != nil:
		if l.started {
			c.attempt.Usage, c.attempt.Charge = c.bill()
		}
		l.release(c, c.at.Real)
		c.settle()
	case l != nil:
		l.release(nil, time.Now())
	}
}

func (t *turn) end() {
	_, served := t.Served()
	for _, c := range t.rejections {
		c.lease.judge(&c.attempt, served, t.Attempts[len(t.Attempts)-1].end())
	}
	t.release()
}

// giveUp returns the error for a turn with nothing left.
func (t *turn) giveUp() error {
	if err := t.ctx.Err(); err != nil {
		return err
	}
	if len(t.Attempts) > 0 && len(t.rejections) == len(t.Attempts) {
		return t.Attempts[0].Failure.final()
	}
	var failed []verdict // a pass that ran out of attempts may not have met them all
	for _, h := range t.history {
		failed = append(failed, h.verdict)
	}
	t.refused = slices.Concat(failed, t.refused)
	refusal := t.refusal()
	if len(t.Attempts) == t.maxAttempts() {
		refusal.attempts = len(t.Attempts)
	}
	// Without a pause, a pool of workers would use up its backlog in an instant.
	if len(t.Attempts) == 0 && refusal.Remedy == RemedyWait {
		waited := t.patience() - t.patienceLeft
		clock.Sleep(t.ctx, time.Until(clock.Within(t.ctx, time.Now(), min(refusalPause-waited, t.patienceLeft))), nil)
	}
	return cmp.Or(t.ctx.Err(), error(refusal))
}
