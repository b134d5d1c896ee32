package clock

import "time"

// A Watchdog calls a function when its limit has passed with no Restart. Time
// does not count while a body is unfinished and no read of one is waiting. The
// caller does the locking.
type Watchdog struct {
	bark          func()
	timer         *time.Timer
	limit, left   time.Duration // a limit of 0 is none
	since         time.Time     // zero while it is paused
	bodies, reads int
}

// Start begins to count, from a moment that has only just passed.
func (w *Watchdog) Start(limit time.Duration, now time.Time, bark func()) {
	if w.bark, w.limit, w.left = bark, limit, limit; limit > 0 {
		w.timer, w.since = time.AfterFunc(limit, bark), now
	}
}

// Restart counts afresh, toward a new limit.
func (w *Watchdog) Restart(limit time.Duration) {
	if !w.since.IsZero() {
		w.timer.Stop()
	}
	w.limit, w.left, w.since = limit, limit, time.Time{}
	w.Add(0, 0)
}

// Add changes the number of unfinished bodies, and of reads that are waiting.
func (w *Watchdog) Add(bodies, reads int) {
	w.bodies, w.reads = w.bodies+bodies, w.reads+reads
	switch run := w.limit > 0 && (w.bodies == 0 || w.reads > 0); {
	case run != w.since.IsZero():
	case !run:
		w.timer.Stop()
		w.left, w.since = w.left-time.Since(w.since), time.Time{}
	case w.timer == nil:
		w.timer, w.since = time.AfterFunc(w.left, w.bark), time.Now()
	default:
		w.timer.Reset(w.left)
		w.since = time.Now()
	}
}
