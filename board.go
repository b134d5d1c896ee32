package laneres

import (
	"cmp"
	"sync"
)

// A Board remembers what calls have shown about lanes: which keep failing, and
// which have a smaller window than was declared. [Resolver.Serve] writes it, and
// every entry point reads it.
//
// Keep one Board for each set of credentials, so that one tenant's bad key
// demotes nobody else's lane. It goes by lane ID, so it outlives a reload of
// the lanes. The zero value is ready, and safe for concurrent use.
// A Board must not be copied.
type Board struct {
	mu    sync.Mutex
	lanes map[ID]*standing // what they point to is never written
}

// unmarked is the standing of a lane about which nothing is known.
var unmarked = &standing{}

// Reset forgets everything about a lane, including what calls still under way
// will show. Call it when the key has been replaced or the server restarted.
func (b *Board) Reset(id ID) { b.update(&spec{id: id}, standing.reset) }

func (b *Board) read(lane *spec) *standing {
	if b == nil {
		return unmarked
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return cmp.Or(b.lanes[lane.id], unmarked)
}

// update applies a rule to a lane's standing, and returns the result and whether
// that is a change.
func (b *Board) update(lane *spec, rule func(standing) standing) (*standing, bool) {
	if b == nil {
		return unmarked, false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	old := cmp.Or(b.lanes[lane.id], unmarked)
	next := rule(*old)
	if next == *old {
		return old, false
	}
	if b.lanes == nil {
		b.lanes = map[ID]*standing{}
	}
	b.lanes[lane.id] = &next
	return &next, true
}
