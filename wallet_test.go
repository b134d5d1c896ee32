package laneres_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	. "example.com/laneres"
	. "example.com/laneres/internal/testkit"
)

// A spyWallet is a Cap that records its use, and can be made to misbehave.
type spyWallet struct {
	*Cap
	onLeft, onHold func() error  // answer in its place
	takes          time.Duration // to Hold

	mu  sync.Mutex
	log []string
}

func (w *spyWallet) note(format string, amounts ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.log = append(w.log, fmt.Sprintf(format, amounts...))
}

func (w *spyWallet) String() string { return strings.Join(w.log, ", ") }

func (w *spyWallet) Left(ctx context.Context) (float64, error) {
	if w.note("left"); w.onLeft != nil {
		return math.NaN(), w.onLeft()
	}
	return w.Cap.Left(ctx)
}

func (w *spyWallet) Hold(ctx context.Context, amount float64) (func(float64), error) {
	if time.Sleep(w.takes); w.onHold != nil {
		return nil, w.onHold()
	}
	settle, err := w.Cap.Hold(ctx, amount)
	if err != nil {
		return nil, err
	}
	w.note("hold %g", amount)
	return func(charge float64) { w.note("settle %g", charge); settle(charge) }, nil
}

// onWallet runs a test in virtual time, on a lane "a" whose worst case is 2 for
// the input and 5 for the reply, and then a free lane "b".
func onWallet(t *testing.T, limit float64, test func(t *testing.T, r *rig, w *spyWallet)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		lanes, w := plainLanes("a", "b"), &spyWallet{Cap: NewCap(limit)}
		lanes[0].Cost, lanes[0].Parallel, lanes[0].Price = Paid, 2, Price{Input: 1000, Output: 5000, CachedInput: 100, CacheWrite: 2000}
		test(t, &rig{resolverOf(lanes...), Request{Tokens: 1000, Consent: Granted(), Board: new(Board), Wallet: w, Patience: -1}}, w)
	})
}

func TestPriceOfUsage(t *testing.T) {
	usage := Usage{Input: 10e6, Output: 1e6, CachedInput: 4e6, CacheWrite: 1e6}
	Equal(t, "cache rates", Price{Input: 2, Output: 30, CachedInput: 0.5, CacheWrite: 3}.OfUsage(usage), 45)
	Equal(t, "as Input", Price{Input: 2, Output: 30}.OfUsage(usage), 50)
	Equal(t, "more cached than input", Price{Input: 2}.OfUsage(Usage{Input: 1, CachedInput: 1e6}), 2)
	Equal(t, "negative", Price{Input: 2, Output: 2, CachedInput: 1}.OfUsage(Usage{Input: -1, Output: -1, CachedInput: -1, CacheWrite: -1}), 0)
}

func TestWhatACallIsCharged(t *testing.T) {
	used := func(u Usage, err error) func(*Call) error { return func(c *Call) error { c.Used(u); return err } }
	returns := func(err error) func(*Call) error { return func(*Call) error { return err } }
	for name, c := range map[string]struct {
		callback func(*Call) error
		want     string
	}{
		"its usage":         {used(Usage{Input: 1000, Output: 100}, nil), "settle 1.5"},
		"even if it failed": {used(Usage{Input: 1000}, Declined), "settle 1"},
		"or overran":        {used(Usage{Input: 9000}, nil), "settle 9"},
		"an empty usage":    {used(Usage{}, nil), "settle 7"},
		"a negative one":    {used(Usage{Input: 1000, CachedInput: -1}, nil), "settle 7"},
		"none":              {returns(nil), "settle 7"},
		"its own error":     {returns(errOwn), "settle 7"},
		"a timeout":         {returns(TooSlow), "settle 7"},
		"a panic":           {func(*Call) error { panic(errOwn) }, "settle 7"},
		"turned away":       {returns(RateLimited), "settle 0"},
		"skipped":           {returns(Skip(nil)), "settle 0"},
		"after Progress":    {func(c *Call) error { c.Progress(); return Skip(nil) }, "settle 7"},
		"after Commit":      {func(c *Call) error { c.Commit(); return Overloaded }, "settle 7"},
		"a smaller Spend":   {func(c *Call) error { return c.Spend(500) }, "settle 6"},
		"a larger Spend":    {func(c *Call) error { return c.Spend(2500) }, "hold 3, settle 3, settle 7"},
		"that uses little":  {func(c *Call) error { c.Used(Usage{Input: 2500}); return c.Spend(2500) }, "hold 3, settle 0, settle 2.5"},
		"or does not fit":   {func(c *Call) error { return c.Spend(2501) }, "settle 0"},
	} {
		onWallet(t, 10, func(t *testing.T, r *rig, w *spyWallet) {
			defer func() {
				_ = recover()
				Equal(t, name, w.String(), "left, hold 7, "+c.want)
				Equal(t, "in flight", r.req.Board.Status()[0].InFlight, 0)
			}()
			receipt, _ := r.serve(func(_ context.Context, call *Call) error { return c.callback(call) })
			Equal(t, name+": the receipt's charge", receipt.Charge(), w.Spent())
			Equal(t, name+": logged", strings.Contains(logOf(receipt), "charge="), w.Spent() > 0)
		})
	}
}

func TestTheWalletFailsClosed(t *testing.T) {
	fails := func(err error) func() error { return func() error { return err } }
	for want, c := range map[string]struct {
		change func(*rig, *spyWallet)
		facts  string
	}{
		"may cost 7, and 6.99 is left of the cap; raise the cap": {func(_ *rig, w *spyWallet) { w.Cap = NewCap(6.99) }, "permitted over-cap 402"},
		"may cost 7, which is more than is left of the cap;":     {func(_ *rig, w *spyWallet) { w.onHold = fails(OverCap) }, "permitted over-cap 402"},
		"is busy: it may cost 7, and other calls hold the rest":  {func(_ *rig, w *spyWallet) { w.onHold = fails(Busy) }, "healthy busy 429"},
		"has a price, and the wallet failed; repair the setup":   {func(_ *rig, w *spyWallet) { w.onLeft = fails(errOwn) }, "permitted wallet-failed 503"},
		"has a price, and the wallet failed; repair the":         {func(_ *rig, w *spyWallet) { w.onHold = fails(errOwn) }, "permitted wallet-failed 503"},
		"has a price, and the wallet failed; repair":             {func(_ *rig, w *spyWallet) { w.onLeft = fails(nil) }, "permitted wallet-failed 503"},
		"has a price, and the wallet failed;":                    {func(_ *rig, w *spyWallet) { w.onHold = fails(nil) }, "permitted wallet-failed 503"},
		"failed: its limit is negative or not finite":            {func(_ *rig, w *spyWallet) { w.Cap = NewCap(math.Inf(1)) }, "permitted wallet-failed 503"},
		"failed: its limit is negative":                          {func(r *rig, _ *spyWallet) { r.req.Wallet = (*Cap)(nil) }, "permitted wallet-failed 503"},
		"is paid and has no price, so the cap could not be kept": {func(r *rig, _ *spyWallet) {
			r.Resolver = resolverOf(with(plainLanes("a")[0], func(d *Declaration) { d.Cost = Paid }), plainLanes("b")[0])
		}, "permitted over-cap 402"},
	} {
		onWallet(t, 10, func(t *testing.T, r *rig, w *spyWallet) {
			c.change(r, w)
			Equal(t, "a free lane serves", r.play(script{}), "b")
			r.req.Configured = Only("a")
			_, err := r.serve(script{}.callback())
			wantError(t, err, want)
			refusal := ErrorAs[*Refusal](t, err)
			Equal(t, want, fmt.Sprint(refusal.Gate, refusal.Reason, HTTPStatus(err)), c.facts)
			Equal(t, "the lane is given back", r.req.Board.Status()[0].InFlight, 0)
		})
	}
}

func TestTheWalletIsAskedOnceInAPassAndNeverForAFreeLane(t *testing.T) {
	w := &spyWallet{Cap: NewCap(0)}
	lanes := plainLanes("a", "b", "free")
	lanes[0].Price, lanes[1].Price = Price{Input: 1}, Price{Output: 1}
	r := &rig{resolverOf(lanes...), Request{Tokens: 1, Wallet: w}}
	Equal(t, "calls", r.play(script{})+", "+w.String(), "free, left")
	r.req.Prefer = []ID{"free"}
	Equal(t, "calls", r.play(script{})+", "+w.String(), "free, left")
}

func TestATurnWaitsForHoldsToBeSettled(t *testing.T) {
	onWallet(t, 10, func(t *testing.T, r *rig, _ *spyWallet) {
		r.req.Configured, r.req.Patience = Only("a"), 0
		answer, start := r.start(), time.Now()
		time.AfterFunc(600*time.Millisecond, func() { answer(Declined) })
		Equal(t, "calls", r.play(script{}), "a")
		Equal(t, "waited", time.Since(start), 750*time.Millisecond)
	})
}

func TestALargerSpendIsRefusedWithItsFigures(t *testing.T) {
	onWallet(t, 10, func(t *testing.T, r *rig, _ *spyWallet) {
		r.req.Configured = Only("a")
		_, err := r.serve(func(_ context.Context, c *Call) error {
			wantIs(t, c.Spend(9000), OverCap)
			return c.Spend(9000)
		})
		wantError(t, err, "may cost 23, which is more than is left of the cap; raise")
	})
}

func TestAWalletThatBlocksOrPanicsHoldsUpNobodyElse(t *testing.T) {
	onWallet(t, 100, func(t *testing.T, r *rig, _ *spyWallet) {
		blocked := *r
		blocked.req.Wallet = &spyWallet{Cap: NewCap(100), onHold: func() error { time.Sleep(time.Hour); panic(errOwn) }}
		go func() {
			defer func() { Equal(t, "panic", recover(), any(errOwn)) }()
			blocked.play(script{})
		}()
		synctest.Wait()
		Equal(t, "calls", r.play(script{}), "a")
		time.Sleep(2 * time.Hour)
		Equal(t, "nothing is held, so all is forgotten", len(r.req.Board.Status()), 0)
	})
}

func TestCap(t *testing.T) {
	wallet := NewCap(1)
	var settles []func(float64)
	for range 100 {
		settles = append(settles, Must(wallet.Hold(background, 0.01)))
	}
	Equal(t, "all is held", errorOf(wallet.Hold(background, 1e-9)), error(Busy))
	Equal(t, "too much", errorOf(wallet.Hold(background, 1.01)), error(OverCap))
	for i, settle := range settles {
		settle([]float64{0.01, -5, math.NaN(), math.Inf(1)}[i%4])
		settle(0.5)
	}
	Equal(t, "spent, and left", fmt.Sprint(wallet.Spent(), Must(wallet.Left(background))), "1 0")
	for _, bad := range []float64{-1, math.NaN(), math.Inf(1)} {
		wantError(t, errorOf(wallet.Hold(background, bad)), "cannot hold")
		wantError(t, errorOf(NewCap(bad).Hold(background, 0)), "finite and not negative")
	}
	Equal(t, "a huge cap", Must(NewCap(math.MaxFloat64).Left(background)), math.MaxFloat64)
	Equal(t, "nil", (*Cap)(nil).Spent(), 0)
}

func TestAProbeIsNotUsedUpWithoutACall(t *testing.T) {
	onWallet(t, 100, func(t *testing.T, r *rig, _ *spyWallet) {
		r.play(script{"a": {OutOfQuota}})
		time.Sleep(time.Minute)
		broke := *r
		broke.req.Wallet = &spyWallet{Cap: NewCap(100), onHold: func() error { return Busy }}
		Equal(t, "calls", broke.play(script{})+r.play(script{}), "ba")
	})
}

func TestTheEdgesOfACap(t *testing.T) {
	wantError(t, errorOf(NewCap(-1).Left(background)), "not negative")
	wantError(t, errorOf((*Cap)(nil).Hold(background, 1)), "needs a limit")
	onWallet(t, 7, func(t *testing.T, r *rig, _ *spyWallet) { Equal(t, "an exact fit", r.play(script{}), "a") })
}

func TestAHoldThatOutlastsItsCallIsReleased(t *testing.T) {
	onWallet(t, 100, func(t *testing.T, r *rig, w *spyWallet) {
		spent := make(chan error)
		Must(r.serve(func(_ context.Context, c *Call) error {
			w.takes = time.Second
			go func() { spent <- c.Spend(2000) }()
			synctest.Wait()
			return nil
		}))
		wantError(t, <-spent, "has returned")
		Equal(t, "the rest of the cap is free", errorOf(w.Cap.Hold(background, 93)), nil)
	})
}

func TestASlowWalletIsNotTheLanesTime(t *testing.T) {
	onWallet(t, 100, func(t *testing.T, r *rig, w *spyWallet) {
		w.takes = time.Second
		call := Must(r.serve(script{}.callback())).Attempts[0]
		Equal(t, "call", fmt.Sprint(call, " ", call.Took), "a (succeeded) 0s")
	})
}

func TestACallIsChargedForTheSizeThatItSpent(t *testing.T) {
	onWallet(t, 100, func(t *testing.T, r *rig, w *spyWallet) {
		Must(r.serve(func(_ context.Context, c *Call) error { return errors.Join(c.Spend(2000), c.Spend(2000)) }))
		Must(r.serve(script{}.callback()))
		Equal(t, "wallet", w.String(), "left, hold 7, hold 2, settle 2, settle 7, left, hold 7, settle 7")
	})
}

func TestTheWalletIsAskedAgainAfterACall(t *testing.T) {
	onWallet(t, 10, func(t *testing.T, r *rig, w *spyWallet) {
		priced := func(id ID) Declaration {
			return with(plainLanes(id)[0], func(d *Declaration) { d.Cost, d.Price = Paid, Price{Input: 7000} })
		}
		r.Resolver = resolverOf(priced("a"), priced("b"))
		Equal(t, "calls", r.play(script{"a": {TooSlow}}), "a")
		Equal(t, "wallet", w.String(), "left, hold 7, settle 7, left")
	})
}

func TestASpendOverBothTheCapAndTheTPMIsOverCap(t *testing.T) {
	onWallet(t, 100, func(t *testing.T, r *rig, w *spyWallet) {
		lanes := plainLanes("a")
		lanes[0].Cost, lanes[0].Price, lanes[0].TPM = Paid, Price{Input: 20_000}, 10_000
		r.Resolver = resolverOf(lanes...)
		r.play(script{})
		wantIs(t, errorOf(r.serve(func(_ context.Context, c *Call) error { return c.Spend(9000) })), OverCap)
	})
}

func TestACallThatIsNeverMadeCostsNothing(t *testing.T) {
	onWallet(t, 100, func(t *testing.T, r *rig, w *spyWallet) {
		w.takes, r.req.Consent, r.req.Configured = time.Minute, Granted().Until(time.Now().Add(time.Second)), Only("a")
		wantIs(t, errorOf(r.serve(script{}.callback())), ConsentExpired)
		Equal(t, "wallet", w.String(), "left, hold 7, settle 0")
	})
}

func TestACallWithNoSpendThatFitsIsChargedForWhatItHeld(t *testing.T) {
	onWallet(t, 100, func(t *testing.T, r *rig, w *spyWallet) {
		Must(r.serve(func(_ context.Context, c *Call) error {
			wantIs(t, c.Spend(99_000), TooLarge)
			return nil
		}))
		Equal(t, "spent", w.Spent(), 7)
	})
}

func TestALastResortThatTheWalletStopsEarnsNoProbe(t *testing.T) {
	onWallet(t, 100, func(t *testing.T, r *rig, w *spyWallet) {
		r.play(script{"a": {OutOfQuota}})
		w.onHold, r.req.Configured = func() error { return errOwn }, Only("a")
		refusal := ErrorAs[*Refusal](t, errorOf(r.serve(script{}.callback())))
		Equal(t, "refusal", summary([]*Refusal{refusal}), "a:wallet-failed")
		w.onHold, r.req.Configured = nil, nil
		Equal(t, "calls", r.play(script{}), "b")
	})
}

func TestEachRequestOfACallIsHeldForAndCharged(t *testing.T) {
	for name, c := range map[string]struct {
		reply string
		sizes []int
		want  string
	}{
		"by its usage":      {word + stop + metered, []int{1000, 1000}, "a (succeeded): left, hold 7, hold 1.5, settle 0, settle 3"},
		"or its worst case": {word + stop, []int{2000, 500}, "a (succeeded): left, hold 7, hold 2, hold 6, settle 6, settle 2, settle 7"},
		"up to the cap":     {word + stop, []int{1000, 1000, 1000}, "a (skipped), b (succeeded): left, hold 7, hold 7, settle 7, settle 7"},
	} {
		onWallet(t, 20, func(t *testing.T, r *rig, w *spyWallet) {
			receipt := Must(r.serve(func(ctx context.Context, call *Call) error {
				for _, size := range c.sizes {
					if err := call.Spend(size); err != nil {
						return err
					}
					get(ctx, 200, c.reply)
				}
				return nil
			}))
			Equal(t, name, fmt.Sprint(receipt, ": ", w), c.want)
		})
	}
}

func TestAReplyBeforeTheFirstSpendHoldsNothingMore(t *testing.T) {
	onWallet(t, 7, func(t *testing.T, r *rig, w *spyWallet) {
		Equal(t, "calls", called(Must(r.serve(func(ctx context.Context, c *Call) error {
			get(ctx, 200, word+stop) // such as a count of tokens
			return c.Spend(1000)
		}))), "a")
	})
}

func TestAReplyThatWasUnreadAtASpendIsChargedByItsUsage(t *testing.T) {
	onWallet(t, 100, func(t *testing.T, r *rig, w *spyWallet) {
		Must(r.serve(func(ctx context.Context, c *Call) error {
			Must(0, c.Spend(1000))
			first := Watch(ctx, 200, eventStream, io.NopCloser(strings.NewReader(word+stop+metered)))
			Must(0, c.Spend(1000))
			get(ctx, 200, word+stop+metered)
			return errorOf(io.ReadAll(first))
		}))
		Equal(t, "spent", w.Spent(), 3)
	})
}
