package ground

import (
	"math"
	"testing"
	"time"

	"example.com/laneres"
)

// countsTokens holds the first lane to a TPM, by what each call really uses.
func countsTokens(tpm float64) func() provider {
	return onFirst(func(cell) provider {
		take := meters["by a bucket of a minute"](tpm)
		return func(t *turn, _ int, now time.Duration) answer { return take(float64(t.tokens+t.output), now) }
	})
}

func TestAFanOutWithinItsLimitIsServedAtOnce(t *testing.T) {
	for _, n := range []int{1, 2} {
		all := lanes(n)
		all[0].RPM = 60
		scene{trial: trial{lanes: all, style: quick, batch: 400, provider: admits(1, 60)}, shape: fanOuts(40, 2*time.Minute)}.
			keepsUp(t, "40 come at once, of 60 a minute", 0.02, nil)
	}
}

func TestALargeReserveDoesNotIdleALane(t *testing.T) {
	for _, s := range []style{chat, long} {
		all := lanes(1)
		all[0].TPM, all[0].Window, all[0].Reserve = 800_000, 200_000, 64_000
		scene{trial: trial{lanes: all, style: s, gap: second / 2, span: 10 * time.Minute, provider: countsTokens(800_000), finished: reportsUsage}}.
			keepsUp(t, s.name+" calls use half the TPM", 0.01, nil)
	}
}

func TestABatchDoesNotStarveADialogue(t *testing.T) {
	const batch = 2000
	live := func(t *turn) bool { return t.n >= batch }
	for _, limit := range []string{"RPM", "TPM"} {
		all, p := lanes(1), admits(10, 600)
		if all[0].RPM = 600; limit == "TPM" {
			all[0].RPM, all[0].TPM, p = 0, 2_000_000, countsTokens(2_000_000)
		}
		ours := scene{
			trial: trial{lanes: all, style: quick, batch: batch + 200, provider: p, finished: reportsUsage, request: func(t *turn, req *laneres.Request) {
				if !live(t) {
					patient(t, req)
				}
			}},
			shape: func(t *turn) { t.at = time.Duration(max(0, t.n-batch+1)) * second },
		}.run(t, serve)
		atMost(t, "turns lost under the "+limit, ours.lost(), 4)
		atMost(t, "seconds to an answer in the dialogue, p90", ours.where(live).wait(0.9), 4)
		atMost(t, "seconds for the batch", ours.wait(1), 275)
	}
}

func TestABusyLaneBeatsADeadOne(t *testing.T) {
	all := lanes(2)
	all[0].Parallel = 4
	ours := trial{lanes: all, style: quick, gap: 2 * second / 3, span: 20 * time.Minute, provider: func() provider {
		return func(_ *turn, lane int, _ time.Duration) answer { return answer{hangs: lane > 0} }
	}}.run(t, serve)
	atMost(t, "turns lost", ours.lost(), 0.01*ours.turns())
	atMost(t, "calls that hung", ours.failed(), 0.1*ours.turns())
}

func TestHoldsDoNotPassForSpending(t *testing.T) {
	all, wallet := lanes(1), laneres.NewCap(10)
	all[0].Window, all[0].Reserve, all[0].Price = 200_000, 64_000, laneres.Price{Input: 3, Output: 15}
	ours := scene{shape: fanOuts(15, time.Minute), trial: trial{lanes: all, style: quick, batch: 90, provider: healthy, finished: reportsUsage,
		request: func(_ *turn, req *laneres.Request) { req.Wallet = wallet }}}.run(t, serve)
	atMost(t, "turns lost, with a tenth of the cap spent", ours.lost(), 2)
}

func TestWeightsAreSharesUnderMixedWork(t *testing.T) {
	ours := scene{trial: trial{lanes: weighted(80, 15, 5), style: chat, gap: second / 2, span: 6 * time.Hour, provider: healthy},
		styleOf: func(t *turn) style {
			if t.oddness < 0.3 {
				return long
			}
			return chat
		}}.run(t, serve)
	atMost(t, "error in the share of lane 0", math.Abs(ours.servedBy(0)/ours.turns()-0.8), 0.12)
}
