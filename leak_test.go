package laneres_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"testing"

	. "example.com/laneres"
	. "example.com/laneres/internal/testkit"
)

// wantNoKey fails if text holds twelve characters of key, as they are or in hex.
func wantNoKey(t testing.TB, text, key string) {
	t.Helper()
	part := key[len(key)-12:]
	for _, form := range []string{part, fmt.Sprintf("%x", part), fmt.Sprintf("%X", part)} {
		if strings.Contains(text, form) {
			t.Errorf("a key is printed: %.300s", text[max(0, strings.Index(text, form)-100):])
		}
	}
}

// everyRendering prints v in every way that a program might: by value, by
// pointer, in a slice, and in a private field, where fmt calls no method.
func everyRendering[T any](v T) string {
	var b bytes.Buffer
	for _, form := range []any{v, &v, []T{v}, []*T{&v}, map[string]T{"k": v}, struct{ private T }{v}, struct{ private *T }{&v}} {
		for _, verb := range "vTtbcdoOqxXUeEfFgGspw" {
			for _, flag := range []string{"", "+", "#"} {
				fmt.Fprintf(&b, "%"+flag+string(verb)+"\n", form)
			}
		}
		data, err := json.Marshal(form)
		fmt.Fprintln(&b, string(data), err)
		slog.New(slog.NewTextHandler(&b, nil)).Info("m", "v", form)
		slog.New(slog.NewJSONHandler(&b, nil)).Info("m", "v", form)
	}
	return b.String()
}

// A leaky error shows its text to reflection as well as through Error.
type leaky string

func (e leaky) Error() string { return string(e) }

func TestEveryRenderingCanSeeAKey(t *testing.T) {
	WantText(t, everyRendering(struct{ err error }{leaky("planted")}), "planted")
}

func TestNoTypePrintsAKey(t *testing.T) {
	key := MadeUpKey("sk-proj-", 60)
	const words = "outside-words" // no key, and still not ours to print
	planted := leaky(words + " " + key)
	lanes := plainLanes("policy", "store", "reply", "transport", "wrapped", "detail")
	lanes[1].Credential, lanes[5].Meta = "k", map[string]string{"url": words}
	r := &rig{resolverOf(lanes...), Request{
		Tokens: 1, Patience: -1, Board: new(Board), Scope: key,
		Policy: func(_ context.Context, l Lane) error { return map[ID]error{"policy": leaky("cap for " + key)}[l.ID()] },
		Health: func(ID) Health { return Ready("signed in as " + key) },
	}}
	r.req.Credentials = &spyStore{errs: map[CredentialID]error{"k": planted}}
	reply := CheckReply(401, nil, []byte(`{"error":{"message":"`+planted+`"}}`))
	answers := script{
		"reply":     {reply},
		"transport": {Transport(&url.Error{Op: "Post", URL: "https://h.example/?key=" + key, Err: planted})},
		"wrapped":   {fmt.Errorf("%w: %w", planted, Overloaded)},
	}
	var printed []string
	callback := answers.callback()
	receipt := Must(r.serve(func(ctx context.Context, c *Call) error {
		printed = append(printed, everyRendering(c), everyRendering(ctx))
		return callback(ctx, c)
	}))
	d, _ := receipt.Served()
	report := Must(r.Explain(background, r.req))
	printed = append(printed, everyRendering(receipt), everyRendering(d), everyRendering(d.Lane()), everyRendering(d.Budget()),
		everyRendering(report), everyRendering(report.Rows[0]), everyRendering(r.Resolver), everyRendering(r.req.Board),
		everyRendering(r.req.Health("")), everyRendering(FindPlaintext("file", []byte(key+"="+key+"\nx"+key+"_token="+key))))
	for _, refusal := range d.Skipped() {
		printed = append(printed, everyRendering(refusal), everyRendering(*refusal))
	}
	for _, a := range receipt.Attempts[:3] {
		printed = append(printed, everyRendering(a), everyRendering(a.Failure), everyRendering(*a.Failure))
		WantText(t, a.Failure.Detail(), words, "[masked]")
		wantNoKey(t, a.Failure.Detail(), key)
	}
	answers["detail"] = []error{fmt.Errorf("%w: %w", planted, Declined)}
	r.req.Board = nil
	printed = append(printed, everyRendering(errorOf(r.serve(answers.callback()))))
	answers["detail"] = []error{reply}
	printed = append(printed, everyRendering(errorOf(r.serve(answers.callback()))))

	for _, text := range printed {
		wantNoKey(t, text, key)
		wantNoKey(t, text, words)
	}
	wantError(t, d.Skipped()[0], `"cap for [masked]"`)
	Equal(t, "detail", report.Rows[5].Detail, "signed in as [masked]")
	Equal(t, "Unwrap still reaches the store's error", errors.Unwrap(d.Skipped()[1]), error(planted))
}

func TestMasking(t *testing.T) {
	opaque := MadeUpKey("", 32)
	for text, want := range map[string]string{
		"bad key " + MadeUpKey("sk-ant-", 40) + ".":     "bad key [masked].",
		"bad key sk-abcd****wxyz, sorry":                "bad key [masked], sorry",
		"bad key AB***YZ":                               "bad key [masked]",
		"bad key gsk_short":                             "bad key [masked]",
		"token " + opaque + " is unknown":               "token [masked] is unknown",
		"is wJalrXUtnF/K7MDENGaa/bPxRfiCY3aZ9q ok":      "is [masked] ok",
		"GET https://h.example/v1?key=abc123&alt=sse":   "GET https://h.example/v1?key=[masked]&alt=sse",
		"GET https://me:secret@h.example/v1":            "GET https://[masked]@h.example/v1",
		"sent Bearer opensesame":                        "sent Bearer [masked]",
		"x-api-key: correcthorsebattery":                "x-api-key: [masked]",
		"eyJhbGciOiJub25lIn0.eyJzdWIiOiIxMjM0In0.c2ln.": "[masked].",
		"bad key provided: open-sesame":                 "bad key provided: [masked]",
		"is " + opaque + ".secondhalf":                  "is [masked].[masked]",
		"https://me:" + opaque + "@h.example":           "https://[masked]@h.example",
		"token=abcdefghijkl, sk-abcd":                   "token=[masked], [masked]",
		"abcdefghij012345":                              "[masked]",
		"AB***Z":                                        "[masked]",
		"token=abcdefghijk, key=a1234, sk-abc, abcdefghij01234, a Bearer secret, //@h, //h": "",
		"two\nlines": "two lines",

		"secret: api_key: abc123":                     "secret: [masked] [masked]",
		"key: my_api_key = correcthorsebattery":       "key: [masked] = [masked]",
		"GET https://me:opensesame@h.example":         "GET https://[masked]@h.example",
		"token: --api-key abc123":                     "token: [masked] [masked]",
		"key=~/" + MadeUpKey("sk-", 40) + "~, denied": "key=[masked], denied",

		"invalid token: expected a value":                     "",
		"max_tokens: 100000 exceeds 8192":                     "",
		"ContextWindowExceededError for Qwen3-235B-A22B-fp8":  "",
		"model claude-3-5-sonnet-20241022 not found":          "",
		"Post http://127.0.0.1:43211/v1/chat/completions EOF": "",
	} {
		if want == "" {
			want = text
		}
		Equal(t, "detail", ErrorAs[*Failure](t, Transport(leaky(text))).Detail(), want)
	}
}

func TestALongMessageIsNotCutThroughAKey(t *testing.T) {
	key := MadeUpKey("", 200)
	for pad := range 220 {
		detail := ErrorAs[*Failure](t, Transport(leaky(strings.Repeat(" ", pad)+strings.Repeat(key+" ", 40)))).Detail()
		Equal(t, detail, strings.Contains(detail, key[:3]), false)
	}
	long := ErrorAs[*Failure](t, Transport(leaky(strings.Repeat("é ", 1<<20)))).Detail()
	Equal(t, "bounded", len(long) > 400 && len(long) < 510, true)
}

func TestANameIsShownUnlessItMayBeAKey(t *testing.T) {
	for name, want := range map[CredentialID]string{
		"a-long-name-of-several-plain-words-and-a1b-a1b-a1b": "a-long-name-of-several-plain-words-and-a1b-a1b-a1b",
		"hf_token": "hf_token", "a1b2c3d4e5f6a7b8c9d0e1f": "a1b2c3d4e5f6a7b8c9d0e1f",
		"abcdefghijklmnopqrstuvwxyzabcdef": "abcdefghijklmnopqrstuvwxyzabcdef", CredentialID(MadeUpKey("", 31)): "[masked]",
		"projects/123456789012/secrets/llm":    "projects/123456789012/secrets/llm",
		"3f2b8c1e-9a47-4d06-b5e3-7c1d0a9e8f24": "[masked]", "id:" + CredentialID(MadeUpKey("", 24)): "[masked]",
	} {
		r := resolverOf(with(local, func(d *Declaration) { d.Credential = name }))
		wantError(t, errorOf(r.Resolve(background, Request{})), "needs the key "+want+",")
	}
	for _, key := range []string{MadeUpKey("pa-", 32), MadeUpKey("pa-", 36), MadeUpKey("a-b-c-d-", 40), "abcdefghijklmnopqrstuvwxyz012345"} {
		wantError(t, errorOf(New(with(local, func(d *Declaration) { d.Credential = CredentialID(key) }))), "looks like a key")
	}
	wantError(t, errorOf(New(Declaration{ID: "sk-abcdefghij012345"})), `lane 1 "[masked]": cost`)
	wantError(t, errorOf(New(Declaration{ID: "xai-large"})), `lane 1 "xai-large"`)
	Equal(t, "setting", FindPlaintext("", []byte("hf_token: "+MadeUpKey("hf_", 37)))[0].Name, "hf_token")
}
