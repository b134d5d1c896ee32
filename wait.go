package laneres

import (
	"context"
	"slices"
	"time"

	"example.com/laneres/internal/clock"
	"example.com/laneres/internal/limit"
)

// pollEvery is how often a turn looks at what cannot wake it: a wallet that is
// Busy, or a demoted lane.
const pollEvery = 250 * time.Millisecond

// headStart is for how long a turn that a whole pool has rate limited keeps later
// turns back before its retry. They would take each place as it came free.
const headStart = 200 * time.Millisecond

// A want is a turn's interest in one lane, and what it would have to wait for.
type want struct {
	candidate
	account    string
	need       limit.Need
	lastResort bool

	until awaited
	after time.Time // on the real clock
	place limit.Place
	first bool        // it is a retry with a headStart
	ahead limit.Place // of later turns, during that

	lease *lease // once the lane is acquired
	met   bool   // by a wait
}

type awaited uint8

const (
	untilTime  awaited = iota // a Down ends
	untilWell                 // the lane recovers or is due a probe, or else its stated wait ends
	untilRoom                 // the lane's limits admit the call
	untilMoney                // it is time to ask the wallet again
	untilRetry                // the lane may be called again, at the pace of its retries
)

// earliest returns the first time at which a want may be met. If it is blocked,
// some other turn has to move first, and will then wake the head of the queue.
func (a *account) earliest(w *want, turn *limit.Waiter, real time.Time) (at time.Time, blocked bool) {
	switch w.need = a.meter.Current(w.need); w.until {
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

// recovery returns when to look at a demoted lane: now, if it is worth a call.
// Time alone can make it so, so the first turn that watches it keeps looking.
func (l *laneState) recovery(a *account, w *want, turn *limit.Waiter, real time.Time) time.Time {
	if a.watching.Ahead(turn) {
		return w.after
	}
	full, _ := a.meter.Room(w.need, real)
	if s := l.gravest(a, l.seen.At(real), true); s.Cause == 0 || s.Due && full == 0 && !a.waiting.Ahead(turn) {
		return real
	}
	return real.Add(min(pollEvery, w.after.Sub(real)))
}

// hopeful returns the wants that may be met by the time end. It drops the retry
// of a lane that has been demoted for longer than tolerated, since that would
// only add to its load.
func (b *Board) hopeful(wants []*want, turn *limit.Waiter, t clock.Instant, end time.Time, tolerated time.Duration) []*want {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(wants), func(w *want) bool {
		l, a := b.enter(w.lane.id, w.account, t.Real)
		if s := l.gravest(a, t.Now, false); w.until == untilRetry && s.Cause != 0 && t.Now.Sub(s.Since) > tolerated && (!s.Lone || s.Wait == 0) {
			return true
		}
		at, blocked := a.earliest(w, turn, t.Real)
		return at.After(end) || !end.After(t.Real) && (blocked || w.until != untilRoom)
	})
}

// wait sleeps until some of the wants are met, or none can be by the time end.
func (b *Board) wait(ctx context.Context, wants []*want, turn limit.Waiter, end time.Time) {
	turn.Wake = make(chan struct{}, 1)
	for {
		next, over := b.poll(wants, &turn, end, ctx.Err() != nil)
		if over {
			return
		}
		clock.Sleep(ctx, time.Until(next), turn.Wake)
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
		hope = hope || !at.After(end)
		if w.until == untilWell && at.After(real) {
			at, blocked = l.recovery(a, w, turn, real), false
		}
		if w.met = !blocked && !at.After(real); w.met {
			if over = true; w.until == untilRetry {
				a.retries.Take(real)
			} else if w.until == untilRoom {
				w.lease = b.take(l, a, w.need, real)
				break
			}
			continue
		}
		if from := w.after.Add(-headStart); w.first && from.After(real) {
			at = from
		} else if w.first {
			a.waiting.Join(&w.ahead, turn)
		}
		switch {
		case w.until == untilRoom:
			a.waiting.Join(&w.place, turn)
		case w.until == untilWell:
			a.watching.Join(&w.place, turn)
		case w.until == untilRetry && !w.after.After(real):
			a.retrying.Join(&w.place, turn)
		}
		if !blocked && at.Before(next) {
			next = at
		}
	}
	if over = over || !hope || !real.Before(end); over {
		for _, w := range wants {
			w.place.Leave()
			w.ahead.Leave()
		}
	}
	return next, over
}
