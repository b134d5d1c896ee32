package laneres

import (
	"cmp"
	"math"
	"slices"
)

// A tier is lanes that share one place in a ranking: the weighted lanes of equal
// merit, heaviest first, or else a single lane.
type tier []*spec

func forOpenWork(a, b *spec) int {
	return cmp.Or(cmp.Compare(b.quality, a.quality), cmp.Compare(b.cost, a.cost))
}

func forBoundedWork(a, b *spec) int {
	if a.cost == b.cost && a.local != b.local {
		if a.local {
			return -1
		}
		return 1
	}
	return cmp.Or(cmp.Compare(a.cost, b.cost), cmp.Compare(a.expense(), b.expense()))
}

// expense is the price to rank by. A paid lane with none may cost anything.
func (s *spec) expense() float64 {
	if s.cost == Paid && s.price == (Price{}) {
		return math.Inf(1)
	}
	return s.price.Input + s.price.Output
}

func (s *spec) odds() (hash uint64, weight int) { return s.hash, s.weight }

// rank sorts lanes by merit, then heaviest first, then as declared.
func rank(lanes []*spec, merit func(a, b *spec) int) (tiers []tier) {
	lanes = slices.Clone(lanes)
	slices.SortStableFunc(lanes, func(a, b *spec) int { return cmp.Or(merit(a, b), cmp.Compare(b.weight, a.weight)) })
	for len(lanes) > 0 {
		n := 1
		for n < len(lanes) && lanes[n].weight > 0 && merit(lanes[0], lanes[n]) == 0 {
			n++
		}
		tiers, lanes = append(tiers, lanes[:n]), lanes[n:]
	}
	return tiers
}

// A candidate is a lane, and its place in one request's order.
type candidate struct {
	lane *spec
	rank int
}

// An order hands out one request's lanes, each once: the preferred ones, then
// the ranking. It does no work for tiers that are never reached.
type order struct {
	current tier
	tiers   []tier
	seen    map[*spec]bool // nil unless Prefer can make a lane come twice
	given   int
}

func (r *Resolver) order(q *Request) order {
	o := order{tiers: r.ranked[q.Work]}
	for _, id := range q.Prefer {
		if lane := r.byID[id]; lane != nil {
			o.current = append(o.current, lane)
		}
	}
	if o.current != nil {
		o.seen = map[*spec]bool{}
	}
	return o
}

// next returns the next lane, if there is one. It has arrange put each tier of
// several lanes in order.
func (o *order) next(arrange func(tier) tier) (candidate, bool) {
	for len(o.current) > 0 || len(o.tiers) > 0 {
		if len(o.current) == 0 {
			if o.current, o.tiers = o.tiers[0], o.tiers[1:]; len(o.current) > 1 {
				o.current = arrange(o.current)
			}
		}
		lane := o.current[0]
		if o.current = o.current[1:]; o.seen[lane] {
			continue
		}
		if o.seen != nil {
			o.seen[lane] = true
		}
		o.given++
		return candidate{lane, o.given}, true
	}
	return candidate{}, false
}
