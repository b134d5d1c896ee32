package main

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"example.com/laneres"
	. "example.com/laneres/docs/examples/internal/servers"
	"github.com/redis/go-redis/v9"
)

type replica struct {
	*testing.T
	*Process
	url string
}

func (r replica) read(resp *http.Response, err error) string {
	Check(r.T, err)
	body, err := io.ReadAll(resp.Body)
	Check(r.T, err)
	Check(r.T, resp.Body.Close())
	return fmt.Sprintf("%d [%s] %s", resp.StatusCode, resp.Header.Get("Calls"), body)
}

func (r replica) ask(prompt string) string {
	return r.read(http.PostForm(r.url+"/ask", url.Values{"prompt": {prompt}}))
}

func (r replica) waitFor(lane string) {
	Eventually(r.T, "the replica names "+lane, func() bool { return strings.HasSuffix(r.read(http.Get(r.url+"/lane")), lane) })
}

// price makes a call's worst case 0.053, and its usual charge 0.041.
var price = laneres.Price{Input: 1000, Output: 1000}

// fleetOf returns a function that starts a replica. With an RPM, the hosted lane
// has a price too.
func fleetOf(t *testing.T, valkey string, hosted, device Llama, rpm string, flags ...string) func() replica {
	first := hosted.Lane("hosted", "openai")
	if first.Cost, first.Quality = laneres.Free, 1; rpm != "" {
		first.Cost, first.Price, first.Meta["fleet_rpm"] = laneres.Paid, price, rpm
	}
	program, lanes := Build(t, "fleet"), LanesFile(t, first, device.Lane("device", "anthropic"))
	return func() replica {
		addr := FreeAddr(t)
		p := Command(t, program, append([]string{"-lanes", lanes, "-consent", "granted", "-addr", addr, "-valkey", valkey}, flags...)...)
		p.Stdin = strings.NewReader(`{"hosted.key": "` + Key + `"}`)
		return replica{t, p.Launch(Listening(addr)), "http://" + addr}
	}
}

func TestReplicasShareRateLimitsAndOutliveValkey(t *testing.T) {
	hosted, device, valkeyAddr := Llama{Addr: FreeAddr(t), Window: 4096, Key: Key}, Llama{Addr: FreeAddr(t), Window: 1024}, FreeAddr(t)
	valkey := Valkey(t, valkeyAddr)
	hosted.Start(t)
	device.Start(t)
	var limitNext atomic.Bool // llama-server has no rate limit of its own
	hosted.Addr = Proxy(t, hosted.Addr, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if limitNext.Swap(false) {
			w.Header().Set("Retry-After", "4")
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		server.ServeHTTP(w, r)
	})
	start := fleetOf(t, valkeyAddr, hosted, device, "")
	one, other := start(), start()
	const byHosted, byDevice = "200 [hosted (succeeded)]", "200 [device (succeeded)]"
	const failedOver = "200 [hosted (failed: rate-limited), device (succeeded)]"
	Want(t, other.ask("Hello"), byHosted)

	limitNext.Store(true)
	Want(t, one.ask("Hello"), failedOver)
	other.waitFor("device")
	Want(t, other.ask("Hello"), byDevice)
	Want(t, other.ask(strings.Repeat("a", 2000)), byHosted) // no other lane can do it

	valkey.Freeze()
	began := time.Now()
	for time.Since(began) < time.Second {
		Want(t, one.ask("Hello")+other.ask("Hello"), byDevice)
	}
	valkey.Kill()
	for _, r := range []replica{one, other} {
		r.waitFor("hosted")
		Want(t, r.ask("Hello"), byHosted)
		limitNext.Store(true)
		Want(t, r.ask("Hello"), failedOver)
		Eventually(t, "the loss is logged", func() bool { return strings.Contains(r.Log(), "reachable=false") })
	}
}

func TestThreeReplicasKeepOneCapAndOneLimitThoughOneIsKilled(t *testing.T) {
	for name, c := range map[string]struct {
		rpm, limit  string
		least, most int32 // calls to the hosted lane
	}{"the cap binds": {"1000", "3", 55, 73}, "the limit binds": {"40", "100", 35, 40}} {
		t.Run(name, func(t *testing.T) {
			hosted, device, valkeyAddr := Llama{Addr: FreeAddr(t), Window: 4096, Key: Key}, Llama{Addr: FreeAddr(t), Window: 1024}, FreeAddr(t)
			valkey := Valkey(t, valkeyAddr)
			hosted.Start(t)
			device.Start(t)
			var calls atomic.Int32
			var replicas []replica
			var victim atomic.Pointer[Process]
			hosted.Addr = Proxy(t, hosted.Addr, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
				if calls.Add(1) == 20 {
					_ = victim.Load().Process.Kill()
				}
				server.ServeHTTP(w, r)
			})
			start := fleetOf(t, valkeyAddr, hosted, device, c.rpm, "-cap", c.limit, "-turn", "10s")
			replicas = append(replicas, start(), start(), start())
			victim.Store(replicas[0].Process)
			var wg sync.WaitGroup
			for client := range 15 {
				wg.Go(func() {
					for range 20 {
						if answer := Fetch(http.MethodPost, replicas[client%3].url+"/ask?prompt=Hello", "", ""); client%3 > 0 {
							Want(t, answer, "200 ")
						}
					}
				})
			}
			wg.Wait()

			db := redis.NewClient(&redis.Options{Addr: valkeyAddr})
			w := wallet{db: db, name: "laneres"}
			var left float64
			Eventually(t, "the killed replica's holds have expired", func() bool {
				left, _ = w.Left(t.Context())
				return db.HGet(t.Context(), w.keys()[0], "held").Val() == "0"
			})
			limit, _ := strconv.ParseFloat(c.limit, 64)
			t.Logf("%d calls to the hosted lane; spent %.3f of %v", calls.Load(), -left, limit)
			if n := calls.Load(); n < c.least || n > c.most || -left > limit || -left < price.Of(25*int(n), 16*int(n))-1e-6 {
				t.Error("that is outside the cap or the limit, or under the provider's bill")
			}

			valkey.Kill()
			Want(t, replicas[1].ask("Hello"), "200 [device (succeeded)]")
			Want(t, replicas[1].ask(strings.Repeat("a", 2000)), "503 [] laneres: lane hosted has a price, and the wallet failed")
		})
	}
}

func TestAnExpiredHoldIsSpentOnce(t *testing.T) {
	addr := FreeAddr(t)
	Valkey(t, addr)
	w := wallet{redis.NewClient(&redis.Options{Addr: addr}), "test", 500_000, time.Second}
	left := func() string {
		left, err := w.Left(t.Context())
		Check(t, err)
		return fmt.Sprintf("%.2f", left)
	}
	settle, err := w.Hold(t.Context(), 300_000)
	Check(t, err)
	_, busy := w.Hold(t.Context(), 300_000)
	_, over := w.Hold(t.Context(), 500_001)
	Want(t, fmt.Sprint(busy, over, left()), "busy over-cap500000.00")
	Eventually(t, "the hold has expired", func() bool { return left() == "200000.00" })
	settle(300_000.25)
	Want(t, left(), "199999.75")
	settle, err = w.Hold(t.Context(), 0)
	Check(t, err)
	settle(0)
	Want(t, left(), "199999.75")
}
