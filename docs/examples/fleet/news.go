package main

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"example.com/laneres"
	"github.com/redis/go-redis/v9"
)

// limitsKey is a sorted set of lanes, scored by when their rate limits end. Use
// one for each set of credentials.
const limitsKey = "laneres:rate-limits"

// news is what the replicas know of rate limits. A turn only reads a snapshot and
// drops a note in a queue, so it never waits for Valkey on this account.
type news struct {
	known  atomic.Pointer[map[laneres.ID]laneres.Health]
	outbox chan redis.Z
}

func newNews() *news {
	n := &news{outbox: make(chan redis.Z, 64)}
	n.known.Store(new(map[laneres.ID]laneres.Health))
	return n
}

// inform adds the fleet's knowledge to a request, unless that leaves no lane:
// Down refuses a lane outright, and hearsay should not take a service down.
func (n *news) inform(ctx context.Context, lanes *laneres.Resolver, req laneres.Request) laneres.Request {
	known, informed := *n.known.Load(), req
	informed.Health = func(id laneres.ID) laneres.Health { return known[id] }
	trial := informed
	trial.Wallet = nil // which would cost a trip to Valkey
	if _, err := lanes.Name(ctx, trial); err != nil {
		return req
	}
	return informed
}

func (n *news) tell(lane laneres.ID, f *laneres.Failure) {
	if f != nil && f.Cause == laneres.RateLimited && f.RetryAfter > 0 {
		select {
		case n.outbox <- redis.Z{Member: string(lane), Score: float64(time.Now().Add(min(f.RetryAfter, time.Hour)).UnixMilli())}:
		default: // Valkey is not keeping up, and this replica's Board knows already
		}
	}
}

// exchange publishes and refreshes until ctx ends. Without Valkey, the last
// snapshot stays, and each entry in it runs out by itself.
func (n *news) exchange(ctx context.Context, db *redis.Client) {
	reachable := true
	for tick := time.Tick(200 * time.Millisecond); ctx.Err() == nil; {
		var err error
		select {
		case limit := <-n.outbox:
			err = db.ZAddGT(ctx, limitsKey, limit).Err()
		case <-tick:
			err = n.refresh(ctx, db)
		}
		if reachable != (err == nil) {
			reachable = err == nil
			slog.Warn("valkey", "reachable", reachable, "error", err)
		}
	}
}

func (n *news) refresh(ctx context.Context, db *redis.Client) error {
	limits, err := db.ZRangeWithScores(ctx, limitsKey, 0, -1).Result()
	if err != nil {
		return err
	}
	known := map[laneres.ID]laneres.Health{}
	for _, limit := range limits {
		lane, _ := limit.Member.(string)
		known[laneres.ID(lane)] = laneres.Down(laneres.RateLimited, time.UnixMilli(int64(limit.Score)))
	}
	n.known.Store(&known)
	return nil
}
