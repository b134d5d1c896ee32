package limit

import (
	"math"
	"sync"
)

// A Fund counts the money that is spent, and that is held for calls under way.
// It is safe for concurrent use.
type Fund struct {
	mu          sync.Mutex
	spent, held float64
}

// Spent returns the sum of the settled charges.
func (f *Fund) Spent() float64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.spent
}

// Hold sets an amount aside, and returns nil if that would pass the limit. It is
// over if it would do so even with no other hold.
func (f *Fund) Hold(amount, limit float64) (settle func(charge float64), over bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if amount = Tidy(amount); Tidy(f.spent+f.held+amount) > limit {
		return nil, Tidy(f.spent+amount) > limit
	}
	f.held = Tidy(f.held + amount)
	settled := false
	return func(charge float64) {
		f.mu.Lock()
		defer f.mu.Unlock()
		if !ValidAmount(charge) {
			charge = amount
		}
		if !settled {
			settled, f.held, f.spent = true, max(0, Tidy(f.held-amount)), Tidy(f.spent+charge)
		}
	}, false
}

// ValidAmount reports whether an amount of money is finite and not negative.
func ValidAmount(amount float64) bool { return amount >= 0 && !math.IsInf(amount, 0) }

// Tidy drops the noise of binary fractions, so that a cap of 1 holds a hundred
// charges of 0.01.
func Tidy(amount float64) float64 {
	if math.Abs(amount) > 1e6 {
		return amount
	}
	return math.Round(amount*1e12) / 1e12
}
