package laneres_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	. "example.com/laneres"
	. "example.com/laneres/internal/testkit"
)

func TestABusyLaneGoesBehindTheReadyAndAheadOfTheDemoted(t *testing.T) {
	onLimits(t, Declaration{Parallel: 1}, []ID{"b"}, func(t *testing.T, r *rig) {
		for range 3 {
			Equal(t, "asking reserves nothing", Must(r.Resolve(background, r.req)).Lane().ID(), "a")
		}
		answer := r.start()
		Equal(t, "skipped", summary(Must(r.Resolve(background, r.req)).Skipped()), "a:busy")
		time.AfterFunc(time.Second, func() { answer(nil) })
		Equal(t, "passed over, then queued for", r.play(script{"b": {OutOfQuota}}), "b a")

		time.Sleep(time.Second)
		answer = r.start()
		d := Must(r.Resolve(background, r.req))
		Equal(t, "decision", fmt.Sprint(d.Lane(), d.LastResort(), d.Skipped(), r.name()), "a false []a")
		start := time.Now()
		Equal(t, "the last resort", r.play(script{}), "b")
		Equal(t, "comes after the queue", time.Since(start), 5*time.Second)
		answer(nil)
	})
}

func TestASpendThatFindsNoRoomQueuesWithItsSize(t *testing.T) {
	onLimits(t, Declaration{TPM: 10_000}, nil, func(t *testing.T, r *rig) {
		r.play(script{})
		time.Sleep(57 * time.Second)
		receipt := Must(r.serve(func(_ context.Context, c *Call) error { return c.Spend(9000) }))
		Equal(t, "receipt", receipt.String(), "a (skipped), a (succeeded)")
	})
}

func TestTheQueueGoesByTheEndOfPatience(t *testing.T) {
	onLimits(t, Declaration{Parallel: 1}, nil, func(t *testing.T, r *rig) {
		answer := r.start()
		var order []int
		ctx, cancel := context.WithCancel(background)
		for i, patience := range []time.Duration{time.Hour, time.Hour, time.Second, 5 * time.Second, time.Hour, time.Millisecond} {
			req := r.req
			req.Patience, req.Timeout = patience, time.Nanosecond
			go func() {
				_, _ = r.Serve(map[bool]context.Context{false: background, true: ctx}[i == 5], req, func(ctx context.Context, _ *Call) error {
					order = append(order, i)
					return nil
				})
			}()
			synctest.Wait()
		}
		Equal(t, "status", fmt.Sprint(r.req.Board.Status()[0].InFlight, r.req.Board.Status()[0].Waiting), "1 6")
		wantError(t, r.row("a").Refusal, "at once, with 6 waiting")
		cancel()
		synctest.Wait()
		answer(nil)
		Equal(t, "order", fmt.Sprint(order), "[2 3 0 1 4]")
	})
}

func TestATurnQueuesForAllItsBusyLanes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lanes := plainLanes("a", "b")
		lanes[0].RPM, lanes[1].RPM = 1, 1
		r := &rig{resolverOf(lanes...), Request{Tokens: 1, Board: new(Board), Prefer: []ID{"b"}, Patience: 59 * time.Second}}
		r.play(script{})
		time.Sleep(10 * time.Second)
		r.req.Prefer = nil
		Equal(t, "calls", r.play(script{})+r.play(script{})+r.play(script{}), "aba")
	})
}

func TestTheGatesRunAgainAfterAQueue(t *testing.T) {
	onLimits(t, Declaration{RPM: 1}, nil, func(t *testing.T, r *rig) {
		r.play(script{})
		start, vetoed := time.Now(), r.req
		vetoed.Patience = time.Hour
		vetoed.Policy = func(context.Context, Lane) error { return map[bool]error{true: errOwn}[time.Since(start) > 0] }
		wantIs(t, errorOf(r.Serve(background, vetoed, script{}.callback())), AgainstPolicy)
		Equal(t, "its place is given back", r.play(script{}), "a")
	})
}

func TestLinger(t *testing.T) {
	const s = time.Second
	for name, c := range map[string]struct {
		before  func(r *rig)
		answers []error
		want    string
	}{
		"a slot comes free":   {func(r *rig) { answer := r.start(); time.AfterFunc(s, func() { answer(nil) }) }, nil, "a 1s"},
		"too late":            {func(r *rig) { answer := r.start(); time.AfterFunc(9*s, func() { answer(nil) }) }, nil, "b 3s"},
		"it cannot be ready":  {func(r *rig) { r.starts(1); r.starts(1); r.starts(1); r.starts(1) }, nil, "b 0s"},
		"it is demoted":       {func(r *rig) { r.play(script{"a": {limited(2 * s)}}) }, nil, "b 0s"},
		"it has just failed":  {func(*rig) {}, []error{limited(2 * s), nil}, "a a 2s"},
		"and fails again":     {func(*rig) {}, []error{limited(2 * s)}, "a a b 2s"},
		"for good":            {func(*rig) {}, []error{OutOfQuota}, "a b 0s"},
		"as it has been long": {func(r *rig) { r.failuresToDemote(Overloaded) }, []error{Overloaded}, "a b 0s"},
	} {
		onLimits(t, Declaration{Parallel: 1, RPM: 4}, []ID{"b"}, func(t *testing.T, r *rig) {
			r.req.Patience = -1
			c.before(r)
			start := time.Now()
			r.req.Linger = 3 * s
			Equal(t, name, fmt.Sprint(r.play(script{"a": c.answers}), " ", time.Since(start)), c.want)
			time.Sleep(time.Minute)
		})
	}
}

func TestAProbeWaitsForRoom(t *testing.T) {
	onLimits(t, Declaration{Parallel: 1}, []ID{"b"}, func(t *testing.T, r *rig) {
		r.failuresToDemote(TooSlow)
		defer r.start()(nil)
		time.Sleep(time.Minute)
		for range 20 {
			receipt := Must(r.serve(script{}.callback()))
			Equal(t, "skipped", summary(receipt.Attempts[0].Decision.Skipped()), "a:demoted")
		}
	})
}

func TestABusyLaneOfALaterRankWasNotSkipped(t *testing.T) {
	onLimits(t, Declaration{Parallel: 1}, []ID{"b"}, func(t *testing.T, r *rig) {
		defer r.start()(nil)
		r.req.Prefer = []ID{"b"}
		receipt := Must(r.serve(script{"b": {Overloaded, nil}}.callback()))
		Equal(t, "calls", called(receipt), "b b")
		Equal(t, "skipped", summary(receipt.Attempts[1].Decision.Skipped()), "")
	})
}

func TestAQueuedBatchReturnsToALaneThatRecovers(t *testing.T) {
	for name, demote := range map[string]error{"a run": Overloaded, "a lone wait": limited(5 * time.Second)} {
		synctest.Test(t, func(t *testing.T) {
			lanes := plainLanes("a", "b")
			lanes[1].RPM = 6
			r, start := &rig{resolverOf(lanes...), Request{Tokens: 1, Board: new(Board), Patience: -1}}, time.Now()
			r.failuresToDemote(demote)
			r.req.Patience = time.Hour
			var wg sync.WaitGroup
			for range 300 {
				wg.Go(func() {
					Must(r.serve(func(_ context.Context, c *Call) error {
						return map[bool]error{true: demote}[c.Lane().ID() == "a" && time.Since(start) < 5*time.Second]
					}))
				})
			}
			if wg.Wait(); time.Since(start) > 3*time.Minute {
				t.Errorf("%s: the batch took %v, which is the pace of the other lane", name, time.Since(start))
			}
		})
	}
}

func TestATurnThatWaitsOutABanNoticesAReset(t *testing.T) {
	onLimits(t, Declaration{}, nil, func(t *testing.T, r *rig) {
		start := time.Now()
		for range 3 {
			r.play(script{"a": {limited(30 * time.Minute)}})
		}
		r.req.Patience = time.Hour
		time.AfterFunc(1900*time.Millisecond, func() { r.req.Board.Reset("a") })
		Equal(t, "calls", fmt.Sprint(r.play(script{}), " ", time.Since(start)), "a 2s")
	})
}

func TestAWaitLeavesHalfTheDeadlineToAnotherLane(t *testing.T) {
	for name, change := range map[string]func(*rig){
		"Linger":        func(r *rig) { r.req.Linger = time.Hour },
		"a last resort": func(r *rig) { r.req.Patience = -1; r.play(script{"b": {OutOfQuota}}); r.req.Patience = 0 },
	} {
		onLimits(t, Declaration{Parallel: 1}, []ID{"b"}, func(t *testing.T, r *rig) {
			defer r.start()(nil)
			change(r)
			start := time.Now()
			ctx, cancel := context.WithTimeout(background, 4*time.Second)
			defer cancel()
			Equal(t, name, fmt.Sprint(Must(r.Serve(ctx, r.req, script{}.callback())), " ", time.Since(start)), "b (succeeded) 2s")
		})
	}
}

func TestARetryThatAPoolHasRefusedIsNotOvertaken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lanes := plainLanes("a", "b", "c")
		for i := range lanes {
			lanes[i].Weight = 1
		}
		r, once := &rig{resolverOf(lanes...), Request{Tokens: 1, Board: new(Board)}}, []error{limited(time.Second), nil}
		go r.play(script{"a": once, "b": once, "c": once})
		time.Sleep(799 * time.Millisecond)
		Equal(t, "before its head start", r.starts(1)[0], 0)
		time.Sleep(2 * time.Millisecond)
		Equal(t, "during it", r.starts(1)[0], 199*time.Millisecond)
	})
}

func TestRetriesArePaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, start := rigOf("a"), time.Now()
		r.req.Patience = time.Hour
		var mu sync.Mutex
		var retries []time.Duration
		var wg sync.WaitGroup
		for range 500 {
			wg.Go(func() {
				Must(r.serve(func(context.Context, *Call) error {
					if time.Since(start) == 0 {
						time.Sleep(time.Second)
						return limited(time.Second)
					}
					mu.Lock()
					defer mu.Unlock()
					retries = append(retries, time.Since(start).Round(time.Millisecond))
					return nil
				}))
			})
		}
		wg.Wait()
		Equal(t, "from one a second, and rising", retries[1]-retries[0] > 600*time.Millisecond && retries[499]-retries[498] == 4*time.Millisecond, true)
	})
}

func TestABusyLaneWithAStatedWindowTooSmallIsNotQueuedFor(t *testing.T) {
	onLimits(t, Declaration{Parallel: 1}, nil, func(t *testing.T, r *rig) {
		r.req.Tokens = 3000
		r.play(script{"a": {overflow(3000, 2500)}})
		r.req.Tokens = 1000
		defer r.start()(nil)
		r.req.Tokens = 3000
		Equal(t, "reason", r.row("a").Refusal.Reason, Overflowed)
	})
}
