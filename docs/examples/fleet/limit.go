package main

import (
	"context"
	"crypto/rand"
	"time"

	"example.com/laneres"
	"github.com/redis/go-redis/v9"
)

// admitScript keeps the calls of the last minute in a sorted set, and returns 0
// or the milliseconds until there is room. The extra second covers the time that
// a call takes to reach its provider.
var admitScript = redis.NewScript(`
local time = redis.call('TIME')
local now, span = time[1] * 1000 + math.floor(time[2] / 1000), 61000
redis.call('ZREMRANGEBYSCORE', KEYS[1], 0, now - span)
if redis.call('ZCARD', KEYS[1]) >= tonumber(ARGV[1]) then
	return redis.call('ZRANGE', KEYS[1], 0, 0, 'WITHSCORES')[2] + span - now
end
redis.call('ZADD', KEYS[1], now, ARGV[2])
redis.call('PEXPIRE', KEYS[1], span)
return 0`)

// admit keeps one RPM for all the replicas: the lane's "fleet_rpm" in its meta.
// A Skip moves the turn on, and blames no lane.
func admit(ctx context.Context, db *redis.Client, lane laneres.Lane) error {
	rpm := lane.Meta("fleet_rpm")
	if rpm == "" {
		return nil
	}
	wait, err := admitScript.Run(ctx, db, []string{"laneres:calls:" + string(lane.ID())}, rpm, rand.Text()).Int64()
	switch {
	case err != nil: // with no count, the limit cannot be kept
		return laneres.Skip(laneres.Transport(err))
	case wait > 0:
		return laneres.Skip(&laneres.Failure{Cause: laneres.RateLimited, RetryAfter: time.Duration(wait) * time.Millisecond})
	}
	return nil
}
