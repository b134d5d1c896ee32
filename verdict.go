package laneres

import (
	"cmp"
	"slices"
	"time"
)

// A verdict is what the gates say of one lane. Refusals are made from verdicts
// only when somebody asks to see them.
type verdict struct {
	candidate
	reason  Reason // 0: the lane may serve
	cause   Cause
	probe   bool // it is demoted, and due a probe
	banned  bool // it is Unhealthy for a confirmed wait
	onHold  bool // it is Busy for want of money
	ready   bool // by the caller's word, with this detail
	detail  string
	stated  ceiling // lowers its budget
	retryAt time.Time
	figures
	source *error // from the policy, the store, the wallet or the lane; see safe.Hide
}

func refused(reason Reason, f figures) verdict { return verdict{reason: reason, figures: f} }

// waitFor notes that the lane may serve after a wait, if there is one. The time
// is by the wall clock, which runs while the machine sleeps.
func (v *verdict) waitFor(wait time.Duration, now time.Time) {
	if wait > 0 {
		v.wait, v.retryAt = wait, now.Add(wait).Round(0)
	}
}

// latest returns a copy of the verdicts with only the last one on each lane.
func latest(verdicts []verdict) []verdict {
	last := make(map[*spec]int, len(verdicts))
	for i := range verdicts {
		last[verdicts[i].lane] = i
	}
	kept := make([]verdict, 0, len(last))
	for i := range verdicts {
		if last[verdicts[i].lane] == i {
			kept = append(kept, verdicts[i])
		}
	}
	return kept
}

// figures are the particulars that a refusal's sentence gives.
type figures struct {
	need, held int
	word       string        // fit to print
	wait       time.Duration // from the verdict to its retryAt
}

// listed reports whether the lane was a candidate at all. The others would
// only be noise in Skipped and Others.
func (v *verdict) listed() bool { return v.reason != NotConfigured && v.reason != WrongRole }

// refusal returns v as the caller sees it, given the lane that serves instead.
func (v *verdict) refusal(role Role, serving Lane) *Refusal {
	facts := v.reason.facts()
	remedy := cmp.Or(facts.remedy, v.cause.facts().remedy)
	switch {
	case v.reason == KeyMissing && serving.Local():
		remedy = RemedyUseLocal
	case v.cause == OutOfQuota && !v.retryAt.IsZero(): // an allowance, which will be renewed
		remedy = RemedyWait
	}
	return &Refusal{
		Role: role, Lane: Lane{v.lane}, Gate: facts.gate, Reason: v.reason, Remedy: remedy,
		Cause: v.cause, RetryAt: v.retryAt, figures: v.figures, source: v.source,
	}
}

func refusalsOf(verdicts []verdict, role Role, serving Lane) []*Refusal {
	refusals := slices.Grow([]*Refusal(nil), len(verdicts))
	for i := range verdicts {
		refusals = append(refusals, verdicts[i].refusal(role, serving))
	}
	return refusals
}

// refusalOfAll returns the error for a request that no lane serves. It names the
// lane whose remedy is most likely to change the answer. The verdicts are in
// rank order, and there is at least one.
func refusalOfAll(verdicts []verdict, role Role, keptLocal bool) *Refusal {
	best := 0
	for i := range verdicts {
		if verdicts[i].nearer(&verdicts[best], keptLocal) {
			best = i
		}
	}
	all := refusalsOf(verdicts, role, Lane{})
	named := all[best]
	if len(all) > 1 {
		named.Others = slices.Delete(all, best, best+1)
	}
	return named
}

// nearer reports whether v's lane came strictly nearer to serving than other's.
func (v *verdict) nearer(other *verdict, keptLocal bool) bool {
	if order := cmp.Or(
		cmp.Compare(v.group(keptLocal), other.group(keptLocal)),
		cmp.Compare(other.reason.facts().gate, v.reason.facts().gate),
	); order != 0 {
		return order < 0
	}
	return !v.retryAt.IsZero() && (other.retryAt.IsZero() || v.retryAt.Before(other.retryAt))
}

func (v *verdict) group(keptLocal bool) int {
	switch {
	case keptLocal && v.lane.needsConsent():
		return 3 // the user has answered; do not ask again while a local lane exists
	case v.reason == Overflowed || v.cause == Invalid || v.reason.facts().gate == GateConfigured:
		return 2 // it cannot do the work
	}
	return 1
}
