package laneres_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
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
		// A retry's pace may be worked out before or after the call ahead of it has started.
		if first, last := retries[1]-retries[0], retries[499]-retries[399]; first < 600*time.Millisecond || last < 400*time.Millisecond || last > 500*time.Millisecond {
			t.Errorf("the first two are %v apart, and the last hundred take %v; want one a second, rising to 250", first, last)
		}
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

// A timeline lists what several turns did, each with its time.
type timeline struct {
	mu    sync.Mutex
	start time.Time
	notes []string
}

func newTimeline() *timeline { return &timeline{start: time.Now()} }

func (l *timeline) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Join(l.notes, ", ")
}

// turn starts a turn, and notes each of its calls that succeeds.
func (l *timeline) turn(r *rig, name string, s script) {
	req, callback := r.req, s.callback()
	go func() {
		_, _ = r.Serve(background, req, func(ctx context.Context, c *Call) error {
			err := callback(ctx, c)
			l.mu.Lock()
			defer l.mu.Unlock()
			if err == nil {
				l.notes = append(l.notes, fmt.Sprint(name, " ", c.Lane(), " ", time.Since(l.start).Round(time.Millisecond)))
			}
			return err
		})
	}()
	synctest.Wait()
}

// after lets time pass, and returns the timeline.
func (l *timeline) after(d time.Duration) string {
	time.Sleep(d)
	synctest.Wait()
	return l.String()
}

// slowRetries brings the pace of a's retries down to one a second, and leaves it healthy.
func (r *rig) slowRetries(cause Cause) {
	var answers []func(error)
	quick := *r
	quick.req.Patience = -1
	for range 600 {
		answers = append(answers, quick.start())
	}
	quick.play(script{})
	for _, answer := range answers {
		answer(cause)
	}
}

func TestRetriesGoByTheEndOfPatience(t *testing.T) {
	onLimits(t, Declaration{}, nil, func(t *testing.T, r *rig) {
		r.slowRetries(Overloaded)
		l, once := newTimeline(), script{"a": {Skip(limited(time.Second)), nil}}
		for _, minutes := range []int{5, 3, 1, 4, 2} {
			r.req.Patience = time.Duration(minutes) * time.Minute
			l.turn(r, r.req.Patience.String(), once)
		}
		Equal(t, "queued before their time", r.req.Board.Status()[0].Waiting, 0)
		time.Sleep(1100 * time.Millisecond)
		Equal(t, "and after", r.req.Board.Status()[0].Waiting, 4)
		l.after(time.Minute)
		Equal(t, "the order of those that queued", slices.IsSorted(l.notes[1:]) && len(l.notes) == 5, true)
	})
}

func TestWhatSlowsRetriesDown(t *testing.T) {
	for name, c := range map[string]struct {
		cause Cause
		reset bool
		want  string
	}{
		"failures that may be retried": {Overloaded, false, "x a 1s, x a 1.4s"},
		"until a Reset":                {Overloaded, true, "x a 1s, x a 1.1s"},
		"and no others":                {TooSlow, false, "x a 1s, x a 1.01s"},
	} {
		onLimits(t, Declaration{}, nil, func(t *testing.T, r *rig) {
			r.slowRetries(c.cause)
			l, once := newTimeline(), script{"a": {Skip(limited(time.Second)), nil}}
			l.turn(r, "x", once)
			time.Sleep(10 * time.Millisecond)
			l.turn(r, "x", once)
			if time.Sleep(1090 * time.Millisecond); c.reset {
				r.req.Board.Reset("a")
			}
			Equal(t, name, l.after(time.Minute), c.want)
		})
	}
}

func TestATurnKeepsItsPlaceWhenItLooksAtTheLanesAgain(t *testing.T) {
	onLimits(t, Declaration{Parallel: 1}, []ID{"b"}, func(t *testing.T, r *rig) {
		answer, l := r.start(), newTimeline()
		r.req.Health = healthOf(map[ID]Health{"b": Down(Overloaded, time.Now().Add(time.Second))})
		l.turn(r, "first", script{"b": {OutOfQuota}})
		r.req.Configured = Only("a")
		l.turn(r, "second", nil)
		time.Sleep(2 * time.Second)
		answer(nil)
		Equal(t, "order", l.String(), "first a 2s, second a 2s")
	})
}

func TestATurnTakesOneOfTwoLanesThatComeFreeTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lanes := plainLanes("a", "b")
		lanes[0].RPM, lanes[1].RPM = 1, 1
		r := &rig{resolverOf(lanes...), Request{Tokens: 1, Board: new(Board), Patience: time.Hour}}
		Equal(t, "calls", r.play(script{})+r.play(script{}), "ab")
		receipt := Must(r.serve(script{}.callback()))
		Equal(t, "skipped", fmt.Sprint(receipt, receipt.Attempts[0].Decision.Skipped()), "a (succeeded) []")
		l := newTimeline()
		l.turn(r, "next", nil)
		Equal(t, "the other is left", l.String(), "next b 0s")
	})
}

func TestRoomThatIsWaitedForIsTakenThere(t *testing.T) {
	onLimits(t, Declaration{Parallel: 1}, nil, func(t *testing.T, r *rig) {
		answer, l, asked := r.start(), newTimeline(), 0
		r.req.Policy = func(context.Context, Lane) error {
			time.Sleep(time.Duration(asked) * time.Second) // the gates are slow after the wait
			asked = 1
			return nil
		}
		l.turn(r, "first", nil)
		r.req.Policy = nil
		l.turn(r, "second", nil)
		answer(nil)
		Equal(t, "order", l.after(time.Minute), "first a 1s, second a 1s")
	})
}

func TestALaneThatFreesUpGoesBeforeARetryThatIsDueWithIt(t *testing.T) {
	onLimits(t, Declaration{RPM: 1}, []ID{"b"}, func(t *testing.T, r *rig) {
		r.play(script{})
		time.Sleep(58 * time.Second)
		Equal(t, "calls", r.play(script{"a": {OutOfQuota}, "b": {limited(2 * time.Second), nil}}), "b a b")
	})
}

func TestABusyLastResortIsQueuedFor(t *testing.T) {
	onLimits(t, Declaration{Parallel: 1}, nil, func(t *testing.T, r *rig) {
		r.play(script{"a": {Unauthorized}})
		time.Sleep(10 * time.Second)
		answer, l := r.start(), newTimeline()
		l.turn(r, "x", nil)
		Equal(t, "waiting", r.req.Board.Status()[0].Waiting, 1)
		answer(Unauthorized)
		Equal(t, "calls", l.String(), "x a 0s")
	})
}

func TestABusyLaneIsQueuedForAfterTheLastResortsToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lanes := plainLanes("a", "b", "c")
		lanes[0].Parallel = 1
		r := &rig{resolverOf(lanes...), Request{Tokens: 1, Board: new(Board)}}
		answer, down := r.start(), script{"b": {Unauthorized}, "c": {Unauthorized}}
		r.play(down)
		r.req.Patience = time.Hour
		ctx, cancel := context.WithTimeout(background, 8*time.Second)
		defer cancel()
		time.AfterFunc(6*time.Second, func() { answer(nil) })
		Equal(t, "calls", called(Must(r.Serve(ctx, r.req, down.callback()))), "b c a")
	})
}

func TestWhichRetriesHaveAHeadStart(t *testing.T) {
	refused := limited(time.Second)
	for name, c := range map[string]struct {
		lanes, weight, rpm int
		answer             error
		want               time.Duration
	}{
		"one that a pool has refused": {3, 1, 0, refused, 199 * time.Millisecond},
		"not of two lanes":            {2, 1, 0, refused, 0},
		"nor of lanes with no weight": {3, 0, 0, refused, 0},
		"nor with declared limits":    {3, 1, 6000, refused, 0},
		"nor after an outage":         {3, 1, 0, &Failure{Cause: Overloaded, RetryAfter: time.Second}, 0},
		"nor after a Skip":            {3, 1, 0, Skip(refused), 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			lanes, once := plainLanes(numbered(c.lanes)...), script{}
			for i := range lanes {
				lanes[i].Weight, lanes[i].RPM, once[lanes[i].ID] = c.weight, c.rpm, []error{c.answer, nil}
			}
			r := &rig{resolverOf(lanes...), Request{Tokens: 1, Board: new(Board)}}
			go r.play(once)
			time.Sleep(799 * time.Millisecond)
			Equal(t, name+", before it", r.starts(1)[0], 0)
			time.Sleep(2 * time.Millisecond)
			Equal(t, name, r.starts(1)[0], c.want)
			time.Sleep(time.Minute)
		})
	}
}

func TestALaneWithRoomIsBusyForThoseBehindAWaiter(t *testing.T) {
	onLimits(t, Declaration{TPM: 10_000}, nil, func(t *testing.T, r *rig) {
		r.play(script{})
		time.Sleep(58 * time.Second)
		large := *r
		large.req.Tokens = 8000
		l := newTimeline()
		l.turn(&large, "large", nil)
		wantError(t, r.row("a").Refusal, "lane a is busy, with 1 waiting;")
		l.after(time.Minute)
	})
}

// queueBehindA runs a test in which "a" is demoted, and "b" is full for a minute.
func queueBehindA(t *testing.T, parallel int, demote func(*rig), test func(*testing.T, *rig, *timeline)) {
	synctest.Test(t, func(t *testing.T) {
		lanes := plainLanes("a", "b")
		lanes[0].Parallel, lanes[1].RPM = parallel, 1
		r := &rig{resolverOf(lanes...), Request{Tokens: 1, Board: new(Board), Patience: -1, Configured: Only("b")}}
		r.play(script{})
		r.req.Configured = Only("a")
		demote(r)
		r.req.Configured, r.req.Patience = nil, time.Hour
		test(t, r, newTimeline())
	})
}

func TestOneWaiterWatchesADemotedLaneForAll(t *testing.T) {
	queueBehindA(t, 0, func(r *rig) { r.play(script{"a": {Unauthorized}}) }, func(t *testing.T, r *rig, l *timeline) {
		l.turn(r, "x", nil)
		time.Sleep(100 * time.Millisecond)
		l.turn(r, "x", nil)
		time.Sleep(200 * time.Millisecond)
		r.req.Board.Reset("a")
		Equal(t, "the first looks, and wakes the second", l.after(time.Second), "x a 500ms, x a 500ms")
	})
}

func TestAWaiterDoesNotLeaveItsQueueForAProbeThatHasNoRoom(t *testing.T) {
	var answer func(error)
	queueBehindA(t, 1, func(r *rig) { r.failuresToDemote(TooSlow); answer = r.start() }, func(t *testing.T, r *rig, l *timeline) {
		passes := 0
		r.req.Constructible = func(id ID) bool { passes += strings.Count(string(id), "a"); return true }
		l.turn(r, "x", nil)
		Equal(t, "calls", l.after(61*time.Second), "x b 1m0.025s")
		Equal(t, "passes over the lanes", passes, 1)
		answer(nil)
	})
}

func TestWhichDemotedLanesGetARetry(t *testing.T) {
	for name, c := range map[string]struct {
		before, answer error
		want           string
	}{
		"one that a lone wait holds back":    {limited(time.Hour), Skip(RateLimited), "a a"},
		"not a lone claim with no wait":      {OutOfQuota, Skip(RateLimited), "a"},
		"nor one that has failed since, too": {limited(time.Hour), limited(time.Second), "a"},
	} {
		onLimits(t, Declaration{}, nil, func(t *testing.T, r *rig) {
			r.req.Patience = -1
			r.play(script{"a": {c.before}})
			time.Sleep(6 * time.Second)
			r.req.Patience = 0
			Equal(t, name, r.play(script{"a": {c.answer, nil}}), c.want)
		})
	}
}

func TestTimeInACallDoesNotAdvanceATurnInTheQueue(t *testing.T) {
	onLimits(t, Declaration{Parallel: 1}, []ID{"b"}, func(t *testing.T, r *rig) {
		answer, l, slow := r.start(), newTimeline(), *r
		go func() {
			Must(slow.serve(func(_ context.Context, c *Call) error {
				if c.Lane().ID() == "b" {
					time.Sleep(2 * time.Second)
					return OutOfQuota
				}
				Equal(t, "before it", l.String(), "later a 3s")
				return nil
			}))
		}()
		time.Sleep(time.Second)
		r.req.Configured = Only("a")
		l.turn(r, "later", nil)
		time.Sleep(2 * time.Second)
		answer(nil)
	})
}

func TestATurnQueuesAfterSeveralFailures(t *testing.T) {
	onLimits(t, Declaration{Parallel: 1}, []ID{"b", "c", "d"}, func(t *testing.T, r *rig) {
		answer := r.start()
		time.AfterFunc(time.Second, func() { answer(nil) })
		Equal(t, "calls", r.play(script{"b": {OutOfQuota}, "c": {OutOfQuota}, "d": {OutOfQuota}}), "b c d a")
	})
}

func TestEachRetryWaitsForItsOwnTime(t *testing.T) {
	onLimits(t, Declaration{}, []ID{"b"}, func(t *testing.T, r *rig) {
		Equal(t, "calls", r.play(script{"a": {Skip(limited(4 * time.Second)), nil}, "b": {Overloaded, nil}}), "a b b")
	})
}

func TestWithNoPatienceATurnTakesRoomButDoesNotRetry(t *testing.T) {
	for busy, want := range map[bool]string{true: "b a", false: "a b"} {
		onLimits(t, Declaration{Parallel: 1}, []ID{"b"}, func(t *testing.T, r *rig) {
			if r.req.Patience = -1; busy {
				answer := r.start()
				time.AfterFunc(time.Second, func() { answer(nil) })
			}
			receipt, _ := r.serve(func(context.Context, *Call) error {
				time.Sleep(time.Minute)
				return Overloaded
			})
			Equal(t, "calls", called(receipt), want)
		})
	}
}

func TestAWaiterJoinsTheQueueOfALaneThatHasRecovered(t *testing.T) {
	var answer func(error)
	queueBehindA(t, 1, func(r *rig) { r.failuresToDemote(TooSlow); answer = r.start() }, func(t *testing.T, r *rig, l *timeline) {
		l.turn(r, "x", nil)
		answer(errCommit)
		time.Sleep(1100 * time.Millisecond)
		answer(nil)
		Equal(t, "calls", l.String(), "x a 1.1s")
	})
}

func TestAWaiterDoesNotWatchALaneThatIsTooSmall(t *testing.T) {
	queueBehindA(t, 0, func(r *rig) { r.req.Tokens = 1000; r.play(script{"a": {overflow(1000, 1200)}}) }, func(t *testing.T, r *rig, l *timeline) {
		l.turn(r, "x", nil)
		Equal(t, "calls", l.after(61*time.Second), "x b 1m0.025s")
	})
}

func TestLingerLeavesAttemptsAndTimeToLaterLanes(t *testing.T) {
	const s = time.Second
	for name, c := range map[string]struct {
		linger, takes, deadline time.Duration
		attempts                int
		want                    string
	}{
		"half of the attempts":             {time.Minute, 0, time.Hour, 6, "a a a b"},
		"a retry's time counts":            {3 * s, 20 * s, time.Hour, 0, "a a b"},
		"a retry that ends by halfway":     {3 * s, 20 * s, 80 * s, 0, "a a b"},
		"and not one that would end later": {3 * s, 20 * s, 79 * s, 0, "a b"},
	} {
		onLimits(t, Declaration{}, []ID{"b"}, func(t *testing.T, r *rig) {
			ctx, cancel := context.WithTimeout(background, c.deadline)
			defer cancel()
			r.req.Linger, r.req.MaxAttempts = c.linger, c.attempts
			receipt := Must(r.Serve(ctx, r.req, func(_ context.Context, call *Call) error {
				time.Sleep(c.takes)
				return map[ID]error{"a": RateLimited}[call.Lane().ID()]
			}))
			Equal(t, name, called(receipt), c.want)
		})
	}
}

func TestWaitersGoByTheLimitsOfAReload(t *testing.T) {
	reload := func(r *rig, limits Declaration) *rig {
		lanes := plainLanes("a")
		lanes[0].RPM, lanes[0].Parallel = limits.RPM, limits.Parallel
		return &rig{resolverOf(lanes...), r.req}
	}
	onLimits(t, Declaration{Parallel: 1}, nil, func(t *testing.T, r *rig) {
		defer r.start()(nil)
		l := newTimeline()
		l.turn(r, "x", nil)
		l.turn(reload(r, Declaration{Parallel: 9}), "x", nil)
		Equal(t, "raised", l.String(), "x a 0s, x a 0s")
	})
	onLimits(t, Declaration{RPM: 60}, nil, func(t *testing.T, r *rig) {
		l := newTimeline()
		r.req.Patience = time.Hour
		for range 3 {
			l.turn(r, "old", nil)
		}
		l.turn(reload(r, Declaration{RPM: 1}), "new", nil)
		Equal(t, "lowered", l.after(time.Hour), "old a 0s, old a 1m0s, old a 2m0.025s, new a 3m0.025s")
	})
}

func TestAnEarlierTurnGoesByTheLimitsOfAReload(t *testing.T) {
	onLimits(t, Declaration{}, []ID{"b"}, func(t *testing.T, r *rig) {
		reloaded := &rig{resolverOf(with(plainLanes("a")[0], func(d *Declaration) { d.RPM = 1 })), r.req}
		r.req.Prefer = []ID{"b"}
		receipt, _ := r.serve(func(context.Context, *Call) error {
			reloaded.play(script{})
			return OutOfQuota
		})
		Equal(t, "calls", called(receipt), "b")
	})
}
