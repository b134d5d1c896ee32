package laneres

import (
	"context"
	"errors"
	"slices"
	"time"
)

// A walk takes one request's lanes through the gates. Every entry point is a
// walk: Resolve and Name stop at the first lane that passes, Explain goes on to
// the end, and Serve goes on after each failure. It lives on the stack.
type walk struct {
	Request
	ctx      context.Context
	forecast bool      // never read a key
	notes    *notebook // Explain's; else nil
	order    order
	keys     smallMap[int32, keyAnswer] // by spec.key
	failed   map[*spec]*setback         // Serve's: the lanes that failed in this turn

	// The lane being judged, or elected, and what the healthy gate saw of it.
	lane       *spec
	rank       int32
	standing   *standing
	stated     int // the window that the Board holds for it, or 0
	lastResort bool

	passed      []verdict // only appended to, since decisions share it
	unlisted    *spec     // the first lane that was no candidate,
	whyUnlisted Reason    // and why
	backAt      time.Time // the soonest end of a Down
	exhausted   bool      // only demoted lanes are left
	demoted     []verdict // those
}

// A setback is what a turn knows of a lane that has failed in it.
type setback struct {
	verdict
	barred   bool // not to be called now
	calls    int
	due      time.Time // on the real clock: when to call again; zero: never
	narrowed Decision  // if an overflow has narrowed the budget
}

func (w *walk) start(ctx context.Context, r *Resolver, req *Request) error {
	switch {
	case r == nil || r.lanes == nil:
		return errors.New("laneres: the Resolver has no lanes; make it with New or Parse")
	case ctx == nil:
		return errors.New("laneres: the context is nil")
	}
	w.Request = *req
	w.ctx, w.order.resolver = ctx, r
	return w.check()
}

// restart begins again at the first lane. Keys are not asked about twice.
func (w *walk) restart() {
	w.order = order{resolver: w.order.resolver}
	w.passed, w.backAt, w.exhausted = nil, time.Time{}, false
}

// next elects the next lane that may serve. It returns false if there is none,
// or if the context has ended.
func (w *walk) next() bool { return w.nextInOrder() || w.nextDemoted() }

func (w *walk) nextInOrder() bool {
	var v verdict
	if w.passOver(&v) {
		if first := v; w.passOver(&v) {
			w.passOverMore(first, v)
		} else {
			w.passed = append(w.passed, first)
		}
	}
	return w.lane != nil
}

// passOverMore gathers verdicts on the stack, so that a few allocate only once.
func (w *walk) passOverMore(first, v verdict) {
	var stack [few]verdict
	passed := append(stack[:0], first, v)
	for w.passOver(&v) {
		passed = append(passed, v)
	}
	w.passed = append(w.passed, passed...)
}

// passOver judges lanes until a candidate is refused, and then returns true with
// the verdict in v. Otherwise the current lane is elected, or nil.
func (w *walk) passOver(v *verdict) bool {
	for w.ctx.Err() == nil {
		if w.lane, w.rank = w.order.next(&w.Request); w.lane == nil {
			return false
		}
		*v = verdict{}
		elected := w.judge(v, w.gates(v))
		if w.notes != nil {
			w.notes.add(w, *v)
		}
		if v.listed() {
			return !elected
		}
		if w.unlisted == nil {
			w.unlisted, w.whyUnlisted = v.lane, v.reason
		}
	}
	w.lane = nil
	return false
}

// nextDemoted elects a lane that the Board has moved behind all the others.
func (w *walk) nextDemoted() bool {
	if !w.exhausted {
		w.exhausted = true
		w.demoted, w.passed = partition(w.passed)
	}
	for len(w.demoted) > 0 && w.ctx.Err() == nil {
		w.lane, w.rank, w.demoted = w.demoted[0].lane, w.demoted[0].rank, w.demoted[1:]
		if w.reconsider() {
			return true
		}
	}
	return false
}

func partition(verdicts []verdict) (demoted, refused []verdict) {
	if !slices.ContainsFunc(verdicts, func(v verdict) bool { return v.demoted }) {
		return nil, verdicts
	}
	for _, v := range verdicts {
		if v.demoted {
			demoted = append(demoted, v)
		} else {
			refused = append(refused, v)
		}
	}
	return demoted, refused
}

// reconsider judges the current lane again. The caller is asked again only if
// a call has been made since, which takes time and may have spent money.
func (w *walk) reconsider() bool {
	var v verdict
	var reason Reason
	if w.failed != nil {
		reason = w.gates(&v)
	} else {
		reason = w.onBoard(&v)
	}
	elected := w.judge(&v, reason)
	if !elected {
		w.passed = append(w.passed, v)
	}
	return elected
}

// judge completes the verdict on the current lane, and reports whether the lane
// is elected.
func (w *walk) judge(v *verdict, reason Reason) bool {
	w.lastResort = reason == Demoted && w.exhausted
	if reason == 0 || w.lastResort {
		return true
	}
	v.lane, v.rank, v.reason = w.lane, w.rank, reason
	if s := w.failed[w.lane]; s != nil && reason == Demoted {
		*v = s.verdict // what the turn saw for itself says more
	} else if s != nil && reason == Unhealthy {
		v.err = s.err
	}
	v.demoted = reason == Demoted
	return false
}

// decide fills in the decision for the elected lane.
func (w *walk) decide(d *Decision) {
	d.role, d.tokens, d.output = w.Role, w.Tokens, w.Output
	d.budget, d.lastResort = w.budget(), w.lastResort
	d.skipped = w.passed[:0:len(w.passed)]
}

func (w *walk) budget() Budget { return mint(w.lane, w.Output).within(w.stated, w.Output) }

// refusal returns the error for a walk that has elected nothing.
func (w *walk) refusal() error {
	if err := w.ctx.Err(); err != nil {
		return err
	}
	if len(w.passed) == 0 {
		return (&verdict{lane: w.unlisted, reason: w.whyUnlisted}).refusal(w.Role, Lane{})
	}
	return refuse(w.passed, w.Role, w.Consent.answer == localOnly)
}
