package laneres

import (
	"cmp"
	"hash/maphash"
	"slices"
	"sync"
	"time"

	"example.com/laneres/internal/breaker"
	"example.com/laneres/internal/clock"
	"example.com/laneres/internal/limit"
	"example.com/laneres/internal/safe"
)

// A Board is what the turns of one process share: which lanes are failing, how
// much of each declared limit is in use, and who is waiting for it.
// [Resolver.Serve] writes it, and every entry point reads it.
//
// One Board serves every tenant: see Request.Account. It goes by lane ID, so it
// outlives a reload of the lanes, and it forgets idle lanes and accounts. The
// zero value is ready, and safe for concurrent use. A Board must not be copied.
type Board struct {
	mu       sync.Mutex
	lanes    map[ID]*laneState
	arrivals uint64 // turns that have asked for a lane

	accounts, swept int // how many there are, and were after the last sweep
	sweptAt         time.Time
}

type laneState struct {
	service, stream, window breaker.Breaker
	stated                  ceiling // by the latest overflow
	latency                 limit.Latency
	accounts                map[accountKey]*account
	resets                  int
	seen                    clock.Instant
}

// An account is one key's use of one lane.
type account struct {
	name              string // fit to show
	breaker           breaker.Breaker
	meter             limit.Meter
	retries           limit.Retries
	waiting, retrying limit.Queue
	watching          limit.Queue // for the lane to recover
	resets            int
	calls, failures   int64
	usedAt            time.Time
}

// An accountKey is a hash of an account's name, so that the Board never holds a
// key that somebody passed as the name.
type accountKey uint64

var accountSeed = maphash.MakeSeed()

func keyOf(name string) accountKey { return accountKey(maphash.String(accountSeed, name)) }

// Reset forgets a lane's failures, including what calls still under way will
// show. Call it when a key has been replaced or the server restarted. Given
// accounts, it forgets only theirs. What was sent still counts toward the limits.
func (b *Board) Reset(id ID, accounts ...string) {
	if b == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	l := b.lanes[id]
	if l == nil {
		return
	}
	for _, name := range accounts {
		l.accounts[keyOf(name)].reset()
	}
	if len(accounts) == 0 {
		l.resets++
		l.service.Reset()
		l.stream.Reset()
		l.forgetWindow()
		l.latency = limit.Latency{}
		for _, a := range l.accounts {
			a.reset()
		}
	}
}

func (a *account) reset() {
	if a != nil {
		a.resets++
		a.breaker.Reset()
		a.retries = limit.Retries{}
		a.retrying.Wake()
	}
}

func (l *laneState) forgetWindow() {
	l.window.Reset()
	l.stated = ceiling{}
}

// A LaneStatus is one account's use of one lane.
type LaneStatus struct {
	Lane        ID            `json:"lane"`
	Account     string        `json:"account,omitempty"` // masked if it looks like a key
	InFlight    int           `json:"in_flight"`
	Waiting     int           `json:"waiting"`
	Calls       int64         `json:"calls"`
	Failures    int64         `json:"failures"`
	FirstOutput time.Duration `json:"first_output_ns"`   // the lane's usual time; 0 if unknown
	Demoted     Cause         `json:"demoted,omitempty"` // 0 if it is not
	RetryAt     time.Time     `json:"retry_at,omitzero"` // the end of a stated wait
}

// Status returns a row for each lane and account in recent use, sorted by both.
// The counts start again when an idle account is forgotten.
func (b *Board) Status() []LaneStatus {
	if b == nil {
		return nil
	}
	b.mu.Lock()
	real := time.Now()
	b.sweep(real)
	rows := make([]LaneStatus, 0, b.accounts)
	for id, l := range b.lanes {
		now := l.seen.At(real)
		for _, a := range l.accounts {
			v := demotionOf(l.gravest(a, now, false), now)
			rows = append(rows, LaneStatus{id, a.name, a.meter.InFlight, a.waiters(), a.calls, a.failures, l.latency.Usual(), v.cause, v.retryAt})
		}
	}
	b.mu.Unlock()
	slices.SortFunc(rows, func(x, y LaneStatus) int {
		return cmp.Or(cmp.Compare(x.Lane, y.Lane), cmp.Compare(x.Account, y.Account))
	})
	return rows
}

func (a *account) waiters() int { return a.waiting.Len() + a.retrying.Len() }

// find returns a lane's state and an account's, or nil for those it lacks.
func (b *Board) find(id ID, key accountKey) (*laneState, *account) {
	if l := b.lanes[id]; l != nil {
		return l, l.accounts[key]
	}
	return nil, nil
}

// enter is find for a turn, and adds what is missing.
func (b *Board) enter(id ID, name string, real time.Time) (*laneState, *account) {
	b.sweep(real)
	key := keyOf(name)
	l, a := b.find(id, key)
	if l == nil {
		if b.lanes == nil {
			b.lanes = map[ID]*laneState{}
		}
		l = &laneState{accounts: map[accountKey]*account{}}
		b.lanes[id] = l
	}
	if a == nil {
		a = &account{name: safe.Shown(name)}
		l.accounts[key] = a
		b.accounts++
	}
	a.usedAt = real
	return l, a
}

// sweep forgets idle accounts, once a minute or when their number has doubled.
// For the sake of Status, it keeps them for an hour, or a minute if it is crowded.
func (b *Board) sweep(real time.Time) {
	const crowd = 10_000
	if real.Sub(b.sweptAt) < time.Minute && b.accounts < max(2*b.swept, crowd) {
		return
	}
	crowded, flooded := b.accounts >= crowd, b.accounts >= 10*crowd
	for id, l := range b.lanes {
		for key, a := range l.accounts {
			idle := real.Sub(a.usedAt)
			spare := (idle >= 10*time.Minute || a.breaker.Last() == 0 && (idle >= time.Minute || flooded)) && a.meter.Idle(real)
			if a.meter.InFlight+a.waiters()+a.watching.Len() == 0 && (idle >= time.Hour || crowded && spare) {
				delete(l.accounts, key)
				b.accounts--
			}
		}
		if len(l.accounts) == 0 && real.Sub(l.seen.Real) >= time.Hour {
			delete(b.lanes, id)
		}
	}
	b.swept, b.sweptAt = b.accounts, real
}
