package laneres

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"example.com/laneres/internal/limit"
	"example.com/laneres/internal/reply"
	"example.com/laneres/internal/safe"
)

// A Wallet keeps a cap on spending, in the currency of the lanes' prices. Before
// each call, [Resolver.Serve] holds the most that the call can cost, and
// afterwards settles what it did cost. It must be safe for concurrent use.
type Wallet interface {
	// Left returns the cap less what is settled.
	Left(context.Context) (float64, error)
	// Hold sets an amount aside, atomically. It returns [OverCap] if the amount is
	// more than Left, and [Busy] if only open holds are in the way. Serve calls
	// settle exactly once, to end the hold and add the charge to what is settled.
	Hold(ctx context.Context, amount float64) (settle func(charge float64), err error)
}

// A Cap is a [Wallet] in memory. The zero value allows no spending.
type Cap struct {
	limit float64
	fund  limit.Fund
}

// NewCap returns a Cap of limit. If that is negative or not finite, its Left and
// Hold fail, so no lane with a price serves.
func NewCap(limit float64) *Cap { return &Cap{limit: limit} }

var errBadCap = errors.New("laneres: a Cap needs a limit that is finite and not negative")

// Spent returns the sum of the settled charges.
func (c *Cap) Spent() float64 {
	if c == nil {
		return 0
	}
	return c.fund.Spent()
}

// Left returns the limit less what is spent.
func (c *Cap) Left(context.Context) (float64, error) {
	if c == nil || !limit.ValidAmount(c.limit) {
		return 0, errBadCap
	}
	return limit.Tidy(c.limit - c.Spent()), nil
}

// Hold sets an amount aside until it is settled. A charge that is negative or
// not finite counts as the whole amount, and a second settle does nothing.
func (c *Cap) Hold(_ context.Context, amount float64) (settle func(charge float64), err error) {
	if c == nil || !limit.ValidAmount(c.limit) {
		return nil, errBadCap
	}
	if !limit.ValidAmount(amount) {
		return nil, fmt.Errorf("laneres: cannot hold %g; an amount is finite and not negative", amount)
	}
	settle, over := c.fund.Hold(amount, c.limit)
	if over {
		return nil, OverCap
	} else if settle == nil {
		return nil, Busy
	}
	return settle, nil
}

// charges reports whether a call to the lane has to go through a wallet.
func (q *Request) charges(lane *spec) bool {
	return q.Wallet != nil && (lane.cost == Paid || lane.price != Price{})
}

// A balance is a wallet's answer to Left.
type balance struct {
	amount float64
	err    error
}

// affordable refuses a lane whose worst case the wallet cannot pay for.
func (s *selection) affordable(lane *spec) verdict {
	if lane.price == (Price{}) {
		return refused(OverCap, figures{word: "is paid and has no price, so the cap could not be kept"})
	}
	if s.left == nil {
		amount, err := s.Wallet.Left(s.ctx)
		s.left = &balance{amount, err}
	}
	switch worst := mint(lane, &s.Request).worstCase(s.Tokens); {
	case s.left.err != nil:
		return walletVerdict(s.left.err, worst)
	case math.IsNaN(s.left.amount):
		return walletVerdict(errors.New("laneres: the wallet's Left is not a number"), worst)
	case limit.Tidy(worst) > limit.Tidy(s.left.amount):
		return refused(OverCap, figures{word: fmt.Sprintf("may cost %.6g, and %.6g is left of the cap", worst, max(0, s.left.amount))})
	}
	return verdict{}
}

func walletVerdict(err error, worst float64) verdict {
	switch {
	case errors.Is(err, OverCap):
		return refused(OverCap, figures{word: fmt.Sprintf("may cost %.6g, which is more than is left of the cap", worst)})
	case errors.Is(err, Busy):
		return verdict{reason: Busy, onHold: true, figures: figures{word: fmt.Sprintf(": it may cost %.6g, and other calls hold the rest of the cap", worst)}}
	case errors.Is(err, errBadCap):
		return verdict{reason: WalletFailed, figures: figures{word: ": its limit is negative or not finite"}, source: safe.Hide(err)}
	}
	return verdict{reason: WalletFailed, source: safe.Hide(err)}
}

// A purse is one call's money.
type purse struct {
	wallet  func(context.Context, float64) (func(float64), error) // its Hold; nil: none
	holds   []hold
	held    float64
	covered int     // the size that is held for, and counted toward the TPM
	used    *Usage  // as the callback gave it
	earlier float64 // the cost of the payloads before the latest Spend
	replied int     // the number of replies to those
}

type hold struct {
	amount float64
	settle func(charge float64)
}

// costSoFar returns the charge for the payloads that have had their replies.
func (c *Call) costSoFar() float64 {
	if !c.spent || len(c.bills) == c.replied {
		return c.earlier
	}
	_, charge := c.bill()
	return charge
}

// hold sets aside what the call's worst case adds to its holds.
func (c *Call) hold(ctx context.Context, worst float64) verdict {
	if c.wallet == nil {
		return verdict{}
	}
	c.mu.Lock()
	more := max(0, worst-c.held)
	c.mu.Unlock()
	settle, err := c.wallet(ctx, more)
	if err == nil && settle == nil {
		err = errors.New("laneres: the wallet's Hold gave no way to settle")
	}
	if err != nil {
		return walletVerdict(err, worst)
	}
	c.mu.Lock()
	late := c.lease.started && !c.open
	if !late {
		c.holds, c.held = append(c.holds, hold{more, settle}), c.held+more
	}
	c.mu.Unlock()
	if late {
		settle(0)
	}
	return verdict{}
}

// Used gives the tokens that the call used in all, by the provider's count. They
// replace what [Watch] read, set its charge, and correct its share of the TPM. An
// empty Usage says nothing, and one with a negative count is charged the worst case.
func (c *Call) Used(u Usage) {
	if u != (Usage{}) {
		c.update(func() { c.used = &u })
	}
}

// unmetered reports whether a watched reply gave no usage, and the callback none either.
func (c *Call) unmetered() bool {
	return c.used == nil && slices.ContainsFunc(c.bills, func(b *bill) bool { return !b.known })
}

// bill returns a call's usage, as far as that is known, and its charge.
func (c *Call) bill() (Usage, float64) {
	a, price, size := &c.attempt, c.Lane().Price(), c.covered
	if c.spent {
		size = a.Sent
	}
	worst := c.earlier + c.Budget().worstCase(size)
	if c.used != nil {
		if !c.used.valid() {
			return Usage{}, worst
		}
		return *c.used, price.OfUsage(*c.used)
	}
	var sum reply.Usage
	for _, b := range c.bills {
		sum = sum.Plus(b.usage)
	}
	timedOut := a.Failure != nil && a.Failure.Cause == TooSlow // perhaps on a request that had no reply
	switch usage := Usage(sum); {
	case c.unmetered() || timedOut:
		return usage, max(worst, price.OfUsage(usage))
	case usage.valid():
		return usage, price.OfUsage(usage)
	case !c.progress && (a.Outcome == Skipped || a.Outcome == Failed):
		return Usage{}, 0
	}
	return Usage{}, worst
}

// settle shares the call's charge among its holds.
func (c *Call) settle() {
	left := c.attempt.Charge
	for i, h := range c.holds {
		charge := left
		if i < len(c.holds)-1 {
			charge = min(left, h.amount)
		}
		left -= charge
		defer h.settle(charge) // so that each is settled, even if another panics
	}
}
