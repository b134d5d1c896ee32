package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"unicode/utf8"

	"example.com/laneres"
	. "example.com/laneres/docs/examples/internal/servers"
	"example.com/laneres/docs/examples/provider"
)

func book() string {
	var b strings.Builder
	for i := range 150 {
		fmt.Fprintf(&b, "Sentence %d of a long text, with a café in it. ", i)
	}
	return b.String()
}

// A meter stands before Ollama, and compares what it was sent with what it read.
type meter struct{ overflows, truncated atomic.Int32 }

func (m *meter) handle(w http.ResponseWriter, r *http.Request, ollama http.Handler) {
	var sent chatRequest
	var reply struct {
		Read int `json:"prompt_eval_count"`
	}
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	answer := httptest.NewRecorder()
	ollama.ServeHTTP(answer, r)
	switch {
	case answer.Code == http.StatusBadRequest:
		m.overflows.Add(1)
	case answer.Code != http.StatusOK:
	case json.Unmarshal(body, &sent) != nil, json.Unmarshal(answer.Body.Bytes(), &reply) != nil, reply.Read != len(sent.Messages[0].Content)+20:
		m.truncated.Add(1)
	}
	w.WriteHeader(answer.Code)
	_, _ = answer.Body.WriteTo(w)
}

// readBook returns the lane of each part, after checking that the parts are the book.
func readBook(t *testing.T, afterPart func(), declarations ...laneres.Declaration) (lanes []string) {
	resolver, keys, err := provider.Load(LanesFile(t, declarations...), File(t, `{"paid.key": "`+Key+`"}`, 0o600))
	Check(t, err)
	var read string
	Check(t, newReader(resolver, keys, laneres.Granted()).read(t.Context(), book(), func(lane laneres.Lane, part, summary string) {
		if lanes, read = append(lanes, lane.Name()), read+part; summary == "" {
			t.Error("a part has no summary")
		}
		afterPart()
	}))
	if read != book() {
		t.Errorf("the parts are not the book: %q", read)
	}
	return lanes
}

func TestReadingOnOllama(t *testing.T) {
	addr, paid := FreeAddr(t), Llama{Addr: FreeAddr(t), Window: 2048, Key: Key}
	ollama := Ollama(t, addr, 512)
	paid.Start(t)
	var m meter
	var paidCalls atomic.Int32
	paid.Addr = Proxy(t, paid.Addr, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		paidCalls.Add(1)
		server.ServeHTTP(w, r)
	})
	local := Llama{Addr: Proxy(t, addr, m.handle), Window: 512}.Lane("ollama", "ollama")

	for _, c := range []struct{ window, overflows int32 }{{512, 0}, {4096, 3}} { // the true window, and a wrong one
		local.Window = int(c.window)
		parts := readBook(t, func() {}, paid.Lane("paid", "openai"), local)
		t.Logf("declared window %d: %d parts, %d overflows", c.window, len(parts), m.overflows.Load())
		if len(parts) < 14 || m.overflows.Load() > c.overflows+1 || m.overflows.Load() < c.overflows || m.truncated.Load() != 0 || paidCalls.Load() != 0 {
			t.Errorf("%d parts, %d overflows, %d truncated, %d paid calls", len(parts), m.overflows.Load(), m.truncated.Load(), paidCalls.Load())
		}
	}

	// The meter can fail: asked in the usual way, Ollama truncates.
	resp, err := http.Post(local.Meta["url"]+"/api/chat", "application/json", strings.NewReader(
		`{"model":"tiny","stream":false,"options":{"num_predict":1},"messages":[{"role":"user","content":"`+book()+`"}]}`))
	Check(t, err)
	Check(t, resp.Body.Close())
	Want(t, fmt.Sprint(resp.StatusCode, m.truncated.Load()), "200 1")

	Want(t, readBook(t, ollama.Kill, paid.Lane("paid", "openai"), local), "[ollama paid paid paid paid]")
}

func TestAnOverflowWithFiguresNarrowsOnce(t *testing.T) {
	server := Llama{Addr: FreeAddr(t), Window: 512}
	process := server.Start(t)
	server.Window = 4096
	parts := readBook(t, func() {}, server.Lane("llama", "openai"))
	if overflows := strings.Count(process.Log(), "exceeds the available context"); overflows != 1 || len(parts) < 14 {
		t.Errorf("%d overflows in %d parts", overflows, len(parts))
	}
}

func TestCutKeepsCharactersWhole(t *testing.T) {
	for limit := 4; limit < 20; limit++ {
		if part := cut(strings.Repeat("語😀", 10), limit); len(part) > limit || len(part) < limit-3 || !utf8.ValidString(part) {
			t.Errorf("cut at %d: %q", limit, part)
		}
	}
}

func TestTheProgramSaysWhatIsMissing(t *testing.T) {
	server := Llama{Addr: FreeAddr(t), Window: 512}
	server.Start(t)
	reader, lanes, text := Build(t, "reader"), LanesFile(t, server.Lane("llama", "openai")), File(t, "A short text.", 0o600).Name()
	for want, c := range map[string]struct {
		args []string
		keys string
	}{
		"[llama] ":              {[]string{text, "-lanes", lanes}, ""},
		"name the text to read": {[]string{"-lanes", lanes}, ""},
		"which -lanes names":    {[]string{text}, ""},
		"open nothing.txt":      {[]string{"-lanes", lanes, "nothing.txt"}, ""},
		"only one text":         {[]string{text, text}, ""},
		"others can read":       {[]string{"-lanes", lanes, text}, `{"paid.key": "` + Key + `"}`},
	} {
		program := Command(t, reader, c.args...)
		program.Stdin = File(t, c.keys, 0o644)
		out, _ := program.CombinedOutput()
		Want(t, string(out), want)
	}
}
