package laneres_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unsafe"

	. "example.com/laneres"
	. "example.com/laneres/internal/testkit"
)

// demotion returns the cause for which a lane is demoted, or 0.
func (r *rig) demotion(id ID) Cause {
	if refusal := r.row(id).Refusal; refusal != nil {
		return refusal.Cause
	}
	return 0
}

// probes serves n turns that far apart, in which "a" answers so, and returns the
// numbers of those that called it.
func (r *rig) probes(n int, apart time.Duration, answer error) string {
	var turns []int
	for i := 1; i <= n; i++ {
		if time.Sleep(apart); strings.HasPrefix(r.play(script{"a": {answer}}), "a") {
			turns = append(turns, i)
		}
	}
	return fmt.Sprint(turns)
}

// failuresToDemote counts the turns that "a" must fail so.
func (r *rig) failuresToDemote(err error) (n int) {
	for ; r.demotion("a") == 0 && n < 99; n++ {
		r.play(script{"a": {err}})
	}
	return n
}

func (r *rig) recover() {
	for r.demotion("a") != 0 {
		r.play(script{})
	}
}

// onBoard runs a test in virtual time, on lanes "a" and "b". It is given a
// function that serves one turn in which "a" fails so.
func onBoard(t *testing.T, test func(t *testing.T, r *rig, fail func(error))) {
	synctest.Test(t, func(t *testing.T) {
		r := rigOf("a", "b")
		test(t, r, func(err error) { r.play(script{"a": {err}}) })
	})
}

func (r *rig) breakStream(err error) {
	answer := r.start()
	answer(errCommit)
	answer(err)
}

func TestABoardGoesByIDAndBelongsToItsOwner(t *testing.T) {
	ids := numbered(500)
	r := rigOf(ids...)
	r.req.MaxAttempts = 300
	_, _ = r.serve(func(context.Context, *Call) error { return Unauthorized })
	r.Resolver = resolverOf(plainLanes(ids[100:]...)...)
	Equal(t, "after a reload", r.name(), ids[300])
	r.req.Board.Reset(ids[200])
	Equal(t, "after a reset", r.name(), ids[200])
	r.req.Board = new(Board)
	Equal(t, "another tenant", r.name(), ids[100])
}

func TestLanesWhoseHashesCollideAreKeptApart(t *testing.T) {
	const first, second = "dd5dyrrxvbj7o", "6wa4ey6cw5upj" // the same under 64-bit FNV-1a
	r := rigOf(first, second)
	r.play(script{first: {Unauthorized}})
	Equal(t, "first", r.row(first).LastFailure, Unauthorized)
	Equal(t, "second", r.row(second).LastFailure, 0)
}

func TestEachDecisionKeepsTheCauseThatItSaw(t *testing.T) {
	onBoard(t, func(t *testing.T, r *rig, fail func(error)) {
		fail(limited(time.Second))
		before := Must(r.Resolve(background, r.req))
		time.Sleep(time.Second)
		fail(OutOfQuota)
		after := Must(r.Resolve(background, r.req))
		Equal(t, "before", before.Skipped()[0].Cause, RateLimited)
		Equal(t, "after", after.Skipped()[0].Cause, OutOfQuota)
	})
}

func TestALateWaitIsTheLastFailure(t *testing.T) {
	onBoard(t, func(t *testing.T, r *rig, fail func(error)) {
		late := r.start()
		fail(OutOfQuota)
		late(limited(time.Hour))
		Equal(t, "last failure", r.row("a").LastFailure, RateLimited)
	})
}

func TestHowManyFailuresDemote(t *testing.T) {
	for err, want := range map[error]int{
		Unreachable: 3, Overloaded: 3, TooSlow: 3, RateLimited: 3, Invalid: 3,
		OutOfQuota: 1, Unauthorized: 1, ModelMissing: 1, limited(time.Second): 1, limited(time.Minute): 1, overflow(1000, 512): 1,
		TooLarge: 99, overflow(500, 1200): 99, Declined: 99, errOwn: 99, Skip(OutOfQuota): 99,
	} {
		onBoard(t, func(t *testing.T, r *rig, _ func(error)) {
			Equal(t, err.Error(), r.failuresToDemote(err), want)
		})
	}
}

func TestALoneLastingFailureMovesTheNextTurn(t *testing.T) {
	for _, err := range []error{CheckReply(402, nil, nil), CheckReply(429, map[string][]string{"Retry-After": {"1"}}, nil)} {
		onBoard(t, func(t *testing.T, r *rig, fail func(error)) {
			fail(err)
			Equal(t, "probes", r.probes(40, 0, err), "[9 13 18 25 34]")
		})
	}
}

func TestEachLiftDoublesTheRunForTenMinutes(t *testing.T) {
	onBoard(t, func(t *testing.T, r *rig, _ func(error)) {
		for _, want := range []int{3, 6, 12, 24, 48, 48} {
			Equal(t, "run", r.failuresToDemote(Overloaded), want)
			r.recover()
			time.Sleep(10*time.Minute - 1)
		}
		time.Sleep(time.Nanosecond)
		Equal(t, "afresh", r.failuresToDemote(Overloaded), 3)

		Equal(t, "another breaker is not affected", r.row("a").LastFailure, Overloaded)
		r.recover()
		Equal(t, "a lone claim", r.failuresToDemote(Unauthorized), 1)
		r.recover()
		Equal(t, "after a false one", r.failuresToDemote(Unauthorized), 6)
	})
}

func TestCallsCountInTheOrderInWhichTheyStarted(t *testing.T) {
	for name, c := range map[string]struct {
		answers []error // to five calls, in the order of starting
		order   []int   // of ending
		want    Cause
	}{
		"three in a row, ending backward": {[]error{nil, Overloaded, Overloaded, Overloaded, errOwn}, []int{3, 1, 2, 0, 4}, Overloaded},
		"a success between them":          {[]error{Overloaded, Overloaded, nil, Overloaded, Overloaded}, []int{0, 1, 3, 4, 2}, 0},
		"a later success came first":      {[]error{Overloaded, Overloaded, Overloaded, nil, errOwn}, []int{3, 0, 1, 2, 4}, 0},
		"a later success came last":       {[]error{Overloaded, Overloaded, Overloaded, nil, errOwn}, []int{0, 1, 2, 3, 4}, 0},
		"a call that showed nothing":      {[]error{Overloaded, errOwn, Overloaded, RateLimited, Overloaded}, []int{0, 1, 2, 3, 4}, Overloaded},
		"a claim, overtaken":              {[]error{OutOfQuota, nil, nil, nil, nil}, []int{1, 2, 3, 4, 0}, 0},
		"a claim after earlier successes": {[]error{nil, nil, nil, nil, OutOfQuota}, []int{4, 0, 1, 2, 3}, OutOfQuota},
	} {
		onBoard(t, func(t *testing.T, r *rig, _ func(error)) {
			calls := []func(error){r.start(), r.start(), r.start(), r.start(), r.start()}
			for _, i := range c.order {
				calls[i](c.answers[i])
			}
			Equal(t, name, r.demotion("a"), c.want)
		})
	}
}

func TestTheCooldownIsCountedInTurns(t *testing.T) {
	for name, c := range map[string]struct {
		err   error
		apart time.Duration
		want  string
	}{
		"quick turns":             {Overloaded, 0, "[1 2 3 4 6 8 11 15 20 27 36]"},
		"and one in 10 s":         {Overloaded, 4 * time.Second, "[1 2 3 4 6 8 11 14 17 20 23 26 29 32 35 38]"},
		"or in a minute":          {Unauthorized, 15 * time.Second, "[1 5 7 10 14 18 22 26 30 34 38]"},
		"unless they cost a turn": {TooSlow, time.Minute, "[1 2 3 4 6 8 11 15 20 27 36]"},
	} {
		onBoard(t, func(t *testing.T, r *rig, _ func(error)) {
			Equal(t, name, r.probes(40, c.apart, c.err), c.want)
			if c.err == TooSlow {
				Equal(t, "eight turns apart", r.probes(20, c.apart, c.err), "[5 14]")
			}
		})
	}
}

func TestAProbeThatOutlivesTheFailuresLiftsTheDemotion(t *testing.T) {
	for cause, want := range map[Cause]Cause{Overloaded: 0, TooSlow: TooSlow} {
		onBoard(t, func(t *testing.T, r *rig, _ func(error)) {
			for range 3 {
				answer := r.start()
				time.Sleep(time.Second)
				answer(cause)
			}
			probe := r.start()
			time.Sleep(2100 * time.Millisecond)
			Equal(t, "at twice their time", r.demotion("a"), cause)
			time.Sleep(time.Nanosecond)
			Equal(t, "past it", r.demotion("a"), want)
			probe(errCommit)
			Equal(t, "at its Commit", r.demotion("a"), 0)
			probe(nil)
		})
	}
}

func TestFailuresAfterCommitAreCountedApart(t *testing.T) {
	onBoard(t, func(t *testing.T, r *rig, _ func(error)) {
		for _, err := range []error{Unreachable, Unreachable, nil, Unreachable, Declined, Invalid, RateLimited} {
			r.breakStream(err)
			Equal(t, "fewer than three in a row", r.demotion("a"), 0)
		}
		r.breakStream(Unreachable)
		probe := r.start()
		probe(errCommit)
		time.Sleep(time.Minute)
		Equal(t, "the probe must finish", r.demotion("a"), Unreachable)
		probe(nil)
		r.wantNoBlame(t)

		r.req.Account = func(Lane) string { return "spent" }
		r.breakStream(OutOfQuota)
		Equal(t, "a claim after Commit", r.demotion("a"), OutOfQuota)
		r.req.Account = nil
		Equal(t, "concerns its account alone", r.demotion("a"), 0)
	})
}

func TestAConfirmedWaitForbidsCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, start := rigOf("a"), time.Now()
		var calls []time.Duration
		for end := start.Add(10 * time.Minute); time.Now().Before(end); time.Sleep(time.Second) {
			receipt, err := r.serve(script{"a": {limited(time.Until(end))}}.callback())
			if refusal := ErrorAs[*Refusal](t, err); refusal.Reason != Unhealthy || !refusal.RetryAt.Equal(end) {
				t.Fatalf("after %v: %v, at %v", time.Since(start), err, refusal.RetryAt)
			}
			if len(receipt.Attempts) > 0 {
				calls = append(calls, time.Since(start))
			}
		}
		Equal(t, "calls", fmt.Sprint(calls), "[0s 1s 2s 11s 56s 4m41s]")
		Equal(t, "at its end", r.play(script{}), "a")
	})
}

func TestATurnWaitsOutAConfirmedWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, start := rigOf("a"), time.Now()
		for range 3 {
			r.play(script{"a": {limited(3 * time.Second)}})
		}
		wantIs(t, errorOf(r.Resolve(background, r.req)), Unhealthy)
		r.req.Patience = 0
		Equal(t, "calls", r.play(script{}), "a")
		Equal(t, "waited", time.Since(start), 3*time.Second)
	})
}

// slept returns t after the machine has slept: the wall clock has moved on, and
// the monotonic one has not. The time package has no way to make such a value.
func slept(t time.Time, d time.Duration) time.Time {
	*(*uint64)(unsafe.Pointer(&t)) += uint64(d/time.Second) << 30
	return t
}

func TestTimeAsleepCounts(t *testing.T) {
	r, now := rigOf("a", "b"), time.Now()
	r.req.Now = func() time.Time { return now }
	r.play(script{"a": {limited(30 * time.Minute)}})
	r.req.Health = healthOf(map[ID]Health{"b": Down(Overloaded, now.Add(30*time.Minute))})
	woke := slept(now, 31*time.Minute)
	Equal(t, "the clocks", [2]time.Duration{woke.Sub(now), woke.Round(0).Sub(now)}, [2]time.Duration{0, 31 * time.Minute})
	Equal(t, "RetryAt has passed", r.row("a").Refusal.RetryAt.Before(woke), true)
	now = woke
	Equal(t, "refusals", [2]Cause{r.demotion("a"), r.demotion("b")}, [2]Cause{})
}

func TestNameFollowsTheLaneThatServes(t *testing.T) {
	onBoard(t, func(t *testing.T, r *rig, fail func(error)) {
		for range 100 {
			fail(OutOfQuota)
			time.Sleep(90 * time.Second)
			Equal(t, "name", r.name(), "b")
		}
		time.Sleep(time.Hour - 90*time.Second - 1)
		Equal(t, "just under an hour after a call", r.name(), "b")
		time.Sleep(time.Nanosecond)
		Equal(t, "after an hour", r.name(), "a")
		Equal(t, "and it starts afresh", r.failuresToDemote(Overloaded), 3)
	})
}

func TestAskingChangesNothing(t *testing.T) {
	onBoard(t, func(t *testing.T, r *rig, fail func(error)) {
		fail(OutOfQuota)
		later := r.req
		later.Now = at(time.Now().Add(2 * time.Hour))
		for range 20 {
			Equal(t, "now", Must(r.Resolve(background, r.req)).Lane().ID(), "b")
			Equal(t, "later", Must(r.Name(background, later)).ID(), "a")
		}
		Equal(t, "probes", r.probes(9, 0, nil), "[9]")
	})
}

func TestResetIgnoresCallsUnderWay(t *testing.T) {
	onBoard(t, func(t *testing.T, r *rig, fail func(error)) {
		calls := [...]func(error){r.start(), r.start(), r.start()}
		fail(overflow(5000, 4096))
		fail(limited(time.Minute))
		r.req.Board.Reset("a")
		calls[0](limited(time.Hour))
		calls[1](overflow(1000, 500))
		calls[2](errCommit)
		calls[2](OutOfQuota)
		r.wantNoBlame(t)
		Equal(t, "window", r.row("a").StatedWindow, 0)
		r.req.Board.Reset("unknown")
		(*Board)(nil).Reset("a")
	})
}

func TestDemotedLanesMoveBehindTheOthers(t *testing.T) {
	r := rigOf("a", "b", "c")
	r.play(script{"a": {OutOfQuota}, "b": {limited(time.Minute)}})
	r.req.Prefer = []ID{"b"}
	Equal(t, "skipped", summary(Must(r.Resolve(background, r.req)).Skipped()), "b:demoted a:demoted")

	receipt, _ := r.serve(script{"a": {Overloaded}, "b": {Overloaded}, "c": {Overloaded}}.callback())
	Equal(t, "calls", called(receipt), "c b a")
	Equal(t, "skipped", summary(receipt.Attempts[2].Decision.Skipped()), "c:unhealthy b:unhealthy")

	asked := 0
	r.req.Constructible = func(id ID) bool {
		asked++
		return id != "c"
	}
	d := Must(r.Resolve(background, r.req))
	Equal(t, "last resort", d.LastResort() && d.Lane().ID() == "b", true)
	Equal(t, "skipped", summary(d.Skipped()), "c:no-client")
	Equal(t, "questions", asked, 3)

	row := r.row("b")
	Equal(t, "a last resort's row", fmt.Sprintf("%v %v %v", row.Refusal.Reason, row.Refusal.Cause, row.Assumed), "demoted rate-limited []")
	Equal(t, "RetryAt", time.Until(row.Refusal.RetryAt).Round(time.Minute), time.Minute)
}

func TestALaneLongDemotedGetsNoRetries(t *testing.T) {
	for demoted, want := range map[time.Duration]string{5 * time.Second: "a a", 5*time.Second + 1: "a"} {
		synctest.Test(t, func(t *testing.T) {
			r := rigOf("a")
			r.failuresToDemote(Overloaded)
			time.Sleep(demoted)
			r.req.Patience = 0
			Equal(t, "calls", r.play(script{"a": {Overloaded}}), want)
		})
	}
}

func TestAStatedWindow(t *testing.T) {
	onBoard(t, func(t *testing.T, r *rig, fail func(error)) {
		fail(overflow(1000, 1200))
		wantError(t, r.row("a").Refusal, "it takes 1000 tokens, and there is room for 600")
		small := Request{Tokens: 600, Board: r.req.Board, Configured: Only("a")}
		Equal(t, "budget", Must(r.Resolve(background, small)).Budget().String(), "payload 600, reserve 600, window 1200")
		Equal(t, "in a turn", Must(r.Serve(background, small, script{}.callback())).Attempts[0].Decision.Budget().Window(), 1200)
		small.Tokens, small.Output = 0, 1000
		Equal(t, "budget", Must(r.Resolve(background, small)).Budget().String(), "payload 200, reserve 1000, window 1200")
		small.Tokens = 201
		wantIs(t, errorOf(r.Resolve(background, small)), Overflowed)

		heldFor := func() (held time.Duration) {
			for ; r.row("a").StatedWindow != 0; held += time.Second {
				time.Sleep(time.Second)
			}
			return held
		}
		Equal(t, "heard once", heldFor(), time.Minute)
		Equal(t, "probes", r.probes(10, 0, overflow(1000, 1200)), "[1 10]")
		Equal(t, "heard twice", heldFor(), 10*time.Minute)

		fail(overflow(1000, 900))
		d := Must(r.Serve(background, small, script{}.callback())).Attempts[0].Decision
		Equal(t, "a last resort has the declared budget", fmt.Sprint(d.LastResort(), d.Budget().Window()), "true 32000")
		Equal(t, "and its success disproves the window", r.row("a").StatedWindow, 0)
	})
}

func TestOneTurnIsOneWitness(t *testing.T) {
	onBoard(t, func(t *testing.T, r *rig, _ func(error)) {
		_, _ = r.serve(func(_ context.Context, c *Call) error {
			return errors.Join(c.Spend(c.Budget().Payload()), overflow(9000, 8000))
		})
		time.Sleep(time.Minute)
		Equal(t, "stated window", r.row("a").StatedWindow, 0)
	})
}

func TestOutputAfterATimeoutEndsNoRun(t *testing.T) {
	onBoard(t, func(t *testing.T, r *rig, fail func(error)) {
		fail(Overloaded)
		fail(Overloaded)
		r.req.Timeout = time.Second
		_, _ = r.serve(func(ctx context.Context, c *Call) error {
			defer c.Commit()
			return hang(ctx)
		})
		Equal(t, "the third failure demotes", r.demotion("a"), TooSlow)
	})
}

func TestARejectionCountsOnlyIfAnotherLaneServes(t *testing.T) {
	onBoard(t, func(t *testing.T, r *rig, _ func(error)) {
		first := &Failure{Cause: Invalid, Status: 422}
		for range 5 {
			receipt, err := r.serve(script{"a": {first}, "b": {Invalid}}.callback())
			Equal(t, "calls", called(receipt), "a b")
			Equal(t, "the first failure, and no refusal", errors.Is(err, first) && HTTPStatus(err) == 400 && !errors.Is(err, Unhealthy), true)
		}
		r.wantNoBlame(t)

		_, err := r.serve(script{"a": {Invalid}, "b": {Overloaded}}.callback())
		refusal := ErrorAs[*Refusal](t, err)
		Equal(t, "named, and the other's remedy", fmt.Sprint(refusal.Lane, refusal.Others[0].Remedy), "b repair")
		Equal(t, "blamed", r.row("a").LastFailure, 0)
	})
}

func TestAHangShowsWithNoTimeout(t *testing.T) {
	within := func(r *rig, limit time.Duration, working bool) Receipt {
		ctx, cancel := context.WithTimeout(background, limit)
		defer cancel()
		receipt, _ := r.Serve(ctx, r.req, func(ctx context.Context, c *Call) error {
			if c.Lane().ID() != "a" {
				return nil
			}
			if working {
				c.Progress()
			}
			return hang(ctx)
		})
		return receipt
	}
	onBoard(t, func(t *testing.T, r *rig, _ func(error)) {
		within(r, 5*time.Second-1, false)
		within(r, time.Minute, true)
		r.wantNoBlame(t)
		usual := r.start()
		time.Sleep(4 * time.Second)
		usual(nil)
		within(r, 8*time.Second-1, false)
		r.wantNoBlame(t)

		for range 3 {
			Equal(t, "receipt", within(r, 8*time.Second, false).String(), "a (abandoned)")
		}
		probe := func(limit time.Duration) string {
			for {
				if receipt := within(r, limit, false); receipt.Attempts[0].Decision.Lane().ID() == "a" {
					return fmt.Sprint(receipt.Attempts[0].Took, " ", called(receipt))
				}
			}
		}
		Equal(t, "half the time", probe(time.Minute), "30s a b")
		Equal(t, "but twice the usual", probe(10*time.Second), "8s a b")
		r.req.Timeout = time.Second
		Equal(t, "or the Timeout", probe(time.Minute), "1s a b")
		r.req.Timeout, r.req.Configured = 0, Only("a")
		Equal(t, "all of it, with no later lane", probe(time.Minute), "1m0s a")
	})
}

func TestResettingOneAccountIgnoresOnlyItsOwnCalls(t *testing.T) {
	for name, want := range map[string]Cause{"": 0, "another": OutOfQuota} {
		onBoard(t, func(t *testing.T, r *rig, _ func(error)) {
			answer := r.start()
			answer(errCommit)
			r.req.Board.Reset("a", name)
			answer(OutOfQuota)
			Equal(t, "after a Reset of "+name, r.demotion("a"), want)
		})
	}
}

func TestResetForgetsEveryKindOfEvidence(t *testing.T) {
	onBoard(t, func(t *testing.T, r *rig, _ func(error)) {
		slow := r.start()
		time.Sleep(time.Second)
		slow(nil)
		late := r.start()
		r.failuresToDemote(Overloaded)
		r.req.Board.Reset("a")
		late(overflow(3000, 2000))
		row := r.row("a")
		Equal(t, "row", fmt.Sprint(row.Refusal == nil, row.LastFailure, row.StatedWindow), "true none 0")
		Equal(t, "the usual time", r.req.Board.Status()[0].FirstOutput, 0)
	})
}

func TestAnOutageIsKnownToANewAccount(t *testing.T) {
	onBoard(t, func(t *testing.T, r *rig, _ func(error)) {
		r.failuresToDemote(Overloaded)
		r.req.Account = func(Lane) string { return "new" }
		Equal(t, "name", r.name(), "b")
		r.req.Board.Reset("a")
		Equal(t, "and so is its end", r.name(), "a")
	})
}

func TestOnlyACallToALaneThatIsStillDemotedIsALastResort(t *testing.T) {
	onBoard(t, func(t *testing.T, r *rig, fail func(error)) {
		fail(Unauthorized)
		receipt := Must(r.serve(script{"b": {Invalid}}.callback()))
		Equal(t, "calls", called(receipt), "b a")
		Equal(t, "demoted", receipt.Attempts[1].Decision.LastResort(), true)

		r.req.Board = new(Board)
		fail(Unauthorized)
		receipt = Must(r.serve(func(_ context.Context, c *Call) error {
			r.req.Board.Reset("a")
			return map[ID]error{"b": Invalid}[c.Lane().ID()]
		}))
		Equal(t, "recovered", receipt.Attempts[1].Decision.LastResort(), false)

		r.req.Board = new(Board)
		r.failuresToDemote(Overloaded)
		receipt = Must(r.serve(script{}.callback()))
		Equal(t, "a probe", fmt.Sprint(receipt, " ", receipt.Attempts[0].Decision.LastResort()), "a (succeeded) false")
	})
}

func TestAProbeWaitsForEveryBreaker(t *testing.T) {
	onBoard(t, func(t *testing.T, r *rig, fail func(error)) {
		fail(Unauthorized)
		r.req.Account = func(Lane) string { return "other" }
		r.failuresToDemote(Overloaded) // whose first probe is due at once
		r.req.Account = nil
		Equal(t, "calls", r.play(script{}), "b")
	})
}

func TestABanOutranksADemotion(t *testing.T) {
	onBoard(t, func(t *testing.T, r *rig, fail func(error)) {
		fail(Unauthorized)
		r.req.Configured = Only("a")
		for range 3 {
			fail(&Failure{Cause: Overloaded, RetryAfter: time.Minute})
		}
		Equal(t, "row", fmt.Sprint(r.row("a").Refusal.Reason, r.demotion("a")), "unhealthy overloaded")
	})
}

func TestARejectionThatNobodyConfirmsBreaksNoRun(t *testing.T) {
	onBoard(t, func(t *testing.T, r *rig, fail func(error)) {
		fail(RateLimited)
		r.play(script{"a": {Invalid}, "b": {Invalid}})
		Equal(t, "more failures", r.failuresToDemote(RateLimited), 2)
	})
}

func TestAHangingProbeLeavesNoTimeToALaneThatCannotServe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lanes := plainLanes("a", "remote", "small")
		lanes[1].Local, lanes[2].Window = false, 1001
		r := &rig{resolverOf(lanes...), Request{Tokens: 1000, Board: new(Board), Patience: -1}}
		r.failuresToDemote(TooSlow)
		ctx, cancel := context.WithTimeout(background, time.Minute)
		defer cancel()
		receipt, _ := r.Serve(ctx, r.req, func(ctx context.Context, _ *Call) error { return hang(ctx) })
		Equal(t, "took", receipt.Attempts[0].Took, time.Minute)
	})
}

func TestACancelledCallIsNoHang(t *testing.T) {
	onBoard(t, func(t *testing.T, r *rig, _ func(error)) {
		ctx, cancel := context.WithCancel(background)
		time.AfterFunc(time.Minute, cancel)
		wantIs(t, errorOf(r.Serve(ctx, r.req, func(ctx context.Context, _ *Call) error { return hang(ctx) })), context.Canceled)
		r.wantNoBlame(t)
	})
}

func TestAnOutageOutlivesTheAccountThatMetIt(t *testing.T) {
	onBoard(t, func(t *testing.T, r *rig, _ func(error)) {
		for range 3 {
			r.play(script{"a": {Overloaded}})
		}
		r.use("tenant", 10_000, script{"a": {Overloaded}})
		time.Sleep(10 * time.Minute)
		Equal(t, "accounts", len(r.req.Board.Status()), 0)
		Equal(t, "name", r.name(), "b")
	})
}

func TestEachBreakerHasASayInAProbe(t *testing.T) {
	asOther := func(r *rig, do func()) {
		r.req.Account = func(Lane) string { return "other" }
		do()
		r.req.Account = nil
	}
	onBoard(t, func(t *testing.T, r *rig, fail func(error)) {
		r.failuresToDemote(RateLimited) // whose first probe is due at once
		asOther(r, func() { fail(&Failure{Cause: Overloaded, RetryAfter: time.Minute}) })
		Equal(t, "the account's cause is the one shown", r.demotion("a"), RateLimited)
		Equal(t, "the account is due, and the service is not", r.play(script{}), "b")
	})
	onBoard(t, func(t *testing.T, r *rig, fail func(error)) {
		fail(overflow(1000, 1200))
		Equal(t, "probes", r.probes(8, 0, nil), "[]")
		r.req.Tokens = 1
		fail(Unauthorized)
		r.req.Tokens = 1000
		Equal(t, "the window is due, and the account is not", r.play(script{}), "b")
	})
}

func TestABanHoldsForWorkThatIsTooLargeToo(t *testing.T) {
	onBoard(t, func(t *testing.T, r *rig, fail func(error)) {
		fail(overflow(1000, 1200))
		r.req.Tokens, r.req.Configured = 1, Only("a")
		for range 3 {
			fail(limited(time.Minute))
		}
		r.req.Tokens = 1000
		Equal(t, "calls", r.play(script{}), "")
	})
}

func TestAWindowIsForgottenWhileTheLaneIsDemotedForSomethingElse(t *testing.T) {
	onBoard(t, func(t *testing.T, r *rig, fail func(error)) {
		fail(overflow(1000, 1200))
		r.req.Tokens, r.req.Configured = 1, Only("a")
		fail(Unauthorized)
		time.Sleep(time.Minute)
		Equal(t, "window", Must(r.Resolve(background, r.req)).Budget().Window(), 32000)
	})
}

func TestOnlyLargeWorkBearsOnAWindow(t *testing.T) {
	onBoard(t, func(t *testing.T, r *rig, fail func(error)) {
		fail(overflow(1000, 1200))
		small := *r
		small.req.Tokens = 1
		slow := small.start()
		time.Sleep(time.Second)
		Equal(t, "a small call that outlives the overflow", r.row("a").StatedWindow, 1200)
		slow(nil)
		Equal(t, "probes", r.probes(4, 0, nil), "[]")
		Equal(t, "small turns", small.probes(3, 0, nil), "[1 2 3]")
		small.play(script{"a": {Overloaded}})
		Equal(t, "nor does another failure erase it", r.row("a").StatedWindow, 1200)
		Equal(t, "probes", r.probes(4, 0, nil), "[]")
		large := r.start()
		time.Sleep(time.Second)
		Equal(t, "a large call that outlives it", r.row("a").StatedWindow, 0)
		large(nil)
	})
}

func TestAnOverflowMustShowThatTheInputDidNotFit(t *testing.T) {
	for name, c := range map[string]struct {
		output, maxOutput int
		failure           *Failure
		want              int
	}{
		"it fills the room":                {0, 0, overflow(600, 1200), 0},
		"or passes it":                     {0, 0, overflow(601, 1200), 1200},
		"it fits beside MaxOutput":         {100, 1000, overflow(500, 1500), 0},
		"or only once MaxOutput gives way": {100, 1000, overflow(501, 1500), 1500},
		"it gives no count":                {1000, 0, overflow(0, 500), 0},
	} {
		r := rigOf("a")
		r.req.Tokens, r.req.Output, r.req.MaxOutput = 700, c.output, c.maxOutput
		r.play(script{"a": {c.failure}})
		Equal(t, name, r.row("a").StatedWindow, c.want)
	}
}

func TestAWaitStatedAfterCommitCountsAgainstTheStream(t *testing.T) {
	onBoard(t, func(t *testing.T, r *rig, _ func(error)) {
		r.breakStream(&Failure{Cause: Overloaded, RetryAfter: time.Minute})
		r.req.Configured = Only("a")
		answer := r.start()
		answer(errCommit)
		Equal(t, "a Commit does not end it", r.demotion("a"), Overloaded)
		answer(nil)
	})
}

func TestAResetAndAnOverflowUnderWay(t *testing.T) {
	onBoard(t, func(t *testing.T, r *rig, _ func(error)) {
		answer := r.start()
		r.req.Board.Reset("a", "")
		answer(overflow(1000, 1200))
		Equal(t, "an account's Reset does not concern the window", r.row("a").StatedWindow, 1200)
	})
	onBoard(t, func(t *testing.T, r *rig, fail func(error)) {
		failed, served := r.start(), r.start()
		r.req.Board.Reset("a")
		fail(overflow(1000, 1200))
		failed(overflow(1000, 900))
		served(nil)
		Equal(t, "the window heard since", r.row("a").StatedWindow, 1200)
	})
}

func TestARejectionIsNoProbeThatOutlivesTheFailures(t *testing.T) {
	onBoard(t, func(t *testing.T, r *rig, _ func(error)) {
		r.failuresToDemote(RateLimited)
		Must(r.serve(func(_ context.Context, c *Call) error {
			if c.Lane().ID() == "a" {
				return Invalid
			}
			time.Sleep(time.Second)
			Equal(t, "while another lane serves", r.demotion("a"), RateLimited)
			return nil
		}))
	})
}

func TestARejectionIsNoRunOnAnotherBreaker(t *testing.T) {
	onBoard(t, func(t *testing.T, r *rig, fail func(error)) {
		fail(Overloaded)
		fail(Invalid)
		Equal(t, "more failures", r.failuresToDemote(Overloaded), 2)
		r.req.Board.Reset("a")
		fail(RateLimited)
		fail(errOwn)
		Equal(t, "nor the caller's own error on the account's", r.failuresToDemote(RateLimited), 2)
	})
}

func TestOnlyAProbeOfALaneThatHangsIsCutShort(t *testing.T) {
	for name, c := range map[string]struct {
		demote  func(r *rig)
		timeout time.Duration
		want    time.Duration
	}{
		"a probe":                   {func(r *rig) { r.failuresToDemote(TooSlow) }, time.Hour, 30 * time.Second},
		"not after another failure": {func(r *rig) { r.failuresToDemote(Overloaded) }, 0, time.Minute},
		"nor a last resort": {func(r *rig) {
			r.failuresToDemote(TooSlow)
			r.play(script{"a": {TooSlow}, "b": {OutOfQuota}})
		}, 0, time.Minute},
	} {
		onBoard(t, func(t *testing.T, r *rig, _ func(error)) {
			c.demote(r)
			ctx, cancel := context.WithTimeout(background, time.Minute)
			defer cancel()
			r.req.Timeout, r.req.Prefer = c.timeout, []ID{"a"}
			receipt, _ := r.Serve(ctx, r.req, func(ctx context.Context, c *Call) error {
				if c.Lane().ID() == "a" {
					return hang(ctx)
				}
				return nil
			})
			Equal(t, name, fmt.Sprint(receipt.Attempts[0].Took, " ", len(receipt.Attempts) > 1), fmt.Sprint(c.want, " ", c.want < time.Minute))
		})
	}
}

func TestAProbeWithNoDeadlineIsNotCutShort(t *testing.T) {
	onBoard(t, func(t *testing.T, r *rig, _ func(error)) {
		usual := r.start()
		time.Sleep(time.Second)
		usual(nil)
		r.failuresToDemote(TooSlow)
		receipt := Must(r.serve(func(ctx context.Context, _ *Call) error {
			time.Sleep(time.Minute)
			return ctx.Err()
		}))
		Equal(t, "calls", called(receipt), "a")
	})
}

func TestAReplyShowsThatALaneDidNotHang(t *testing.T) {
	onBoard(t, func(t *testing.T, r *rig, _ func(error)) {
		ctx, cancel := context.WithTimeout(background, time.Minute)
		defer cancel()
		_, _ = r.Serve(ctx, r.req, func(ctx context.Context, _ *Call) error {
			get(ctx, 429, "") // and the SDK sleeps before its own retry
			return hang(ctx)
		})
		r.wantNoBlame(t)
	})
}

func TestALaneIsForgottenAfterAnHour(t *testing.T) {
	for idle, want := range map[time.Duration]time.Duration{time.Hour - time.Second - 1: time.Second, time.Hour: 0} {
		onBoard(t, func(t *testing.T, r *rig, _ func(error)) {
			answer := r.start()
			time.Sleep(time.Second)
			answer(nil)
			time.Sleep(idle)
			r.play(script{})
			Equal(t, "its usual time", r.req.Board.Status()[0].FirstOutput, want)
		})
	}
}

func TestAnAccountThatOnlyPassesALaneByIsInItsStatus(t *testing.T) {
	onBoard(t, func(t *testing.T, r *rig, fail func(error)) {
		fail(&Failure{Cause: Overloaded, RetryAfter: time.Hour})
		r.use("tenant", 1, nil)
		time.Sleep(time.Minute)
		Equal(t, "rows", len(r.req.Board.Status()), 4)
	})
}
