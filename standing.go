package laneres

import "time"

const (
	strikes      = 3                // failures in a row that demote a lane
	shortestRun  = time.Second      // failures closer together than this are one blip
	firstRest    = time.Second      // doubles with each failed probe
	longestRest  = 10 * time.Second // up to this
	lastingRest  = time.Minute      // for a failure that somebody must fix
	longestWait  = time.Hour        // of those that a provider states
	probeTime    = 10 * time.Second // how long a probe keeps other turns away
	firstHold    = time.Second      // of a stated window; grows fourfold when heard again
	longestHold  = 10 * time.Minute
	hopelessFrom = 2 // failed probes, after which a turn does not retry the lane
)

// A standing is what the Board knows about one lane. Its methods are the
// Board's rules: pure functions from one standing to the next.
type standing struct {
	// era counts demotions and resets. A call from an earlier era has been
	// overtaken by events, and one from before the last reset is not heard.
	era, resetEra uint64

	last     Cause
	run      int // turns in a row that failed before any output
	runStart time.Time
	broken   int // calls in a row that failed after Commit
	rest     rest
	window   statedWindow
}

// A rest is a demotion. It lasts until a call shows that the lane works.
type rest struct {
	cause        Cause // 0: the lane is not demoted
	midStream    bool  // so only a call that finishes shows that
	failedProbes int
	until        time.Time // from then on, one turn at a time may probe
	probeUntil   time.Time
}

type statedWindow struct {
	size  int // 0: none
	sent  int // the payload that overflowed it
	hold  time.Duration
	until time.Time
}

// A ticket is what the rules need to know about one call.
type ticket struct {
	began     *standing // when the call started
	probe     bool
	repeat    bool // its turn has failed on this lane before
	committed bool
}

func (s *standing) demoted() bool { return s.rest.cause != 0 }

// clean reports whether there is nothing that a success could clear.
func (s *standing) clean() bool { return s.last == 0 && s.window.size == 0 }

// resting reports whether a demoted lane is to be passed over.
func (s *standing) resting(now time.Time) bool {
	return now.Before(s.rest.until) || now.Before(s.rest.probeUntil)
}

// probed gives the lane's probe to one turn, if it is due.
func (s standing) probed(now time.Time) standing {
	if s.demoted() && !s.resting(now) {
		s.rest.probeUntil = now.Add(probeTime)
	}
	return s
}

// released frees the probe after a call that showed nothing about health.
func (s standing) released(t ticket) standing {
	if t.probe && s.rest == t.began.rest {
		s.rest.probeUntil = time.Time{}
	}
	return s
}

// answered is a call's first output.
func (s standing) answered(t ticket) standing {
	if t.began.era == s.era {
		s.run, s.runStart = 0, time.Time{}
		if !s.rest.midStream {
			s.rest = rest{}
		}
	}
	return s
}

// finished is a call's success.
func (s standing) finished(t ticket) standing {
	if t.began.era != s.era {
		return s
	}
	if !t.committed { // else its first output has spoken, and the run is newer
		s = s.answered(t)
	}
	s.broken, s.rest = 0, rest{}
	if s.run == 0 {
		s.last = 0
	}
	return s
}

// failed is a failure that the lane is to blame for.
func (s standing) failed(t ticket, f *Failure, now time.Time) standing {
	wait, blame := min(f.RetryAfter, longestWait), f.Cause.facts().blame
	if t.began.era != s.era {
		if wait > 0 && t.began.era >= s.resetEra {
			return s.demote(t, f.Cause, now.Add(wait))
		}
		return s
	}
	s.last = f.Cause
	probe := t.probe && s.demoted()
	if probe {
		s.rest.failedProbes++
	}
	switch {
	case wait > 0:
	case blame == lasting:
		wait, s.rest.cause = lastingRest, f.Cause // even within a longer rest, since waiting is no remedy
	case s.demoted() && !probe:
		return s // a last resort was expected to fail
	case probe || blame == throttled:
		wait = min(firstRest<<min(s.rest.failedProbes, 8), longestRest)
	default:
		return s.strike(t, f.Cause, now)
	}
	return s.demote(t, f.Cause, now.Add(wait))
}

// strike counts a failure that may be only a blip.
func (s standing) strike(t ticket, cause Cause, now time.Time) standing {
	var out bool
	switch {
	case t.committed:
		s.broken++
		out = s.broken >= strikes
	case !t.repeat:
		if s.run++; s.run == 1 {
			s.runStart = now
		}
		out = s.run >= strikes && now.Sub(s.runStart) >= shortestRun
	}
	if out {
		return s.demote(t, cause, now.Add(firstRest))
	}
	return s
}

// demote never shortens a rest.
func (s standing) demote(t ticket, cause Cause, until time.Time) standing {
	if until.After(s.rest.until) {
		s.era++
		s.last = cause
		s.rest = rest{cause, s.rest.midStream || t.committed, s.rest.failedProbes, until, time.Time{}}
	}
	return s
}

// overflowed keeps the window that a real overflow stated. One report may be
// false, so it is held only briefly, until later turns hear the same.
func (s standing) overflowed(t ticket, size, sent int, now time.Time) standing {
	old, hold := s.window, firstHold
	if t.began.era < s.resetEra {
		return s
	}
	if old.size == size && !old.forgotten(now) {
		if t.repeat || t.began.window != old {
			return s
		}
		hold = min(4*old.hold, longestHold)
	}
	s.last, s.window = TooLarge, statedWindow{size, sent, hold, now.Add(hold)}
	return s
}

// held forgets a stated window that has not been heard for a long time, or that
// a success has disproved: the same size went through, on the whole budget.
func (s standing) held(t ticket, budget Budget, sent int, now time.Time) standing {
	w := s.window
	if w.size > 0 && (w.forgotten(now) || t.began.window == w && budget.window > w.size && sent >= w.sent) {
		s.window = statedWindow{}
	}
	return s
}

func (s standing) reset() standing { return standing{era: s.era + 1, resetEra: s.era + 1} }

// at returns the size while it is held, and 0 afterwards.
func (w statedWindow) at(now time.Time) int {
	if now.Before(w.until) {
		return w.size
	}
	return 0
}

func (w statedWindow) forgotten(now time.Time) bool { return now.Sub(w.until) > longestHold }
