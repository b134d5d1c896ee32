package laneres

import (
	"cmp"
	"math"
	"slices"
)

// A lottery orders weighted equals for one affinity key, by weighted rendezvous
// hashing. Every process draws the same order, and taking a lane away moves
// only the keys that were on it.
type lottery struct {
	entrants ranking
	key      uint64
	drawn    int
	last     lot
	sorted   []lot
}

// A lot is one entrant's draw. The lowest wins.
type lot struct {
	score   float64
	entrant int
}

func (a lot) compare(b lot) int { return cmp.Or(cmp.Compare(a.score, b.score), a.entrant-b.entrant) }

// next returns the best lane not yet drawn. The first few are found by scanning,
// which allocates nothing. A walk that goes further pays for one sort.
func (l *lottery) next() *spec {
	if l.drawn < 2 || len(l.entrants) <= few {
		l.last = l.scan()
	} else {
		if l.sorted == nil {
			l.sort()
		}
		l.last = l.sorted[l.drawn]
	}
	l.drawn++
	return l.entrants[l.last.entrant].lane
}

func (l *lottery) scan() lot {
	best := lot{score: math.Inf(1)}
	for i, e := range l.entrants {
		// -ln(u) is at least 1-u, which rules most lanes out without a logarithm.
		if 1-l.uniform(e.lane) > best.score*float64(e.lane.weight) {
			continue
		}
		if this := l.draw(i); this.score < best.score && this.compare(l.last) > 0 {
			best = this
		}
	}
	return best
}

func (l *lottery) sort() {
	l.sorted = make([]lot, len(l.entrants))
	for i := range l.sorted {
		l.sorted[i] = l.draw(i)
	}
	slices.SortFunc(l.sorted, lot.compare)
}

func (l *lottery) draw(entrant int) lot {
	lane := l.entrants[entrant].lane
	return lot{-math.Log(l.uniform(lane)) / float64(lane.weight), entrant}
}

// uniform maps the key and a lane to a number strictly between 0 and 1.
func (l *lottery) uniform(lane *spec) float64 {
	return (float64(mix(l.key+3*lane.hash)>>32) + 0.5) / (1 << 32)
}

// hashOf is 64-bit FNV-1a, mixed. It must not change: processes of different
// versions have to agree on where a key goes.
func hashOf(s string) uint64 {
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
