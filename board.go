package laneres

import "sync/atomic"

// A Board remembers what calls have shown about lanes: which keep failing, and
// which have a smaller window than was declared. [Resolver.Serve] writes it, and
// every entry point reads it.
//
// Keep one Board for each set of credentials, so that one tenant's bad key
// demotes nobody else's lane. It goes by lane ID, so it outlives a reload of
// the lanes. The zero value is ready, and safe for concurrent use; healthy
// turns only read it, without a lock. A Board must not be copied.
type Board struct {
	root atomic.Pointer[entry]
}

// An entry is one lane's place in a tree that only grows, and that branches on
// two bits of the ID's hash at each level. That hash is computed once, in New,
// which makes a look-up several times cheaper than one in a sync.Map.
type entry struct {
	hash     uint64
	id       ID
	standing atomic.Pointer[standing]   // what it points to is never written
	verdict  atomic.Pointer[[1]verdict] // see share
	children [4]atomic.Pointer[entry]
}

// unmarked is the standing of a lane about which nothing is known.
var unmarked = &standing{}

// Reset forgets everything about a lane, including what calls still under way
// will show. Call it when the key has been replaced or the server restarted.
func (b *Board) Reset(id ID) { b.update(&spec{id: id, hash: hashOf(string(id))}, standing.reset) }

// find returns the lane's entry, or nil and the link where it belongs.
func (b *Board) find(lane *spec) (*entry, *atomic.Pointer[entry]) {
	for link, hash := &b.root, lane.hash; ; hash >>= 2 {
		e := link.Load()
		if e == nil || e.hash == lane.hash && e.id == lane.id {
			return e, link
		}
		link = &e.children[hash&3]
	}
}

func (b *Board) read(lane *spec) *standing {
	if b != nil {
		if e, _ := b.find(lane); e != nil {
			return e.standing.Load()
		}
	}
	return unmarked
}

// share returns a list of one verdict, which must not be written. Turn after
// turn passes over a demoted lane with the same verdict, so they use one copy.
func (b *Board) share(v *verdict) []verdict {
	if !v.demoted {
		return []verdict{*v}
	}
	e, _ := b.find(v.lane)
	last := e.verdict.Load()
	if last == nil || last[0] != *v {
		last = &[1]verdict{*v}
		e.verdict.Store(last)
	}
	return last[:]
}

// update applies a rule to a lane's standing, atomically. It returns the result
// and whether that is a change. The rule may be run more than once.
func (b *Board) update(lane *spec, rule func(standing) standing) (*standing, bool) {
	for b != nil {
		old := b.read(lane)
		next := rule(*old)
		if next == *old {
			return old, false
		}
		e, link := b.find(lane)
		if e == nil {
			e = &entry{hash: lane.hash, id: lane.id}
			e.standing.Store(unmarked)
			if !link.CompareAndSwap(nil, e) {
				continue
			}
		}
		if stored := next; e.standing.CompareAndSwap(old, &stored) {
			return &stored, true
		}
	}
	return unmarked, false
}
