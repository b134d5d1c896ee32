package laneres

import "time"

// Reading the clock costs as much as the rest of a resolution. So a walk reads
// it only when a rule needs it, and where a span will do, reads only the
// monotonic clock, at half the price.

// origin is an arbitrary instant to measure spans from.
var origin = time.Now()

// now returns one instant until the walk is told that time has passed.
func (w *walk) now() time.Time {
	switch {
	case !w.instant.IsZero():
	case w.Now != nil:
		w.instant = w.Now()
	default:
		w.instant = time.Now()
	}
	return w.instant
}

func (w *walk) timePassed() { w.instant = time.Time{} }

func (w *walk) until(t time.Time) time.Duration {
	if w.Now == nil && w.instant.IsZero() {
		return time.Until(t)
	}
	return t.Sub(w.now())
}

// stopwatch returns a fresh reading, good only for subtracting from another.
func (w *walk) stopwatch() time.Duration {
	w.timePassed()
	return -w.until(origin)
}
