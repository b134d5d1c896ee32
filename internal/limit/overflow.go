package limit

import "math/bits"

// An Overflow is one payload that was too large, by both sides' counts.
type Overflow struct{ Sent, Input int }

// Estimate returns a payload that should fit in room. One overflow cannot tell
// a fixed overhead, which calls for subtracting the excess, from a different
// way of counting, which calls for scaling. So it subtracts, but stays between
// the scaled payload and half of that.
func (o Overflow) Estimate(room int) int {
	if room <= 0 || room >= o.Input {
		return max(0, room)
	}
	hi, lo := bits.Mul64(uint64(o.Sent), uint64(room))
	share, _ := bits.Div64(hi, lo, uint64(o.Input)) // under sent, since room < input
	return min(max(o.Sent-(o.Input-room), int(share/2)), int(share))
}

// Extrapolate follows the line through two Overflows down to room, and aims a
// twentieth under, since text is not evenly dense. A count that did not fall is
// only where the provider stopped counting, so then it halves.
func (o Overflow) Extrapolate(earlier Overflow, room int) int {
	if earlier.Input <= o.Input {
		return o.Sent / 2
	}
	slope := float64(earlier.Sent-o.Sent) / float64(earlier.Input-o.Input)
	return int(max(0, 0.95*(float64(o.Sent)-slope*(float64(o.Input)-float64(room)))))
}
