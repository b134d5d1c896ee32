package laneres_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	. "example.com/laneres"
	. "example.com/laneres/internal/testkit"
)

// Each test here is a way in which a router has been reported to go wrong.

func hang(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

func (r *rig) wantNoBlame(t *testing.T) {
	t.Helper()
	for _, row := range Must(r.Explain(background, r.req)).Rows {
		if row.LastFailure != 0 || row.Refusal != nil {
			t.Errorf("lane %s is blamed: %v, %v", row.Lane, row.LastFailure, row.Refusal)
		}
	}
}

// start begins a turn whose calls to lane "a" wait to be given their answer.
// errCommit makes the call Commit and go on waiting.
func (r *rig) start() (answer func(error)) {
	answers, req := make(chan error), r.req
	go func() {
		_, _ = r.Serve(background, req, func(_ context.Context, c *Call) error {
			for c.Lane().ID() == "a" {
				if err := <-answers; !errors.Is(err, errCommit) {
					return err
				}
				c.Commit()
			}
			return nil
		})
	}()
	synctest.Wait()
	return func(err error) {
		answers <- err
		synctest.Wait()
	}
}

var errCommit = errors.New("commit")

func TestAFallbackGetsItsOwnLimits(t *testing.T) {
	var limits []string
	Must(resolverOf(hosted, local).Serve(background, authorized(), func(_ context.Context, c *Call) error {
		limits = append(limits, fmt.Sprint(c.Lane(), " ", c.Budget().Window(), c.Decision().Budget().Reserve()))
		return map[ID]error{"hosted": Overloaded}[c.Lane().ID()]
	}))
	Equal(t, "limits", strings.Join(limits, ", "), "hosted 30000 4000, local 4096 1100")
}

func TestALaneTooSmallIsSteppedOver(t *testing.T) {
	lanes := plainLanes("a", "small", "c")
	lanes[1].Window = 1999
	receipt := Must(resolverOf(lanes...).Serve(background, Request{Tokens: 1000}, script{"a": {Unreachable}}.callback()))
	Equal(t, "calls", called(receipt), "a c")
	Equal(t, "skipped", summary(receipt.Attempts[1].Decision.Skipped()), "a:unhealthy small:does-not-fit")
}

func TestConstraintsHoldOnEveryHop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lane := func(id ID, base Declaration, features ...Feature) Declaration {
			return with(base, func(d *Declaration) { d.ID, d.Features = id, features })
		}
		r := resolverOf(lane("first", hosted, "tools", "eu"), lane("no-tools", hosted, "eu"), lane("us", hosted, "tools"),
			lane("over-cap", hosted, "tools", "eu"), lane("device", local, "tools", "eu"))
		req, spent := authorized(), 0
		req.Needs = []Feature{"tools", "eu"}
		req.Policy = func(_ context.Context, l Lane) error {
			if l.Cost() == Paid && spent > 0 {
				return errOwn
			}
			return nil
		}
		fail := func(context.Context, *Call) error {
			spent++
			return Overloaded
		}
		receipt, _ := r.Serve(background, req, fail)
		Equal(t, "calls, retries included", called(receipt), "first device device device")
		Equal(t, "skipped", summary(receipt.Attempts[1].Decision.Skipped()),
			"first:unhealthy no-tools:missing-feature us:missing-feature over-cap:against-policy")

		store := &spyStore{states: CredentialMap{"api.key": CredentialAuthorized}}
		receipt, err := r.Serve(background, Request{Tokens: 1, Consent: LocalOnly(), Credentials: store, Prefer: []ID{"first"}}, fail)
		Equal(t, "calls under local-only", called(receipt), "device device device")
		Equal(t, "keys touched", len(store.read)+len(store.looked), 0)
		wantIs(t, err, Overloaded)
	})
}

func TestTheRequestsOwnFaultsBlameNoLane(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		nested := errorOf(rigOf("inner").serve(script{"inner": {limited(time.Hour)}}.callback()))
		for err, outcome := range map[error]Outcome{
			&Failure{Cause: Declined, RetryAfter: time.Hour}: Failed,
			errOwn: Abandoned, nested: Abandoned, fmt.Errorf("tool: %w", nested): Abandoned, context.DeadlineExceeded: Abandoned,
		} {
			r := rigOf("a", "b")
			for range 5 {
				receipt, got := r.serve(script{"a": {err}}.callback())
				Equal(t, "unchanged, or a copy", got == err || outcome == Failed && errors.Is(got, err), true)
				Equal(t, "calls", called(receipt), "a")
				Equal(t, "outcome", receipt.Attempts[0].Outcome, outcome)
				time.Sleep(time.Second)
			}
			r.wantNoBlame(t)
		}
		Equal(t, "a cause beside a refusal", rigOf("a", "b").play(script{"a": {errors.Join(nested, Overloaded)}}), "a b")
	})
}

// A lateContext's deadline has passed, but its timer has not fired yet.
type lateContext struct{ context.Context }

func (lateContext) Deadline() (time.Time, bool) { return time.Now(), true }

func TestAClientThatLeavesBlamesNoLane(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rigOf("a", "b")
		r.req.Timeout = time.Second
		check := func(ctx context.Context, want error, callback func(context.Context, *Call) error) {
			receipt, err := r.Serve(ctx, r.req, callback)
			Equal(t, "error", err, want)
			Equal(t, "receipt", receipt.String(), "a (abandoned)")
			r.wantNoBlame(t)
		}
		ctx, cancel := context.WithTimeout(background, time.Millisecond)
		defer cancel()
		check(ctx, context.DeadlineExceeded, func(ctx context.Context, _ *Call) error { return Transport(hang(ctx)) })
		check(lateContext{background}, context.DeadlineExceeded, func(context.Context, *Call) error { return TooSlow })
		ctx, leave := context.WithCancel(background)
		check(ctx, context.Canceled, func(context.Context, *Call) error {
			leave()
			return limited(time.Hour)
		})
	})
}

func TestABlipBlacksOutNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rigOf("a", "b")
		r.req.Patience = 0
		Equal(t, "a 500 everywhere", r.play(script{"a": {Overloaded}, "b": {Overloaded}}), "a b a b a b")
		Equal(t, "demoted", r.row("a").Refusal == nil && r.row("b").Refusal == nil, true)

		sole := rigOf("a")
		sole.play(script{"a": {limited(time.Hour)}})
		receipt := Must(sole.serve(script{}.callback()))
		Equal(t, "last resort", receipt.Attempts[0].Decision.LastResort(), true)
		sole.wantNoBlame(t)
	})
}

func TestRetryAfterIsKeptToTheSecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rigOf("a", "b")
		Equal(t, "calls", r.play(script{"a": {limited(30 * time.Second)}}), "a b")
		time.Sleep(29 * time.Second)
		Equal(t, "name at 29 s", r.name(), "b")
		Equal(t, "calls at 29 s", r.play(script{}), "b")
		wantError(t, r.row("a").Refusal, "is rate limited and was moved behind the other lanes (for 1s)")
		Equal(t, "RetryAt", time.Until(r.row("a").Refusal.RetryAt), time.Second)
		time.Sleep(time.Second)
		Equal(t, "name at 30 s", r.name(), "a")
		Equal(t, "calls at 30 s", r.play(script{}), "a")
	})
}

func TestOneTurnInNineProbesAtOnce(t *testing.T) {
	onBoard(t, func(t *testing.T, r *rig, fail func(error)) {
		fail(limited(time.Second))
		time.Sleep(time.Second)
		ctx, cancel := context.WithCancel(background)
		var probes atomic.Int32
		for range 90 {
			go func() {
				_, _ = r.Serve(ctx, r.req, func(ctx context.Context, c *Call) error {
					if c.Lane().ID() != "a" {
						return nil
					}
					probes.Add(1)
					return hang(ctx)
				})
			}()
		}
		synctest.Wait()
		Equal(t, "probes", probes.Load(), 10)
		cancel()
		synctest.Wait()

		func() {
			defer func() { Equal(t, "panic", recover(), any(errOwn)) }()
			_, _ = r.serve(func(context.Context, *Call) error { panic(errOwn) })
		}()
		Equal(t, "the next probe", r.probes(9, 0, nil), "[9]")
		r.wantNoBlame(t)
	})
}

func TestALockoutIsCappedAndCanBeReset(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, lockout := rigOf("a", "b"), script{"a": {limited(10 * time.Hour)}}
		r.play(lockout)
		Equal(t, "wait", time.Until(r.row("a").Refusal.RetryAt), time.Hour)
		time.Sleep(time.Hour)
		Equal(t, "calls after an hour", r.play(lockout), "a b")
		r.req.Board.Reset("a")
		r.wantNoBlame(t)
	})
}

func TestTwoAnswersAreNeverSpliced(t *testing.T) {
	for _, failure := range []error{Unreachable, overflow(40000, 32000)} {
		r := rigOf("silent", "half", "never")
		receipt, err := r.serve(func(_ context.Context, c *Call) error {
			if c.Lane().ID() == "silent" {
				return Unreachable
			}
			c.Commit()
			return errors.Join(c.Spend(30000), failure)
		})
		wantIs(t, err, failure)
		Equal(t, "calls", called(receipt), "silent half")
		Equal(t, "outcome", receipt.Attempts[1].Outcome, Interrupted)
		Equal(t, "recorded", r.row("half").LastFailure, ErrorAs[*Failure](t, err).Cause)
		served, _ := receipt.Served()
		Equal(t, "served", served.Lane().ID(), "half")
	}
}

func TestHangsAndStallsEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, start := rigOf("hangs", "stalls"), time.Now()
		r.req.Timeout, r.req.Idle = 10*time.Second, 3*time.Second
		receipt, err := r.serve(func(ctx context.Context, c *Call) error {
			for i := 0; i < 10 && c.Lane().ID() == "stalls"; i++ {
				time.Sleep(2 * time.Second)
				c.Commit()
			}
			defer func() { Equal(t, "cause", context.Cause(ctx), error(TooSlow)) }()
			return hang(ctx)
		})
		Equal(t, "receipt", receipt.String(), "hangs (failed: too-slow), stalls (interrupted: too-slow)")
		Equal(t, "time", time.Since(start), (10+20+3)*time.Second)
		Equal(t, "passes for the client's leaving", errors.Is(err, context.Canceled), false)
		for _, id := range []ID{"hangs", "stalls"} {
			r.req.Prefer = []ID{id}
			Equal(t, "payload", Must(r.Resolve(background, r.req)).Budget().Payload(), 31000)
		}
	})
}

func TestEndlessFailuresEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rigOf(numbered(1024)...)
		r.req.Patience, r.req.Prefer = time.Hour, slices.Repeat([]ID{"lane-5", "lane-5", "lane-2"}, 1000)
		fail := func(context.Context, *Call) error { return Overloaded }
		receipt, err := r.serve(fail)
		Equal(t, "calls", called(Receipt{Attempts: receipt.Attempts[:8]}), "lane-5 lane-2 lane-0 lane-1 lane-3 lane-4 lane-6 lane-7")
		Equal(t, "others", len(ErrorAs[*Refusal](t, err).Others), 63)
		wantError(t, err, "is overloaded, and the turn has run out of attempts (MaxAttempts is 64); wait")

		r.req.MaxAttempts = 1 << 20
		receipt, err = r.serve(fail)
		Equal(t, "calls", len(receipt.Attempts), 3*1024)
		Equal(t, "error", err.Error(), "laneres: lane lane-5 is overloaded; wait and try again")
		Equal(t, "its JSON is linear", len(JSONOf(receipt)) < 1<<21, true)
		Equal(t, "receipt is short", strings.HasSuffix(receipt.String(), ", and 3064 more"), true)
	})
}

func TestALateSuccessKeepsANewerWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rigOf("a", "b")
		early := r.start()
		r.play(script{"a": {limited(time.Minute)}})
		early(errCommit)
		early(nil)
		Equal(t, "wait", time.Until(r.row("a").Refusal.RetryAt), time.Minute)
	})
}

func TestAnOverflowKeepsPartsLocalAndMovesWholeWork(t *testing.T) {
	for tokens, want := range map[int]string{200: "local 2996, local 1024", 2500: "local 2500, hosted 2500"} {
		req := authorized()
		req.Work, req.Tokens = Bounded, tokens
		receipt := Must(resolverOf(hosted, local).Serve(background, req, func(_ context.Context, c *Call) error {
			size := tokens
			if tokens == 200 { // the work can be cut, so it fills the budget
				size = c.Budget().Payload()
			}
			if err := c.Spend(size); err != nil || !c.Lane().Local() || size+c.Budget().Reserve() <= 2048 {
				return err
			}
			return overflow(size, 2048)
		}))
		var calls []string
		for _, a := range receipt.Attempts {
			calls = append(calls, fmt.Sprint(a.Decision.Lane(), " ", a.Sent))
		}
		Equal(t, "calls", strings.Join(calls, ", "), want)
	}
}

// These are the regressions that docs/INCIDENTS.md names.

func TestIncident1PromptSizedForAnotherLane(t *testing.T) {
	r, req := resolverOf(local, hosted), authorized()
	sizedFor := Must(r.Resolve(background, req)).Budget()
	Equal(t, "hosted admits it", sizedFor.Admit("hosted", 25025), nil)
	wantError(t, sizedFor.Admit("local", 25025), "is for lane hosted")

	req.Credentials = nil
	wantIs(t, Must(r.Resolve(background, req)).Budget().Admit("local", 25025), TooLarge)
	req.Tokens = 25025
	_, err := r.Resolve(background, req)
	Equal(t, "others", summary(ErrorAs[*Refusal](t, err).Others), "local:does-not-fit")
}

func TestIncident2PresenceTakenForAuthorization(t *testing.T) {
	r, req := resolverOf(local, hosted), authorized()
	req.Credentials = CredentialMap{"api.key": CredentialUnverified}
	Equal(t, "skipped", summary(Must(r.Resolve(background, req)).Skipped()), "hosted:key-unverified")

	req = authorized()
	req.Constructible = Only("local")
	Equal(t, "skipped", summary(Must(r.Resolve(background, req)).Skipped()), "hosted:no-client")
	Equal(t, "status", Must(r.Name(background, req)).ID(), "local")
}

func TestIncident3GreetingRaisedAPrompt(t *testing.T) {
	r, req := resolverOf(local, hosted), authorized()
	store := &spyStore{states: CredentialMap{"api.key": CredentialUnverified}}
	req.Credentials = store
	Equal(t, "name", Must(r.Name(background, req)).ID(), "hosted")
	Equal(t, "report", Must(r.Explain(background, req)).Lane.ID(), "hosted")
	Equal(t, "keys looked at", len(store.looked), 2)
	Equal(t, "keys read", len(store.read), 0)
}

func TestIncident4TimeoutsShrankAWindow(t *testing.T) {
	d := Must(resolverOf(hosted).Resolve(background, authorized()))
	for _, err := range []error{context.DeadlineExceeded, TooSlow, &Failure{Cause: TooSlow, Input: 25000, Window: 21929}} {
		same, narrowed := d.Narrow(err, 25000)
		Equal(t, "narrowed", narrowed, false)
		Equal(t, "budget", same.Budget(), d.Budget())
	}
}

func TestIncident4ThroughServe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{resolverOf(hosted), authorized()}
		r.req.Board, r.req.Timeout = new(Board), time.Second
		for range 10 {
			_, err := r.serve(func(ctx context.Context, c *Call) error {
				Equal(t, "payload", c.Budget().Payload(), 26000)
				<-ctx.Done()
				return overflow(25000, 14627) // even with figures, it was a timeout
			})
			wantIs(t, err, TooSlow)
		}
		Equal(t, "stated window", r.row("hosted").StatedWindow, 0)
	})
}

func TestIncident5LimitRecordedAgainstAnotherLane(t *testing.T) {
	r := resolverOf(local, hosted)
	narrowed, _ := Must(r.Resolve(background, Request{})).Narrow(overflow(2900, 2048), 2900)
	Equal(t, "local window", narrowed.Budget().Window(), 2048)
	wantError(t, narrowed.Budget().Admit("hosted", 1), "is for lane local")
	Equal(t, "hosted payload", Must(r.Resolve(background, authorized())).Budget().Payload(), 26000)
}

func TestIncident5ThroughServe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{resolverOf(local, hosted), authorized()}
		r.req.Board, r.req.Work = new(Board), Bounded
		receipt := Must(r.serve(script{"local": {overflow(1000, 512)}}.callback()))
		Equal(t, "calls", called(receipt), "local hosted")
		Equal(t, "hosted payload", receipt.Attempts[1].Decision.Budget().Payload(), 26000)
		Equal(t, "local's stated window", r.row("local").StatedWindow, 512)
		Equal(t, "hosted's stated window", r.row("hosted").StatedWindow, 0)
	})
}

func TestIncident6SigningInMeantSpending(t *testing.T) {
	store := &spyStore{states: CredentialMap{"api.key": CredentialAuthorized}}
	d := Must(resolverOf(local, hosted).Resolve(background, Request{Credentials: store, Prefer: []ID{"hosted"}}))
	Equal(t, "skipped", summary(d.Skipped()), "hosted:no-consent")
	Equal(t, "questions to the store", len(store.read)+len(store.looked), 0)
}

func TestIncident7KeyOutOfQuota(t *testing.T) {
	r, req := resolverOf(local, hosted), authorized()
	req.Work = Bounded
	Equal(t, "bounded work", Must(r.Resolve(background, req)).Lane().ID(), "local")

	req.Work, req.Health = Open, healthOf(map[ID]Health{"hosted": Down(OutOfQuota, time.Time{})})
	d := Must(r.Resolve(background, req))
	Equal(t, "remedy", d.Skipped()[0].Remedy, RemedyAddCredit)
	Equal(t, "status", Must(r.Name(background, req)), d.Lane())
}

func TestIncident7ThroughServe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{resolverOf(local, hosted), authorized()}
		r.req.Board = new(Board)
		broke := script{"hosted": {OutOfQuota}}
		Equal(t, "first passage", r.play(broke), "hosted local")
		probes := 0
		for range 50 {
			time.Sleep(time.Second)
			Equal(t, "status", r.name(), "local")
			calls := r.play(broke)
			Equal(t, "a later passage ends on the local lane", strings.HasSuffix(calls, "local"), true)
			probes += strings.Count(calls, "hosted")
		}
		Equal(t, "probes", probes, 6)
	})
}

func TestIncident8KeyInAReadableFile(t *testing.T) {
	key := MadeUpKey("sk-proj-", 164)
	found := FindPlaintext("config.json", []byte(`{"apiKey": "`+key+`"}`))
	if len(found) != 1 || found[0] != (Exposure{Source: "config.json", Name: "apiKey", Line: 1, Offset: 12, Length: 164}) {
		t.Errorf("found %v", found)
	}
	_, err := New(with(hosted, func(d *Declaration) { d.Credential = CredentialID(key) }))
	wantError(t, err, "credential", "looks like a key")
	wantNoKey(t, err.Error(), key)
}
