package laneres_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"weak"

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
		"more for a rate limit":  {script{"a": {limited(s)}, "b": {TooSlow}}, nil, "a b a a a a a", 5 * s, 5 * s},
		"three calls a lane":     {script{"a": {Overloaded}, "b": {TooSlow}}, nil, "a b a a", 2 * s, 3 * s},
		"the soonest told wait":  {script{"a": {limited(3 * s)}, "b": {limited(2 * s), nil}}, nil, "a b b", 2 * s, 2 * s},
		"a very short told wait": {script{"a": {limited(s / 11)}, "b": {TooSlow}}, nil, "a b a a a", 5 * s, 5 * s},
		"and little patience":    {script{"a": {limited(s / 50), nil}, "b": {TooSlow}}, func(q *Request) { q.Patience = 3 * s / 10 }, "a b a", s / 10, s / 10},
		"and hardly any":         {script{"a": {limited(s / 50), nil}, "b": {TooSlow}}, func(q *Request) { q.Patience = s / 50 }, "a b a", s / 50, s / 50},
		"a short told wait":      {script{"a": {limited(s / 10), nil}, "b": {TooSlow}}, nil, "a b a", s / 10, s / 10},
		"patience is in all":     {script{"a": {limited(3 * s)}, "b": {ModelMissing}}, nil, "a b a", 3 * s, 3 * s},
		"all of the patience":    {script{"a": {limited(5 * s)}, "b": {Unauthorized}}, nil, "a b a", 5 * s, 5 * s},
		"too long a wait":        {script{"a": {limited(5*s + 1)}, "b": {TooLarge}}, nil, "a b", 0, 0},
		"more patience":          {script{"a": {limited(9 * s), limited(9 * s), nil}, "b": {TooLarge}}, func(q *Request) { q.Patience = time.Hour }, "a b a a", 18 * s, 18 * s},
		"no patience":            {script{"a": {limited(1)}, "b": {Overloaded}}, func(q *Request) { q.Patience = -1 }, "a b", 0, 0},
		"MaxAttempts":            {script{"a": {limited(s)}, "b": {limited(s)}}, func(q *Request) { q.MaxAttempts = 3 }, "a b a", s, s},
		"the end of a Down":      {script{"b": {OutOfQuota}}, downFor(4 * s), "b a", 4 * s, 4 * s},
		"a clock that stands":    {script{"b": {OutOfQuota}}, func(q *Request) { downFor(1)(q); q.Now = at(time.Now()) }, "b", 5000, 5000},
		"retries, if it stands":  {script{"a": {limited(s)}, "b": {TooSlow}}, func(q *Request) { q.Now = at(noon) }, "a b a a a a a", 5 * s, 5 * s},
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
		receipt := Must(r.serve(script{"demoted": {OutOfQuota}, "down": {Overloaded}, "back": {Overloaded, nil}}.callback()))
		skipped := receipt.Attempts[3].Decision.Skipped()
		Equal(t, "skipped", summary(skipped), "demoted:unhealthy down:unhealthy")
		Equal(t, "failure", ErrorAs[*Failure](t, skipped[0]).Cause, OutOfQuota)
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
		Equal(t, "passes", asked, 51)
	})
}

// These tests change the world in the middle of a turn.

// once returns a function that runs f the first time it is called.
func once(f func()) func() {
	done := false
	return func() {
		if !done {
			done = true
			f()
		}
	}
}

func TestALastResortPassesTheGatesAgain(t *testing.T) {
	r := rigOf("a", "b")
	r.play(script{"a": {limited(time.Hour)}})
	var veto error
	r.req.Policy = func(context.Context, Lane) error { return veto }
	receipt, err := r.serve(func(context.Context, *Call) error { veto = errOwn; return TooSlow })
	Equal(t, "calls", called(receipt), "b")
	Equal(t, "others", summary(ErrorAs[*Refusal](t, err).Others), "a:against-policy")
}

func TestARetryPassesTheGatesAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var veto error
		req := Request{Tokens: 1, Policy: func(context.Context, Lane) error { return veto }}
		receipt, err := resolverOf(local).Serve(background, req, func(context.Context, *Call) error { veto = errOwn; return Overloaded })
		Equal(t, "calls", called(receipt), "local")
		wantIs(t, err, AgainstPolicy)
		wantIs(t, err, errOwn)
	})
}

func TestAFailureIsStillListedAfterAWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		req := Request{Tokens: 1}
		served, _ := Must(rigOf("a", "b").Serve(background, req, script{"a": {OutOfQuota}, "b": {Overloaded, nil}}.callback())).Served()
		Equal(t, "cause", served.Skipped()[0].Cause, OutOfQuota)
	})
}

func TestATurnWaitsForTheSoonestDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		req := Request{Tokens: 1, Health: healthOf(map[ID]Health{
			"a": Down(Overloaded, start.Add(time.Second)), "b": Down(Overloaded, start.Add(2*time.Second)),
			"c": Down(Overloaded, time.Time{}),
		})}
		Must(rigOf("a", "b", "c").Serve(background, req, script{}.callback()))
		Equal(t, "waited", time.Since(start), time.Second)
	})
}

func TestATurnOutOfAttemptsListsItsLanesInOrder(t *testing.T) {
	for _, prefer := range [][]ID{nil, {"a", "b", "c", "d"}} {
		r := rigOf("a", "b", "c", "d")
		r.req.Configured = Only("a", "b")
		r.play(script{"a": {limited(time.Hour)}, "b": {limited(time.Hour)}})
		r.req.Configured, r.req.Prefer, r.req.MaxAttempts = nil, prefer, 3
		_, err := r.serve(func(context.Context, *Call) error { return TooSlow })
		refusal := ErrorAs[*Refusal](t, err)
		Equal(t, "named, then others", summary(append([]*Refusal{refusal}, refusal.Others...)), "b:demoted a:unhealthy c:unhealthy d:unhealthy")
	}
}

func TestANarrowedCallTakesASmallerWindowFromTheBoard(t *testing.T) {
	r, calls := rigOf("a"), 0
	shrink, req := once(func() { r.play(script{"a": {overflow(5000, 4000)}}) }), r.req
	req.Policy = func(context.Context, Lane) error {
		if calls > 0 {
			shrink()
		}
		return nil
	}
	req.Now, r.req.Now = at(noon), at(noon)
	receipt := Must(r.Serve(background, req, func(_ context.Context, c *Call) error {
		if calls++; calls > 1 {
			return nil
		}
		return errors.Join(c.Spend(21000), overflow(21000, 20000))
	}))
	Equal(t, "window", receipt.Attempts[1].Decision.Budget().Window(), 4000)
}

func TestAContextThatEndsAtTheGatesElectsNoLastResort(t *testing.T) {
	r := rigOf("a")
	r.play(script{"a": {limited(time.Hour)}})
	ctx, cancel := context.WithCancel(background)
	r.req.Health = func(ID) Health { cancel(); return Health{} }
	Equal(t, "error", errorOf(r.Resolve(ctx, r.req)), context.Canceled)
}

func TestACancelledTurnStaysCancelledPastItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(background, time.Second)
		_, err := resolverOf(local).Serve(ctx, Request{Tokens: 1}, func(ctx context.Context, _ *Call) error {
			Equal(t, "one channel", ctx.Done(), ctx.Done())
			cancel()
			time.Sleep(time.Minute)
			return errOwn
		})
		Equal(t, "error", err, context.Canceled)
	})
}

func TestNoCallFollowsTheEndOfAGrant(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		demoted := with(hosted, func(d *Declaration) { d.ID, d.Credential = "demoted", "" })
		r := &rig{resolverOf(demoted, hosted), Request{Tokens: 1, Consent: Granted(), Board: new(Board), Patience: -1}}
		r.play(script{"demoted": {OutOfQuota}})
		r.req.Credentials = slowStore{CredentialMap{"api.key": CredentialRefused}}
		for _, name := range []string{"Serve", "Resolve"} {
			r.req.Consent = Granted().Until(time.Now().Add(time.Second))
			wantIs(t, entryPoints[name](background, r.Resolver, r.req), ConsentExpired)
		}
	})
}

func TestAnInnerTurnsFailureBlamesNoOuterLane(t *testing.T) {
	for _, cause := range []Cause{OutOfQuota, Declined, Invalid} {
		_, inner := rigOf("inner").serve(func(_ context.Context, c *Call) error {
			if cause == OutOfQuota {
				c.Commit()
			}
			return cause
		})
		for _, err := range []error{inner, fmt.Errorf("tool: %w", inner), Transport(inner), Transport(fmt.Errorf("tool: %w", inner))} {
			r := rigOf("a", "b")
			receipt, got := r.serve(script{"a": {err}}.callback())
			Equal(t, "error", got, err)
			Equal(t, "receipt", receipt.String(), "a (abandoned)")
			Equal(t, "status", HTTPStatus(got), HTTPStatus(cause))
			r.wantNoBlame(t)
		}
	}
}

// A timer that outlived its call would hold the context too.
func TestNothingKeepsTheContextAlive(t *testing.T) {
	type key struct{}
	r := rigOf("a", "b")
	r.req.Timeout, r.req.Idle = time.Hour, time.Hour
	for name, end := range map[string]func(*Call){"returns": func(*Call) {}, "commits": (*Call).Commit, "panics": func(*Call) { panic(errOwn) }} {
		var receipt Receipt
		var value weak.Pointer[[64]byte]
		func() {
			defer func() { _ = recover() }()
			held := new([64]byte)
			value = weak.Make(held)
			receipt, _ = r.Serve(context.WithValue(background, key{}, held), r.req, func(_ context.Context, c *Call) error {
				end(c)
				return nil
			})
		}()
		for range 100 { // the runtime drops a stopped timer when it next looks at its timers
			if runtime.GC(); value.Value() == nil {
				break
			}
			time.Sleep(time.Millisecond)
		}
		Equal(t, "the context of a callback that "+name, value.Value(), nil)
		runtime.KeepAlive(receipt)
	}
}

func TestDecisionsDifferByWhatTheySkipped(t *testing.T) {
	r := resolverOf(hosted, local)
	decide := func(c Consent) Decision { return Must(r.Resolve(background, Request{Consent: c})) }
	Equal(t, "the same reasons", reflect.DeepEqual(decide(Consent{}), decide(Consent{})), true)
	Equal(t, "other reasons", reflect.DeepEqual(decide(Consent{}), decide(LocalOnly())), false)
}

func TestTimesGoByAClockThatStartsAtZero(t *testing.T) {
	var now time.Time
	r := rigOf("a", "b")
	r.req.Now = func() time.Time { return now }
	attempts := Must(r.serve(func(_ context.Context, c *Call) error {
		if now = now.Add(time.Second); c.Lane().ID() == "a" {
			return limited(time.Minute)
		}
		c.Commit()
		now = now.Add(time.Second)
		c.Commit()
		return nil
	})).Attempts
	Equal(t, "times", fmt.Sprint(attempts[0].Took, attempts[0].FirstOutput, attempts[1].Start.Second(), attempts[1].FirstOutput, attempts[1].Took), "1s 0s 1 1s 2s")
	Equal(t, "name", r.name(), "b")
	Equal(t, "status", r.req.Board.Status()[0].Demoted, RateLimited)
}

func TestDeclinedStopsTheTurnEvenAfterATimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rigOf("a", "b")
		r.req.Timeout = time.Second
		receipt, err := r.serve(func(ctx context.Context, _ *Call) error {
			<-ctx.Done()
			return errors.Join(context.Cause(ctx), Declined)
		})
		Equal(t, "receipt", receipt.String(), "a (failed: declined)")
		wantIs(t, err, Declined)
	})
}

func TestProgressRestartsTheClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rigOf("a", "b")
		r.req.Timeout, r.req.Idle = 10*time.Second, 3*time.Second
		receipt, _ := r.serve(func(ctx context.Context, c *Call) error {
			if c.Lane().ID() == "b" {
				c.Commit()
			}
			for range 10 {
				time.Sleep(2 * time.Second)
				c.Progress()
			}
			return hang(ctx)
		})
		Equal(t, "receipt", receipt.String(), "a (failed: too-slow), b (interrupted: too-slow)")
		Equal(t, "times", fmt.Sprint(receipt.Attempts[0].Took, receipt.Attempts[1].Took), "30s 23s")
	})
}

func TestSkip(t *testing.T) {
	for err, want := range map[error]string{
		nil:                  "1 against-policy none 403",
		errOwn:               "1 against-policy none 403",
		(*Failure)(nil):      "1 against-policy none 403",
		Declined:             "1 unhealthy declined 422",
		TooLarge:             "1 overflowed too-large 413",
		limited(time.Second): "3 unhealthy rate-limited 429",
	} {
		synctest.Test(t, func(t *testing.T) {
			r := rigOf("a", "b")
			r.req.Patience = 0
			Equal(t, "moves on", Must(r.serve(script{"a": {Transport(Skip(err))}}.callback())).String(), "a (skipped), b (succeeded)")
			r.req.Configured = Only("a")
			receipt, got := r.serve(script{"a": {fmt.Errorf("limiter: %w", Skip(err))}}.callback())
			refusal := ErrorAs[*Refusal](t, got)
			Equal(t, "alone", fmt.Sprint(len(receipt.Attempts), refusal.Reason, refusal.Cause, HTTPStatus(got)), want)
			Equal(t, "its text is printed", strings.Contains(everyRendering(got)+everyRendering(Skip(err)), errOwn.Error()), false)
			r.req.Configured = nil
			r.wantNoBlame(t)

			skip := Skip(err)
			receipt, got = r.serve(func(_ context.Context, c *Call) error { c.Commit(); return skip })
			Equal(t, "after Commit", fmt.Sprint(receipt, got == skip), "a (abandoned) true")
		})
	}
}

func TestARefusalWithNoCallPauses(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		cause              Cause
		patience, deadline time.Duration
		want               time.Duration
	}{
		"time will cure it": {Overloaded, 0, time.Hour, 250 * ms},
		"time will not":     {Unauthorized, 0, time.Hour, 0},
		"little patience":   {Overloaded, 100 * ms, time.Hour, 100 * ms},
		"none":              {Overloaded, -1, time.Hour, 0},
		"a near deadline":   {Overloaded, 0, 50 * ms, 49 * ms},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(background, c.deadline)
			defer cancel()
			start, req := time.Now(), Request{Tokens: 1, Patience: c.patience, Health: func(ID) Health { return Down(c.cause, time.Time{}) }}
			wantIs(t, errorOf(resolverOf(local).Serve(ctx, req, script{}.callback())), c.cause)
			Equal(t, name, time.Since(start), c.want)
		})
	}
}

func TestAProviderMayForbidARetry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{resolverOf(local), Request{Tokens: 1}}
		Equal(t, "calls", r.play(script{"local": {CheckReply(503, map[string][]string{"x-should-retry": {"false"}}, nil)}}), "local")
	})
}

func TestAnAllowanceWithAKnownResetIsWaitedFor(t *testing.T) {
	onBoard(t, func(t *testing.T, r *rig, _ func(error)) {
		r.req.Configured = Only("a")
		_, err := r.serve(script{"a": {&Failure{Cause: OutOfQuota, RetryAfter: 5 * time.Hour}}}.callback())
		for _, refusal := range []*Refusal{ErrorAs[*Refusal](t, err), r.row("a").Refusal} {
			Equal(t, "remedy", fmt.Sprint(refusal.Remedy, time.Until(refusal.RetryAt)), "wait 5h0m0s")
		}
	})
}

func TestACancellationEndsThePause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(background)
		time.AfterFunc(time.Millisecond, cancel)
		req := Request{Tokens: 1, Health: func(ID) Health { return Down(Overloaded, time.Time{}) }}
		Equal(t, "error", errorOf(resolverOf(local).Serve(ctx, req, script{}.callback())), context.Canceled)
	})
}

func TestATurnReadsAKeyOnceThoughItComesBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &spyStore{states: CredentialMap{"api.key": CredentialAuthorized, "other.key": CredentialAuthorized}}
		other := with(hosted, func(d *Declaration) { d.ID, d.Credential = "other", "other.key" })
		r := &rig{resolverOf(hosted, other), Request{Tokens: 1, Consent: Granted(), Credentials: store}}
		Equal(t, "calls", r.play(script{"hosted": {Overloaded, nil}, "other": {Invalid}}), "hosted other hosted")
		Equal(t, "read", fmt.Sprint(store.read), "[api.key other.key]")
	})
}

func TestAnInnerTurnsAnswerPassesThrough(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		declined := errorOf(rigOf("inner").serve(script{"inner": {Declined}}.callback()))
		r := rigOf("a", "b")
		r.req.Timeout = time.Second
		for name, before := range map[string]time.Duration{"a failed reply": 0, "a timeout": time.Minute} {
			receipt, err := r.serve(func(ctx context.Context, _ *Call) error {
				get(ctx, 429, "")
				time.Sleep(before)
				return declined
			})
			Equal(t, "after "+name, fmt.Sprint(receipt, " ", err == declined), "a (abandoned) true")
		}
		skip := Skip(Overloaded)
		Equal(t, "and Transport keeps a Skip", Transport(skip), skip)
	})
}

func TestACauseInsideAnInnerTurnsFailureBlamesNoOuterLane(t *testing.T) {
	inner, r := errorOf(rigOf("inner").serve(script{"inner": {fmt.Errorf("wrapped: %w", Invalid)}}.callback())), rigOf("a", "b")
	Equal(t, "calls", r.play(script{"a": {inner}}), "a")
}

func TestASkipBetweenTwoFailuresMakesNoNewWitness(t *testing.T) {
	onBoard(t, func(t *testing.T, r *rig, _ func(error)) {
		r.req.Patience, r.req.Configured = 0, Only("a")
		Equal(t, "calls", r.play(script{"a": {Overloaded, Skip(Overloaded), Overloaded}}), "a a a")
		r.req.Patience = -1
		Equal(t, "more failures", r.failuresToDemote(Overloaded), 2)
	})
}

func TestALaneThatFailedAndThenWentDownShowsItsFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, down := rigOf("a", "b"), Health{}
		r.req.Patience, r.req.Health = 0, func(ID) Health { return down }
		_, err := r.serve(func(_ context.Context, c *Call) error {
			if c.Lane().ID() == "a" {
				return Unauthorized
			}
			down = Down(Unreachable, time.Time{})
			return Overloaded
		})
		refusal := ErrorAs[*Refusal](t, err)
		Equal(t, "the cause that the turn saw", fmt.Sprint(refusal.Lane, refusal.Cause), "a unauthorized")
	})
}

func TestAKnownWaitDoesNotReplaceAnotherRemedy(t *testing.T) {
	_, err := rigOf("a").serve(script{"a": {&Failure{Cause: Unauthorized, RetryAfter: time.Minute}}}.callback())
	Equal(t, "remedy", ErrorAs[*Refusal](t, err).Remedy, RemedyReplaceKey)
}

func TestALaneThatATurnSawFailIsListedAsUnhealthyAndNotAsDemoted(t *testing.T) {
	onBoard(t, func(t *testing.T, r *rig, _ func(error)) {
		r.probes(35, 0, Overloaded) // so the next turn is a probe
		r.req.Patience = 0
		receipt := Must(r.serve(script{"a": {Overloaded}, "b": {Overloaded, nil}}.callback()))
		Equal(t, "calls", called(receipt), "a b b")
		Equal(t, "skipped", summary(receipt.Attempts[2].Decision.Skipped()), "a:unhealthy")
	})
}

func TestAnEarlierGateOutranksAFailureInTheTurn(t *testing.T) {
	onBoard(t, func(t *testing.T, r *rig, _ func(error)) {
		start := time.Now()
		r.req.Patience, r.req.Constructible = 0, func(id ID) bool { return id == "b" || time.Since(start) == 0 }
		receipt := Must(r.serve(script{"a": {Unauthorized}, "b": {Overloaded, nil}}.callback()))
		Equal(t, "skipped", summary(receipt.Attempts[2].Decision.Skipped()), "a:no-client")
	})
}

func TestAnInnerTurnsSkipAfterCommitRepeatsNoOutput(t *testing.T) {
	skip, outputs := Skip(Overloaded), 0
	callback := func(_ context.Context, c *Call) error {
		c.Commit()
		outputs++
		return skip
	}
	for range 3 {
		inner, r := callback, rigOf("a", "b")
		callback = func(ctx context.Context, _ *Call) error { return errorOf(r.Serve(ctx, r.req, inner)) }
	}
	Equal(t, "error", callback(background, nil), skip)
	Equal(t, "outputs", outputs, 1)
}
