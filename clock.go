package laneres

import "time"

// Reading the clock costs as much as the rest of a resolution. So a walk reads
// it only when a rule needs it, and where a span will do, reads only the
// monotonic clock, at half the price. No reading is kept, since any of the
// caller's functions may take minutes.

// origin is an arbitrary instant to measure spans from.
var origin = time.Now()

func (q *Request) now() time.Time {
	if q.Now != nil {
		return q.Now()
	}
	return time.Now()
}

func (q *Request) until(t time.Time) time.Duration {
	if q.Now != nil {
		return t.Sub(q.Now())
	}
	return time.Until(t)
}

// stopwatch returns a reading that is good only for subtracting from another.
func (q *Request) stopwatch() time.Duration { return -q.until(origin) }
