package main

import (
	"cmp"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"example.com/laneres"
	. "example.com/laneres/docs/examples/internal/servers"
	"example.com/laneres/docs/examples/provider"
)

// A bench is the service over two llama-servers, one behind each SDK. The backup
// is running; each test starts the primary as it sees fit.
type bench struct {
	*testing.T
	primary  Llama
	lane     laneres.Declaration // the primary's
	backup   laneres.Declaration
	timeout  time.Duration
	url, log string
}

func withEachSDK(t *testing.T, test func(*bench)) {
	for api, other := range map[string]string{"openai": "anthropic", "anthropic": "openai"} {
		t.Run(api, func(t *testing.T) {
			primary, backup := Llama{Addr: FreeAddr(t), Window: 32768, Key: Key}, Llama{Addr: FreeAddr(t), Window: 2048}
			backup.Start(t)
			test(&bench{T: t, primary: primary, lane: primary.Lane("primary", api), backup: backup.Lane("backup", other)})
		})
	}
}

func (b *bench) serve() {
	lanes, keys, err := provider.Load(LanesFile(b.T, b.lane, b.backup), File(b.T, `{"primary.key": "`+Key+`"}`, 0o600))
	Check(b.T, err)
	log, err := os.Create(filepath.Join(b.TempDir(), "log"))
	Check(b.T, err)
	req := laneres.Request{Consent: laneres.Granted(), Credentials: keys.States(), Board: new(laneres.Board), Timeout: cmp.Or(b.timeout, time.Minute), Idle: cmp.Or(b.timeout, time.Minute)}
	server := httptest.NewServer(chat(lanes, keys, req, slog.New(slog.NewTextHandler(log, nil))))
	b.url, b.log = server.URL, log.Name()
	b.Cleanup(func() {
		if server.Close(); strings.Contains(b.logged(), Key) || log.Close() != nil {
			b.Error("the key is in the log")
		}
	})
}

func (b *bench) logged() string {
	text, err := os.ReadFile(b.log)
	Check(b.T, err)
	return string(text)
}

// chat sums a turn up, as "200 primary: 16 letters", with " (cut off)" if it was.
// It calls begun, if that is not nil, when the answer begins.
func (b *bench) chat(prompt string, begun func()) string {
	resp, err := http.Post(b.url+"/chat", "text/plain", strings.NewReader(prompt))
	if err != nil {
		return err.Error()
	}
	defer func() { _ = resp.Body.Close() }()
	if begun != nil {
		begun()
	}
	body, err := io.ReadAll(resp.Body)
	switch {
	case resp.StatusCode != http.StatusOK:
		return fmt.Sprintf("%d [%s] %s", resp.StatusCode, resp.Header.Get("Retry-After"), body)
	case err != nil:
		return "200 " + resp.Header.Get("Lane") + " (cut off)"
	}
	return fmt.Sprintf("200 %s: %d letters", resp.Header.Get("Lane"), len(body))
}

func (b *bench) wantChat(want, calls string) {
	b.Helper()
	Want(b.T, b.chat("Hello", nil), want)
	Want(b.T, b.logged(), calls)
}

func (b *bench) status() string {
	return Fetch(http.MethodGet, b.url+"/status", "", "")
}

func TestAWrongKey(t *testing.T) {
	withEachSDK(t, func(b *bench) {
		b.primary.Key = "another-key"
		b.primary.Start(b.T)
		b.serve()
		b.wantChat("200 backup: 16 letters", "primary (failed: unauthorized), backup (succeeded)")
		Want(b.T, b.status(), "unauthorized; remedy: replace-key\n> backup")
	})
}

func TestAServerStillLoading(t *testing.T) {
	withEachSDK(t, func(b *bench) {
		b.primary.Model = filepath.Join(b.TempDir(), "never-ready.gguf")
		Check(b.T, syscall.Mkfifo(b.primary.Model, 0o600))
		b.primary.Start(b.T)
		b.serve()
		b.wantChat("200 backup: 16 letters", "primary (failed: overloaded), backup (succeeded)")
	})
}

func TestAMisdeclaredWindow(t *testing.T) {
	withEachSDK(t, func(b *bench) {
		b.primary.Window = 512
		b.primary.Start(b.T)
		b.serve()
		Want(b.T, b.chat(strings.Repeat("a", 1000), nil), "200 backup: 16 letters")
		Want(b.T, b.status(), "stated window: 512")
		b.wantChat("200 primary: 16 letters", "primary (failed: too-large), backup (succeeded)")
		Want(b.T, b.chat(strings.Repeat("a", 3000), nil), "413 [] laneres: lane primary cannot hold")
	})
}

func TestAKillBeforeAStreamAndARestart(t *testing.T) {
	withEachSDK(t, func(b *bench) {
		primary := b.primary.Start(b.T)
		b.serve()
		b.wantChat("200 primary: 16 letters", "primary (succeeded)")
		primary.Kill()
		Eventually(b.T, "the primary is demoted", func() bool {
			b.wantChat("200 backup: 16 letters", "primary (failed: unreachable), backup (succeeded)")
			return strings.Contains(b.status(), "> backup")
		})
		b.primary.Start(b.T)
		Eventually(b.T, "the primary is back", func() bool { return b.chat("Hello", nil) == "200 primary: 16 letters" })
		Want(b.T, b.status(), "> primary")
	})
}

func TestAKillDuringAStream(t *testing.T) {
	withEachSDK(t, func(b *bench) {
		primary := b.primary.Start(b.T)
		b.lane.Reserve = 30000
		b.serve()
		Want(b.T, b.chat("Hello", primary.Kill), "200 primary (cut off)")
		Want(b.T, b.logged(), `calls="primary (interrupted: unreachable)"`)
	})
}

func TestAStalledStream(t *testing.T) {
	withEachSDK(t, func(b *bench) {
		primary := b.primary.Start(b.T)
		b.lane.Reserve, b.timeout = 30000, 3*time.Second
		b.serve()
		Want(b.T, b.chat("Hello", primary.Freeze), "200 primary (cut off)")
		Want(b.T, b.logged(), `calls="primary (interrupted: too-slow)"`)
		b.wantChat("200 backup: 16 letters", "primary (failed: too-slow), backup (succeeded)")
	})
}

func TestAStreamThatEndsBadly(t *testing.T) {
	withEachSDK(t, func(b *bench) {
		b.primary.Start(b.T)
		var events atomic.Int32
		var ending atomic.Pointer[string]
		front := Proxy(b.T, b.primary.Addr, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			whole := httptest.NewRecorder()
			server.ServeHTTP(whole, r)
			w.Header().Set("Content-Type", "text/event-stream")
			_, _ = io.WriteString(w, strings.Join(strings.SplitAfter(whole.Body.String(), "\n\n")[:events.Load()], "")+*ending.Load())
		})
		b.lane.Meta["url"] = strings.Replace(b.lane.Meta["url"], b.primary.Addr, front, 1)
		for _, c := range []struct {
			events              int32
			ending, want, calls string
		}{
			{6, "", "200 primary (cut off)", `calls="primary (interrupted: unreachable)"`},
			{1, "", "200 backup: 16 letters", "primary (failed: unreachable), backup"},
			{1, "event: error\ndata: {\"message\":\"You are being rate limited\"}\n\n", "200 backup", "primary (failed: rate-limited), backup"},
			{0, `{"error":"Your credit balance is empty"}`, "200 backup", "primary (failed: out-of-quota), backup"},
		} {
			events.Store(c.events)
			ending.Store(&c.ending)
			b.serve()
			b.wantChat(c.want, c.calls)
		}
	})
}

func TestRefusalsBecomeStatuses(t *testing.T) {
	withEachSDK(t, func(b *bench) {
		b.lane.Meta["url"] = "http://" + Proxy(b.T, b.primary.Addr, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			w.Header().Set("Retry-After", "30")
			w.WriteHeader(http.StatusTooManyRequests)
		})
		b.serve()
		Want(b.T, b.chat(strings.Repeat("a", 40000), nil), "413 [] laneres: lane primary holds 32752 tokens")
		Want(b.T, b.chat(strings.Repeat("a", 4000), nil), "429 [30] laneres: lane primary is rate limited")
	})
}

func TestAKillUnderTwentyClients(t *testing.T) {
	withEachSDK(t, func(b *bench) {
		primary := b.primary.Start(b.T)
		b.lane.Reserve = 100
		b.serve()
		var mu sync.Mutex
		var wg sync.WaitGroup
		turns := map[string]int{}
		for range 20 {
			wg.Go(func() {
				for range 10 {
					turn := b.chat("Hello", nil)
					mu.Lock()
					if turns[turn]++; turns["200 primary: 100 letters"] == 30 {
						primary.Kill()
					}
					mu.Unlock()
				}
			})
		}
		wg.Wait()
		b.Log(turns)

		whole, moved, cut := turns["200 primary: 100 letters"], turns["200 backup: 16 letters"], turns["200 primary (cut off)"]
		if whole+moved+cut != 200 || moved < 100 || cut != strings.Count(b.logged(), "interrupted") {
			b.Errorf("a turn was lost before its answer began: %v", turns)
		}
	})
}

func TestARedirectIsNotFollowed(t *testing.T) {
	withEachSDK(t, func(b *bench) {
		elsewhere := Serve(b.T, func(http.ResponseWriter, *http.Request) { b.Error("the key and the prompt went to another server") })
		b.lane.Meta["url"] = Serve(b.T, http.RedirectHandler(elsewhere, http.StatusTemporaryRedirect).ServeHTTP)
		b.serve()
		b.wantChat("200 backup: 16 letters", "primary (failed: unreachable), backup (succeeded)")
	})
}

func TestKeysFromAFileThatOthersCanReadAreRefused(t *testing.T) {
	program := Command(t, Build(t, "chat"), "-lanes", LanesFile(t, Llama{Window: 99}.Lane("a", "openai")), "-addr", FreeAddr(t))
	program.Stdin = File(t, `{"a.key": "`+Key+`"}`, 0o644)
	out, err := program.CombinedOutput()
	Want(t, fmt.Sprint(err, string(out)), "a file that others can read (mode 0644)")
}
