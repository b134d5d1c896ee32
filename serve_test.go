package laneres_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	. "example.com/laneres"
	. "example.com/laneres/internal/testkit"
)

func TestWaitsBetweenCalls(t *testing.T) {
	const s = time.Second
	downFor := func(wait time.Duration) func(*Request) {
		return func(q *Request) { q.Health = healthOf(map[ID]Health{"a": Down(Overloaded, time.Now().Add(wait))}) }
	}
	for name, c := range map[string]struct {
		answers  script
		change   func(*Request)
		calls    string
		from, to time.Duration
	}{
		"one retry":              {script{"a": {Unreachable, nil}, "b": {OutOfQuota}}, nil, "a b a", 400 * time.Millisecond, 600 * time.Millisecond},
		"three calls a lane":     {script{"a": {RateLimited}, "b": {TooSlow}}, nil, "a b a a", 2 * s, 3 * s},
		"the soonest told wait":  {script{"a": {limited(3 * s)}, "b": {limited(2 * s), nil}}, nil, "a b b", 2 * s, 2 * s},
		"a very short told wait": {script{"a": {limited(s / 11)}, "b": {TooSlow}}, nil, "a b a a", 3 * s, 3 * s},
		"and little patience":    {script{"a": {limited(s / 50), nil}, "b": {TooSlow}}, func(q *Request) { q.Patience = 3 * s / 10 }, "a b a", s / 10, s / 10},
		"and hardly any":         {script{"a": {limited(s / 50), nil}, "b": {TooSlow}}, func(q *Request) { q.Patience = s / 50 }, "a b a", s / 50, s / 50},
		"a short told wait":      {script{"a": {limited(s / 10), nil}, "b": {TooSlow}}, nil, "a b a", s / 10, s / 10},
		"patience is in all":     {script{"a": {limited(3 * s)}, "b": {ModelMissing}}, nil, "a b a", 3 * s, 3 * s},
		"all of the patience":    {script{"a": {limited(5 * s)}, "b": {Unauthorized}}, nil, "a b a", 5 * s, 5 * s},
		"too long a wait":        {script{"a": {limited(5*s + 1)}, "b": {TooLarge}}, nil, "a b", 0, 0},
		"more patience":          {script{"a": {limited(9 * s)}, "b": {TooLarge}}, func(q *Request) { q.Patience = time.Hour }, "a b a a", 18 * s, 18 * s},
		"no patience":            {script{"a": {limited(1)}, "b": {Overloaded}}, func(q *Request) { q.Patience = -1 }, "a b", 0, 0},
		"MaxAttempts":            {script{"a": {limited(s)}, "b": {limited(s)}}, func(q *Request) { q.MaxAttempts = 3 }, "a b a", s, s},
		"the end of a Down":      {script{"b": {OutOfQuota}}, downFor(4 * s), "b a", 4 * s, 4 * s},
		"a clock that stands":    {script{"b": {OutOfQuota}}, func(q *Request) { downFor(1)(q); q.Now = at(time.Now()) }, "b", 8, 8},
		"retries, if it stands":  {script{"a": {limited(s)}, "b": {TooSlow}}, func(q *Request) { q.Now = at(noon) }, "a b a a", 2 * s, 2 * s},
		"consent that ends":      {script{"a": {limited(s)}, "b": {TooSlow}}, func(q *Request) { q.Consent = Granted().Until(time.Now().Add(s)) }, "a b", s, s},
	} {
		synctest.Test(t, func(t *testing.T) {
			lanes := plainLanes("a", "b")
			lanes[0].Cost = Paid
			r, start := &rig{resolverOf(lanes...), Request{Tokens: 1, Consent: Granted()}}, time.Now()
			if c.change != nil {
				c.change(&r.req)
			}
			Equal(t, name, r.play(c.answers), c.calls)
			if took := time.Since(start); took < c.from || took > c.to {
				t.Errorf("%s: took %v, want %v to %v", name, took, c.from, c.to)
			}
		})
	}
}

func TestWaitsAreJittered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, waits := &rig{resolverOf(local), Request{Tokens: 1}}, map[time.Duration]bool{}
		for range 20 {
			start := time.Now()
			r.play(script{"local": {Overloaded, nil}})
			waits[time.Since(start)] = true
		}
		Equal(t, "spread", len(waits) > 10, true)
	})
}

func TestWaitsEndWithTheContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, start := resolverOf(local), time.Now()
		ctx, cancel := context.WithTimeout(background, 2*time.Second)
		defer cancel()
		wantIs(t, errorOf(r.Serve(ctx, Request{Tokens: 1}, script{"local": {limited(2 * time.Second)}}.callback())), RateLimited)
		Equal(t, "a wait to the deadline is not begun", time.Since(start), 0)

		time.AfterFunc(time.Millisecond, cancel)
		receipt, err := r.Serve(ctx, Request{Tokens: 1}, script{"local": {limited(time.Second)}}.callback())
		Equal(t, "error", err, context.Canceled)
		Equal(t, "calls", called(receipt), "local")
		Equal(t, "time", time.Since(start), time.Millisecond)
	})
}

func TestNoCallFollowsACancelledPrompt(t *testing.T) {
	ctx, cancel := context.WithCancel(background)
	receipt, err := resolverOf(local).Serve(ctx, Request{Tokens: 1, Constructible: func(ID) bool {
		cancel()
		return true
	}}, script{}.callback())
	Equal(t, "error", err, context.Canceled)
	Equal(t, "calls", called(receipt), "")
}

func TestTheFinalRefusal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, told := rigOf("a", "b", "c"), limited(time.Second)
		r.req.Patience, r.req.MaxAttempts = 0, 4
		receipt, err := r.serve(script{"a": {Overloaded}, "b": {overflow(1000, 600)}, "c": {told}}.callback())
		Equal(t, "calls", called(receipt), "a b c a")
		_, served := receipt.Served()
		Equal(t, "served", served, false)

		refusal := ErrorAs[*Refusal](t, err)
		Equal(t, "lanes", summary(append(refusal.Others, refusal)), "a:unhealthy b:overflowed c:unhealthy")
		Equal(t, "RetryAt", refusal.RetryAt.Format(time.TimeOnly), "00:00:01")
		Equal(t, "failure", ErrorAs[*Failure](t, err), told)
		wantError(t, refusal.Others[1], "cannot hold this request: it takes 1000 tokens, and there is room for 300; shorten")
	})
}

func TestALaneThatFailedInTheTurnShowsItsFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rigOf("demoted", "down", "back")
		r.req.Patience = 0
		until := time.Now().Add(time.Hour)
		r.req.Health = func(id ID) Health {
			if id == "down" && time.Until(until) < time.Hour {
				return Down(Unreachable, until)
			}
			return Health{}
		}
		receipt := Must(r.serve(script{"demoted": {RateLimited}, "down": {Overloaded}, "back": {Overloaded, nil}}.callback()))
		skipped := receipt.Attempts[3].Decision.Skipped()
		Equal(t, "skipped", summary(skipped), "demoted:unhealthy down:unhealthy")
		Equal(t, "failure", ErrorAs[*Failure](t, skipped[0]).Cause, RateLimited)
		Equal(t, "failure", ErrorAs[*Failure](t, skipped[1]).Cause, Overloaded)
		Equal(t, "an earlier decision is unchanged", summary(receipt.Attempts[1].Decision.Skipped()), "demoted:unhealthy")
	})
}

func TestNarrowingWithinATurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var payloads [4]int
		for _, c := range []struct {
			answers []error
			calls   string
			want    [4]int
		}{
			{[]error{overflow(32000, 32000)}, "a a a b", [4]int{31000, 30000, 15000, 31000}},
			{[]error{overflow(32000, 32000), Overloaded, nil}, "a a b a", [4]int{31000, 30000, 31000, 30000}},
		} {
			r, n := rigOf("a", "b"), 0
			r.req.Patience = 0
			answer := script{"a": c.answers, "b": {TooSlow}}.callback()
			receipt, _ := r.serve(func(ctx context.Context, call *Call) error {
				payloads[n], n = call.Budget().Payload(), n+1
				return errors.Join(call.Spend(call.Budget().Payload()), answer(ctx, call))
			})
			Equal(t, "calls", called(receipt), c.calls)
			Equal(t, "payloads", payloads, c.want)
		}
	})
}

func TestANarrowedCallPassesTheGatesAgain(t *testing.T) {
	r, calls := rigOf("a", "b"), 0
	r.req.Policy = func(_ context.Context, l Lane) error { return map[bool]error{true: errOwn}[l.ID() == "a" && calls > 0] }
	receipt, _ := r.serve(func(_ context.Context, c *Call) error {
		calls++
		return errors.Join(c.Spend(31000), map[ID]error{"a": overflow(32000, 32000)}[c.Lane().ID()])
	})
	Equal(t, "calls", called(receipt), "a b")
}

func TestSpend(t *testing.T) {
	r := &rig{resolverOf(local, hosted), authorized()}
	r.req.Work, r.req.Board = Bounded, new(Board)
	receipt := Must(r.serve(func(_ context.Context, c *Call) error {
		defer func() { wantIs(t, c.Spend(99999), TooLarge) }()
		return c.Spend(5000)
	}))
	Equal(t, "receipt", receipt.String(), "local (failed: too-large), hosted (succeeded)")
	Equal(t, "sent", [2]int{receipt.Attempts[0].Sent, receipt.Attempts[1].Sent}, [2]int{0, 5000})
	r.wantNoBlame(t)
}

func TestACallEndsWithItsCallback(t *testing.T) {
	type key struct{}
	parent, cancel := context.WithDeadline(context.WithValue(background, key{}, "value"), time.Now().Add(time.Hour))
	defer cancel()
	for _, used := range []bool{false, true} {
		var ctx context.Context
		var call *Call
		r := rigOf("a")
		receipt, _ := r.Serve(parent, r.req, func(inner context.Context, c *Call) error {
			if ctx, call = inner, c; used {
				Equal(t, "error while it runs", ctx.Err(), nil)
			}
			return Overloaded
		})
		<-ctx.Done()
		Equal(t, "cause", context.Cause(ctx), context.Canceled)
		Equal(t, "value", ctx.Value(key{}), any("value"))
		_, limited := ctx.Deadline()
		Equal(t, "deadline", limited, true)

		call.Commit()
		wantError(t, call.Spend(5), "has returned")
		Equal(t, "sent", receipt.Attempts[0].Sent, 1000)
	}
}

func TestTimeoutAndIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rigOf("a", "b")
		r.req.Timeout = time.Second
		slow := func(commit bool, err error) (Receipt, error) {
			return r.serve(func(_ context.Context, c *Call) error {
				if commit {
					c.Commit()
				}
				time.Sleep(time.Minute)
				return err
			})
		}
		Equal(t, "a late nil is a success", Must(slow(false, nil)).String(), "a (succeeded)")
		receipt, err := slow(true, errOwn)
		Equal(t, "a Commit ends the Timeout", err, errOwn)
		_, served := receipt.Served()
		Equal(t, "output reached the user", served, true)

		receipt, err = slow(false, errOwn)
		Equal(t, "any late error is too slow", receipt.String(), "a (failed: too-slow), b (failed: too-slow)")
		wantIs(t, err, errOwn)

		receipt, _ = r.serve(func(ctx context.Context, c *Call) error {
			defer c.Commit()
			return hang(ctx)
		})
		Equal(t, "a late Commit still ends the turn", receipt.String(), "a (interrupted: too-slow)")
	})
}

// A slowStore takes a minute over each key, as a user at a prompt may.
type slowStore struct{ CredentialMap }

func (s slowStore) State(ctx context.Context, id CredentialID) (CredentialState, error) {
	time.Sleep(time.Minute)
	return s.CredentialMap.State(ctx, id)
}

func TestAGrantThatEndsDuringAPromptHasEnded(t *testing.T) {
	other := with(hosted, func(d *Declaration) { d.ID, d.Credential = "other", "" })
	keyed := with(local, func(d *Declaration) { d.Credential = "local.key" })
	for _, state := range []CredentialState{CredentialAuthorized, CredentialRefused} {
		synctest.Test(t, func(t *testing.T) {
			store := slowStore{CredentialMap{"api.key": state, "local.key": CredentialAuthorized}}
			req := Request{Tokens: 1, Consent: Granted().Until(time.Now().Add(time.Second)), Credentials: store}
			receipt := Must(resolverOf(hosted, other, keyed).Serve(background, req, script{}.callback()))
			Equal(t, "calls", called(receipt), "local")
			Equal(t, "skipped", summary(receipt.Attempts[0].Decision.Skipped()), "hosted:consent-expired other:consent-expired")
		})
	}
}

func TestTinyWaitsUseUpThePatience(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		asked := 0
		req := Request{Tokens: 1, Now: at(noon), Patience: 50 * time.Millisecond, MaxAttempts: 1000}
		req.Health = func(ID) Health { asked++; return Down(Overloaded, noon.Add(time.Nanosecond)) }
		wantIs(t, errorOf(resolverOf(local).Serve(background, req, script{}.callback())), Overloaded)
		Equal(t, "walks", asked, 51)
	})
}
