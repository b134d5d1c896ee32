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

// restOf returns how much longer a lane rests: 0 if it does not, and -1 while it
// is being probed.
func (r *rig) restOf(id ID) time.Duration {
	switch refusal := r.row(id).Refusal; {
	case refusal == nil:
		return 0
	case refusal.RetryAt.IsZero():
		return -1
	default:
		return time.Until(refusal.RetryAt)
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

func TestWhatEachCauseDoesAtOnce(t *testing.T) {
	for cause, want := range map[Cause]time.Duration{
		Unreachable: 0, Overloaded: 0, TooSlow: 0, RateLimited: time.Second, TooLarge: 0, Declined: 0, Invalid: 0,
		OutOfQuota: time.Minute, Unauthorized: time.Minute, ModelMissing: time.Minute,
	} {
		onBoard(t, func(t *testing.T, r *rig, fail func(error)) {
			fail(cause)
			Equal(t, cause.String(), r.restOf("a"), want)
			Equal(t, "recorded", r.row("a").LastFailure == cause, cause < TooLarge)
		})
	}
}

func TestThreeTurnsOverASecondDemote(t *testing.T) {
	onBoard(t, func(t *testing.T, r *rig, fail func(error)) {
		for range 100 {
			fail(Overloaded)
		}
		Equal(t, "one blip", r.restOf("a"), 0)
		fail(nil)
		r.wantNoBlame(t)
		time.Sleep(time.Minute)
		for _, want := range []time.Duration{0, 0, time.Second} {
			fail(TooSlow)
			Equal(t, "half a second apart", r.restOf("a"), want)
			time.Sleep(500 * time.Millisecond)
		}
		for _, want := range []float64{2, 4, 8, 10, 10} {
			time.Sleep(r.restOf("a"))
			fail(Unreachable)
			Equal(t, "after a failed probe", r.restOf("a").Seconds(), want)
		}
		time.Sleep(10 * time.Second)
		fail(nil)
		for _, want := range []time.Duration{0, 0, time.Second} {
			time.Sleep(time.Hour)
			fail(Overloaded)
			Equal(t, "afresh, an hour apart", r.restOf("a"), want)
		}
	})
}

func TestFirstOutputEndsARunAndAnOldStreamsEndDoesNot(t *testing.T) {
	onBoard(t, func(t *testing.T, r *rig, fail func(error)) {
		stream := r.start()
		fail(Overloaded)
		fail(Overloaded)
		stream(errCommit)
		time.Sleep(time.Second)
		fail(Overloaded)
		fail(Overloaded)
		Equal(t, "two in the new run", r.restOf("a"), 0)
		stream(errCommit)
		stream(nil)
		Equal(t, "last failure", r.row("a").LastFailure, Overloaded)
		time.Sleep(time.Second)
		fail(Overloaded)
		Equal(t, "three", r.restOf("a"), time.Second)
	})
}

func TestFailuresAfterCommitAreCountedApart(t *testing.T) {
	onBoard(t, func(t *testing.T, r *rig, fail func(error)) {
		for _, err := range []error{Unreachable, Unreachable, nil, Unreachable, Unreachable} {
			r.breakStream(err)
			Equal(t, "fewer than three in a row", r.restOf("a"), 0)
		}
		r.breakStream(Unreachable)
		Equal(t, "three", r.restOf("a"), time.Second)

		time.Sleep(time.Second)
		fail(Overloaded)
		time.Sleep(2 * time.Second)
		probe := r.start()
		probe(errCommit)
		Equal(t, "the probe must finish", r.restOf("a"), -1)
		probe(nil)
		r.wantNoBlame(t)
	})
}

func TestAProbeEndsAtItsCommitOrAfterTenSeconds(t *testing.T) {
	onBoard(t, func(t *testing.T, r *rig, fail func(error)) {
		fail(RateLimited)
		time.Sleep(time.Second)
		first := r.start()
		time.Sleep(10*time.Second - 1)
		Equal(t, "just under ten seconds", r.restOf("a"), -1)
		time.Sleep(time.Nanosecond)
		second := r.start()
		first(errOwn)
		Equal(t, "the first frees only its own slot", r.restOf("a"), -1)
		second(errCommit)
		Equal(t, "after a Commit", r.restOf("a"), 0)
		second(Unreachable)
		Equal(t, "then it is an ordinary call", r.restOf("a"), 0)
	})
}

func TestEarlierCallsNeitherClearNorDeepen(t *testing.T) {
	onBoard(t, func(t *testing.T, r *rig, fail func(error)) {
		calls := [...]func(error){r.start(), r.start(), r.start(), r.start(), r.start()}
		fail(limited(5 * time.Second))
		calls[0](OutOfQuota)
		calls[1](limited(2 * time.Second))
		Equal(t, "rest", r.restOf("a"), 5*time.Second)
		Equal(t, "cause", r.row("a").Refusal.Cause, RateLimited)
		calls[2](limited(9 * time.Second))
		Equal(t, "a longer stated wait counts", r.restOf("a"), 9*time.Second)

		r.req.Board.Reset("a")
		calls[3](limited(time.Hour))
		calls[4](overflow(1000, 500))
		r.wantNoBlame(t)
		(*Board)(nil).Reset("a")
	})
}

func TestDemotedLanesMoveBehindTheOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rigOf("a", "b", "c")
		r.play(script{"a": {RateLimited}, "b": {RateLimited}})
		r.req.Prefer = []ID{"b"}
		Equal(t, "skipped", summary(Must(r.Resolve(background, r.req)).Skipped()), "b:demoted a:demoted")

		time.Sleep(time.Second / 2)
		receipt, _ := r.serve(script{"a": {Overloaded}, "b": {RateLimited}, "c": {Overloaded}}.callback())
		Equal(t, "calls", called(receipt), "c b a")
		Equal(t, "skipped", summary(receipt.Attempts[2].Decision.Skipped()), "c:unhealthy b:unhealthy")
		Equal(t, "a last resort's failure does not deepen", r.restOf("b"), time.Second/2)

		asked := 0
		r.req.Constructible = func(id ID) bool {
			asked++
			return id != "c"
		}
		d := Must(r.Resolve(background, r.req))
		Equal(t, "last resort", d.LastResort() && d.Lane().ID() == "b", true)
		Equal(t, "skipped", summary(d.Skipped()), "c:no-client")
		Equal(t, "questions", asked, 3)
	})
}

func TestNoRetryAfterTwoFailedProbes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rigOf("a")
		for probes, want := range map[int]string{1: "a a a", 2: "a"} {
			r.req.Board, r.req.Patience = new(Board), -1
			for range 1 + probes {
				time.Sleep(time.Minute)
				r.play(script{"a": {ModelMissing}})
			}
			r.req.Patience = 0
			Equal(t, "calls", r.play(script{"a": {Overloaded}}), want)
		}
	})
}

func TestAStatedWindow(t *testing.T) {
	onBoard(t, func(t *testing.T, r *rig, fail func(error)) {
		heldFor := func() (held time.Duration) {
			for ; r.row("a").StatedWindow != 0; held += time.Second {
				time.Sleep(time.Second)
			}
			return held
		}
		fail(overflow(500, 1200))
		Equal(t, "no real overflow", heldFor(), 0)

		earlier := r.start()
		fail(overflow(1000, 1200))
		earlier(overflow(1000, 1200))
		wantError(t, r.row("a").Refusal, "it takes 1000 tokens, and there is room for 600")
		small := Request{Tokens: 600, Board: r.req.Board}
		Equal(t, "budget", Must(r.Resolve(background, small)).Budget().String(), "payload 600, reserve 600, window 1200")
		small.Tokens, small.Output = 0, 1000
		Equal(t, "budget", Must(r.Resolve(background, small)).Budget().String(), "payload 200, reserve 1000, window 1200")

		for _, want := range []float64{1, 4, 16, 64, 256, 600, 600} {
			Equal(t, "held", heldFor().Seconds(), want)
			fail(overflow(1000, 1200))
		}
		time.Sleep(20 * time.Minute)
		fail(overflow(1000, 1200))
		Equal(t, "not yet forgotten", heldFor(), 10*time.Minute)
		time.Sleep(11 * time.Minute)
		fail(overflow(1000, 1200))
		Equal(t, "long forgotten", heldFor(), time.Second)
		fail(overflow(1000, 900))
		small.Tokens = 0
		Equal(t, "no room at all", Must(r.Name(background, small)).ID(), "b")
		Equal(t, "another window", heldFor(), time.Second)

		r.req.Tokens = 999
		fail(nil)
		r.req.Tokens = 1000
		fail(overflow(1000, 900))
		Equal(t, "a smaller success disproves nothing", heldFor(), 4*time.Second)
		fail(nil)
		fail(overflow(1000, 900))
		Equal(t, "disproved", heldFor(), time.Second)
	})
}

func TestOneTurnHearsAWindowOnce(t *testing.T) {
	onBoard(t, func(t *testing.T, r *rig, _ func(error)) {
		_, _ = r.serve(func(_ context.Context, c *Call) error {
			return errors.Join(c.Spend(c.Budget().Payload()), overflow(9000, 8000))
		})
		time.Sleep(time.Second)
		Equal(t, "stated window", r.row("a").StatedWindow, 0)
	})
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

func TestEachDecisionKeepsTheRestThatItSaw(t *testing.T) {
	onBoard(t, func(t *testing.T, r *rig, fail func(error)) {
		fail(RateLimited)
		before := Must(r.Resolve(background, r.req))
		time.Sleep(time.Second)
		fail(OutOfQuota)
		after := Must(r.Resolve(background, r.req))
		Equal(t, "before", before.Skipped()[0].Cause, RateLimited)
		Equal(t, "after", after.Skipped()[0].Cause, OutOfQuota)
	})
}

func TestARejectedKeyOutranksAWait(t *testing.T) {
	r := rigOf("a", "b")
	r.play(script{"a": {limited(time.Hour)}})
	r.play(script{"a": {Unauthorized}, "b": {Overloaded}})
	Equal(t, "remedy", r.row("a").Refusal.Remedy, RemedyReplaceKey)
	Equal(t, "the longer rest stands", time.Until(r.row("a").Refusal.RetryAt) > time.Minute, true)
}

func TestWhatDisprovesAStatedWindow(t *testing.T) {
	onBoard(t, func(t *testing.T, r *rig, fail func(error)) {
		fail(overflow(5000, 4096))
		fail(nil)
		Equal(t, "not a success on the lowered budget", r.row("a").StatedWindow, 4096)

		time.Sleep(time.Second)
		fail(nil)
		fail(overflow(5000, 4096))
		time.Sleep(time.Second)
		Equal(t, "a success on the whole budget", r.row("a").StatedWindow, 0)

		r.req.Output = 1000
		fail(overflow(0, 500))
		Equal(t, "a window with no input was never held", r.row("a").StatedWindow, 0)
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

func TestOutputAfterATimeoutEndsNoRun(t *testing.T) {
	onBoard(t, func(t *testing.T, r *rig, fail func(error)) {
		fail(Overloaded)
		fail(Overloaded)
		r.req.Timeout = time.Second
		_, _ = r.serve(func(ctx context.Context, c *Call) error {
			defer c.Commit()
			return hang(ctx)
		})
		fail(Overloaded)
		Equal(t, "the third failure demotes", r.name(), "b")
	})
}
