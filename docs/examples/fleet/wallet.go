package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"math"
	"time"

	"example.com/laneres"
	"github.com/redis/go-redis/v9"
)

// A wallet is one spend cap for all the replicas. Each step is one script, and so
// is atomic. Any error from Valkey refuses the lane.
type wallet struct {
	db    *redis.Client
	name  string
	limit float64
	life  time.Duration // of a hold; longer than any turn
}

// Amounts are whole billionths, which add up exactly.
const unit = 1e9

func units(amount float64) int64 { return int64(math.Ceil(amount*unit - 0.001)) }

// KEYS[1] is a hash of what is spent and held. KEYS[2] is the open holds, named
// ID:AMOUNT and scored by their end. The hold of a replica that has crashed ends
// as spent, since its call may well have been billed.
const expireHolds = `
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
for _, hold in ipairs(redis.call('ZRANGE', KEYS[2], 0, now, 'BYSCORE')) do
	local amount = string.match(hold, '%d+$')
	redis.call('ZREM', KEYS[2], hold)
	redis.call('HINCRBY', KEYS[1], 'held', 0 - amount)
	redis.call('HINCRBY', KEYS[1], 'spent', amount)
end
local spent = tonumber(redis.call('HGET', KEYS[1], 'spent') or 0)
`

var (
	spentScript = redis.NewScript(expireHolds + `return spent`)

	holdScript = redis.NewScript(expireHolds + `
local hold, amount, limit, life = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3]), ARGV[4]
if spent + amount > limit then return 'over-cap' end
if spent + (redis.call('HGET', KEYS[1], 'held') or 0) + amount > limit then return 'busy' end
redis.call('ZADD', KEYS[2], now + life, hold)
redis.call('HINCRBY', KEYS[1], 'held', ARGV[2])
return 'held'`)

	settleScript = redis.NewScript(`
local hold, amount, charge = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
if redis.call('ZREM', KEYS[2], hold) == 1 then
	redis.call('HINCRBY', KEYS[1], 'held', 0 - amount)
else
	charge = math.max(0, charge - amount) -- the hold has expired, and is spent already
end
return redis.call('HINCRBY', KEYS[1], 'spent', charge)`)
)

func (w wallet) keys() []string { return []string{"{" + w.name + "}:money", "{" + w.name + "}:holds"} }

func (w wallet) Left(ctx context.Context) (float64, error) {
	spent, err := spentScript.Run(ctx, w.db, w.keys()).Int64()
	return float64(units(w.limit)-spent) / unit, err
}

func (w wallet) Hold(ctx context.Context, amount float64) (func(charge float64), error) {
	hold := fmt.Sprintf("%s:%d", rand.Text(), units(amount))
	switch answer, err := holdScript.Run(ctx, w.db, w.keys(), hold, units(amount), units(w.limit), w.life.Milliseconds()).Text(); {
	case err != nil:
		return nil, err
	case answer == "over-cap":
		return nil, laneres.OverCap
	case answer == "busy":
		return nil, laneres.Busy
	}
	return func(charge float64) {
		// The turn's context may have ended, and the charge must still be settled.
		if err := settleScript.Run(context.WithoutCancel(ctx), w.db, w.keys(), hold, units(amount), units(charge)).Err(); err != nil {
			slog.Warn("a hold was not settled, and will expire as spent", "error", err)
		}
	}, nil
}
