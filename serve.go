package laneres

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"
)

const (
	defaultAttempts = 8
	callsPerLane    = 3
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
//     moves on. After [Call.Commit], or for [Declined] and [Invalid], it stops
//     and returns the *Failure.
//   - Any other error, a nested turn's *[Refusal] included, is the caller's own,
//     and comes back unchanged.
//
// When the context ends, Serve returns its error and blames no lane. When every
// lane has been tried, it waits for one that is worth another call, within
// Request.Patience. When nothing is left, it returns a *Refusal. The receipt
// lists every call made, whatever the error.
func (r *Resolver) Serve(ctx context.Context, req Request, callback func(context.Context, *Call) error) (Receipt, error) {
	t := turn{walk{&req, new(progress)}, new(ledger)}
	if err := t.start(ctx, r); err != nil {
		return Receipt{}, err
	}
	switch {
	case req.Tokens == 0:
		return Receipt{}, errors.New("laneres: Serve needs Request.Tokens, the size of the work")
	case callback == nil:
		return Receipt{}, errors.New("laneres: Serve needs a callback")
	}
	for t.elect() {
		attempt, err := t.call(callback)
		if attempt.Outcome != Failed || attempt.Failure.Cause.facts().blame == onRequest {
			return t.receipt, err
		}
		t.setBack(attempt)
	}
	return t.receipt, t.giveUp()
}

// A turn is a walk that makes calls.
type turn struct {
	walk
	*ledger
}

type ledger struct {
	receipt  Receipt
	ticket   ticket // for the next call
	sameLane bool   // the last call narrowed its budget
	patience
}

// elect finds the lane for the next call, waiting for one if need be.
func (t turn) elect() bool {
	if len(t.receipt.Attempts) >= t.maxAttempts() {
		return false
	}
	elected := t.sameLane && t.reconsider()
	for {
		switch {
		case t.ctx.Err() != nil:
			return false
		case elected && t.claim():
			return true
		case elected: // another turn has just taken the probe
			elected = t.reconsider()
		case t.next():
			elected = true
		case !t.wait():
			return false
		}
	}
}

func (t turn) maxAttempts() int { return cmp.Or(t.MaxAttempts, defaultAttempts) }

// claim takes the ticket for a call to the elected lane. It fails if the lane
// was due a probe, and the Board has changed since the gates read it.
func (t turn) claim() bool {
	t.ticket = ticket{began: t.standing, repeat: t.setback() != nil}
	if t.lastResort || !t.standing.demoted() {
		return true
	}
	now := t.now()
	t.ticket.began, t.ticket.probe = t.Board.update(t.lane, func(s standing) standing { return s.probed(now) })
	return t.ticket.probe
}

// call makes one call, and enters it in the receipt and on the Board.
func (t turn) call(callback func(context.Context, *Call) error) (*Attempt, error) {
	c := &Call{board: t.Board, idle: t.Idle, ticket: t.ticket}
	a := &c.attempt
	t.decide(&a.Decision)
	a.Sent = t.Tokens
	if s := t.setback(); s != nil && s.narrowed != nil && s.narrowed.budget.payload <= a.Decision.Budget().payload {
		a.Decision.narrowed = s.narrowed
	}

	start := t.stopwatch()
	stalled, err := c.run(t.ctx, t.Timeout, callback)
	a.Took = t.stopwatch() - start
	a.committed = c.ticket.committed

	if err = t.classify(a, err, stalled); err != nil || !t.Board.read(t.lane).clean() {
		c.record(t.now())
	}
	t.receipt.Attempts = append(t.receipt.Attempts, *a)
	return a, err
}

// classify sets the attempt's outcome, and returns the error that the turn
// would end with.
func (t turn) classify(a *Attempt, err error, stalled bool) error {
	if err == nil {
		a.Outcome = Succeeded
		return nil
	}
	a.Outcome = Abandoned
	if over := ended(t.ctx); over != nil {
		return over
	}
	if a.Failure = failureIn(err); stalled {
		a.Failure = &Failure{Cause: TooSlow}
		if !errors.Is(err, context.Canceled) { // or it would pass for the client's doing
			a.Failure.source = hide(err)
		}
	}
	switch {
	case a.Failure == nil:
		return err
	case a.committed:
		a.Outcome = Interrupted
	default:
		a.Outcome = Failed
	}
	return a.Failure
}

// ended is ctx.Err, but does not wait for the context's timer: a dial can time
// out on the deadline a moment before the context does.
func ended(ctx context.Context) error {
	if deadline, ok := ctx.Deadline(); ok && ctx.Err() == nil && time.Until(deadline) <= 0 {
		return context.DeadlineExceeded
	}
	return ctx.Err()
}

// setBack notes a failure that the turn goes on from.
func (t turn) setBack(a *Attempt) {
	if t.failed == nil {
		t.failed = map[*spec]*setback{}
	}
	s, f := t.failed[t.lane], a.Failure
	if s == nil {
		s = new(setback)
		t.failed[t.lane] = s
	}
	s.calls++
	s.verdict = verdict{lane: t.lane, rank: t.rank, reason: Unhealthy, cause: f.Cause, err: f}
	if f.Cause == TooLarge {
		s.reason = Overflowed
		if budget, shown := a.Decision.overflowedBy(f); shown {
			s.figures = figures{need: f.Input, held: max(0, budget.room())}
		}
	} else if f.RetryAfter > 0 {
		s.retryAt, s.wait = t.now().Add(f.RetryAfter), f.RetryAfter
	}

	smaller, ok := a.Decision.Narrow(f, a.Sent)
	t.sameLane = ok && s.calls < callsPerLane
	if s.barred = !t.sameLane; s.barred {
		s.due = t.due(f, s.calls)
		t.passed = append(t.passed, s.verdict)
	} else {
		s.narrowed = smaller.narrowed
	}
}

// giveUp returns the error for a turn with nothing left. If MaxAttempts cut the
// last walk short, that walk has not met every lane that failed.
func (t turn) giveUp() error {
	t.passed = slices.Concat(t.passed, t.demoted)
	for i := range t.passed {
		delete(t.failed, t.passed[i].lane)
	}
	for _, s := range t.failed {
		t.passed = append(t.passed, s.verdict)
	}
	slices.SortFunc(t.passed, func(a, b verdict) int { return cmp.Compare(a.rank, b.rank) })
	return t.refusal()
}
