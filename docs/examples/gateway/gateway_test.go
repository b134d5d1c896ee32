package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"example.com/laneres"
	. "example.com/laneres/docs/examples/internal/servers"
	"example.com/laneres/docs/examples/provider"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
)

// A bill is what the providers have charged, by their own counts.
type bill struct {
	mu     sync.Mutex
	tokens map[laneres.ID]laneres.Usage
	calls  atomic.Int32
}

func (b *bill) add(lane laneres.ID, input, output int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.tokens[lane] = laneres.Usage{Input: b.tokens[lane].Input + input, Output: b.tokens[lane].Output + output}
}

// meter stands before a llama-server, and bills each reply that it finishes. The
// tiny model counts 20 tokens and one for each byte, and fills its reserve.
func (b *bill) meter(lane laneres.ID) func(http.ResponseWriter, *http.Request, http.Handler) {
	return func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		b.calls.Add(1)
		whole := httptest.NewRecorder()
		server.ServeHTTP(whole, r.WithContext(context.Background()))
		if text := whole.Body.String(); whole.Code == http.StatusOK && !strings.Contains(text, "[DONE]") && !strings.Contains(text, "message_stop") {
			whole.Code = http.StatusBadGateway
			whole.Body.Reset()
		} else if whole.Code == http.StatusOK {
			b.add(lane, 20+len("Hello"), 16)
		}
		w.Header().Set("Content-Type", whole.Header().Get("Content-Type"))
		w.WriteHeader(whole.Code)
		_, _ = whole.Body.WriteTo(w)
	}
}

// A deployment is the gateway's own program, over llama-servers with the OpenAI
// and Anthropic APIs, and a scripted server with Gemini's.
type deployment struct {
	*testing.T
	server *Process
	bill
	lanes                          []laneres.Declaration
	north                          *Process
	program, lanesFile, ledgerFile string
	url, admin                     string
}

func deploy(t *testing.T) *deployment {
	d := &deployment{T: t, program: Build(t, "gateway"), ledgerFile: filepath.Join(t.TempDir(), "ledger")}
	d.tokens = map[laneres.ID]laneres.Usage{}
	north, south := Llama{Addr: FreeAddr(t), Window: 1024, Key: Key}, Llama{Addr: FreeAddr(t), Window: 1024}
	vectors := Llama{Addr: FreeAddr(t), Window: 512, Flags: []string{"--embeddings", "--pooling", "mean"}}
	d.north = north.Start(t)
	south.Start(t)
	vectors.Start(t)
	north.Addr, south.Addr = Proxy(t, north.Addr, d.meter("north")), Proxy(t, south.Addr, d.meter("south"))
	east := Llama{Window: 4096, Addr: strings.TrimPrefix(Serve(t, func(w http.ResponseWriter, _ *http.Request) {
		d.add("east", 7, 3)
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(w, `data: {"candidates":[{"content":{"parts":[{"text":"Hi"}]},"finishReason":"STOP"}],`+
			`"usageMetadata":{"promptTokenCount":7,"candidatesTokenCount":3}}`+"\n\n")
	}), "http://")}
	d.lanes = []laneres.Declaration{north.Lane("north", "openai"), south.Lane("south", "anthropic"), east.Lane("east", "gemini"), vectors.Lane("vectors", "openai")}
	for i := range 3 {
		lane := &d.lanes[i]
		lane.Cost, lane.Roles, lane.Price = laneres.Paid, []laneres.Role{"chat"}, laneres.Price{Input: 1000 * float64(3-i), Output: 4000}
		if i < 2 {
			lane.Quality, lane.Weight, lane.Parallel, lane.RPM = 1, 1, 20, 6000
		}
	}
	d.lanes[3].Embedding, d.lanes[3].Reserve, d.lanes[3].Roles = "tiny", 0, []laneres.Role{"embed"}
	d.lanesFile = LanesFile(t, d.lanes...)
	d.start()
	return d
}

var caps = map[string]float64{"rich": 1000, "poor": 5, "own": 1000, "stale": 1000}

func (d *deployment) start() {
	addr, admin := FreeAddr(d.T), FreeAddr(d.T)
	tenants, err := json.Marshal(caps)
	Check(d.T, err)
	p := Command(d.T, d.program, "-lanes", d.lanesFile, "-tenants", File(d.T, string(tenants), 0o600).Name(), "-ledger", d.ledgerFile, "-addr", addr, "-admin", admin)
	p.Stdin = strings.NewReader(`{"north.key": "` + Key + `", "own/north.key": "` + Key + `", "stale/north.key": "revoked",
		"rich/token": "rich", "poor/token": "poor", "own/token": "own", "stale/token": "stale"}`)
	d.server, d.url, d.admin = p.Launch(func() bool { return Listening(addr)() && Listening(admin)() }), "http://"+addr+"/v1", "http://"+admin
}

func (d *deployment) stop() {
	Check(d.T, errors.Join(d.server.Process.Signal(syscall.SIGTERM), d.server.Wait()))
}

func (d *deployment) chat(tenant, fields string) string {
	return Fetch(http.MethodPost, d.url+"/chat/completions", tenant, `{"model":"chat",`+fields+`"messages":[{"role":"user","content":"Hello"}]}`)
}

func (d *deployment) reload(text, logged string) {
	before := strings.Count(d.server.Log(), logged)
	Check(d.T, errors.Join(os.WriteFile(d.lanesFile, []byte(text), 0o600), d.server.Process.Signal(syscall.SIGHUP)))
	Eventually(d.T, logged, func() bool { return strings.Count(d.server.Log(), logged) > before })
}

func TestAHundredClientsWithAKillAndReloads(t *testing.T) {
	d := deploy(t)
	var mu sync.Mutex
	var wg sync.WaitGroup
	answers := map[string]int{}
	for client := range 100 {
		wg.Go(func() {
			tenant := []string{"rich", "poor", "own", "stale"}[client%4]
			for turn := range 10 {
				answer := d.chat(tenant, fmt.Sprintf(`"stream":%t,`, turn%2 == 0))
				mu.Lock()
				answers[tenant+" "+answer[:3]]++
				mu.Unlock()
			}
		})
	}
	Eventually(t, "the load is on", func() bool { return d.calls.Load() > 60 })
	good, err := json.Marshal(d.lanes)
	Check(t, err)
	d.reload(`[{"id": `, "not reloaded")
	d.reload(string(good), "are reloaded")
	d.north.Kill()
	wg.Wait()
	d.stop()
	t.Log(answers, d.tokens)
	if answers["rich 200"]+answers["own 200"]+answers["stale 200"] != 750 || answers["poor 200"]+answers["poor 402"]+answers["poor 429"] != 250 || answers["poor 402"] == 0 {
		t.Error("a turn was lost, or the cap refused none")
	}

	text, err := os.ReadFile(d.ledgerFile)
	Check(t, err)
	charged, spent := map[laneres.ID]float64{}, map[string]float64{}
	for line := range bytes.Lines(text) {
		var e entry
		Check(t, json.Unmarshal(line, &e))
		charged[e.Lane] += e.Charge
		spent[e.Tenant] += e.Charge
	}
	for _, lane := range d.lanes[:3] {
		if billed := lane.Price.OfUsage(d.tokens[lane.ID]); billed == 0 || math.Abs(charged[lane.ID]-billed) > 1e-6 {
			t.Errorf("lane %s: the ledger has %v, and the provider bills %v", lane.ID, charged[lane.ID], billed)
		}
	}
	if t.Log(spent); spent["poor"] > caps["poor"]+1e-9 || spent["poor"] < 0.95*caps["poor"] {
		t.Errorf("a cap of %v, and %v spent", caps["poor"], spent["poor"])
	}
	d.start()
	Want(t, d.chat("poor", ""), "402 laneres: lane ")
}

func TestWhatATenantAndAnOperatorSee(t *testing.T) {
	d := deploy(t)
	Want(t, d.chat("nobody", ""), "401 ")
	Want(t, d.chat("rich", `"tools":[],`), `400 json: unknown field "tools"`)
	Want(t, Fetch(http.MethodPost, d.url+"/embeddings", "rich", `{"model":"embed"}`), "400 ")
	Want(t, d.chat("rich", `"max_tokens":100000,`), `"finish_reason":"length"`)

	lanes, used := regexp.MustCompile(`"model":"\w+"`), map[string]bool{}
	for conversation := range 12 {
		user := fmt.Sprintf(`"user":"%d",`, conversation)
		first := lanes.FindString(d.chat("own", user))
		for range 3 {
			Want(t, d.chat("own", user+`"stream":true,`), first)
		}
		Want(t, d.chat("stale", user), `"model":"south"`)
		used[first] = true
	}
	Want(t, used, `map["model":"north":true "model":"south":true]`)

	options := []option.RequestOption{option.WithBaseURL(d.url), option.WithAPIKey("rich"), option.WithHTTPClient(provider.Client)}
	embeddings, chat := openai.NewEmbeddingService(options...), openai.NewChatCompletionService(options...)
	vectors, err := embeddings.New(t.Context(), openai.EmbeddingNewParams{Model: "embed", Input: openai.EmbeddingNewParamsInputUnion{OfString: openai.String("Hello")}})
	Check(t, err)
	Want(t, fmt.Sprint(vectors.Model, len(vectors.Data[0].Embedding)), "vectors64")
	stream, text := chat.NewStreaming(t.Context(), openai.ChatCompletionNewParams{Model: "chat", MaxTokens: openai.Int(5),
		Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage("Hello")}}), ""
	for stream.Next() {
		text += stream.Current().Choices[0].Delta.Content
	}
	Want(t, fmt.Sprint(len(text), stream.Err()), "5 <nil>")

	status, metrics := Fetch(http.MethodGet, d.admin+"/status", "", ""), Fetch(http.MethodGet, d.admin+"/metrics", "", "")
	Want(t, regexp.MustCompile(`north +stale .* unauthorized\n(.|\n)*own +[45]\.\d+ +1000`).MatchString(status), "true")
	for _, want := range []string{`gateway_turns_total{status="200",tenant="own"} 48`, `gateway_demoted{account="stale",lane="north"} 1`,
		`gateway_demoted{account="own",lane="north"} 0`, `gateway_calls_total{cause="unauthorized",lane="north",outcome="failed"}`} {
		Want(t, metrics, want)
	}
	d.stop()
	log := d.server.Log()
	Want(t, fmt.Sprint(strings.Count(log, `"Name":"turn"`), strings.Count(log, `"Name":"call"`) == int(d.calls.Load())+1), "63 true")
	Want(t, strings.Contains(log+status+metrics, Key[3:]), "false")
}

func TestACapIsRenewedEachMonth(t *testing.T) {
	now := time.Date(2030, 1, 31, 23, 59, 0, 0, time.UTC)
	l, err := openLedger(File(t, `{"tenant":"a","month":"2030-01","charge":4}`, 0o600).Name(), func() time.Time { return now })
	Check(t, err)
	for _, want := range []string{"1 <nil>", "5 <nil>"} {
		Want(t, fmt.Sprint(l.wallet(&tenant{name: "a", cap: 5}, l.month()).Left(t.Context())), want)
		now = now.Add(time.Minute)
	}
}
