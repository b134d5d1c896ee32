package breaker

import "time"

const (
	shortWait     = time.Second // a stated wait up to this claims nothing about later calls
	longestBan    = time.Hour
	probeEvery    = 10 * time.Second
	lastingEvery  = time.Minute // for failures that claim to last
	cooldownTurns = 8           // after a lone failure, and between probes that cost their turn much
	costlyFailure = time.Second
)

// A demotion lasts until a call shows that the lane works.
type demotion struct {
	tally
	after     Call // the last call of the run that caused it
	since     time.Time
	confirmed bool // a whole run stated a long wait

	latest     Failure
	latestCall Call
	heardAt    time.Time

	turns    int // since the lane began to fail
	rested   int // turns since the last probe
	probed   bool
	owed     bool // a probe was given out, and no call came of it
	calledAt time.Time
}

// hear takes a failure as the latest word, unless it is older and adds no wait.
func (d *demotion) hear(call Call, f Failure, now time.Time) {
	if call > d.latestCall || f.Wait > d.waitLeft(now) {
		d.latest, d.latestCall, d.heardAt = f, max(call, d.latestCall), now
	}
}

func (d *demotion) waitLeft(now time.Time) time.Duration {
	return max(0, d.latest.Wait-max(0, elapsed(d.heardAt, now)))
}

func (d *demotion) lone() bool { return d.failures == 1 }

// forbids reports whether a confirmed wait holds. A provider may recover long
// before the time that it stated, so the ban grows with the outage so far.
func (d *demotion) forbids(now time.Time) bool {
	return d.confirmed && d.latest.Wait > shortWait &&
		elapsed(d.heardAt, now) < min(d.latest.Wait, longestBan, time.Second+4*min(elapsed(d.began, d.heardAt), longestBan))
}

// due reports whether this turn should probe. The cooldown is counted in turns,
// so that it costs the same share of the traffic at any rate.
func (d *demotion) due(now time.Time) bool {
	f, idle := d.latest, elapsed(d.calledAt, now)
	turns, every := d.turns/4, probeEvery
	if d.lone() {
		turns = cooldownTurns
	}
	if f.Lasting || f.Wait > shortWait || d.lone() {
		if f.Wait > 0 && d.waitLeft(now) == 0 && idle > elapsed(d.heardAt, now)-f.Wait {
			return true // the first turn since the wait ended
		}
		every = lastingEvery
	} else if !d.probed {
		return true
	}
	costly := d.probed && (f.Late || f.Took > costlyFailure)
	return d.owed || d.rested >= turns || idle >= every && (!costly || d.rested >= cooldownTurns)
}

// A State is a demotion as it stands. The zero State is none.
type State struct {
	Cause     uint8
	Since     time.Time
	Wait      time.Duration // what is left of a stated wait
	Forbidden bool          // no call may be made, not even as a last resort
	Lone      bool          // one failure is all the evidence
	Due       bool          // the next turn should probe
}

// State returns the demotion at that time, and changes nothing. When the wait of a
// lone failure is over, that ends it for a reader, but a turn is due to probe.
func (b *Breaker) State(now time.Time, turn bool) State {
	d := b.demotion
	if d == nil || b.stale(now) || b.outlived(now) {
		return State{}
	}
	s := State{Cause: d.latest.Cause, Since: d.since, Wait: d.waitLeft(now), Forbidden: d.forbids(now), Lone: d.lone()}
	if !turn && s.Lone && d.latest.Wait > 0 && s.Wait == 0 {
		return State{}
	}
	s.Due = turn && !s.Forbidden && d.due(now)
	return s
}

// Turn counts a turn that came to the lane, and either called it or passed on.
func (b *Breaker) Turn(called bool, now time.Time) {
	b.settle(now)
	if d := b.demotion; d != nil {
		d.turns++
		if d.rested++; called {
			d.rested, d.probed, d.owed, d.calledAt = 0, true, false, now
		}
	}
}

// Refund makes a probe due again, after the turn that got it made no call.
func (b *Breaker) Refund() {
	if b.demotion != nil {
		b.demotion.owed = true
	}
}

// Quiet reports whether the failures were last heard of long ago: 10 minutes,
// or 1 if there was only one.
func (b *Breaker) Quiet(now time.Time) bool {
	d := b.demotion
	return d != nil && (elapsed(d.heardAt, now) >= liftMemory || d.lone() && elapsed(d.heardAt, now) >= lastingEvery)
}
