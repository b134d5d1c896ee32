package limit

import "time"

// A call reaches the provider a little after it is counted here, and the first
// of a burst, which opens a connection, latest of all. So an empty bucket starts
// to leak this much later.
const transit = 25 * time.Millisecond

// A bucket spreads calls or tokens evenly, in bursts of a second's worth. Its
// level is the time that its contents take to leak at the declared rate.
type bucket struct {
	level time.Duration
	at    time.Time
}

// room returns when n more will fit. More than a second's worth needs it empty.
func (b bucket) room(n, perMinute int, now time.Time) time.Time {
	over := b.level + min(leakTime(n, perMinute), time.Second) - time.Second
	if over <= 0 {
		return now
	}
	return b.at.Add(over)
}

// free returns the part of a second's worth that would fit now.
func (b bucket) free(now time.Time) float64 {
	return 1 - min(max(0, b.level-now.Sub(b.at)), time.Second).Seconds()
}

func (b *bucket) add(n, perMinute int, now time.Time) {
	switch leaked := now.Sub(b.at); {
	case leaked > b.level+transit:
		b.level, b.at = 0, now.Add(transit)
	case leaked > 0:
		b.level, b.at = max(0, b.level-leaked), now
	}
	b.level = max(0, b.level+leakTime(n, perMinute))
}

func leakTime(n, perMinute int) time.Duration {
	return time.Duration(float64(time.Minute) * float64(n) / float64(perMinute))
}

// The range of a rate of retries, per second.
const (
	slowestRetries = 1
	fastestRetries = 1000
)

// Retries paces the retries of one account on one lane. Its rate rises with each
// call and falls with each failure, and so settles where about a third of the
// calls fail. The zero value starts at the fastest rate.
type Retries struct {
	lost float64 // of the fastest rate
	last time.Time
}

func (r *Retries) rate() float64 { return fastestRetries - r.lost }

// Called notes that a call started.
func (r *Retries) Called() { r.lost = max(0, r.lost-0.5) }

// Failed notes a failure that may be retried.
func (r *Retries) Failed() {
	r.lost = min(r.lost+max(0.02*r.rate(), 1.5), fastestRetries-slowestRetries)
}

// Next returns the earliest time for another retry.
func (r *Retries) Next() time.Time { return r.last.Add(time.Duration(float64(time.Second) / r.rate())) }

// Take counts a retry.
func (r *Retries) Take(now time.Time) { r.last = now }

// Backoff returns how long a turn leaves a lane after its nth failure there. A
// very short stated wait is raised, as it would land in the burst that caused it.
func Backoff(n int, stated, patience time.Duration, jitter float64) time.Duration {
	switch {
	case stated >= 100*time.Millisecond:
		return stated
	case stated > 0:
		return max(stated, time.Duration(min(n, 2))*min(time.Second, patience/3))
	case n == 1:
		return time.Duration(jitter * float64(500*time.Millisecond))
	}
	return time.Duration(jitter * float64(2*time.Second))
}
