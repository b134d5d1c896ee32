package ground

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"testing"
	"time"

	"example.com/laneres"
)

func healthy() provider { return func(*turn, int, time.Duration) answer { return answer{} } }

func patient(_ *turn, req *laneres.Request) { req.Patience = time.Hour }

func reportsUsage(t *turn, c *laneres.Call) { c.Used(laneres.Usage{Input: t.tokens, Output: t.output}) }

func weighted(weights ...int) []laneres.Declaration {
	all := lanes(len(weights))
	for i, w := range weights {
		all[i].Weight = w
	}
	return all
}

// meters are the ways in which providers enforce a limit per minute.
var meters = map[string]func(limit float64) func(n float64, now time.Duration) answer{
	"by the second": func(limit float64) func(float64, time.Duration) answer {
		return (&bucket{rate: limit / 60, size: max(1, limit/60)}).take
	},
	"by a bucket of a minute": func(limit float64) func(float64, time.Duration) answer {
		return (&bucket{rate: limit / 60, size: limit}).take
	},
	"by the clock's minute": func(limit float64) func(float64, time.Duration) answer {
		used := map[time.Duration]float64{}
		return func(n float64, now time.Duration) answer {
			minute := now.Truncate(time.Minute)
			if used[minute]+n > limit {
				return refuses(laneres.RateLimited, minute+time.Minute-now)
			}
			used[minute] += n
			return answer{}
		}
	},
}

// enforcing holds each lane to the RPM that it declares.
func enforcing(meter string, all []laneres.Declaration) func() provider {
	return func() provider {
		var take []func(float64, time.Duration) answer
		for _, d := range all {
			take = append(take, meters[meter](float64(d.RPM)))
		}
		return func(_ *turn, lane int, now time.Duration) answer {
			if all[lane].RPM == 0 {
				return answer{}
			}
			return take[lane](1, now)
		}
	}
}

func eachMeter(t *testing.T, try func(t *testing.T, meter string)) {
	for meter := range meters {
		t.Run(meter, func(t *testing.T) { try(t, meter) })
	}
}

func TestAPoolAt90PercentOfItsLimits(t *testing.T) {
	eachMeter(t, func(t *testing.T, meter string) {
		all := weighted(1, 2, 4)
		all[0].RPM, all[1].RPM, all[2].RPM = 120, 240, 480
		ours := trial{lanes: all, style: chat, gap: time.Minute / 756, span: 10 * time.Minute, provider: enforcing(meter, all)}.run(t, serve)
		atMost(t, "turns lost", ours.lost(), 0.001*ours.turns())
		atMost(t, "429s", ours.failed(), 0.003*ours.turns())
		atMost(t, "seconds to first output, p95", ours.wait(0.95), 2)
	})
}

func TestTheBetterLaneIsFilledFirst(t *testing.T) {
	eachMeter(t, func(t *testing.T, meter string) {
		for _, s := range []style{chat, long} {
			all := lanes(2)
			all[0].RPM = 720
			ours := trial{lanes: all, style: s, gap: second / 20, span: 10 * time.Minute, provider: enforcing(meter, all)}.run(t, serve)
			atMost(t, "turns lost", ours.lost(), 0)
			atMost(t, "429s", ours.failed(), 0.003*ours.turns())
			atLeast(t, "turns on the first lane, which allows 7,200", ours.servedBy(0), 0.93*7200)
		}
	})
}

func TestABatchRunsAtTheLimitInOrder(t *testing.T) {
	eachMeter(t, func(t *testing.T, meter string) {
		all := lanes(1)
		all[0].RPM = 1200
		ours := trial{lanes: all, style: chat, gap: time.Millisecond, span: 5 * second, provider: enforcing(meter, all), request: patient}.run(t, serve)
		atMost(t, "turns lost", ours.lost(), 0)
		atMost(t, "429s", ours.failed(), 5)
		atMost(t, "seconds", ours.wait(1), 1.05*ours.turns()/20)
		atMost(t, "turns served out of order", ours.count(func(t *turn) bool {
			return math.Abs((t.at+t.wait).Seconds()-float64(t.n)/20) > 15
		}), 5)
	})
}

func TestASmallLimitStillAllowsAFewQuickCalls(t *testing.T) {
	all := lanes(1)
	all[0].RPM = 10
	ours := trial{lanes: all, style: chat, batch: 5, provider: enforcing("by the clock's minute", all)}.run(t, serve)
	atMost(t, "turns lost", ours.lost(), 0)
	atMost(t, "seconds", ours.wait(1), 1)
}

func TestUnusedTokensAreGivenBack(t *testing.T) {
	const tpm = 600_000
	for _, meter := range []string{"by a bucket of a minute", "by the clock's minute"} {
		all := lanes(1)
		all[0].TPM, all[0].Reserve = tpm, 8000
		ours := trial{lanes: all, style: quick, batch: 3000, request: patient, finished: reportsUsage, provider: func() provider {
			take := meters[meter](tpm)
			return func(t *turn, _ int, now time.Duration) answer { return take(float64(t.tokens+t.output), now) }
		}}.run(t, serve)
		atMost(t, "turns lost", ours.lost(), 0)
		atMost(t, "429s", ours.failed(), 5)
		atMost(t, "seconds", ours.wait(1), 1.15*60*ours.sum(func(t *turn) int { return t.tokens + t.output })/tpm)
	}
}

func TestALaneNeverHasMoreCallsThanItsSlots(t *testing.T) {
	for _, n := range []int{1, 2} {
		all, most := lanes(n), 0
		all[0].Parallel = 4
		ours := trial{lanes: all, style: quick, gap: second / 4, span: 5 * time.Minute, request: patient, provider: func() provider {
			var ends []time.Duration
			return func(t *turn, lane int, now time.Duration) answer {
				if lane == 0 {
					ends = append(slices.DeleteFunc(ends, func(end time.Duration) bool { return end <= now }), now+scale(quick.first, t.pace))
					most = max(most, len(ends))
				}
				return answer{}
			}
		}}.run(t, serve)
		atMost(t, "turns lost", ours.lost(), 0)
		atMost(t, "calls at once", float64(most), 4)
		atLeast(t, "turns on the first lane", ours.servedBy(0), 0.38*ours.turns())
		if n == 1 { // four slots finish two calls a second
			atMost(t, "seconds until the last answer", ours[len(ours)-1].at.Seconds()+ours.wait(1), 1.1*ours.turns()/2)
		} else {
			atMost(t, "seconds to an answer, with a lane to spill to", ours.wait(1), 3.1)
		}
	}
}

func TestWeightsAreShares(t *testing.T) {
	for _, s := range styles {
		for _, gap := range gaps {
			ours := trial{lanes: weighted(50, 30, 20), style: s, gap: gap, span: 4000 * gap, provider: healthy}.run(t, serve)
			for lane, share := range []float64{0.5, 0.3, 0.2} {
				atMost(t, fmt.Sprint("error in the share of lane ", lane), math.Abs(ours.servedBy(lane)/ours.turns()-share), 0.04)
			}
		}
	}
}

func TestASlowEqualLosesItsShareAndRegainsIt(t *testing.T) {
	for _, s := range []style{chat, quick} {
		s.timeout = time.Minute
		ours := trial{lanes: weighted(1, 1, 1), style: s, gap: second / 20, span: 10 * time.Minute,
			provider: broken(1, time.Minute, 6*time.Minute, answer{slower: 9})}.run(t, serve)
		slow, after := ours.between(time.Minute, 6*time.Minute), ours.between(8*time.Minute, time.Hour)
		atMost(t, "seconds to first output, p95", slow.wait(0.95), 2*s.first.Seconds())
		atLeast(t, "its share two minutes after recovery", after.servedBy(0)/after.turns(), 0.28)
	}
}

func TestALingeringTurnKeepsItsLane(t *testing.T) {
	all := weighted(1, 1, 1)
	for i := range all {
		all[i].RPM = 300
	}
	ours := trial{lanes: all, style: chat, gap: second / 12, span: 5 * time.Minute, provider: enforcing("by the second", all),
		request: func(t *turn, req *laneres.Request) {
			req.Prefer, req.Linger = []laneres.ID{laneres.ID(strconv.Itoa(t.n % 3))}, 4*second
		}}.run(t, serve)
	atMost(t, "turns lost", ours.lost(), 0)
	atMost(t, "turns that left their lane", ours.count(func(t *turn) bool { return t.lane != t.n%3 }), 0.003*ours.turns())
}

func TestAccountsShareOutagesButNotKeys(t *testing.T) {
	tenant := func(t *turn, req *laneres.Request) {
		req.Account = func(laneres.Lane) string { return strconv.Itoa(t.n % 100) }
	}
	tr := trial{lanes: lanes(2), style: chat, gap: second / 10, span: 10 * time.Minute, request: tenant, provider: broken(1, 0, time.Hour, answer{hangs: true})}
	atMost(t, "calls that hung", tr.run(t, serve).failed(), 300)

	bad := func(t *turn) bool { return t.n%100 < 90 }
	tr.provider = func() provider {
		return func(t *turn, lane int, _ time.Duration) answer {
			if lane == 0 && bad(t) {
				return refuses(laneres.Unauthorized, 0)
			}
			return answer{}
		}
	}
	ours := tr.run(t, serve)
	atMost(t, "good keys' turns elsewhere", ours.where(func(t *turn) bool { return !bad(t) }).servedBy(1), 0)
	atMost(t, "calls with a bad key", ours.failed(), 0.3*ours.count(bad))
}

func TestASpendCapIsNeverPassed(t *testing.T) {
	const limit = 5.0
	all := lanes(2)
	all[0].Price, all[1].Cost = laneres.Price{Input: 3, Output: 15}, laneres.Free
	wallet := laneres.NewCap(limit)
	ours := trial{lanes: all, style: long, gap: second / 50, span: 10 * time.Minute, provider: healthy, finished: reportsUsage,
		request: func(_ *turn, req *laneres.Request) { req.Wallet = wallet }}.run(t, serve)
	var spent float64
	for _, t := range ours.where(func(t *turn) bool { return t.lane == 0 }) {
		spent += all[0].Price.Of(t.tokens, t.output)
	}
	atMost(t, "turns lost", ours.lost(), 0)
	atMost(t, "spent", spent, limit+1e-6)
	atLeast(t, "spent", spent, 0.97*limit)
	atMost(t, "the wallet's error", math.Abs(wallet.Spent()-spent), 1e-4)
}
