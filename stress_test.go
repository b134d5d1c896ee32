package laneres_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	. "example.com/laneres"
	. "example.com/laneres/internal/testkit"
)

// The bubble fails the test if a goroutine is left behind.
func TestConcurrentTurnsWithFaultsResetsAndReloads(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		ids := []ID{"a", "b", "c", "d", "healthy"}
		var current atomic.Pointer[Resolver]
		reload := func(rng *rand.Rand) {
			lanes := plainLanes(ids...)
			for i := range lanes {
				lanes[i].Quality, lanes[i].Credential = rng.IntN(3), pick[CredentialID](rng, "one", "two")
			}
			current.Store(resolverOf(lanes...))
		}
		reload(rand.New(rand.NewPCG(0, 0)))

		var board Board
		var turns atomic.Int32
		var wg sync.WaitGroup
		for worker := range uint64(64) {
			wg.Go(func() {
				rng := rand.New(rand.NewPCG(worker, 9))
				for turns.Add(1) <= 100_000 && !t.Failed() {
					if rng.IntN(100) == 0 {
						board.Reset(pick(rng, ids...))
						reload(rng)
					}
					stressTurn(t, current.Load(), &board, rng)
				}
			})
		}
		wg.Wait()
	})
}

func stressTurn(t *testing.T, r *Resolver, board *Board, rng *rand.Rand) {
	store := &spyStore{states: CredentialMap{"one": CredentialAuthorized, "two": CredentialAuthorized}}
	req := Request{Tokens: 1000, Credentials: store, Board: board, Timeout: time.Second, Idle: time.Second}
	Must(r.Name(background, req))
	receipt, err := r.Serve(background, req, func(ctx context.Context, c *Call) error {
		time.Sleep(time.Duration(rng.IntN(3)) * 100 * time.Millisecond) // in step, so that turns collide
		if c.Lane().ID() == "healthy" || rng.IntN(2) == 0 {
			c.Commit()
			return nil
		}
		if rng.IntN(10) == 0 {
			return hang(ctx)
		}
		return pick[error](rng, Unreachable, Overloaded, RateLimited, limited(time.Second), Unauthorized, overflow(1000, 512))
	})
	slices.Sort(store.read)
	if _, served := receipt.Served(); err != nil || !served || len(store.read) != len(slices.Compact(store.read)) {
		t.Errorf("error %v after %v, reading keys %v", err, receipt, store.read)
	}
}
