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
	"testing/synctest"
	"time"

	. "example.com/laneres"
	. "example.com/laneres/internal/testkit"
)

func logOf(v slog.LogValuer) string {
	var b bytes.Buffer
	slog.New(slog.NewTextHandler(&b, nil)).Info("m", "v", v)
	_, attrs, _ := strings.Cut(strings.TrimSpace(b.String()), "msg=m ")
	return attrs
}

func TestRendering(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{resolverOf(hosted, local), authorized()}
		r.req.Board = new(Board)
		receipt := Must(r.serve(func(_ context.Context, c *Call) error {
			time.Sleep(time.Second)
			if c.Lane().Local() {
				WantText(t, fmt.Sprint(c), "lane local serves")
				return nil
			}
			return &Failure{Cause: RateLimited, Status: 429, RetryAfter: 30 * time.Second}
		}))
		d, _ := receipt.Served()
		refusal, failure := d.Skipped()[0], receipt.Attempts[0].Failure
		report := Must(r.Explain(background, r.req))
		time.Sleep(time.Hour) // nothing is rendered from the clock

		const sentence = "lane hosted is rate limited (for 30s); wait and try again"
		const refusalJSON = `{"role":"chat","lane":"hosted","gate":"healthy","reason":"unhealthy","remedy":"wait","cause":"rate-limited",` +
			`"retry_at":"2000-01-01T00:00:31Z","message":"` + sentence + `"}`
		const decisionJSON = `{"role":"chat","lane":"local","budget":{"lane":"local","window":4096,"reserve":1100,"payload":2996},"skipped":[` + refusalJSON + `]}`
		for _, c := range [][2]string{
			{d.String(), "lane local serves role chat: payload 2996, reserve 1100, window 4096; skipped hosted (unhealthy: rate-limited)"},
			{JSONOf(d), decisionJSON},
			{logOf(d), `v.role=chat v.lane=local v.window=4096 v.reserve=1100 v.payload=2996 v.last_resort=false v.skipped="hosted (unhealthy: rate-limited)"`},
			{refusal.Error(), "laneres: " + sentence},
			{JSONOf(*refusal), refusalJSON},
			{logOf(refusal), `v.role=chat v.lane=hosted v.gate=healthy v.reason=unhealthy v.remedy=wait v.cause=rate-limited ` +
				`v.retry_at=2000-01-01T00:00:31Z v.message="` + sentence + `" v.others=0`},
			{failure.Error(), "laneres: rate-limited (status 429); retry after 30s"},
			{logOf(overflow(9, 8)), `v="too-large: 9 tokens of input, in a window of 8"`},
			{receipt.String(), "hosted (failed: rate-limited), local (succeeded)"},
			{JSONOf(receipt), `{"served":"local","attempts":[{"decision":{"role":"chat","lane":"hosted","budget":{"lane":"hosted","window":30000,` +
				`"reserve":4000,"payload":26000}},"sent":1000,"outcome":"failed","failure":{"cause":"rate-limited","status":429,"retry_after_ms":30000},` +
				`"start":"2000-01-01T00:00:00Z","took_ms":1000},{"decision":` + decisionJSON + `,"sent":1000,"outcome":"succeeded",` +
				`"start":"2000-01-01T00:00:01Z","first_output_ms":1000,"took_ms":1000}]}`},
			{logOf(receipt), `v.lane=local v.attempts=2 v.took=2s v.calls="` + receipt.String() + `" v.skipped="hosted (unhealthy: rate-limited)"`},
			{Receipt{}.String() + JSONOf(Receipt{}), `no calls{"attempts":[]}`},
			{logOf(report), `v.role=chat v.lane=local v.last_resort=false v.lanes=2 v.refused="hosted (demoted: rate-limited)"`},
			{JSONOf(report.Rows[1]), `{"lane":"local","assumed":["healthy"]}`},
			{fmt.Sprint(Health{}, Ready(""), Ready("warm"), Down(TooSlow, time.Time{}), Down(TooSlow, noon)),
				"unknown ready ready: warm down (too-slow) down (too-slow) until 2030-01-02T12:00:00Z"},
		} {
			Equal(t, "text", c[0], c[1])
		}
	})
}

func TestReportTable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lanes := plainLanes("off", "down", "resting", "shrunk", "keyed", "ready", "doubted")
		lanes[4].Credential = "k"
		r := &rig{resolverOf(lanes...), Request{Tokens: 1000, Board: new(Board), Credentials: CredentialMap{"k": CredentialRefused}}}
		for id, err := range map[ID]error{"resting": limited(time.Minute), "shrunk": overflow(1000, 512), "doubted": TooSlow} {
			r.req.Configured = Only(id)
			r.play(script{id: {err}})
		}
		r.req.Configured = func(id ID) bool { return id != "off" }
		r.req.Health = healthOf(map[ID]Health{"down": Down(OutOfQuota, time.Time{}), "ready": Ready("warm"), "doubted": Ready("")})
		Equal(t, "table", "\n"+Must(r.Explain(background, r.req)).String(), `
  lane     configured      permitted  credentialed  constructible  healthy     note
  off      not-configured  -          -             -              -
  down     passed          passed     passed        passed         unhealthy   out-of-quota; remedy: add-credit
  resting  passed          passed     passed        passed         demoted     rate-limited; remedy: wait
  shrunk   passed          passed     passed        passed         overflowed  too-large; remedy: shorten; stated window: 512
> keyed    passed          passed     assumed       passed         assumed
  ready    passed          passed     passed        passed         passed      "warm"
  doubted  passed          passed     passed        passed         assumed     last failure: too-slow`)

		r.req.Configured = Only("resting")
		report := Must(r.Explain(background, r.req))
		Equal(t, "last resort", report.LastResort && report.Lane == report.Rows[2].Lane, true)
		WantText(t, report.String(), "> resting  passed ", "demoted  last resort; rate-limited; until 2000-01-01T00:01:00Z; remedy: wait")
		WantText(t, Must(r.Resolve(background, r.req)).String(), "as a last resort")

		r.req.Configured = Only()
		report = Must(r.Explain(background, r.req))
		Equal(t, "no lane", report.Lane, Lane{})
		Equal(t, "the Board is shown whatever the gate", report.Rows[3].StatedWindow, 512)
	})
}

func TestNamesCannotBreakALine(t *testing.T) {
	const nasty = "a\tb\n\x1b[2J\u2028\u202e\xff"
	r := resolverOf(
		with(hosted, func(d *Declaration) { d.ID, d.Name, d.Credential = nasty, nasty+strings.Repeat("é", 9999), nasty }),
		with(local, func(d *Declaration) { d.Name = "می\u200cخواهم 日本語" }),
	)
	req := Request{Role: nasty, Consent: Granted(), Health: func(ID) Health { return Ready(nasty) }}
	d, report := Must(r.Resolve(background, req)), Must(r.Explain(background, req))
	lines := append(strings.Split(report.String(), "\n"), d.String(), d.Skipped()[0].Error(), Exposure{Source: nasty, Name: nasty}.String())
	Equal(t, "lines", len(lines), 6)
	for _, line := range lines {
		Equal(t, line, strings.ContainsAny(line, "\t\n\x1b\u2028\u202e\uFFFD") || len(line) > 1000, false)
	}
	WantText(t, d.String(), "lane می\u200cخواهم 日本語 (local) serves")
}

// Callers build these in their own tests, and leave fields out.
func TestHandMadeValuesRender(t *testing.T) {
	Equal(t, "veto", (&Refusal{Reason: AgainstPolicy}).Error(), "laneres: lane  is against policy")
	Equal(t, "unknown reason", (&Refusal{Reason: WalletFailed + 1}).Error(), "laneres: lane  was refused")
	Equal(t, "no time, no others", JSONOf(Refusal{Others: []*Refusal{nil}}),
		`{"lane":"","gate":"none","reason":"none","remedy":"none","message":"lane  was refused"}`)
	Equal(t, "input alone", overflow(9, 0).Error(), "laneres: too-large")
	Equal(t, "window alone", overflow(0, 9).Error(), "laneres: too-large")
	Equal(t, "nil", (*Failure)(nil).Detail(), "")
	_, served := Receipt{Attempts: []Attempt{{Outcome: Interrupted}}}.Served()
	Equal(t, "interrupted", served, true)
}

func TestADecisionListsWhatItSkipped(t *testing.T) {
	r := rigOf(numbered(10)...)
	for skipped, want := range map[int]string{0: "window 32000", 8: "lane-7 (no-client)", 9: "lane-7 (no-client), and 1 more"} {
		r.req.Constructible = Only(numbered(10)[skipped])
		text := Must(r.Resolve(background, r.req)).String()
		Equal(t, text, strings.HasSuffix(text, want), true)
	}
	r.req.Constructible = nil
	served, _ := Must(r.serve(script{"lane-0": {TooLarge}}.callback())).Served()
	WantText(t, served.String(), "skipped lane-0 (overflowed)")

	name := strings.Repeat("n", 256)
	Equal(t, "the longest name", resolverOf(plainLanes(ID(name))...).Lanes()[0].String(), name)
}

func TestARowSaysNothingOfGatesThatWereNotReached(t *testing.T) {
	lanes := plainLanes("ready", "keyless", "unbuilt", "other", "down")
	lanes[1].Credential, lanes[2].Credential, lanes[3].Roles = "absent", "k", []Role{"embed"}
	r := &rig{resolverOf(lanes...), Request{Tokens: 1, Board: new(Board), Credentials: CredentialMap{"k": CredentialAuthorized}}}
	r.req.Prefer = []ID{"down"}
	r.play(script{"down": {TooSlow}})
	r.req.Prefer, r.req.Constructible = nil, Only("ready", "down")
	r.req.Health = healthOf(map[ID]Health{"ready": Ready("warm"), "down": Down(Overloaded, time.Time{})})
	report := Must(r.Explain(background, r.req))
	var rows []string
	for _, row := range report.Rows {
		rows = append(rows, fmt.Sprintf("%v%s", row.Assumed, row.Detail))
	}
	Equal(t, "assumed, and detail", strings.Join(rows, " "), "[]warm [] [credentialed] [] []")
	WantText(t, report.String(), "-              -          remedy: use-local\n", " -\n  down", "overloaded; remedy: wait; last failure: too-slow")

	report.LastResort = true
	Equal(t, "last resorts", strings.Count(report.String(), "last resort"), 1)
}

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
		Tokens: 1, Patience: -1, Board: new(Board), Scope: key, Account: func(Lane) string { return key },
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
		everyRendering(report), everyRendering(report.Rows[0]), everyRendering(r.Resolver), everyRendering(r.req.Board), everyRendering(r.req.Board.Status()),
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

func TestAnExposureWithNoLineOrName(t *testing.T) {
	Equal(t, "text", Exposure{Source: "env", Length: 20}.String(),
		"env: there is a key of 20 characters in plain text; move it to the key store, then remove it here")
}

func TestAReportOfALastResortWithNoWait(t *testing.T) {
	r := rigOf("a", "b")
	r.play(script{"a": {OutOfQuota}, "b": {OutOfQuota}})
	report := Must(r.Explain(background, r.req))
	WantText(t, report.String(), "last resort; out-of-quota; remedy")
	WantText(t, logOf(report), `refused="b (demoted: out-of-quota)"`)
	r.req.Board.Reset("a")
	r.req.Board.Reset("b")
	WantText(t, logOf(Must(r.Explain(background, r.req))), `refused=""`)
}
