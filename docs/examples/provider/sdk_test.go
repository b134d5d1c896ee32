package provider

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"example.com/laneres"
	. "example.com/laneres/docs/examples/internal/servers"
	"github.com/anthropics/anthropic-sdk-go/v2"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"
	"google.golang.org/genai"
)

// An sdk is one way to call a lane, with the replies that its provider sends.
// Each callback is the SDK's call and its error, and no more.
type sdk struct {
	api  string
	call func(context.Context, *laneres.Call) (string, error)
	// For a stream these are its first events, its last, and a refusal in place of
	// the last. For a whole reply they are the two halves of it.
	start, end, refusal string
}

func events(data ...string) (text string) {
	for _, d := range data {
		if kind := regexp.MustCompile(`^\{"type":"(.*?)"`).FindStringSubmatch(d); kind != nil {
			text += "event: " + kind[1] + "\n"
		}
		text += "data: " + d + "\n\n"
	}
	return text
}

func streamed(ctx context.Context, call *laneres.Call) (string, error) {
	return Answer(ctx, call, Key, Prompt("Hello"))
}

func responseParams(call *laneres.Call) responses.ResponseNewParams {
	return responses.ResponseNewParams{Model: "tiny", MaxOutputTokens: openai.Int(int64(call.Budget().Reserve())),
		Input: responses.ResponseNewParamsInputUnion{OfString: openai.String("Hello")}}
}

func wholeChat(options ...option.RequestOption) func(context.Context, *laneres.Call) (string, error) {
	return func(ctx context.Context, call *laneres.Call) (string, error) {
		chat := openai.NewChatCompletionService(append(OpenAIOptions(call.Lane(), Key), options...)...)
		reply, err := chat.New(ctx, OpenAIChat(call, Prompt("Hello")))
		if err != nil {
			return "", err
		}
		return reply.Choices[0].Message.Content, nil
	}
}

const (
	chatUsage   = `"usage":{"prompt_tokens":25,"completion_tokens":16}`
	usage       = `"usage":{"input_tokens":25,"output_tokens":16}`
	geminiUsage = `"usageMetadata":{"promptTokenCount":25,"candidatesTokenCount":10,"thoughtsTokenCount":6}`
	geminiHi    = `{"candidates":[{"content":{"parts":[{"text":"Hi"}]}`
)

var sdks = map[string]sdk{
	"chat, streamed": {"openai", streamed, events(`{"choices":[{"delta":{"content":"Hi"}}]}`),
		events(`{"choices":[{"finish_reason":"stop"}]}`, `{"choices":[],`+chatUsage+`}`, "[DONE]"),
		events(`{"choices":[{"finish_reason":"content_filter"}]}`, "[DONE]")},
	"chat": {"openai", wholeChat(), `{"choices":[{"message":{"content":"Hi"},`, `"finish_reason":"stop"}],` + chatUsage + `}`, `"finish_reason":"content_filter"}]}`},
	"responses, streamed": {"openai", func(ctx context.Context, call *laneres.Call) (text string, err error) {
		service := responses.NewResponseService(OpenAIOptions(call.Lane(), Key)...)
		err = relay(service.NewStreaming(ctx, responseParams(call)), func(e responses.ResponseStreamEventUnion) error {
			text += e.Delta
			return nil
		})
		return text, err
	}, events(`{"type":"response.output_text.delta","delta":"Hi"}`), events(`{"type":"response.completed","response":{` + usage + `}}`),
		events(`{"type":"response.incomplete","response":{"incomplete_details":{"reason":"content_filter"}}}`)},
	"responses": {"openai", func(ctx context.Context, call *laneres.Call) (string, error) {
		service := responses.NewResponseService(OpenAIOptions(call.Lane(), Key)...)
		reply, err := service.New(ctx, responseParams(call))
		if err != nil {
			return "", err
		}
		return reply.OutputText(), nil
	}, `{"output":[{"type":"message","content":[`, `{"type":"output_text","text":"Hi"}]}],` + usage + `}`, `{"type":"refusal","refusal":"No."}]}]}`},
	"messages, streamed": {"anthropic", streamed,
		events(`{"type":"message_start","message":{"usage":{"input_tokens":25}}}`, `{"type":"ping"}`, `{"type":"content_block_delta","delta":{"type":"text_delta","text":"Hi"}}`),
		events(`{"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"output_tokens":16}}`, `{"type":"message_stop"}`),
		events(`{"type":"message_delta","delta":{"stop_reason":"refusal"}}`, `{"type":"message_stop"}`)},
	"messages": {"anthropic", func(ctx context.Context, call *laneres.Call) (string, error) {
		service := anthropic.NewMessageService(anthropicoption.WithBaseURL(call.Lane().Meta("url")), anthropicoption.WithAPIKey(Key),
			anthropicoption.WithHTTPClient(Client), anthropicoption.WithMaxRetries(0))
		reply, err := service.New(ctx, anthropic.MessageNewParams{Model: "tiny", MaxTokens: int64(call.Budget().Reserve()),
			Messages: []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock("Hello"))}})
		if err != nil {
			return "", err
		}
		return reply.Content[0].Text, nil
	}, `{"content":[{"type":"text","text":"Hi"}],`, `"stop_reason":"end_turn",` + usage + `}`, `"stop_reason":"refusal"}`},
	"gemini, streamed": {"gemini", streamed, events(geminiHi + `}]}`), events(`{"candidates":[{"finishReason":"STOP"}],` + geminiUsage + `}`),
		events(`{"candidates":[{"finishReason":"SAFETY"}]}`)},
	"gemini": {"gemini", func(ctx context.Context, call *laneres.Call) (string, error) {
		client, err := geminiClient(ctx, call.Lane(), Key)
		if err != nil {
			return "", err
		}
		reply, err := client.Models.GenerateContent(ctx, "tiny", genai.Text("Hello"), nil)
		if err != nil {
			return "", err
		}
		return reply.Text(), nil
	}, geminiHi, `,"finishReason":"STOP"}],` + geminiUsage + `}`, `,"finishReason":"SAFETY"}]}`},
}

// serve makes one call to a server, and sums it up.
func (s sdk) serve(t *testing.T, url string) string {
	lanes, err := laneres.New(Llama{Addr: strings.TrimPrefix(url, "http://"), Window: 512}.Lane("a", s.api))
	Check(t, err)
	var text string
	receipt, _ := lanes.Serve(t.Context(), laneres.Request{Tokens: 40, MaxAttempts: 1, Timeout: time.Minute}, func(ctx context.Context, call *laneres.Call) (err error) {
		text, err = s.call(ctx, call)
		return err
	})
	return fmt.Sprintf("%v %v, %d letters", receipt, receipt.Attempts[0].Usage, len(text))
}

func reply(status int, kind, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", kind)
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// oneByte makes every read below Watch, or above it, one byte long.
type oneByte struct{ base http.RoundTripper }

func (o oneByte) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := o.base.RoundTrip(req)
	if err == nil {
		resp.Body = struct {
			io.Reader
			io.Closer
		}{iotest.OneByteReader(resp.Body), resp.Body}
	}
	return resp, err
}

func TestEverySDKUnderWatch(t *testing.T) {
	ClearGoogleSettings(t)
	usual := Client.Transport
	t.Cleanup(func() { Client.Transport = usual })
	for _, Client.Transport = range []http.RoundTripper{usual, oneByte{watcher{oneByte{new(http.Transport)}}}} {
		for name, s := range sdks {
			kind, fault := "application/json", `{"error":{"code":529}}`
			if strings.HasSuffix(name, "streamed") {
				kind, fault = "Text/Event-Stream; charset=UTF-8", s.start+events(fault)
			}
			const answered = "a (succeeded) {25 16 0 0}, 2 letters"
			for what, c := range map[string]struct {
				server http.HandlerFunc
				want   string
			}{
				"an answer":         {reply(200, kind, s.start+s.end), answered},
				"with CRLF":         {reply(200, kind, strings.ReplaceAll(s.start+s.end, "\n", "\r\n")), answered},
				"half an answer":    {reply(200, kind, s.start), "failed: unreachable"},
				"a refusal":         {reply(200, kind, s.start+s.refusal), "failed: declined"},
				"an error in a 200": {reply(200, kind, fault), "failed: overloaded"},
				"an empty 200":      {reply(200, kind, ""), "failed: unreachable"},
				"a captive portal":  {reply(200, "text/html", "<html>Sign in</html>"), "failed: unreachable"},
				"an error status":   {reply(429, "application/json", `{"error":"insufficient balance"}`), "failed: out-of-quota"},
			} {
				t.Run(name+"/"+what, func(t *testing.T) { Want(t, s.serve(t, Serve(t, c.server)), c.want) })
			}
		}
	}
}

func TestTheSDKsOwnRetries(t *testing.T) {
	s := sdks["chat"]
	s.call = wholeChat(option.WithMaxRetries(2))
	for failures, want := range map[int32]string{2: "a (succeeded) {25 16 0 0}", 3: "a (failed: rate-limited)"} {
		var calls atomic.Int32
		Want(t, s.serve(t, Serve(t, func(w http.ResponseWriter, r *http.Request) {
			if w.Header().Set("Retry-After-Ms", "1"); calls.Add(1) <= failures {
				w.WriteHeader(http.StatusTooManyRequests)
				return
			}
			reply(200, "application/json", s.start+s.end)(w, r)
		})), want)
	}
}

func TestTwoRepliesInOneCall(t *testing.T) {
	s := sdks["chat"]
	s.call = func(ctx context.Context, call *laneres.Call) (string, error) {
		first, err := wholeChat()(ctx, call)
		second, secondErr := wholeChat()(ctx, call)
		return first + second, errors.Join(err, secondErr)
	}
	Want(t, s.serve(t, Serve(t, reply(200, "application/json", s.start+s.end))), "a (succeeded) {50 32 0 0}, 4 letters")
}

func TestAudioPassesUnread(t *testing.T) {
	s := sdk{api: "openai", call: func(ctx context.Context, call *laneres.Call) (string, error) {
		speech := openai.NewAudioSpeechService(OpenAIOptions(call.Lane(), Key)...)
		resp, err := speech.New(ctx, openai.AudioSpeechNewParams{Model: "tiny", Input: "Hello"})
		if err != nil {
			return "", err
		}
		sound, err := io.ReadAll(resp.Body)
		return string(sound), errors.Join(err, resp.Body.Close())
	}}
	Want(t, s.serve(t, Serve(t, reply(200, "audio/mpeg", `{"error":`+strings.Repeat("\xff", 99_991)))), "a (succeeded) {0 0 0 0}, 100000 letters")
}

func TestAReaderThatStopsEarly(t *testing.T) {
	ClearGoogleSettings(t)
	enough := errors.New("enough")
	for _, name := range []string{"chat, streamed", "messages, streamed", "gemini, streamed"} {
		s := sdks[name]
		s.call = func(ctx context.Context, call *laneres.Call) (text string, err error) {
			if err = Stream(ctx, call, Key, Prompt("Hello"), func(piece string) error { text = piece; return enough }); err == enough {
				err = nil
			}
			return text, err
		}
		Want(t, s.serve(t, Serve(t, func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			reply(200, "text/event-stream", s.start)(w, r)
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		})), "a (succeeded) {0 0 0 0}, 2 letters")
	}
}

func TestEverySDKOnRealServers(t *testing.T) {
	llama, ollama := Llama{Addr: FreeAddr(t), Window: 512}, FreeAddr(t)
	llama.Start(t)
	Ollama(t, ollama, 512)
	for name, s := range sdks {
		for server, addr := range map[string]string{"llama-server": llama.Addr, "ollama": ollama} {
			if s.api != "gemini" {
				t.Run(server+"/"+name, func(t *testing.T) {
					got := s.serve(t, addr)
					Want(t, got, "a (succeeded) {25 16 ")
					Want(t, got, "}, 16 letters")
				})
			}
		}
	}
}

func TestMetaChoosesTheFieldThatLimitsOutput(t *testing.T) {
	for choice, want := range map[string]string{"": `"max_tokens":16`, "max_completion_tokens": `"max_completion_tokens":16`} {
		lane := Llama{Window: 99}.Lane("a", "openai")
		lane.Meta["output_limit"] = choice
		lanes, err := laneres.New(lane)
		Check(t, err)
		_, err = lanes.Serve(t.Context(), laneres.Request{Tokens: 1}, func(_ context.Context, call *laneres.Call) error {
			body, err := json.Marshal(OpenAIChat(call, nil))
			Want(t, fmt.Sprint(strings.Count(string(body), "max_"), " ", string(body)), `1 {"model":"tiny",`+want)
			return err
		})
		Check(t, err)
	}
}

// canned answers from memory, so that only the SDK's and Watch's time is measured.
type canned string

func (c canned) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"text/event-stream"}}, Body: io.NopCloser(strings.NewReader(string(c)))}, nil
}

// BenchmarkStream reads a stream through the OpenAI SDK, without Watch and with it.
func BenchmarkStream(b *testing.B) {
	lanes, _ := laneres.New(Llama{Window: 99}.Lane("a", "openai"))
	const chunk = `data: {"id":"chatcmpl-made-up-for-this-benchmark","object":"chat.completion.chunk","created":1893585600,"model":"some-model-2030",` +
		`"system_fingerprint":"fp_0123456789","choices":[{"index":0,"delta":{"content":" word"},"logprobs":null,"finish_reason":null}]}` + "\n\n"
	for _, n := range []int{300, 3000} {
		body := canned(strings.Repeat(chunk, n) + sdks["chat, streamed"].end)
		for name, transport := range map[string]http.RoundTripper{"bare": body, "watched": watcher{body}} {
			chat := openai.NewChatCompletionService(option.WithBaseURL("http://127.0.0.1"), option.WithHTTPClient(&http.Client{Transport: transport}))
			b.Run(fmt.Sprint(n, "/", name), func(b *testing.B) {
				for b.Loop() {
					if _, err := lanes.Serve(b.Context(), laneres.Request{Tokens: 1, Timeout: time.Minute}, func(ctx context.Context, call *laneres.Call) error {
						return relay(chat.NewStreaming(ctx, OpenAIChat(call, nil)), func(openai.ChatCompletionChunk) error { return nil })
					}); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
