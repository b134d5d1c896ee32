// Package breaker decides, from the results of calls, when a lane is demoted,
// when it is probed and when it is back. Time is passed in, and the caller does
// the locking.
package breaker

import (
	"cmp"
	"slices"
	"time"
)

const (
	shortestRun = 3 // failures in a row that demote
	maxLifts    = 4 // each doubles the run, so the longest is 48
	liftMemory  = 10 * time.Minute
	forgetAfter = time.Hour // with no call
)

// A Call is a call's number, in the order of starting. The first is 1.
type Call uint64

// A Failure is what the rules need to know about a failed call.
type Failure struct {
	Cause   uint8 // not 0; kept for the caller
	Took    time.Duration
	Wait    time.Duration // as the provider stated it
	Lasting bool          // it claims that later calls will fail too
	Late    bool          // a timeout, or after output: a call that has not failed yet proves nothing
	Repeat  bool          // its turn has failed here before, so it is no new witness
}

// A Breaker follows one kind of failure on one lane. The zero value is ready.
//
// It counts calls in the order in which they started, because failures return
// sooner than successes. Each started call is ended by Accept, Fail or Drop.
type Breaker struct {
	started, accepted Call  // the latest of each
	runs              []run // in order; only those after the accepted call

	// A pending call that lifts the demotion if it outlives the failures.
	probe      Call
	probeStart time.Time

	demotion *demotion
	lifts    int
	liftedAt time.Time
	last     uint8
}

// A run is calls that started one after another, all ended and none accepted.
type run struct {
	first, last Call
	tally
}

// A tally sums up some failures.
type tally struct {
	failures, waits int // waits: those that stated a long one
	total, longest  time.Duration
	began           time.Time
}

func (t *tally) add(other tally) {
	if t.failures == 0 || other.failures > 0 && other.began.Before(t.began) {
		t.began = other.began
	}
	t.failures += other.failures
	t.waits += other.waits
	t.total += other.total
	t.longest = max(t.longest, other.longest)
}

// Start numbers a call.
func (b *Breaker) Start(now time.Time) Call {
	b.settle(now)
	b.started++
	if b.demotion == nil || b.probe == 0 {
		b.probe, b.probeStart = b.started, now
	}
	return b.started
}

// Accept ends a call that showed the lane to work.
func (b *Breaker) Accept(call Call, now time.Time) {
	b.Returned(call)
	if call <= b.accepted {
		return
	}
	b.accepted = call
	b.runs = b.runs[b.runAfter(call):]
	if b.demotion != nil && call > b.demotion.after {
		b.demotion, b.lifts, b.liftedAt = nil, min(b.recentLifts(now)+1, maxLifts), now
	}
	if b.demotion == nil && !slices.ContainsFunc(b.runs, func(r run) bool { return r.failures > 0 }) {
		b.last = 0
	}
}

// Fail ends a call that failed in the way that this breaker follows.
func (b *Breaker) Fail(call Call, f Failure, now time.Time) {
	b.Returned(call)
	if b.settle(now); call <= b.accepted {
		return
	}
	var this tally
	if !f.Repeat {
		this = tally{failures: 1, total: f.Took, longest: f.Took, began: now}
		if f.Wait > shortWait {
			this.waits = 1
		}
	}
	b.last = f.Cause
	r, lifts := b.join(call, this), b.recentLifts(now)
	needed := shortestRun << lifts
	switch claims := f.Lasting || f.Wait > 0; {
	case b.demotion != nil:
		b.demotion.add(this)
	case r.failures >= needed || claims && lifts == 0 && !f.Repeat:
		b.demotion = &demotion{tally: r.tally, after: r.last, since: now, calledAt: now, turns: int(b.started-r.first) + 1}
		if b.probe < r.last {
			b.probe = 0
		}
	default:
		return
	}
	b.demotion.hear(call, f, now)
	b.demotion.confirmed = b.demotion.confirmed || r.waits >= needed
}

// Drop ends a call that showed nothing. It neither extends a run nor breaks one.
func (b *Breaker) Drop(call Call) {
	if b.Returned(call); call > b.accepted {
		b.join(call, tally{})
	}
}

// Returned notes that a call is no longer running, for a caller that cannot yet
// say how it ended.
func (b *Breaker) Returned(call Call) {
	if b.probe == call {
		b.probe = 0
	}
}

// Reset forgets everything, and will ignore the calls that are under way.
func (b *Breaker) Reset() { *b = Breaker{started: b.started, accepted: b.started} }

// Last returns the cause of the latest failure, until an accepted call clears it.
func (b *Breaker) Last() uint8 { return b.last }

// Open reports whether there is a demotion, which time may since have ended. If
// there is none, nothing that the breaker says depends on the time.
func (b *Breaker) Open() bool { return b.demotion != nil }

func (b *Breaker) runAfter(call Call) int {
	i, _ := slices.BinarySearchFunc(b.runs, call, func(r run, call Call) int { return cmp.Compare(r.first, call) })
	return i
}

// join adds an ended call to the runs on either side, and returns the result.
func (b *Breaker) join(call Call, t tally) run {
	r := run{call, call, t}
	from := b.runAfter(call)
	to := from
	if to < len(b.runs) && b.runs[to].first == call+1 {
		r.last = b.runs[to].last
		r.add(b.runs[to].tally)
		to++
	}
	if from > 0 && b.runs[from-1].last == call-1 {
		from--
		r.first = b.runs[from].first
		r.add(b.runs[from].tally)
	}
	b.runs = slices.Replace(b.runs, from, to, r)
	return r
}

func (b *Breaker) recentLifts(now time.Time) int {
	if elapsed(b.liftedAt, now) >= liftMemory {
		return 0
	}
	return b.lifts
}

// settle ends a demotion that time has ended.
func (b *Breaker) settle(now time.Time) {
	switch {
	case b.demotion == nil:
	case b.stale(now):
		b.Reset()
	case b.outlived(now):
		b.Accept(b.probe, now)
	}
}

func (b *Breaker) stale(now time.Time) bool { return elapsed(b.demotion.calledAt, now) >= forgetAfter }

// outlived reports whether the probe has run for so much longer than the
// failures did that it is unlikely to be one. Waiting for its answer would keep
// a recovered lane idle for as long as a call takes.
func (b *Breaker) outlived(now time.Time) bool {
	d := b.demotion
	return b.probe != 0 && !d.latest.Late &&
		now.Sub(b.probeStart) > max(2*d.total/time.Duration(d.failures), d.longest)+100*time.Millisecond
}

// elapsed returns the time from t to now. The monotonic clock stops while the
// machine sleeps, and the wall clock can be set back, so it takes the longer.
func elapsed(t, now time.Time) time.Duration { return max(now.Sub(t), now.Round(0).Sub(t.Round(0))) }
