package laneres_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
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
				`"took_ms":1000},{"decision":` + decisionJSON + `,"sent":1000,"outcome":"succeeded","took_ms":1000}]}`},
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
		Equal(t, "last resort", report.LastResort && report.Rows[2].Refusal == nil, true)
		WantText(t, report.String(), "> resting  passed ", "assumed  last resort; last failure: rate-limited")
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
	Equal(t, "unknown reason", (&Refusal{Reason: Demoted + 1}).Error(), "laneres: lane  was refused")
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
