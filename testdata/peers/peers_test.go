// Package peers times laneres beside what a Go program would use instead. Every
// contender picks among the same lanes, and is checked on every iteration.
package peers

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"example.com/laneres"
	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/bulkhead"
	"github.com/failsafe-go/failsafe-go/circuitbreaker"
	"github.com/failsafe-go/failsafe-go/fallback"
	"github.com/failsafe-go/failsafe-go/retrypolicy"
	"github.com/failsafe-go/failsafe-go/timeout"
	"github.com/router-for-me/CLIProxyAPI/v7/sdk/cliproxy/auth"
	"github.com/router-for-me/CLIProxyAPI/v7/sdk/cliproxy/executor"
	"github.com/sony/gobreaker/v2"
)

// A contender is set up with lanes in order, of which the first may have failed
// and be resting. It returns a function that says which lane serves.
type contender func(ids []string, firstRests bool) func() string

var contenders = []struct {
	name  string
	setUp contender
}{
	{"laneres-Resolve", resolve},
	{"gobreaker-loop", gobreakerLoop},
	{"failsafe-breakers", failsafeBreakers},
	{"FillFirstSelector", fillFirst},
	{"two-maps", twoMaps},
	{"laneres-Serve", serve},
	{"failsafe-chain", failsafeChain},
}

func laneIDs(n int) (ids []string) {
	for i := range n {
		ids = append(ids, fmt.Sprintf("lane-%04d", i))
	}
	return ids
}

func run(b *testing.B, pick func() string, want string) {
	b.ReportAllocs()
	for b.Loop() {
		if got := pick(); got != want {
			b.Fatalf("%q served, want %q", got, want)
		}
	}
}

func BenchmarkFirstPasses(b *testing.B) {
	ids := laneIDs(8)
	for _, c := range contenders {
		b.Run(c.name, func(b *testing.B) { run(b, c.setUp(ids, false), ids[0]) })
	}
}

func BenchmarkFirstDemoted(b *testing.B) {
	ids := laneIDs(8)
	for _, c := range contenders {
		b.Run(c.name, func(b *testing.B) { run(b, c.setUp(ids, true), ids[1]) })
	}
}

func Benchmark1024Lanes(b *testing.B) {
	ids := laneIDs(1024)
	b.Run("laneres-Resolve", func(b *testing.B) { run(b, resolve(ids, false), ids[0]) })
}

// BenchmarkParallel uses as many goroutines as -cpu says.
func BenchmarkParallel(b *testing.B) {
	ids := laneIDs(8)
	for _, c := range contenders {
		b.Run(c.name, func(b *testing.B) {
			pick := c.setUp(ids, false)
			b.ResetTimer()
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					if got := pick(); got != ids[0] {
						b.Errorf("%q served, want %q", got, ids[0])
						return
					}
				}
			})
		})
	}
}

var (
	ctx     = context.Background()
	errDown = errors.New("down")
)

// lanes declares paid lanes with a key each. The Board is not empty: the last
// lane has failed on it, as some lane has in any service that has run a while.
func lanes(ids []string, firstRests bool, parallel int) (*laneres.Resolver, laneres.Request) {
	var declarations []laneres.Declaration
	keys := laneres.CredentialMap{}
	for _, id := range ids {
		key := laneres.CredentialID(id + ".key")
		keys[key] = laneres.CredentialAuthorized
		declarations = append(declarations, laneres.Declaration{
			ID: laneres.ID(id), Cost: laneres.Paid, Window: 128000, Reserve: 4000, Credential: key, Parallel: parallel,
		})
	}
	resolver, err := laneres.New(declarations...)
	if err != nil {
		panic(err)
	}
	req := laneres.Request{Role: "chat", Tokens: 2000, Consent: laneres.Granted(), Credentials: keys, Board: new(laneres.Board)}
	fail := func(id string) {
		only := req
		only.Configured = laneres.Only(laneres.ID(id))
		_, _ = resolver.Serve(ctx, only, func(context.Context, *laneres.Call) error {
			return &laneres.Failure{Cause: laneres.RateLimited, RetryAfter: time.Hour}
		})
	}
	if fail(ids[len(ids)-1]); firstRests {
		fail(ids[0])
	}
	return resolver, req
}

func resolve(ids []string, firstRests bool) func() string {
	resolver, req := lanes(ids, firstRests, 0)
	return func() string {
		decision, _ := resolver.Resolve(ctx, req)
		return string(decision.Lane().ID())
	}
}

// serve has a Timeout and a limit on calls at once, and uses its context as an
// HTTP client would. Past a demoted lane, a probe fails and the next lane serves.
func serve(ids []string, firstRests bool) func() string {
	resolver, req := lanes(ids, firstRests, 1000)
	req.Timeout = time.Minute
	return func() (served string) {
		_, _ = resolver.Serve(ctx, req, func(ctx context.Context, call *laneres.Call) error {
			_ = ctx.Done()
			if served = string(call.Lane().ID()); firstRests && served == ids[0] {
				return laneres.Overloaded
			}
			return nil
		})
		return served
	}
}

func gobreakerLoop(ids []string, firstRests bool) func() string {
	var breakers []*gobreaker.CircuitBreaker[string]
	for _, id := range ids {
		breakers = append(breakers, gobreaker.NewCircuitBreaker[string](gobreaker.Settings{Name: id, Timeout: time.Hour}))
	}
	for firstRests && breakers[0].State() != gobreaker.StateOpen {
		_, _ = breakers[0].Execute(func() (string, error) { return "", errDown })
	}
	return func() string {
		for i, breaker := range breakers {
			if id, err := breaker.Execute(func() (string, error) { return ids[i], nil }); err == nil {
				return id
			}
		}
		return ""
	}
}

func newBreakers(n int, firstRests bool) (breakers []circuitbreaker.CircuitBreaker[string]) {
	for range n {
		breakers = append(breakers, circuitbreaker.NewBuilder[string]().WithDelay(time.Hour).Build())
	}
	if firstRests {
		breakers[0].Open()
	}
	return breakers
}

func failsafeBreakers(ids []string, firstRests bool) func() string {
	breakers := newBreakers(len(ids), firstRests)
	return func() string {
		for i, breaker := range breakers {
			if breaker.TryAcquirePermit() {
				breaker.RecordSuccess()
				return ids[i]
			}
		}
		return ""
	}
}

// failsafeChain does the same job as serve. Each lane has a timeout, a bulkhead, a
// breaker, a retry that an open breaker ends at once, and a fallback to the next
// lane. The executors are built beforehand.
func failsafeChain(ids []string, firstRests bool) func() string {
	breakers := newBreakers(len(ids), firstRests)
	next := func() (string, error) { return "", errDown }
	for i := len(ids) - 1; i >= 0; i-- {
		rest := next
		lane := failsafe.With[string](
			fallback.NewWithFunc(func(failsafe.Execution[string]) (string, error) { return rest() }),
			retrypolicy.NewBuilder[string]().AbortOnErrors(circuitbreaker.ErrOpen).Build(),
			breakers[i],
			bulkhead.New[string](1000),
			timeout.New[string](time.Minute),
		)
		call := func(e failsafe.Execution[string]) (string, error) {
			_ = e.Context().Done()
			return ids[i], nil
		}
		next = func() (string, error) { return lane.GetWithExecution(call) }
	}
	return func() string {
		id, _ := next()
		return id
	}
}

func fillFirst(ids []string, firstRests bool) func() string {
	var auths []*auth.Auth
	for _, id := range ids {
		auths = append(auths, &auth.Auth{ID: id, Provider: "provider", Status: auth.StatusActive})
	}
	if firstRests {
		auths[0].Unavailable, auths[0].NextRetryAfter = true, time.Now().Add(time.Hour)
	}
	var selector auth.FillFirstSelector
	return func() string {
		picked, err := selector.Pick(ctx, "provider", "model", executor.Options{}, auths)
		if err != nil {
			return ""
		}
		return picked.ID
	}
}

// twoMaps is the floor: no consent, budget, clock, reasons or synchronization.
func twoMaps(ids []string, firstRests bool) func() string {
	hasKey, down := map[string]bool{}, map[string]bool{ids[0]: firstRests}
	for _, id := range ids {
		hasKey[id] = true
	}
	return func() string {
		for _, id := range ids {
			if hasKey[id] && !down[id] {
				return id
			}
		}
		return ""
	}
}
