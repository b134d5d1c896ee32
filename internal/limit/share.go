package limit

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// A Latency is a lane's usual time to accept a call: a moving average of the
// logarithm, which a few very long calls do not drag far. The zero value is unknown.
type Latency struct {
	log   float64
	known bool
}

// Add takes in one call's time.
func (l *Latency) Add(took time.Duration) {
	switch sample := math.Log(float64(took)); {
	case took <= 0:
	case l.known:
		l.log += 0.1 * (sample - l.log)
	default:
		l.log, l.known = sample, true
	}
}

// Usual returns the time, or 0 if it is unknown.
func (l Latency) Usual() time.Duration {
	if !l.known {
		return 0
	}
	return time.Duration(math.Round(math.Exp(l.log)))
}

// leastShare is still enough of a lane's weight to show when it has recovered.
const leastShare = 1.0 / 50

// Share returns the part of its weight that a lane keeps, beside the quickest of
// its equals.
func Share(usual, best time.Duration) float64 {
	if best == 0 || usual <= 2*best {
		return 1
	}
	return max(math.Pow(2*float64(best)/float64(usual), 3), leastShare)
}

// Rendezvous returns lanes in their order for a key, by weighted rendezvous hashing.
// Every process draws the same, and taking a lane away moves only the keys that
// were on it. Shares, if there are any, scale the weights.
func Rendezvous[L any](lanes []L, key uint64, shares []float64, of func(L) (hash uint64, weight int)) []L {
	type draw struct {
		lane  L
		score float64
	}
	draws := make([]draw, len(lanes))
	for i, lane := range lanes {
		hash, weight := of(lane)
		if draws[i] = (draw{lane, -math.Log((float64(mix(key+3*hash)>>32)+0.5)/(1<<32)) / float64(weight)}); shares != nil {
			draws[i].score /= shares[i]
		}
	}
	slices.SortFunc(draws, func(a, b draw) int { return cmp.Compare(a.score, b.score) })
	ordered := make([]L, len(lanes))
	for i, d := range draws {
		ordered[i] = d.lane
	}
	return ordered
}

// Hash is 64-bit FNV-1a, mixed. It must not change: processes of different
// versions have to agree on where a key goes.
func Hash(s string) uint64 {
	h := uint64(14695981039346656037)
	for i := range len(s) {
		h = (h ^ uint64(s[i])) * 1099511628211
	}
	return mix(h)
}

// mix is the finalizer of SplitMix64.
func mix(h uint64) uint64 {
	h = (h ^ h>>30) * 0xbf58476d1ce4e5b9
	h = (h ^ h>>27) * 0x94d049bb133111eb
	return h ^ h>>31
}
