package laneres

import (
	"context"
	"slices"
	"time"

	"example.com/laneres/internal/limit"
)

// A want is a turn's interest in one lane, and what it would have to wait for.
type want struct {
	candidate
	account    string
	need       limit.Need
	lastResort bool

	until awaited
	after time.Time // on the real clock
	place limit.Place

	lease *lease // once the lane is acquired
	met   bool   // by a wait
}

type awaited uint8

const (
	untilTime  awaited = iota // a Down or a stated wait ends
	untilRoom                 // the lane's limits admit the call
	untilMoney                // it is time to ask the wallet again
	untilRetry                // the lane may be called again, at the pace of its retries
)

func (w *want) busy() bool { return w.until == untilRoom || w.until == untilMoney }

// earliest returns the first time at which a want may be met. If it is blocked,
// some other turn has to move first, and will then wake the head of the queue.
func (a *account) earliest(w *want, turn *limit.Waiter, real time.Time) (at time.Time, blocked bool) {
	switch w.until {
	case untilRoom:
		full, at := a.meter.Room(w.need, real)
		return at, full == limit.Slots || a.waiting.Ahead(turn)
	case untilRetry:
		if !w.after.After(real) {
			return a.retries.Next(), a.retrying.Ahead(turn)
		}
	}
	return w.after, false
}

// hopeful returns the wants that may be met by the time end. It drops the retry
// of a lane that has been demoted for longer than tolerated, since that would
// only add to its load.
func (b *Board) hopeful(wants []*want, turn *limit.Waiter, t instant, end time.Time, tolerated time.Duration) []*want {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(wants), func(w *want) bool {
		l, a := b.enter(w.lane.id, w.account, t.real)
		if s := l.gravest(a, t.now, false); w.until == untilRetry && s.Cause != 0 && s.For > tolerated && (!s.Lone || s.Wait == 0) {
			return true
		}
		at, blocked := a.earliest(w, turn, t.real)
		return at.After(end) || !end.After(t.real) && (blocked || w.until != untilRoom)
	})
}

// wait sleeps until some of the wants are met, or none can be by the time end.
func (b *Board) wait(ctx context.Context, wants []*want, turn *limit.Waiter, end time.Time) {
	if turn.Wake == nil {
		turn.Wake = make(chan struct{}, 1)
	}
	for {
		next, over := b.poll(wants, turn, end, ctx.Err() != nil)
		if over {
			return
		}
		sleep(ctx, time.Until(next), turn.Wake)
	}
}

// poll meets the wants that can be met now, and queues for the others. It
// returns when to look again, unless the wait is over: then it leaves every queue.
func (b *Board) poll(wants []*want, turn *limit.Waiter, end time.Time, cancelled bool) (next time.Time, over bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	real, next, hope := time.Now(), end, false
	for _, w := range wants {
		if cancelled || over && w.until == untilRoom {
			continue
		}
		l, a := b.enter(w.lane.id, w.account, real)
		at, blocked := a.earliest(w, turn, real)
		if w.met = !blocked && !at.After(real); w.met {
			if over = true; w.until == untilRetry {
				a.retries.Take(real)
			} else if w.until == untilRoom {
				w.lease = b.take(l, a, w.need, real)
				break
			}
			continue
		}
		if w.until == untilRoom {
			a.waiting.Join(&w.place, turn)
		} else if w.until == untilRetry && !w.after.After(real) {
			a.retrying.Join(&w.place, turn)
		}
		if hope = hope || !at.After(end); !blocked && at.Before(next) {
			next = at
		}
	}
	if over = over || !hope || !real.Before(end); over {
		for _, w := range wants {
			w.place.Leave()
		}
	}
	return next, over
}

// sleep returns after d, or sooner if it is woken or the context ends.
func sleep(ctx context.Context, d time.Duration, wake <-chan struct{}) {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-wake:
	case <-ctx.Done():
	}
}
