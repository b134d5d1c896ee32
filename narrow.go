package laneres

import "math/bits"

// An overflow is one payload that was too large, by both sides' counts.
type overflow struct{ sent, input int }

// A narrowing is a smaller budget, and the overflow that it came from.
type narrowing struct {
	budget Budget
	overflow
}

// Narrow returns a decision for the same lane with a smaller budget, after the
// provider refused a payload of sent tokens, by the caller's own count.
//
// It takes only explicit evidence: err must hold a [TooLarge] [Failure] with an
// Input and a Window that show a real overflow. A timeout, or an overflow with
// no figures, says nothing about size. Narrow then returns d and false, as it
// does when the request's Tokens would no longer fit.
func (d Decision) Narrow(err error, sent int) (Decision, bool) {
	f := failureIn(err)
	budget, shown := d.overflowedBy(f)
	if !shown || sent <= 0 {
		return d, false
	}
	this, least := overflow{sent, f.Input}, int(d.tokens)
	payload := this.estimate(budget.room())
	if d.narrowed != nil && d.narrowed.sent > sent {
		payload = min(payload, this.extrapolate(d.narrowed.overflow, budget.room()))
	}
	if least < sent {
		payload = max(payload, least)
	}
	budget.payload = min(payload, budget.room())
	if budget.payload >= d.Budget().payload || budget.payload < max(1, least) {
		return d, false
	}
	d.narrowed = &narrowing{budget, this}
	return d, true
}

// overflowedBy reports whether f shows, with figures that agree, that the input
// did not fit. If so, it returns the budget for the window that f states.
func (d Decision) overflowedBy(f *Failure) (Budget, bool) {
	if f == nil || f.Cause != TooLarge || f.Input <= 0 || f.Window <= 0 {
		return Budget{}, false
	}
	budget := d.Budget().within(f.Window, int(d.output))
	return budget, f.Input > budget.room()
}

// estimate returns a payload that should fit in room. One overflow cannot tell
// a fixed overhead, which calls for subtracting the excess, from a different
// way of counting, which calls for scaling. So it subtracts, but stays between
// the scaled payload and half of that.
func (o overflow) estimate(room int) int {
	if room <= 0 {
		return 0
	}
	hi, lo := bits.Mul64(uint64(o.sent), uint64(room))
	share, _ := bits.Div64(hi, lo, uint64(o.input)) // under sent, since room < input
	return min(max(o.sent-(o.input-room), int(share/2)), int(share))
}

// extrapolate follows the line through two overflows down to room, and aims a
// twentieth under, since text is not evenly dense. A count that did not fall is
// only where the provider stopped counting, so then it halves.
func (o overflow) extrapolate(earlier overflow, room int) int {
	if earlier.input <= o.input {
		return o.sent / 2
	}
	slope := float64(earlier.sent-o.sent) / float64(earlier.input-o.input)
	return int(max(0, 0.95*(float64(o.sent)-slope*(float64(o.input)-float64(room)))))
}
