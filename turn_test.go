package laneres_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	. "example.com/laneres"
	. "example.com/laneres/internal/testkit"
)

// These tests change the world in the middle of a turn.

// once returns a function that runs f the first time it is called.
func once(f func()) func() {
	done := false
	return func() {
		if !done {
			done = true
			f()
		}
	}
}

func TestALastResortPassesTheGatesAgain(t *testing.T) {
	r := rigOf("a", "b")
	r.play(script{"a": {limited(time.Hour)}})
	var veto error
	r.req.Policy = func(context.Context, Lane) error { return veto }
	receipt, err := r.serve(func(context.Context, *Call) error { veto = errOwn; return TooSlow })
	Equal(t, "calls", called(receipt), "b")
	Equal(t, "others", summary(ErrorAs[*Refusal](t, err).Others), "a:against-policy")
}

func TestARetryPassesTheGatesAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var veto error
		req := Request{Tokens: 1, Policy: func(context.Context, Lane) error { return veto }}
		receipt, err := resolverOf(local).Serve(background, req, func(context.Context, *Call) error { veto = errOwn; return Overloaded })
		Equal(t, "calls", called(receipt), "local")
		wantIs(t, err, AgainstPolicy)
		wantIs(t, err, errOwn)
	})
}

func TestAFailureIsStillListedAfterAWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		req := Request{Tokens: 1}
		served, _ := Must(rigOf("a", "b").Serve(background, req, script{"a": {OutOfQuota}, "b": {Overloaded, nil}}.callback())).Served()
		Equal(t, "cause", served.Skipped()[0].Cause, OutOfQuota)
	})
}

func TestATurnWaitsForTheSoonestDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		req := Request{Tokens: 1, Health: healthOf(map[ID]Health{
			"a": Down(Overloaded, start.Add(time.Second)), "b": Down(Overloaded, start.Add(2*time.Second)),
			"c": Down(Overloaded, time.Time{}),
		})}
		Must(rigOf("a", "b", "c").Serve(background, req, script{}.callback()))
		Equal(t, "waited", time.Since(start), time.Second)
	})
}

func TestATurnOutOfAttemptsListsItsLanesInOrder(t *testing.T) {
	for _, prefer := range [][]ID{nil, {"a", "b", "c", "d"}} {
		r := rigOf("a", "b", "c", "d")
		r.req.Configured = Only("a", "b")
		r.play(script{"a": {limited(time.Hour)}, "b": {limited(time.Hour)}})
		r.req.Configured, r.req.Prefer, r.req.MaxAttempts = nil, prefer, 3
		_, err := r.serve(func(context.Context, *Call) error { return TooSlow })
		refusal := ErrorAs[*Refusal](t, err)
		Equal(t, "named, then others", summary(append([]*Refusal{refusal}, refusal.Others...)), "b:demoted a:unhealthy c:unhealthy d:unhealthy")
	}
}

func TestATurnThatLosesTheProbeMovesOn(t *testing.T) {
	for name, rival := range map[string]func(*rig) (end func(error)){
		"is still probing": (*rig).start,
		"has failed":       func(r *rig) func(error) { r.play(script{"a": {Overloaded}}); return func(error) {} },
	} {
		onBoard(t, func(t *testing.T, r *rig, fail func(error)) {
			fail(RateLimited)
			time.Sleep(time.Second)
			// The clock is read after the Board, so the rival gets in between.
			var end func(error)
			overtake, req := once(func() { end = rival(r) }), r.req
			req.Now = func() time.Time { overtake(); return time.Now() }
			receipt := Must(r.Serve(background, req, script{}.callback()))
			Equal(t, "a rival that "+name, summary(receipt.Attempts[0].Decision.Skipped()), "a:demoted")
			end(nil)
		})
	}
}

func TestOnlyTheProbeFreesItsSlot(t *testing.T) {
	onBoard(t, func(t *testing.T, r *rig, fail func(error)) {
		fail(RateLimited)
		time.Sleep(time.Second)
		probe, alone := r.start(), r.req
		alone.Configured = Only("a")
		wantIs(t, errorOf(r.Serve(background, alone, script{"a": {errOwn}}.callback())), errOwn)
		Equal(t, "while the probe is out", r.name(), "b")
		probe(nil)
	})
}

func TestAFailedProbeHoldsItsSlotUntilItIsRecorded(t *testing.T) {
	onBoard(t, func(t *testing.T, r *rig, fail func(error)) {
		fail(RateLimited)
		time.Sleep(time.Second)
		// The clock is read between the callback's return and the Board's update.
		var named []ID
		failed, req := false, r.req
		req.Now = func() time.Time {
			if failed {
				named = append(named, r.name())
			}
			return time.Now()
		}
		req.MaxAttempts = 1
		wantIs(t, errorOf(r.Serve(background, req, func(context.Context, *Call) error { failed = true; return Overloaded })), Overloaded)
		Equal(t, "named by another turn", named[0], "b")
	})
}

func TestANarrowedCallTakesASmallerWindowFromTheBoard(t *testing.T) {
	r, calls := rigOf("a"), 0
	shrink, req := once(func() { r.play(script{"a": {overflow(5000, 4000)}}) }), r.req
	req.Policy = func(context.Context, Lane) error {
		if calls > 0 {
			shrink()
		}
		return nil
	}
	req.Now, r.req.Now = at(noon), at(noon)
	receipt := Must(r.Serve(background, req, func(_ context.Context, c *Call) error {
		if calls++; calls > 1 {
			return nil
		}
		return errors.Join(c.Spend(21000), overflow(21000, 20000))
	}))
	Equal(t, "window", receipt.Attempts[1].Decision.Budget().Window(), 4000)
}

func TestAContextThatEndsAtTheGatesElectsNoLastResort(t *testing.T) {
	r := rigOf("a")
	r.play(script{"a": {limited(time.Hour)}})
	ctx, cancel := context.WithCancel(background)
	r.req.Health = func(ID) Health { cancel(); return Health{} }
	Equal(t, "error", errorOf(r.Resolve(ctx, r.req)), context.Canceled)
}

func TestACancelledTurnStaysCancelledPastItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(background, time.Second)
		_, err := resolverOf(local).Serve(ctx, Request{Tokens: 1}, func(ctx context.Context, _ *Call) error {
			Equal(t, "one channel", ctx.Done(), ctx.Done())
			cancel()
			time.Sleep(time.Minute)
			return errOwn
		})
		Equal(t, "error", err, context.Canceled)
	})
}
