package laneres

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"

	"example.com/laneres/internal/lanefile"
	"example.com/laneres/internal/limit"
)

// A Resolver chooses among a fixed set of lanes. It remembers nothing, and is
// safe for concurrent use.
type Resolver struct {
	lanes   []*spec
	byID    map[ID]*spec
	ranked  [Bounded + 1][]tier // by Work
	limited bool                // some lane declares a limit
}

// New returns a Resolver for up to 16,384 lanes, of which it keeps a deep copy.
// Its error lists up to a thousand faults, each with its lane and field, and never repeats
// a key that was pasted into a declaration.
func New(lanes ...Declaration) (*Resolver, error) {
	if err := lanefile.CheckCount(len(lanes)); err != nil {
		return nil, err
	}
	return build(lanes, faultsOf(lanes))
}

func build(lanes []Declaration, faults []lanefile.Fault) (*Resolver, error) {
	if len(faults) > 0 {
		return nil, lanefile.Error(faults, func(i int) string { return string(lanes[i].ID) })
	}
	r := &Resolver{lanes: make([]*spec, len(lanes)), byID: make(map[ID]*spec, len(lanes))}
	holders, embedding := map[CredentialID]*spec{}, map[Role]bool{}
	for i := range lanes {
		lane := specOf(&lanes[i])
		if other := holders[lane.credential]; other != nil {
			other.sharesKey, lane.sharesKey = true, true
		}
		if lanes[i].Embedding == "" {
			lane.embedding = embedding
		} else {
			maps.Copy(embedding, lane.roles)
		}
		holders[lane.credential], r.limited = lane, r.limited || lane.limited()
		r.lanes[i], r.byID[lane.id] = lane, lane
	}
	r.ranked[Open], r.ranked[Bounded] = rank(r.lanes, forOpenWork), rank(r.lanes, forBoundedWork)
	return r, nil
}

// Lanes returns the lanes in the order of their declaration.
func (r *Resolver) Lanes() []Lane {
	if r == nil {
		return nil
	}
	lanes := make([]Lane, len(r.lanes))
	for i, lane := range r.lanes {
		lanes[i] = Lane{lane}
	}
	return lanes
}

// Resolve returns the first lane, in the request's order, that passes all five
// gates, or else one that is only busy or demoted. It reads keys, so it may
// prompt; lanes behind the winner are asked nothing. It reserves nothing: only
// [Resolver.Serve] keeps limits and caps.
//
// The error is a *[Refusal], the context's error, or a plain error for a
// malformed request.
func (r *Resolver) Resolve(ctx context.Context, req Request) (Decision, error) {
	s := selection{Request: req}
	v, err := s.first(ctx, r, resolving)
	if err != nil {
		return Decision{}, err
	}
	return s.decide(v, v.reason == Demoted), nil
}

// Name forecasts the lane that Resolve would choose, for a greeting or a status
// line. It never reads a key, so it never prompts, and it gives no budget. It
// differs from Resolve only where a stored key turns out not to be authorized.
func (r *Resolver) Name(ctx context.Context, req Request) (Lane, error) {
	s := selection{Request: req}
	v, err := s.first(ctx, r, forecasting)
	return Lane{v.lane}, err
}

// Explain takes every lane through the gates as Name would, and reports what
// happened to each. That no lane can serve is an answer, not an error.
func (r *Resolver) Explain(ctx context.Context, req Request) (Report, error) {
	s := selection{Request: req}
	if err := s.begin(ctx, r, forecasting); err != nil {
		return Report{}, err
	}
	verdicts := make([]verdict, 0, len(r.lanes))
	for c, ok := s.next(); ok; c, ok = s.next() {
		verdicts = append(verdicts, s.judge(c))
	}
	if err := ctx.Err(); err != nil {
		return Report{}, err
	}
	v := s.best(verdicts)
	report := Report{Role: req.Role, Lane: Lane{v.lane}, LastResort: v.reason == Demoted, Rows: make([]Row, len(verdicts))}
	for i := range verdicts {
		report.Rows[i] = s.row(&verdicts[i], report.Lane)
	}
	return report, nil
}

// A selection takes one request's lanes through the gates, in order. Every entry
// point makes one.
type selection struct {
	Request
	ctx      context.Context
	resolver *Resolver
	purpose  purpose
	lastKey  keyAnswer
	keys     map[CredentialID]keyAnswer // the earlier ones
	draw     uint64                     // orders weighted equals for a turn with no Affinity
	board    *Board                     // a turn's, taken out of its Request

	// The current pass over the lanes.
	order    order
	left     *balance  // nil until the wallet is asked
	refused  []verdict // only appended to, since decisions share it
	unlisted candidate // the first lane that is not configured, or is for another role
	whyNot   Reason
}

type purpose uint8

const (
	forecasting purpose = iota // no key is read
	resolving
	serving
)

func (s *selection) begin(ctx context.Context, r *Resolver, p purpose) error {
	switch {
	case r == nil || r.lanes == nil:
		return errors.New("laneres: the Resolver has no lanes; make it with New or Parse")
	case ctx == nil:
		return errors.New("laneres: the context is nil")
	}
	if err := s.check(); err != nil {
		return err
	}
	s.ctx, s.resolver, s.purpose = ctx, r, p
	s.restart()
	return nil
}

// restart begins a pass over the lanes. Keys are not asked about twice.
func (s *selection) restart() { s.order, s.left, s.refused = s.resolver.order(&s.Request), nil, nil }

// first returns the verdict on the lane that serves.
func (s *selection) first(ctx context.Context, r *Resolver, p purpose) (verdict, error) {
	if err := s.begin(ctx, r, p); err != nil {
		return verdict{}, err
	}
	for c, ok := s.next(); ok; c, ok = s.next() {
		v := s.judge(c)
		if v.reason == 0 {
			return v, nil
		}
		s.refuse(v)
	}
	if err := ctx.Err(); err != nil {
		return verdict{}, err
	}
	if v := s.best(s.refused); v.lane != nil {
		return v, nil
	}
	return verdict{}, s.refusal()
}

// next returns the next lane, unless there is none or the context has ended.
func (s *selection) next() (candidate, bool) {
	if s.ctx.Err() != nil {
		return candidate{}, false
	}
	return s.order.next(s.arrange)
}

// arrange orders weighted equals: by Affinity, or for a turn at random.
func (s *selection) arrange(lanes tier) tier {
	switch {
	case s.Affinity != "":
		return limit.Rendezvous(lanes, limit.Hash(s.Affinity), nil, (*spec).odds)
	case s.purpose != serving:
		return lanes
	case s.draw == 0:
		s.draw = rand.Uint64()
	}
	return limit.Rendezvous(lanes, s.draw, s.board.shares(lanes, s), (*spec).odds)
}

// judge returns the verdict on a lane.
func (s *selection) judge(c candidate) verdict {
	v := s.gates(c.lane)
	v.candidate = c
	s.recheckConsent(&v)
	return v
}

// able reports whether a lane suits the work and has consent, without reading a key.
func (s *selection) able(lane *spec) bool {
	return s.configured(lane).reason == 0 && s.withoutConsent(lane) == 0
}

// recheckConsent refuses a lane whose grant has ended since the permitted gate,
// as it may while the user is at a prompt.
func (s *selection) recheckConsent(v *verdict) {
	if s.Consent.ends && (v.reason == 0 || v.reason.facts().gate > GatePermitted) && s.withoutConsent(v.lane) != 0 {
		*v = verdict{candidate: v.candidate, reason: ConsentExpired}
	}
}

func (s *selection) refuse(v verdict) {
	if v.listed() {
		s.refused = append(s.refused, v)
	} else if s.unlisted.lane == nil {
		s.unlisted, s.whyNot = v.candidate, v.reason
	}
}

// best returns the first lane that is ready, or else busy, or else demoted, or
// else none.
func (s *selection) best(verdicts []verdict) verdict {
	for _, reason := range []Reason{0, Busy, Demoted} {
		for i := range verdicts {
			if v := &verdicts[i]; v.reason == reason {
				if s.recheckConsent(v); v.reason == reason {
					return *v
				}
			}
		}
	}
	return verdict{}
}

func (s *selection) decide(v verdict, lastResort bool) Decision {
	return Decision{
		role: s.Role, budget: mint(v.lane, &s.Request).within(v.stated, s.size()), size: s.size(),
		rank: v.rank, lastResort: lastResort, refused: slices.Clip(s.refused),
	}
}

// refusal returns the error for a pass that found no lane.
func (s *selection) refusal() *Refusal {
	if len(s.refused) == 0 {
		return (&verdict{candidate: s.unlisted, reason: s.whyNot}).refusal(s.Role, Lane{})
	}
	verdicts := latest(s.refused)
	slices.SortStableFunc(verdicts, func(a, b verdict) int { return a.rank - b.rank })
	return refusalOfAll(verdicts, s.Role, s.Consent.answer == localOnly)
}
