// Package clock tells the time, sleeps, and times a call's silence.
package clock

import (
	"context"
	"time"
)

// An Instant is one reading of two clocks. Consent and health go by the
// caller's, and limits and waiting by the real one.
type Instant struct{ Now, Real time.Time }

// Read reads both clocks. A nil now is the real one.
func Read(now func() time.Time) Instant {
	if now == nil {
		real := time.Now()
		return Instant{real, real}
	}
	return Instant{now(), time.Now()}
}

// At returns the caller's time at a later real one.
func (t Instant) At(real time.Time) time.Time {
	if t.Now.Equal(t.Real) {
		return real
	}
	return t.Now.Add(real.Sub(t.Real))
}

// Sleep returns after d, or sooner if it is woken or the context ends.
func Sleep(ctx context.Context, d time.Duration, wake <-chan struct{}) {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-wake:
	case <-ctx.Done():
	}
}

// Ended is ctx.Err, but does not wait for the context's timer: a dial can time
// out on the deadline a moment before the context does.
func Ended(ctx context.Context) error {
	if deadline, ok := ctx.Deadline(); ok && ctx.Err() == nil && time.Until(deadline) <= 0 {
		return context.DeadlineExceeded
	}
	return ctx.Err()
}

// Within returns the end of a wait of at most d. That is a moment before the
// context's deadline at the latest, so that a refusal comes before its error.
func Within(ctx context.Context, real time.Time, d time.Duration) time.Time {
	if deadline, ok := ctx.Deadline(); ok {
		d = min(d, deadline.Sub(real)-time.Millisecond)
	}
	return real.Add(max(0, d))
}
