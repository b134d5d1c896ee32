package main

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "example.com/laneres/docs/examples/internal/servers"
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
	program, lanes := Build(t, "fleet"), LanesFile(t, hosted.Lane("hosted", "openai"), device.Lane("device", "anthropic"))
	start := func() replica {
		addr := FreeAddr(t)
		p := Command(t, program, "-lanes", lanes, "-consent", "granted", "-addr", addr, "-valkey", valkeyAddr)
		p.Stdin = strings.NewReader(`{"hosted.key": "` + Key + `"}`)
		return replica{t, p.Launch(Listening(addr)), "http://" + addr}
	}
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
		Want(t, r.ask("Hello"), byDevice)
		Eventually(t, "the loss is logged", func() bool { return strings.Contains(r.Log(), "reachable=false") })
	}
}
