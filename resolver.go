package laneres

import (
	"context"
	"errors"
)

// A Resolver chooses among a fixed set of lanes. It remembers nothing, and is
// safe for concurrent use.
type Resolver struct {
	lanes  []*spec
	byID   map[ID]*spec
	ranked [Bounded + 1][]tier // by Work
}

// New returns a Resolver for up to 16,384 lanes, of which it keeps a deep copy.
// Its error lists every fault, each with its lane and field, and never repeats
// a key that was pasted into a declaration.
func New(lanes ...Declaration) (*Resolver, error) {
	if err := checkCount(len(lanes)); err != nil {
		return nil, err
	}
	var errs []error
	for _, f := range faultsOf(lanes) {
		errs = append(errs, errors.New("laneres: "+f.describe(lanes)))
	}
	if errs != nil {
		return nil, errors.Join(errs...)
	}
	return build(lanes), nil
}

func build(lanes []Declaration) *Resolver {
	r := &Resolver{lanes: make([]*spec, len(lanes)), byID: make(map[ID]*spec, len(lanes))}
	for i := range lanes {
		lane := specOf(&lanes[i])
		r.lanes[i], r.byID[lane.id] = lane, lane
	}
	r.ranked[Open], r.ranked[Bounded] = rank(r.lanes, forOpenWork), rank(r.lanes, forBoundedWork)
	return r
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
// gates. It reads keys, so it may prompt; lanes behind the winner are asked
// nothing.
//
// The error is a *[Refusal], the context's error, or a plain error for a
// malformed request.
func (r *Resolver) Resolve(ctx context.Context, req Request) (d Decision, err error) {
	w := walk{&req, new(progress)}
	if err := w.start(ctx, r); err != nil {
		return Decision{}, err
	}
	if !w.next() {
		return Decision{}, w.refusal()
	}
	w.decide(&d)
	return d, nil
}

// Name forecasts the lane that Resolve would choose, for a greeting or a status
// line. It never reads a key, so it never prompts, and it gives no budget. It
// differs from Resolve only where a stored key turns out not to be authorized.
func (r *Resolver) Name(ctx context.Context, req Request) (Lane, error) {
	w := walk{&req, &progress{forecast: true}}
	if err := w.start(ctx, r); err != nil {
		return Lane{}, err
	}
	if !w.next() {
		return Lane{}, w.refusal()
	}
	return Lane{w.lane}, nil
}

// Explain takes every lane through the gates as Name would, and reports what
// happened to each. That no lane can serve is an answer, not an error.
func (r *Resolver) Explain(ctx context.Context, req Request) (Report, error) {
	var notes notebook
	w := walk{&req, &progress{forecast: true, notes: &notes}}
	if err := w.start(ctx, r); err != nil {
		return Report{}, err
	}
	report := Report{Role: req.Role}
	if w.next() {
		report.Lane, report.LastResort = Lane{w.lane}, w.lastResort
	}
	for w.next() {
	}
	if err := ctx.Err(); err != nil {
		return Report{}, err
	}
	report.Rows = notes.rows(report)
	return report, nil
}
