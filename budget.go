package laneres

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"example.com/laneres/internal/limit"
	"example.com/laneres/internal/safe"
)

// A Budget is how many tokens one request may use on one lane.
//
// Only a [Decision] has one. It has no constructor, no exported field and no
// decoder, and it carries its lane, so sizes worked out for one lane cannot be
// spent on another by mistake. The zero Budget admits nothing. Budgets are
// comparable.
type Budget struct {
	mintedFor                Lane
	window, reserve, payload int
}

// A size is the tokens that a request needs: Request.Tokens and Request.Output.
type size struct{ tokens, output int }

// A ceiling is a window that a provider stated. The zero value states none.
type ceiling struct {
	tokens    int
	inputOnly bool // so no reserve comes off it
}

// mint returns a lane's whole budget for a request.
func mint(lane *spec, q *Request) Budget {
	reserve := cmp.Or(q.Output, lane.reserve)
	if q.MaxOutput > 0 {
		if reserve = min(q.MaxOutput, lane.reserve); q.Output > 0 {
			reserve = max(q.Output, min(reserve, lane.window-q.Tokens))
		}
	}
	return Budget{Lane{lane}, lane.window, reserve, min(lane.window-reserve, lane.maxPayload)}
}

// within returns the budget under a ceiling, if that is lower. Unless the request
// fixed its output, the reply then gets at most half. The payload may come out
// negative: nothing fits.
func (b Budget) within(c ceiling, need size) Budget {
	if c.tokens == 0 || c.tokens >= b.window {
		return b
	}
	if !c.inputOnly {
		b.window = c.tokens
		if need.output == 0 {
			b.reserve = min(b.reserve, max(1, c.tokens/2))
		} else {
			b.reserve = max(need.output, min(b.reserve, c.tokens-need.tokens))
		}
	}
	b.payload = min(b.payload, b.room(c))
	return b
}

// room returns the most input that the provider takes, by its own count, for a
// budget that is within the ceiling.
func (b Budget) room(c ceiling) int { return min(c.tokens, b.window-b.reserve) }

// worstCase returns the most that a call with that payload can cost: the whole
// reserve, and the input at its dearest rate.
func (b Budget) worstCase(tokens int) float64 {
	p := b.mintedFor.Price()
	p.Input = max(p.Input, p.CachedInput, p.CacheWrite)
	return p.Of(tokens, b.reserve)
}

// Lane returns the lane that the budget belongs to.
func (b Budget) Lane() Lane { return b.mintedFor }

// Window returns the context window, which holds both payload and reply.
func (b Budget) Window() int { return b.window }

// Reserve returns the most tokens the reply may take: send it as the limit on
// output. The request's Output and MaxOutput can lower it.
func (b Budget) Reserve() int { return b.reserve }

// Payload returns the most tokens that may be sent. It is Window less Reserve,
// unless the lane's MaxInput or TPM, or [Decision.Narrow], lowers it.
func (b Budget) Payload() int { return b.payload }

// Fits reports whether a payload of that many tokens may be sent.
func (b Budget) Fits(tokens int) bool {
	return b.mintedFor.spec != nil && tokens >= 0 && tokens <= b.payload
}

// Admit is the check that a lane's client makes just before it spends: it
// fails unless the budget is that lane's and the payload fits. For a payload
// that is too large, the error matches [TooLarge].
func (b Budget) Admit(lane ID, tokens int) error {
	switch {
	case b.mintedFor.spec == nil:
		return errors.New("laneres: the zero Budget admits nothing; get one from a Decision")
	case lane != b.mintedFor.ID():
		return fmt.Errorf("laneres: this budget is for lane %s, not %s", b.mintedFor, safe.Quote(string(lane)))
	case tokens < 0:
		return fmt.Errorf("laneres: cannot spend %d tokens", tokens)
	case !b.Fits(tokens):
		return &Failure{Cause: TooLarge, note: fmt.Sprintf("%d tokens, but lane %s holds %d", tokens, b.mintedFor, b.payload)}
	}
	return nil
}

// String gives the budget's figures.
func (b Budget) String() string {
	return fmt.Sprintf("payload %d, reserve %d, window %d", b.payload, b.reserve, b.window)
}

// MarshalJSON renders the lane and the figures.
func (b Budget) MarshalJSON() ([]byte, error) {
	return json.Marshal(struct {
		Lane    Lane `json:"lane"`
		Window  int  `json:"window"`
		Reserve int  `json:"reserve"`
		Payload int  `json:"payload"`
	}{b.mintedFor, b.window, b.reserve, b.payload})
}

// UnmarshalJSON always fails: only a [Decision] has a budget.
func (*Budget) UnmarshalJSON([]byte) error { return errSealed }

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
	this, least, room := limit.Overflow{Sent: sent, Input: f.Input}, d.size.tokens, budget.room(f.ceiling())
	payload := this.Estimate(room)
	if f.atLeast {
		payload = min(payload, sent/2)
	}
	if d.overflow.Sent > sent {
		payload = min(payload, this.Extrapolate(d.overflow, room))
	}
	if least < sent {
		payload = max(payload, least)
	}
	budget.payload = min(payload, room)
	if budget.payload >= d.Budget().payload || budget.payload < max(1, least) {
		return d, false
	}
	d.budget, d.overflow = budget, this
	return d, true
}

// overflowedBy reports whether f shows, with figures that agree, that the input
// did not fit. If so, it returns the budget for the window that f states.
func (d Decision) overflowedBy(f *Failure) (Budget, bool) {
	if f == nil || f.Cause != TooLarge || f.Input <= 0 || f.Window <= 0 {
		return Budget{}, false
	}
	budget := d.Budget().within(f.ceiling(), d.size)
	gaveWay := d.size.output > 0 && budget.reserve < d.budget.reserve && f.Input > f.Window-d.budget.reserve // see MaxOutput
	return budget, gaveWay || f.Input > budget.room(f.ceiling())
}
