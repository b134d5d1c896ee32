package laneres_test

import (
	"context"
	"encoding/json"
	"fmt"
	"runtime"
	"testing"
	"time"

	. "example.com/laneres"
	. "example.com/laneres/internal/testkit"
)

// service returns n paid lanes with a key each, and a request that the first
// serves, unless some have been made to rest.
func service(n, weight, resting int) *rig {
	lanes, keys := plainLanes(numbered(n)...), CredentialMap{}
	for i := range lanes {
		d := &lanes[i]
		d.Cost, d.Weight, d.Credential = Paid, weight*(1+i%3), CredentialID(d.ID)
		d.Features, d.Meta = []Feature{"tools", "eu"}, map[string]string{"model": "some-model-2030", "url": "https://h.example/v1"}
		keys[d.Credential] = CredentialAuthorized
	}
	r := &rig{resolverOf(lanes...), Request{Tokens: 1000, Consent: Granted(), Credentials: keys, Board: new(Board), Patience: -1}}
	if r.req.MaxAttempts = resting; resting > 0 {
		_, _ = r.serve(func(context.Context, *Call) error { return limited(time.Hour) })
	}
	r.req.MaxAttempts = n
	return r
}

func (r *rig) resolve() { Must(r.Resolve(background, r.req)) }

func (r *rig) succeed() {
	Must(r.serve(func(_ context.Context, c *Call) error {
		c.Commit()
		return c.Spend(1000)
	}))
}

// BenchmarkLanes times each operation at the usual size, at ten times that, and
// up to the limit.
func BenchmarkLanes(b *testing.B) {
	for _, op := range []struct {
		name  string
		setUp func(n int) func()
	}{
		{"New", func(n int) func() {
			lanes := weighted(n)
			return func() { Must(New(lanes...)) }
		}},
		{"Parse", func(n int) func() {
			file := Must(json.MarshalIndent(weighted(n), "", "  "))
			return func() { Must(Parse(file)) }
		}},
		{"Resolve", func(n int) func() { return service(n, 0, 0).resolve }},
		{"Name", func(n int) func() {
			r := service(n, 0, 0)
			return func() { Must(r.Name(background, r.req)) }
		}},
		{"Serve", func(n int) func() { return service(n, 0, 0).succeed }},
		{"Weights", func(n int) func() {
			r := service(n, 1, 0)
			r.req.Affinity = "user-42"
			return r.resolve
		}},
		{"PreferAllAndRefuse", func(n int) func() {
			r := service(n, 0, 0)
			r.req.Prefer, r.req.Consent = numbered(n), Consent{}
			return func() { wantIs(b, errorOf(r.Resolve(background, r.req)), NoConsent) }
		}},
		{"RefuseAll", func(n int) func() {
			r := service(n, 0, 0)
			r.req.Credentials = nil
			return func() { wantIs(b, errorOf(r.Resolve(background, r.req)), KeyMissing) }
		}},
		{"ServeAllFail", func(n int) func() {
			r := service(n, 0, 0)
			return func() {
				r.req.Board = new(Board)
				wantIs(b, errorOf(r.serve(func(context.Context, *Call) error { return RateLimited })), RateLimited)
			}
		}},
		{"Explain", func(n int) func() {
			r := service(n, 1, n/2)
			r.req.Affinity = "user-42"
			return func() { Must(r.Explain(background, r.req)) }
		}},
		{"ReportTable", func(n int) func() {
			r := service(n, 0, n/2)
			report := Must(r.Explain(background, r.req))
			return func() { _ = report.String() }
		}},
		{"ReportJSON", func(n int) func() {
			r := service(n, 0, n/2)
			report := Must(r.Explain(background, r.req))
			return func() { Must(json.Marshal(report)) }
		}},
	} {
		for _, n := range []int{8, 80, 1024, 16384} {
			b.Run(fmt.Sprint(op.name, "/", n), func(b *testing.B) { Repeat(b, 0, op.setUp(n)) })
		}
	}
}

// BenchmarkLoad times a turn, or a Status, as some other part of the load grows.
func BenchmarkLoad(b *testing.B) {
	// on returns eight lanes, each with the same change.
	on := func(change func(*Declaration)) *rig {
		r := rigOf(numbered(8)...)
		lanes := plainLanes(numbered(8)...)
		for i := range lanes {
			change(&lanes[i])
		}
		r.Resolver, r.req.Tokens = resolverOf(lanes...), 1000
		return r
	}
	tenants := func(n int) (r *rig, next func()) {
		r, name, i := on(func(*Declaration) {}), "", 0
		r.req.Account = func(Lane) string { return name }
		next = func() {
			name, i = fmt.Sprint("tenant-", i%n), i+1
			r.succeed()
		}
		for range n {
			next()
		}
		return r, next
	}
	b.Run("Limits", func(b *testing.B) {
		Repeat(b, 0, on(func(d *Declaration) { d.RPM, d.TPM, d.Parallel = 1<<30, 1<<30, 100 }).succeedWith(Usage{Input: 1}))
	})
	b.Run("Weights", func(b *testing.B) { Repeat(b, 0, on(func(d *Declaration) { d.Weight = 1 }).succeed) })
	b.Run("Wallet", func(b *testing.B) {
		r := on(func(d *Declaration) { d.Price = Price{Input: 1, Output: 2} })
		r.req.Wallet = NewCap(1e12)
		Repeat(b, 0, r.succeed)
	})
	for _, n := range []int{1000, 10_000} {
		b.Run(fmt.Sprint("Accounts/", n), func(b *testing.B) {
			_, next := tenants(n)
			Repeat(b, 0, next)
		})
		b.Run(fmt.Sprint("Status/", n), func(b *testing.B) {
			r, _ := tenants(n)
			Repeat(b, 0, func() { _ = r.req.Board.Status()[n-1] })
		})
		b.Run(fmt.Sprint("FullQueue/", n), func(b *testing.B) {
			r := on(func(d *Declaration) { d.Parallel = 1 })
			r.req.Patience = time.Minute
			crowd(b, n, func() {
				Must(r.serve(func(context.Context, *Call) error {
					runtime.Gosched() // so that the others find the lane busy
					return nil
				}))
			})
		})
	}
	for _, n := range []int{64, 640} {
		b.Run(fmt.Sprint("Goroutines/", n), func(b *testing.B) { crowd(b, n, service(8, 0, 0).succeed) })
	}
}

func (r *rig) succeedWith(u Usage) func() {
	return func() {
		Must(r.serve(func(_ context.Context, c *Call) error {
			c.Used(u)
			return nil
		}))
	}
}

// crowd times a function that about n goroutines call at once.
func crowd(b *testing.B, n int, run func()) {
	b.ReportAllocs()
	b.SetParallelism(n / runtime.GOMAXPROCS(0))
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			run()
		}
	})
}
