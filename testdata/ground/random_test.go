//go:build worlds

package ground

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"example.com/laneres"
)

// TestRandomWorlds holds faults and traffic that no rule was fitted to, to the
// rules of TestEveryFaultUnderEveryTraffic.
func TestRandomWorlds(t *testing.T) {
	rng := rand.New(rand.NewPCG(seed, 7))
	spread := func(from, to float64) float64 { return from * math.Pow(to/from, rng.Float64()) }
	seconds := func(from, to float64) time.Duration { return scale(second, spread(from, to)).Round(time.Millisecond) }
	for i := range 200 {
		s := style{first: seconds(0.2, 60)}
		if s.timeout = max(10*second, scale(s.first, 2.5)); rng.IntN(2) == 0 {
			s.stream = seconds(2, 30)
		}
		causes := []laneres.Cause{laneres.Unreachable, laneres.Overloaded, laneres.RateLimited, laneres.OutOfQuota, laneres.Unauthorized, laneres.ModelMissing}
		cause, wait, share := causes[rng.IntN(len(causes))], time.Duration(0), spread(0.002, 0.3)
		if rng.IntN(2) == 0 {
			cause, wait = laneres.RateLimited, seconds(0.2, 120)
		}
		what := fmt.Sprintf("%.3f %v for %v", share, cause, wait)
		options := []fault{
			faults[rng.IntN(len(faults))],
			{"calls: " + what, partial, sometimes(share, refuses(cause, wait))},
			{"requests: " + what, partial, forSome(share, refuses(cause, wait))},
			{"all: " + cause.String(), outage, always(refuses(cause, 0))},
			{"a limit", partial, limited(spread(0.3, 1.5), seconds(0.5, 60))},
		}
		c := cell{fault: options[rng.IntN(len(options))], style: s, lanes: 1 + rng.IntN(4), gap: seconds(0.1, 120)}
		if rng.IntN(2) == 0 {
			c.from = max(2*time.Minute, 30*c.gap)
		}
		if c.to = c.from + max(5*time.Minute, 10*s.timeout, 400*c.gap); s.stream > 0 || c.kind != costly {
			t.Run(fmt.Sprintf("%d/%s/%v+%v/%v apart/%d lanes", i, c.name, s.first, s.stream, c.gap, c.lanes), c.judge)
		}
	}
}
