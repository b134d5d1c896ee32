package laneres

import (
	"cmp"
	"math"
	"slices"
)

// A ranking is the lanes in their order for one kind of work. It is made once.
type ranking []ranked

type ranked struct {
	lane   *spec
	spread int // at the first of a run of weighted equals: the run's length
}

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

// rank sorts lanes by merit, then heaviest first, then as declared.
func rank(lanes []Lane, merit func(a, b *spec) int) ranking {
	declared := make([]int, len(lanes))
	for i := range declared {
		declared[i] = i
	}
	slices.SortFunc(declared, func(i, j int) int {
		a, b := lanes[i].spec, lanes[j].spec
		return cmp.Or(merit(a, b), cmp.Compare(b.weight, a.weight), i-j)
	})
	r := make(ranking, len(lanes))
	first := 0
	for i, at := range declared {
		r[i].lane = lanes[at].spec
		if merit(r[first].lane, r[i].lane) != 0 {
			first = i
		}
		if r[i].lane.weight > 0 {
			r[first].spread++
		}
	}
	return r
}

// An order hands out one request's lanes, each once: the preferred ones, then
// the ranking. It does no work for lanes that are never reached.
type order struct {
	resolver  *Resolver
	given     int32      // lanes handed out
	preferred int        // entries of Prefer used
	taken     set[int16] // by spec.index
	at        int        // entries of the ranking used
	lottery   lottery
}

// next returns the next lane and its place, or nil.
func (o *order) next(q *Request) (*spec, int32) {
	for o.preferred < len(q.Prefer) {
		lane := o.resolver.byID[q.Prefer[o.preferred]]
		o.preferred++
		if lane != nil && !o.taken.has(lane.index) {
			o.taken.add(lane.index, struct{}{})
			o.given++
			return lane, o.given
		}
	}
	for r := o.resolver.ranked[q.Work]; o.at < len(r); {
		lane := r[o.at].lane
		if q.Affinity != "" && r[o.at].spread > 1 {
			o.lottery = lottery{entrants: r[o.at:][:r[o.at].spread], key: hashOf(q.Affinity)}
		}
		if o.lottery.drawn < len(o.lottery.entrants) {
			lane = o.lottery.next()
		}
		o.at++
		if o.taken.n == 0 || !o.taken.has(lane.index) {
			o.given++
			return lane, o.given
		}
	}
	return nil, 0
}
