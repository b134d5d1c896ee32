package laneres

import (
	"context"
	"errors"
	"slices"
	"time"
)

// A walk takes one request's lanes through the gates. Every entry point is a
// walk: Resolve and Name stop at the first lane that passes, Explain goes on to
// the end, and Serve goes on after each failure.
//
// It is passed by value. Behind a pointer, the request would have to be copied
// or would escape to the heap.
type walk struct {
	*Request
	*progress
}

type progress struct {
	ctx      context.Context
	notes    *notebook // Explain's; else nil
	order    order
	resolver *Resolver
	keys     map[CredentialID]Reason // what the store said
	keyErrs  map[CredentialID]error
	failed   map[*spec]*setback // Serve's: the lanes that failed in this turn

	passed   []verdict // only appended to, since it is shared
	demoted  []verdict // once exhausted: the last resorts
	unlisted *spec     // the first lane that was no candidate

	// The lane being judged, or elected, and what the healthy gate saw of it.
	lane       *spec
	standing   *standing
	stated     int // the window that the Board holds for it, or 0
	rank       int32
	lastResort bool

	forecast    bool // never read a key
	exhausted   bool // only demoted lanes are left
	whyUnlisted Reason
}

// A setback is what a turn knows of a lane that has failed in it.
type setback struct {
	verdict
	barred   bool // not to be called now
	calls    int
	due      time.Time  // on the real clock: when to call again; zero: never
	narrowed *narrowing // if an overflow has narrowed the budget
}

func (w walk) start(ctx context.Context, r *Resolver) error {
	switch {
	case r == nil || r.lanes == nil:
		return errors.New("laneres: the Resolver has no lanes; make it with New or Parse")
	case ctx == nil:
		return errors.New("laneres: the context is nil")
	}
	if err := w.check(); err != nil {
		return err
	}
	w.ctx, w.resolver = ctx, r
	w.restart()
	return nil
}

// setback returns what the turn knows against the current lane, or nil.
func (w walk) setback() *setback {
	if w.failed == nil {
		return nil
	}
	return w.failed[w.lane]
}

// restart begins again at the first lane. Keys are not asked about twice.
func (w walk) restart() {
	w.order = w.resolver.order(w.Request)
	w.passed, w.exhausted, w.lastResort = nil, false, false
}

// next elects the next lane that may serve. It returns false if there is none,
// or if the context has ended.
func (w walk) next() bool {
	for v := (verdict{}); w.passOver(&v); v = (verdict{}) {
		w.passed = append(w.passed, v)
	}
	return w.lane != nil || w.nextDemoted()
}

// passOver judges lanes until a candidate is refused, and then returns true with
// the verdict in v, which must be empty. Otherwise the current lane is elected,
// or nil.
func (w walk) passOver(v *verdict) bool {
	for w.ctx.Err() == nil {
		next, _ := w.order.next(w.arrange)
		if w.lane, w.rank = next.lane, int32(next.rank); w.lane == nil {
			return false
		}
		reason := w.gates(v)
		if reason != 0 {
			w.refuse(v, reason)
		}
		if w.notes != nil {
			w.notes.add(w, *v)
		}
		if v.listed() {
			return reason != 0
		}
		if w.unlisted == nil {
			w.unlisted, w.whyUnlisted = v.lane, v.reason
		}
		*v = verdict{}
	}
	w.lane = nil
	return false
}

// nextDemoted elects a lane that the Board has moved behind all the others.
func (w walk) nextDemoted() bool {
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
func (w walk) reconsider() bool {
	var v verdict
	var reason Reason
	if w.failed != nil {
		reason = w.gates(&v)
	} else {
		reason = w.onBoard(&v)
	}
	if w.lastResort = reason == Demoted && w.exhausted; reason == 0 || w.lastResort {
		return true
	}
	w.refuse(&v, reason)
	w.passed = append(w.passed, v)
	return false
}

// refuse completes the verdict on the current lane.
func (w walk) refuse(v *verdict, reason Reason) {
	v.lane, v.rank, v.reason = w.lane, w.rank, reason
	if s := w.setback(); s != nil && reason == Demoted {
		*v = s.verdict // what the turn saw for itself says more
	} else if s != nil && reason == Unhealthy {
		v.err = s.err
	}
	v.demoted = reason == Demoted
}

// decide fills in the decision for the elected lane.
func (w walk) decide(d *Decision) {
	d.role, d.lane, d.lastResort = w.Role, w.lane, w.lastResort
	d.tokens, d.output, d.stated = int32(w.Tokens), int32(w.Output), int32(w.stated)
	d.skipped = w.passed[:0:len(w.passed)]
}

// refusal returns the error for a walk that has elected nothing.
func (w walk) refusal() error {
	if err := w.ctx.Err(); err != nil {
		return err
	}
	if len(w.passed) == 0 {
		return (&verdict{lane: w.unlisted, reason: w.whyUnlisted}).refusal(w.Role, Lane{})
	}
	return refusalOfAll(w.passed, w.Role, w.Consent.answer == localOnly)
}

func (w walk) arrange(lanes tier) tier {
	if w.Affinity == "" {
		return lanes
	}
	return rendezvous(lanes, hashOf(w.Affinity), nil)
}
