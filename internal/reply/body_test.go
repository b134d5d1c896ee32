package reply_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	. "example.com/laneres"
	. "example.com/laneres/internal/testkit"
)

const (
	sse, ndjson, document = "Text/Event-Stream; charset=utf-8", "application/x-ndjson", "application/json"

	word     = "data: {\"choices\":[{\"delta\":{\"content\":\"} \\\" {\"}}]}\n\n"
	stop     = "data: {\"choices\":[{\"finish_reason\":\"length\"}]}\n\n"
	done     = "data: [DONE]\n\n"
	busy     = "data: {\"error\":{\"code\":429}}\n\n"
	line     = "{\"response\":\"} \\\" \\\\\",\"done\":false}\n"
	lastLine = "{\"done\":true}\n"
	portal   = "\n<!DOCTYPE html><title>Sign in</title>"
)

var errReset = errors.New("connection reset")

// watch reads a body that arrives in pieces of that size and then ends so.
func watch(kind, body string, size int, end error) (string, error) {
	var pieces []io.Reader
	for piece := range slices.Chunk([]byte(body), size) {
		pieces = append(pieces, bytes.NewReader(piece))
	}
	source := io.NopCloser(io.MultiReader(append(pieces, iotest.ErrReader(end))...))
	got, err := io.ReadAll(Watch(context.Background(), 200, map[string][]string{"content-type": {kind}}, source))
	return string(got), err
}

func causeOf(err error) Cause {
	if f := (*Failure)(nil); errors.As(err, &f) {
		return f.Cause
	}
	return 0
}

func events(data ...string) string { return "data: " + strings.Join(data, "\n\ndata: ") + "\n\n" }

// Each body is the part that passes, and then the part that is held back.
var bodies = []struct {
	kind, passes, held string
	want               Cause
}{
	{sse, word + stop, "", 0},
	{sse, word + done, "", 0},
	{sse, "\uFEFF: hello\n\nx-trace: a b\n" + word + stop + "data: {\"usage", "", 0},
	{sse, word + strings.TrimSpace(stop), "", 0},
	{sse, word + "data: [DONE]", "", 0},
	{sse, word + stop + "data", "", 0},
	{sse, "data: {\"choices\":\ndata: [{\"finish_reason\":\"stop\"}]}\n\n", "", 0},
	{sse, events("any", `{"dialect":1}`), "", 0},
	{sse, events(`{"type":"message_start"}`, `{"type":"message_stop"}`), "", 0},
	{sse, events(`{"type":"response.created"}`, `{"type":"response.incomplete"}`), "", 0},
	{sse, events(`{"type":"content-delta"}`, `{"type":"message-end"}`), "", 0},
	{sse, events(`{"candidates":[{}]}`, `{"candidates":[{"finishReason":"MAX_TOKENS"}]}`), "", 0},
	{sse, word, "", Unreachable},
	{sse, word, strings.TrimRight(stop, "}\n"), Unreachable},
	{sse, events(`{"choices":[{"index":1}]}`) + stop, "", Unreachable},
	{sse, events(`{"type":"message_delta","delta":{"stop_reason":"end_turn"}}`) + done, "", Unreachable},
	{sse, events(`{"type":"response.output_text.delta"}`), "", Unreachable},
	{sse, events(`{"candidates":[{"finishReason":"FINISH_REASON_UNSPECIFIED"}]}`), "", Unreachable},
	{sse, ": hello\n\n" + done, "", Unreachable},
	{sse, `{"choices":[{"finish_reason":"stop"}]}`, "", Unreachable},
	{sse, "", "", Unreachable},
	{sse, "", portal, Unreachable},
	{sse, word, busy + word + stop, RateLimited},
	{sse, word + stop, busy, RateLimited},
	{sse, "", `{"error":{"code":429}}`, RateLimited},
	{sse, word, events(`{"type":"response.failed"}`) + ": wait\n\n" + busy, RateLimited},
	{sse, word, events(`{"type":"response.failed"}`) + done, Overloaded},
	{sse, word, events(`{"type":"response.failed"}`), Overloaded},
	{sse, word, events(`{"choices":[{"finish_reason":"insufficient_system_resource"}]}`) + done, Overloaded},
	{ndjson, line + line + lastLine, "", 0},
	{ndjson, "{\"any\":1}\nnot JSON\n", "", 0},
	{ndjson, line, "", Unreachable},
	{ndjson, line, "{\"done\":tr", Unreachable},
	{ndjson, line, "{\"error\":\"the runner crashed\"}\n" + lastLine, Overloaded},
	{document, "\n\n{\"choices\":[{\"finish_reason\":\"\"}]}\n", "", 0},
	{document, `[[0.5,1],[2]]`, "", 0},
	{document, `"text"`, "", 0},
	{document, "", "404 page not found", Unreachable},
	{document, `[{"candidates":[{}]},{"candidates":[{"finishReason":"STOP"}]}]`, "", 0},
	{document, `[{"candidates":[{}]}]`, "", Unreachable},
	{document, "", `{"object":"response","status":"failed","error":null}`, Overloaded},
	{sse, "", events(`{"type":"response.completed","response":{"status":"failed"}}`), Overloaded},
	{sse, "", events(`{"object":"thread.run","status":"failed","last_error":{"code":"rate_limit_exceeded"}}`), RateLimited},
	{sse, stop + stop + events(`{"choices":[{"index":1}]}`), "", Unreachable},
	{"text/plain", "Data: the new oil.", "", 0},
	{document, word + stop, "", 0},
	{document, "", `{"choices":[{"message":{"content":"ha`, Unreachable},
	{document, "", " \n", Unreachable},
	{document, "", "Please sign in", Unreachable},
	{document, "", `{"stop_reason":"refusal"}`, Declined},
	{"text/html", "", "Sign in", Unreachable},
	{"text/html", `{"answer":1}`, "", 0},
	{"", ": ANY COMMENT\n\n" + word, busy, RateLimited},
	{"", line + line, "", Unreachable},
	{"", "", portal, Unreachable},
	{"text/plain", "", `{ "error": {"code":429}}`, RateLimited},
	{"text/plain", "[Music] {error", "", 0},
	{"text/plain", "<think>", "", 0},
	{"text/plain", "dat", "", 0},
	{"audio/mpeg", busy, "", 0},
	{"audio/mpeg", "", "", Unreachable},
}

func TestWhatPassesAndWhatFails(t *testing.T) {
	for _, c := range bodies {
		for _, newline := range []string{"\n", "\r\n", "\r"} {
			passes, held := strings.ReplaceAll(c.passes, "\n", newline), strings.ReplaceAll(c.held, "\n", newline)
			for _, size := range []int{1, 7, 1 << 20} {
				if newline == "\r" && c.kind == ndjson {
					continue
				}
				got, err := watch(c.kind, passes+held, size, io.EOF)
				if got != passes || causeOf(err) != c.want || c.want == 0 && err != nil {
					t.Errorf("%s %q in pieces of %d: got %q and %v, want %v", c.kind, passes+held, size, got, err, c.want)
				}
			}
		}
	}
}

func TestABrokenConnectionIsOnlyTheEndAfterTheFinalEvent(t *testing.T) {
	for _, c := range []struct {
		kind, body string
		want       error
	}{
		{sse, word + stop, nil}, {ndjson, line + lastLine, nil}, {document, `{"a":1}`, nil},
		{sse, word, errReset}, {sse, events("any"), errReset}, {sse, "", errReset}, {document, `{"a":1`, errReset}, {"audio/wav", "RIFF", errReset},
	} {
		_, err := watch(c.kind, c.body, 5, errReset)
		Equal(t, c.body, errors.Is(err, c.want) && (err == nil || causeOf(err) == Unreachable), true)
	}
}

func TestBodiesThatAreNotRead(t *testing.T) {
	Equal(t, "204", len(Must(io.ReadAll(Watch(context.Background(), 204, nil, nil)))), 0)
	encoded := Watch(context.Background(), 200, map[string][]string{"Content-Encoding": {"gzip"}}, io.NopCloser(strings.NewReader(busy)))
	Equal(t, "encoded", string(Must(io.ReadAll(encoded))), busy)

	for size, want := range map[int]Cause{32 << 20: Overloaded, 32<<20 + 1: 0} {
		huge := `{"error":"` + strings.Repeat("a", size-len(`{"error":""}`)) + `"}`
		got, err := watch(document, huge, 1<<20, io.EOF)
		Equal(t, "at the limit, and past it", causeOf(err) == want && (got == huge) == (want == 0), true)
	}
	_, err := watch(sse, events(strings.Repeat("a", 33<<20))+busy, 1<<20, io.EOF)
	Equal(t, "the event after a huge one", causeOf(err), RateLimited)
	_, err = watch(sse, events(strings.Repeat("a", 33<<20))+word, 1<<20, io.EOF)
	Equal(t, "and the end", causeOf(err), Unreachable)
	_, err = watch(sse, events(`{"type":"response.failed"}`)+strings.Repeat(": wait\n\n", 1<<20), 1<<20, io.EOF)
	Equal(t, "a vague error is not read again and again", causeOf(err), Overloaded)
}

func TestEachEventPassesAsSoonAsItIsWhole(t *testing.T) {
	for kind, pieces := range map[string][]string{sse: {word, ": hello\n\n", stop}, ndjson: {line, lastLine}, "": {line, line}} {
		source, provider := io.Pipe()
		body := Watch(context.Background(), 200, map[string][]string{"Content-Type": {kind}}, source)
		for _, piece := range pieces {
			go func() { _, _ = io.WriteString(provider, piece) }()
			got := make([]byte, len(piece))
			Must(io.ReadFull(body, got))
			Equal(t, "piece", string(got), piece)
		}
		Must(0, body.Close())
	}
}

func TestALongStreamTakesNoMemoryForEachEvent(t *testing.T) {
	const n = 50_000
	stream := strings.Repeat(successEvent+"\n\n", n) + done
	if used := Allocated(func() { drain(sse, stream) }); used >= 8*n {
		t.Errorf("%d bytes allocated for %d events", used, n)
	}
}

func drain(kind, body string) {
	Must(io.Copy(io.Discard, Watch(context.Background(), 200, map[string][]string{"Content-Type": {kind}}, io.NopCloser(strings.NewReader(body)))))
}

func TestUsageInEveryDialect(t *testing.T) {
	want := Usage{Input: 100, Output: 20, CachedInput: 60, CacheWrite: 10}
	uncached := Usage{Input: 100, Output: 20}
	for body, want := range map[string]Usage{
		stop + events(`{"choices":[],"usage":{"prompt_tokens":100,"completion_tokens":20,"total_tokens":120,"cache_read_input_tokens":60,`+
			`"prompt_tokens_details":{"cached_tokens":60,"cache_write_tokens":10},"completion_tokens_details":{"reasoning_tokens":5}}}`): want,
		events(`{"type":"response.completed","response":{"usage":{"input_tokens":100,"output_tokens":20,` +
			`"input_tokens_details":{"cached_tokens":60,"cache_write_tokens":10}}}}`): want,
		events(`{"type":"message_start","message":{"usage":{"input_tokens":30,"output_tokens":1,"cache_read_input_tokens":60,"cache_creation_input_tokens":10}}}`,
			`{"type":"message_delta","usage":{"input_tokens":null,"output_tokens":20}}`, `{"type":"message_stop"}`): want,
		`{"usage":{"inputTokens":30,"outputTokens":20,"cacheReadInputTokens":60,"cacheWriteInputTokens":10,"totalTokens":120}}`: want,
		`{"usageMetadata":{"promptTokenCount":90,"toolUsePromptTokenCount":10,"cachedContentTokenCount":60,` +
			`"candidatesTokenCount":5,"thoughtsTokenCount":15}}`: {Input: 100, Output: 20, CachedInput: 60},
		`{"usage":{"prompt_tokens":100,"prompt_cache_hit_tokens":60,"completion_tokens":20}}`:                                                          {Input: 100, Output: 20, CachedInput: 60},
		line + `{"done":true,"prompt_eval_count":100,"prompt_eval_cached_count":60,"eval_count":20}`:                                                   {Input: 100, Output: 20, CachedInput: 60},
		events(`{"choices":[{"finish_reason":"stop"}],"x_vendor":{"usage":{"prompt_tokens":100,"completion_tokens":20}}}`):                             uncached,
		events(`{"type":"message-end","delta":{"usage":{"billed_units":{"input_tokens":100.0,"output_tokens":20},"tokens":{"input_tokens":300}}}}`):    uncached,
		`{"usage":{"prompt_tokens":100,"completion_tokens":5,"total_tokens":120}}`:                                                                     uncached,
		`{"usage":{"input_tokens":50,"output_tokens":15,"iterations":[{"input_tokens":50,"output_tokens":5},{"input_tokens":50,"output_tokens":15}]}}`: uncached,
		`{"usage":{"total_tokens":100}}`:                            {Input: 100},
		`{"meta":{"billed_units":{"input_tokens":100}}}`:            {Input: 100},
		`{"usage":{"prompt_tokens":-100,"completion_tokens":20}}`:   {},
		`{"usage":{"prompt_tokens":1e30,"completion_tokens":20}}`:   {},
		`{"choices":[{"message":{"usage":{"prompt_tokens":100}}}]}`: {},
	} {
		lanes := Must(New(Declaration{ID: "a", Cost: Free, Local: true, Window: 9, Reserve: 1}))
		receipt := Must(lanes.Serve(context.Background(), Request{Tokens: 1}, func(ctx context.Context, _ *Call) error {
			_, err := io.Copy(io.Discard, Watch(ctx, 200, nil, io.NopCloser(strings.NewReader(body))))
			return err
		}))
		Equal(t, body, receipt.Attempts[0].Usage, want)
	}
}

func FuzzWatch(f *testing.F) {
	for i, c := range bodies {
		f.Add(c.kind, c.passes+c.held, uint8(i), i%5 == 0)
	}
	f.Fuzz(func(t *testing.T, kind, body string, size uint8, broken bool) {
		end := map[bool]error{false: io.EOF, true: errReset}[broken]
		whole, wholeErr := watch(kind, body, len(body)+1, end)
		got, err := watch(kind, body, 1+int(size%16), end)
		if !strings.HasPrefix(body, got) || err == nil && got != body || got != whole || fmt.Sprint(err) != fmt.Sprint(wholeErr) {
			t.Errorf("split, it gives %q and %v; whole, %q and %v", got, err, whole, wholeErr)
		}
	})
}

func BenchmarkWatch(b *testing.B) {
	for _, n := range []int{100, 1000, 100_000} {
		for name, c := range map[string][2]string{
			"events":   {sse, strings.Repeat(successEvent+"\n\n", n) + done},
			"lines":    {ndjson, strings.Repeat(line, n) + lastLine},
			"document": {document, `{"data":[{"embedding":[` + strings.Repeat("-0.0123456789,", 15*n) + `0]}]}`},
		} {
			b.Run(fmt.Sprint(name, "/", n), func(b *testing.B) { Repeat(b, len(c[1]), func() { drain(c[0], c[1]) }) })
		}
	}
}
