package laneres_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	. "example.com/laneres"
	. "example.com/laneres/internal/testkit"
)

// onLimits runs a test in virtual time, on a lane "a" with limits and the others
// without. Its turns have the default Patience.
func onLimits(t *testing.T, limits Declaration, others []ID, test func(t *testing.T, r *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		lanes := plainLanes(append([]ID{"a"}, others...)...)
		lanes[0].RPM, lanes[0].TPM, lanes[0].Parallel = limits.RPM, limits.TPM, limits.Parallel
		test(t, &rig{resolverOf(lanes...), Request{Tokens: 1000, Board: new(Board)}})
	})
}

// starts serves n turns at once, and returns when each call started, in order.
func (r *rig) starts(n int) (starts []time.Duration) {
	var mu sync.Mutex
	var wg sync.WaitGroup
	begin := time.Now()
	for range n {
		wg.Go(func() {
			_, _ = r.serve(func(context.Context, *Call) error {
				mu.Lock()
				defer mu.Unlock()
				starts = append(starts, time.Since(begin))
				return nil
			})
		})
	}
	wg.Wait()
	return starts
}

func TestLimitsNeedABoard(t *testing.T) {
	onLimits(t, Declaration{Parallel: 1}, []ID{"b"}, func(t *testing.T, r *rig) {
		r.req.Board = nil
		wantError(t, errorOf(r.serve(script{}.callback())), "Request.Board")
		Equal(t, "to Serve, and not to decide", r.name(), "a")
	})
}

func TestABusyRefusalGivesTheFigures(t *testing.T) {
	for want, limits := range map[string]Declaration{
		"is busy: its limit is 2 calls a minute (for 50s); wait and try again":     {RPM: 2},
		"is busy: its limit is 5999 tokens a minute (for 50s); wait and try again": {TPM: 5999},
		"is busy: its limit is 2 calls at once; wait and try again":                {Parallel: 2},
	} {
		onLimits(t, limits, nil, func(t *testing.T, r *rig) {
			start := time.Now()
			defer r.start()(nil)
			defer r.start()(nil)
			time.Sleep(10 * time.Second)
			receipt, err := r.serve(script{}.callback())
			wantError(t, err, "laneres: lane a "+want)
			refusal := ErrorAs[*Refusal](t, err)
			Equal(t, "refusal", fmt.Sprint(receipt, refusal.Gate, refusal.Reason, HTTPStatus(err)), "no calls healthy busy 429")
			if limits.Parallel == 0 {
				Equal(t, "RetryAt", refusal.RetryAt.Sub(start), time.Minute)
				Equal(t, "a hopeless wait is not begun", time.Since(start), 10250*time.Millisecond)
			} else {
				Equal(t, "a slot is waited for", time.Since(start), 15*time.Second)
			}
		})
	}
}

func TestCallsAreSpreadOnlyForABatchOrAfterA429(t *testing.T) {
	const spread = "[0s 0s 525ms 1.025s]"
	onLimits(t, Declaration{RPM: 120}, nil, func(t *testing.T, r *rig) {
		Equal(t, "a fan-out", slices.Max(r.starts(120)), 0)
		r.req.Patience = time.Minute
		Equal(t, "the minute is full", r.starts(1)[0], time.Minute)
		time.Sleep(time.Minute)
		Equal(t, "a batch", fmt.Sprint(r.starts(4)), spread)

		r.req.Patience = -1
		r.play(script{"a": {RateLimited}})
		r.req.Patience = time.Minute - 1
		Equal(t, "straight after a 429", fmt.Sprint(r.starts(2)), "[500ms 1s]")
		time.Sleep(9 * time.Minute)
		Equal(t, "nine minutes on", fmt.Sprint(r.starts(4)), spread)
		time.Sleep(time.Minute)
		Equal(t, "ten", slices.Max(r.starts(4)), 0)
	})
	onLimits(t, Declaration{TPM: 240_000}, nil, func(t *testing.T, r *rig) {
		r.req.Patience = time.Minute
		Equal(t, "a batch's tokens", fmt.Sprint(r.starts(4)), spread)
	})
}

func TestWhatACallCountsTowardTheTPM(t *testing.T) {
	for name, c := range map[string]struct {
		callback func(*Call) error
		fit      int
	}{
		"its size and 1,000":     {func(*Call) error { return nil }, 5},
		"or less, by its usage":  {func(c *Call) error { c.Used(Usage{Input: 900, Output: 100}); return nil }, 9},
		"or more":                {func(c *Call) error { c.Used(Usage{Input: 4000, Output: 1000}); return nil }, 2},
		"but not over the TPM":   {func(c *Call) error { c.Used(Usage{Input: math.MaxInt, Output: math.MaxInt}); return nil }, 1},
		"nor a negative usage":   {func(c *Call) error { c.Used(Usage{Input: -9000, Output: 1}); return nil }, 5},
		"a larger Spend":         {func(c *Call) error { return c.Spend(3000) }, 2},
		"the payload is the TPM": {func(c *Call) error { return c.Spend(c.Budget().Payload()) }, 1},
	} {
		onLimits(t, Declaration{TPM: 10_000}, nil, func(t *testing.T, r *rig) {
			r.req.Patience = -1
			var err error
			fit := -1
			for ; err == nil; fit++ {
				_, err = r.serve(func(_ context.Context, call *Call) error { return c.callback(call) })
			}
			Equal(t, name, fit, c.fit)
			wantError(t, err, "is busy: its limit is 10000 tokens a minute")
			time.Sleep(time.Minute)
			Equal(t, "a minute later", r.play(script{}), "a")
		})
	}
}

func TestAccountsHaveTheirOwnLimitsAndKeys(t *testing.T) {
	onLimits(t, Declaration{RPM: 2}, []ID{"b"}, func(t *testing.T, r *rig) {
		as := func(name string) *rig {
			tenant := *r
			tenant.req.Account = func(l Lane) string { return map[ID]string{"a": name}[l.ID()] }
			return &tenant
		}
		ann, bob := as("ann"), as("bob")
		Equal(t, "ann", ann.play(script{})+ann.play(script{})+ann.play(script{}), "aab")
		Equal(t, "bob", bob.play(script{"a": {limited(time.Minute)}})+bob.play(script{}), "a bb")
		answer := r.start()
		time.Sleep(time.Second)
		answer(nil)
		Equal(t, "status", JSONOf(r.req.Board.Status()), `[{"lane":"a","in_flight":0,"waiting":0,"calls":1,"failures":0,"first_output_ns":1000000000},`+
			`{"lane":"a","account":"ann","in_flight":0,"waiting":0,"calls":2,"failures":0,"first_output_ns":1000000000},`+
			`{"lane":"a","account":"bob","in_flight":0,"waiting":0,"calls":1,"failures":1,"first_output_ns":1000000000,`+
			`"demoted":"rate-limited","retry_at":`+JSONOf(time.Now().Add(59*time.Second))+`},`+
			`{"lane":"b","in_flight":0,"waiting":0,"calls":3,"failures":0,"first_output_ns":0}]`)

		r.req.Board.Reset("a", "ann", "nobody")
		Equal(t, "another's Reset", bob.demotion("a"), RateLimited)
		r.req.Board.Reset("a")
		Equal(t, "a Reset keeps what was sent", ann.name()+bob.name(), "ba")
		Equal(t, "no Board", len((*Board)(nil).Status()), 0)
	})
}

func TestIdleAccountsAreForgotten(t *testing.T) {
	onLimits(t, Declaration{RPM: 60}, nil, func(t *testing.T, r *rig) {
		slow, before := r.start(), heapInUse()
		for i := range 200_000 {
			r.req.Account = func(Lane) string { return strconv.Itoa(i) }
			r.play(script{})
			time.Sleep(10 * time.Millisecond)
		}
		if used := heapInUse() - before; used > 30<<20 {
			t.Errorf("the Board takes %d MB", used>>20)
		}
		time.Sleep(time.Hour)
		Equal(t, "all but one with a call under way", len(r.req.Board.Status()), 1)
		slow(nil)
		time.Sleep(time.Hour)
		Equal(t, "and then that", len(r.req.Board.Status()), 0)
	})
}

// use serves one turn for each of n accounts, and returns how many the Board has.
func (r *rig) use(prefix string, n int, s script) int {
	for i := range n {
		r.req.Account = func(Lane) string { return prefix + strconv.Itoa(i) }
		r.play(s)
	}
	return len(r.req.Board.Status())
}

func TestWhichAccountsABoardKeeps(t *testing.T) {
	onLimits(t, Declaration{}, nil, func(t *testing.T, r *rig) {
		after := func(d time.Duration) int {
			time.Sleep(d)
			return r.use("", 0, nil)
		}
		r.req.Patience = -1
		working := r.start()
		r.use("few", 1, nil)
		Equal(t, "uncrowded", after(59*time.Minute), 2)
		Equal(t, "after an hour, one with a call under way", after(time.Minute), 1)
		working(nil)

		r.use("bad key", 10_000, script{"a": {Unauthorized}})
		r.use("429", 1, script{"a": {RateLimited}})
		r.use("429", 1, nil)
		after(30 * time.Second)
		r.use("lately", 1, nil)
		Equal(t, "crowded: those that failed, are paced or were used lately", after(30*time.Second), 10_002)
		Equal(t, "and then none", after(9*time.Minute), 0)
		r.use("few", 1, nil)
		Equal(t, "uncrowded again", after(time.Minute), 1)
	})
}

func TestIdleAccountsInAFloodGoAtOnce(t *testing.T) {
	onLimits(t, Declaration{}, nil, func(t *testing.T, r *rig) {
		Equal(t, "fewer than 100,000 are kept", r.use("", 200_000, nil) < 100_000, true)
	})
}

func TestASecondSpendAddsOnlyWhatIsNew(t *testing.T) {
	onLimits(t, Declaration{TPM: 10_000}, nil, func(t *testing.T, r *rig) {
		Must(r.serve(func(_ context.Context, c *Call) error {
			defer c.Used(Usage{Input: 2000})
			return errors.Join(c.Spend(5000), c.Spend(8000))
		}))
		r.req.Patience, r.req.Tokens = -1, 7001
		Equal(t, "with its reserve, too much", r.play(script{}), "")
		r.req.Tokens = 7000
		Equal(t, "just enough", r.play(script{}), "a")
		r.req.Tokens = 1
		Equal(t, "and no more", r.play(script{}), "")
	})
}

func TestOnlyAnEqualThatCouldServeSetsThePace(t *testing.T) {
	for name, bar := range map[string]func(*rig){
		"it could":   func(*rig) {},
		"no consent": func(r *rig) { r.req.Consent = Consent{} },
		"too small":  func(r *rig) { r.req.Tokens = 5000 },
		"down": func(r *rig) {
			r.req.Prefer = []ID{"quick"}
			for range 3 {
				r.play(script{"quick": {TooSlow}, "slow": {Invalid}, "new": {Invalid}})
			}
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			lanes := plainLanes("slow", "quick", "new")
			lanes[0].Weight, lanes[1].Weight, lanes[2].Weight, lanes[1].Local, lanes[1].Window = 1, 1, 1, false, 4000
			r := &rig{resolverOf(lanes...), Request{Tokens: 1000, Board: new(Board), Consent: Granted(), Patience: -1}}
			takes := map[ID]time.Duration{"slow": time.Second, "quick": time.Millisecond}
			turn := func() ID {
				return Must(r.serve(func(_ context.Context, c *Call) error {
					time.Sleep(takes[c.Lane().ID()])
					return nil
				})).Attempts[0].Decision.Lane().ID()
			}
			for id := range takes {
				r.req.Prefer = []ID{id}
				turn()
			}
			bar(r)
			r.req.Prefer, r.req.Configured = nil, Only("slow", "new")
			slow := 0
			for range 200 {
				if turn() == "slow" {
					slow++
				}
			}
			Equal(t, name+": the slow lane keeps its share", slow > 40, name != "it could")
		})
	}
}

func heapInUse() int64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

func TestASlowEqualLosesShare(t *testing.T) {
	for slower, want := range map[time.Duration]float64{2 * time.Second: 0.5, 4 * time.Second: 1.0 / 9, time.Minute: 1.0 / 51} {
		synctest.Test(t, func(t *testing.T) {
			lanes := plainLanes("slow", "quick", "embed")
			lanes[0].Weight, lanes[1].Weight, lanes[2].Weight, lanes[2].Roles = 1, 1, 1, []Role{"embed"}
			r, turns := &rig{resolverOf(lanes...), Request{Tokens: 1, Board: new(Board), Role: "embed", Prefer: []ID{"embed"}}}, map[ID]float64{}
			for range 10_000 {
				Must(r.serve(func(_ context.Context, c *Call) error {
					turns[c.Lane().ID()]++
					time.Sleep(map[ID]time.Duration{"slow": slower, "quick": time.Second, "embed": 1}[c.Lane().ID()])
					return nil
				}))
				r.req.Role = "chat"
			}
			if share := turns["slow"] / 10_000; math.Abs(share-want) > 6*math.Sqrt(want*(1-want)/10_000) {
				t.Errorf("at %v: a share of %.3f, want %.3f", slower, share, want)
			}
			for i := range 20 {
				r.req.Affinity = strconv.Itoa(i)
				Equal(t, "an Affinity keeps its lane", ID(r.play(script{})), Must(r.Name(background, Request{Affinity: r.req.Affinity})).ID())
			}
		})
	}
}

func TestTokensCountFromWhenTheyAreSent(t *testing.T) {
	for name, late := range map[string]func(*Call){
		"a late Spend":        func(c *Call) { time.Sleep(59 * time.Second); Must(0, c.Spend(8000)) },
		"a later one":         func(c *Call) { time.Sleep(61 * time.Second); Must(0, c.Spend(8000)) },
		"a long call's usage": func(c *Call) { time.Sleep(61 * time.Second); c.Used(Usage{Input: 1000, Output: 9500}) },
	} {
		onLimits(t, Declaration{TPM: 10_000}, nil, func(t *testing.T, r *rig) {
			Must(r.serve(func(_ context.Context, c *Call) error { late(c); return nil }))
			r.req.Tokens, r.req.Patience = 1001, 2*time.Minute
			Equal(t, name, r.starts(1)[0], time.Minute)
		})
	}
}

func TestAnEqualThatHasJustDrawnA429LosesShareForASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lanes := plainLanes("a", "b")
		lanes[0].Weight, lanes[1].Weight = 1, 1
		r := &rig{resolverOf(lanes...), Request{Tokens: 1, Board: new(Board), Prefer: []ID{"a"}}}
		r.play(script{"a": {RateLimited}})
		r.req.Prefer = nil
		for _, want := range [][2]int{{1, 60}, {400, 600}} {
			n := 0
			for range 1000 {
				n += strings.Count(r.play(script{}), "a")
			}
			Equal(t, fmt.Sprint(n, " turns of 1000 are within ", want), n >= want[0] && n <= want[1], true)
			time.Sleep(time.Second)
		}
	})
}

func TestAReplyWithNoUsageGivesNoTokensBack(t *testing.T) {
	onLimits(t, Declaration{TPM: 3500}, nil, func(t *testing.T, r *rig) {
		r.req.Patience = -1
		Must(r.serve(func(ctx context.Context, _ *Call) error {
			get(ctx, 200, word+stop+metered)
			get(ctx, 200, word+stop)
			return nil
		}))
		Equal(t, "a second call of 2000", r.play(script{}), "")
	})
}

func TestASpendThatFindsNoRoomCountsNothing(t *testing.T) {
	onLimits(t, Declaration{TPM: 10_000}, nil, func(t *testing.T, r *rig) {
		r.req.Patience = -1
		r.play(script{})
		_, _ = r.serve(func(_ context.Context, c *Call) error { return c.Spend(9000) })
		Equal(t, "calls of 2000 that fit after the first", len(r.starts(9)), 4)
	})
}

func TestUsedCorrectsTheTPMAfterRepliesWithNoUsage(t *testing.T) {
	onLimits(t, Declaration{TPM: 3500}, nil, func(t *testing.T, r *rig) {
		r.req.Patience = -1
		Must(r.serve(func(ctx context.Context, c *Call) error {
			for range 2 {
				Must(0, c.Spend(1000))
				get(ctx, 200, word+stop)
			}
			c.Used(Usage{Input: 1500})
			return nil
		}))
		Equal(t, "a second call of 2000", r.play(script{}), "a")
	})
}
