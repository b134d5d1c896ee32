package laneres_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	. "example.com/laneres"
	. "example.com/laneres/internal/testkit"
)

// Each test here is a way in which a router has been reported to go wrong.

func hang(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

func (r *rig) wantNoBlame(t *testing.T) {
	t.Helper()
	for _, row := range Must(r.Explain(background, r.req)).Rows {
		if row.LastFailure != 0 || row.Refusal != nil {
			t.Errorf("lane %s is blamed: %v, %v", row.Lane, row.LastFailure, row.Refusal)
		}
	}
}

// start begins a turn whose calls to lane "a" wait to be given their answer.
// errCommit makes the call Commit and go on waiting.
func (r *rig) start() (answer func(error)) {
	answers, req := make(chan error), r.req
	go func() {
		_, _ = r.Serve(background, req, func(_ context.Context, c *Call) error {
			for c.Lane().ID() == "a" {
				if err := <-answers; !errors.Is(err, errCommit) {
					return err
				}
				c.Commit()
			}
			return nil
		})
	}()
	synctest.Wait()
	return func(err error) {
		answers <- err
		synctest.Wait()
	}
}

var errCommit = errors.New("commit")

func TestAFallbackGetsItsOwnLimits(t *testing.T) {
	var limits []string
	Must(resolverOf(hosted, local).Serve(background, authorized(), func(_ context.Context, c *Call) error {
		limits = append(limits, fmt.Sprint(c.Lane(), " ", c.Budget().Window(), c.Decision().Budget().Reserve()))
		return map[ID]error{"hosted": Overloaded}[c.Lane().ID()]
	}))
	Equal(t, "limits", strings.Join(limits, ", "), "hosted 30000 4000, local 4096 1100")
}

func TestALaneTooSmallIsSteppedOver(t *testing.T) {
	lanes := plainLanes("a", "small", "c")
	lanes[1].Window = 1999
	receipt := Must(resolverOf(lanes...).Serve(background, Request{Tokens: 1000}, script{"a": {Unreachable}}.callback()))
	Equal(t, "calls", called(receipt), "a c")
	Equal(t, "skipped", summary(receipt.Attempts[1].Decision.Skipped()), "a:unhealthy small:does-not-fit")
}

func TestConstraintsHoldOnEveryHop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lane := func(id ID, base Declaration, features ...Feature) Declaration {
			return with(base, func(d *Declaration) { d.ID, d.Features = id, features })
		}
		r := resolverOf(lane("first", hosted, "tools", "eu"), lane("no-tools", hosted, "eu"), lane("us", hosted, "tools"),
			lane("over-cap", hosted, "tools", "eu"), lane("device", local, "tools", "eu"))
		req, spent := authorized(), 0
		req.Needs = []Feature{"tools", "eu"}
		req.Policy = func(_ context.Context, l Lane) error {
			if l.Cost() == Paid && spent > 0 {
				return errOwn
			}
			return nil
		}
		fail := func(context.Context, *Call) error {
			spent++
			return Overloaded
		}
		receipt, _ := r.Serve(background, req, fail)
		Equal(t, "calls, retries included", called(receipt), "first device device device")
		Equal(t, "skipped", summary(receipt.Attempts[1].Decision.Skipped()),
			"first:unhealthy no-tools:missing-feature us:missing-feature over-cap:against-policy")

		store := &spyStore{states: CredentialMap{"api.key": CredentialAuthorized}}
		receipt, err := r.Serve(background, Request{Tokens: 1, Consent: LocalOnly(), Credentials: store, Prefer: []ID{"first"}}, fail)
		Equal(t, "calls under local-only", called(receipt), "device device device")
		Equal(t, "keys touched", len(store.read)+len(store.looked), 0)
		wantIs(t, err, Overloaded)
	})
}

func TestTheRequestsOwnFaultsBlameNoLane(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		nested := errorOf(rigOf("inner").serve(script{"inner": {limited(time.Hour)}}.callback()))
		for err, outcome := range map[error]Outcome{
			&Failure{Cause: Invalid}: Failed, &Failure{Cause: Declined, RetryAfter: time.Hour}: Failed,
			errOwn: Abandoned, nested: Abandoned, fmt.Errorf("tool: %w", nested): Abandoned, context.DeadlineExceeded: Abandoned,
		} {
			r := rigOf("a", "b")
			for range 5 {
				receipt, got := r.serve(script{"a": {err}}.callback())
				Equal(t, "error", got, err)
				Equal(t, "calls", called(receipt), "a")
				Equal(t, "outcome", receipt.Attempts[0].Outcome, outcome)
				time.Sleep(time.Second)
			}
			r.wantNoBlame(t)
		}
		Equal(t, "a cause beside a refusal", rigOf("a", "b").play(script{"a": {errors.Join(nested, Overloaded)}}), "a b")
	})
}

// A lateContext's deadline has passed, but its timer has not fired yet.
type lateContext struct{ context.Context }

func (lateContext) Deadline() (time.Time, bool) { return time.Now(), true }

func TestAClientThatLeavesBlamesNoLane(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rigOf("a", "b")
		r.req.Timeout = time.Second
		check := func(ctx context.Context, want error, callback func(context.Context, *Call) error) {
			receipt, err := r.Serve(ctx, r.req, callback)
			Equal(t, "error", err, want)
			Equal(t, "receipt", receipt.String(), "a (abandoned)")
			r.wantNoBlame(t)
		}
		ctx, cancel := context.WithTimeout(background, time.Millisecond)
		defer cancel()
		check(ctx, context.DeadlineExceeded, func(ctx context.Context, _ *Call) error { return Transport(hang(ctx)) })
		check(lateContext{background}, context.DeadlineExceeded, func(context.Context, *Call) error { return TooSlow })
		ctx, leave := context.WithCancel(background)
		check(ctx, context.Canceled, func(context.Context, *Call) error {
			leave()
			return limited(time.Hour)
		})
	})
}

func TestABlipBlacksOutNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rigOf("a", "b")
		r.req.Patience = 0
		Equal(t, "a 500 everywhere", r.play(script{"a": {Overloaded}, "b": {Overloaded}}), "a b a b a b")
		Equal(t, "demoted", r.row("a").Refusal == nil && r.row("b").Refusal == nil, true)

		sole := rigOf("a")
		sole.play(script{"a": {limited(time.Hour)}})
		receipt := Must(sole.serve(script{}.callback()))
		Equal(t, "last resort", receipt.Attempts[0].Decision.LastResort(), true)
		sole.wantNoBlame(t)
	})
}

func TestRetryAfterIsKeptToTheSecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rigOf("a", "b")
		Equal(t, "calls", r.play(script{"a": {limited(30 * time.Second)}}), "a b")
		time.Sleep(29 * time.Second)
		Equal(t, "name at 29 s", r.name(), "b")
		Equal(t, "calls at 29 s", r.play(script{}), "b")
		wantError(t, r.row("a").Refusal, "is rate limited and was moved behind the other lanes (for 1s)")
		Equal(t, "RetryAt", time.Until(r.row("a").Refusal.RetryAt), time.Second)
		time.Sleep(time.Second)
		Equal(t, "name at 30 s", r.name(), "a")
		Equal(t, "calls at 30 s", r.play(script{}), "a")
	})
}

func TestOneTurnProbes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rigOf("a", "b")
		r.play(script{"a": {RateLimited}})
		time.Sleep(time.Second)

		// Every turn has seen that a probe is due before any of them claims it.
		var probes, served atomic.Int32
		ctx, cancel := context.WithCancel(background)
		req, gate := r.req, make(chan struct{})
		req.Now = func() time.Time {
			<-gate
			return time.Now()
		}
		for range 100 {
			go func() {
				_, _ = r.Serve(ctx, req, func(ctx context.Context, c *Call) error {
					if c.Lane().ID() == "a" {
						probes.Add(1)
						return hang(ctx)
					}
					served.Add(1)
					return nil
				})
			}()
		}
		synctest.Wait()
		close(gate)
		synctest.Wait()
		Equal(t, "probes and others", [2]int32{probes.Load(), served.Load()}, [2]int32{1, 99})
		Equal(t, "name during the probe", r.name(), "b")
		cancel()
		synctest.Wait()
		Equal(t, "name after a cancelled probe", r.name(), "a")

		func() {
			defer func() { Equal(t, "panic", recover(), any(errOwn)) }()
			_, _ = r.serve(func(context.Context, *Call) error { panic(errOwn) })
		}()
		Equal(t, "calls after a panicking probe", r.play(script{}), "a")
		r.wantNoBlame(t)
	})
}

func TestALockoutIsCappedAndCanBeReset(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, lockout := rigOf("a", "b"), script{"a": {limited(10 * time.Hour)}}
		r.play(lockout)
		Equal(t, "rest", r.restOf("a"), time.Hour)
		time.Sleep(time.Hour)
		Equal(t, "calls after an hour", r.play(lockout), "a b")
		r.req.Board.Reset("a")
		r.wantNoBlame(t)
	})
}

func TestTwoAnswersAreNeverSpliced(t *testing.T) {
	for _, failure := range []error{Unreachable, overflow(40000, 32000)} {
		r := rigOf("silent", "half", "never")
		receipt, err := r.serve(func(_ context.Context, c *Call) error {
			if c.Lane().ID() == "silent" {
				return Unreachable
			}
			c.Commit()
			return errors.Join(c.Spend(30000), failure)
		})
		wantIs(t, err, failure)
		Equal(t, "calls", called(receipt), "silent half")
		Equal(t, "outcome", receipt.Attempts[1].Outcome, Interrupted)
		Equal(t, "recorded", r.row("half").LastFailure, ErrorAs[*Failure](t, err).Cause)
		served, _ := receipt.Served()
		Equal(t, "served", served.Lane().ID(), "half")
	}
}

func TestHangsAndStallsEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, start := rigOf("hangs", "stalls"), time.Now()
		r.req.Timeout, r.req.Idle = 10*time.Second, 3*time.Second
		receipt, err := r.serve(func(ctx context.Context, c *Call) error {
			for i := 0; i < 10 && c.Lane().ID() == "stalls"; i++ {
				time.Sleep(2 * time.Second)
				c.Commit()
			}
			defer func() { Equal(t, "cause", context.Cause(ctx), error(TooSlow)) }()
			return hang(ctx)
		})
		Equal(t, "receipt", receipt.String(), "hangs (failed: too-slow), stalls (interrupted: too-slow)")
		Equal(t, "time", time.Since(start), (10+20+3)*time.Second)
		Equal(t, "passes for the client's leaving", errors.Is(err, context.Canceled), false)
		for _, id := range []ID{"hangs", "stalls"} {
			r.req.Prefer = []ID{id}
			Equal(t, "payload", Must(r.Resolve(background, r.req)).Budget().Payload(), 31000)
		}
	})
}

func TestEndlessFailuresEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rigOf(numbered(1024)...)
		r.req.Patience, r.req.Prefer = time.Hour, slices.Repeat([]ID{"lane-5", "lane-5", "lane-2"}, 1000)
		fail := func(context.Context, *Call) error { return Overloaded }
		receipt, err := r.serve(fail)
		Equal(t, "calls", called(receipt), "lane-5 lane-2 lane-0 lane-1 lane-3 lane-4 lane-6 lane-7")
		Equal(t, "others", len(ErrorAs[*Refusal](t, err).Others), 7)

		r.req.MaxAttempts = 1 << 20
		receipt, err = r.serve(fail)
		Equal(t, "calls", len(receipt.Attempts), 3*1024)
		Equal(t, "error", err.Error(), "laneres: lane lane-5 is overloaded; wait and try again")
		Equal(t, "receipt is short", strings.HasSuffix(receipt.String(), ", and 3064 more"), true)
	})
}

func TestALateSuccessKeepsANewerWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rigOf("a", "b")
		early := r.start()
		r.play(script{"a": {limited(time.Minute)}})
		early(errCommit)
		early(nil)
		Equal(t, "rest", r.restOf("a"), time.Minute)
	})
}

func TestAnOverflowKeepsPartsLocalAndMovesWholeWork(t *testing.T) {
	for tokens, want := range map[int]string{200: "local 2996, local 1024", 2500: "local 2500, hosted 2500"} {
		req := authorized()
		req.Work, req.Tokens = Bounded, tokens
		receipt := Must(resolverOf(hosted, local).Serve(background, req, func(_ context.Context, c *Call) error {
			size := tokens
			if tokens == 200 { // the work can be cut, so it fills the budget
				size = c.Budget().Payload()
			}
			if err := c.Spend(size); err != nil || !c.Lane().Local() || size+c.Budget().Reserve() <= 2048 {
				return err
			}
			return overflow(size, 2048)
		}))
		var calls []string
		for _, a := range receipt.Attempts {
			calls = append(calls, fmt.Sprint(a.Decision.Lane(), " ", a.Sent))
		}
		Equal(t, "calls", strings.Join(calls, ", "), want)
	}
}
