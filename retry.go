package laneres

import (
	"cmp"
	"math/rand/v2"
	"time"
)

const (
	defaultPatience = 5 * time.Second
	firstBackoff    = 500 * time.Millisecond
	secondBackoff   = 2 * time.Second

	// A turn that waits less than shortestTold comes back into the burst that
	// failed it, so it waits raisedTold, and then twice that, patience allowing.
	shortestTold = 100 * time.Millisecond
	raisedTold   = time.Second
)

// patience is a turn's account of its waiting. It goes by the real clock, so
// that the turn ends even if Request.Now stands still.
type patience struct {
	waits  int
	waited time.Duration
	jitter float64 // drawn once, so that lanes which failed together come due together
}

// due returns when a lane is worth another call after its nth failure in the
// turn, or the zero time if it is not.
func (t turn) due(f *Failure, n int) time.Time {
	switch {
	case !f.Cause.facts().retry || n >= callsPerLane:
		return time.Time{}
	case f.RetryAfter >= shortestTold:
		return time.Now().Add(f.RetryAfter)
	case f.RetryAfter > 0:
		return time.Now().Add(max(f.RetryAfter, time.Duration(n)*min(raisedTold, t.maxWait()/callsPerLane)))
	case t.jitter == 0:
		t.jitter = 0.8 + 0.4*rand.Float64()
	}
	backoff := firstBackoff
	if n > 1 {
		backoff = secondBackoff
	}
	return time.Now().Add(time.Duration(t.jitter * float64(backoff)))
}

func (t turn) maxWait() time.Duration { return cmp.Or(t.Patience, defaultPatience) }

// wait sleeps until some lane is worth a call, and starts the walk again. It
// returns false, without sleeping, if there is none that the turn can wait for.
func (t turn) wait() bool {
	pause, ok := t.pause()
	if !ok {
		return false
	}
	t.waits++
	t.waited += max(pause, time.Millisecond) // or a Now that stands still could keep it spinning
	timer := time.NewTimer(pause)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-t.ctx.Done():
		return false
	}
	now := time.Now()
	for _, s := range t.failed {
		if due := t.retryTime(s); !due.IsZero() && !due.After(now) {
			s.barred = false
		}
	}
	t.restart()
	return true
}

// pause returns the time until the soonest lane, and whether the turn has it.
func (t turn) pause() (time.Duration, bool) {
	var soonest time.Time
	now := time.Now()
	for i := range t.passed {
		if v := &t.passed[i]; v.down && !v.retryAt.IsZero() {
			soonest = sooner(soonest, now.Add(t.until(v.retryAt)))
		}
	}
	for _, s := range t.failed {
		soonest = sooner(soonest, t.retryTime(s))
	}
	// A wait need not lead to a call, so the waits have a limit of their own.
	if soonest.IsZero() || t.waits >= t.maxAttempts() {
		return 0, false
	}
	if deadline, ok := t.ctx.Deadline(); ok && !soonest.Before(deadline) {
		return 0, false
	}
	pause := max(0, soonest.Sub(now))
	return pause, pause <= t.maxWait()-t.waited
}

// retryTime returns when a barred lane may be called again, or the zero time.
// Retries would only add to the load of a lane that keeps failing its probes.
func (t turn) retryTime(s *setback) time.Time {
	if !s.barred || t.Board.read(s.lane).rest.failedProbes >= hopelessFrom {
		return time.Time{}
	}
	return s.due
}
