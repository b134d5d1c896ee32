package laneres_test

import (
	"context"
	"encoding"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"math"
	"os"
	"slices"
	"sort"
	"strings"
	"testing"
	"time"

	. "example.com/laneres"
	. "example.com/laneres/internal/testkit"
)

// entryPoints calls each entry point for its error alone.
var entryPoints = map[string]func(context.Context, *Resolver, Request) error{
	"Resolve": func(ctx context.Context, r *Resolver, req Request) error { return errorOf(r.Resolve(ctx, req)) },
	"Name":    func(ctx context.Context, r *Resolver, req Request) error { return errorOf(r.Name(ctx, req)) },
	"Explain": func(ctx context.Context, r *Resolver, req Request) error { return errorOf(r.Explain(ctx, req)) },
	"Serve": func(ctx context.Context, r *Resolver, req Request) error {
		return errorOf(r.Serve(ctx, req, script{}.callback()))
	},
}

func errorOf[T any](_ T, err error) error { return err }

func TestMalformedRequests(t *testing.T) {
	r := resolverOf(local)
	for name, call := range entryPoints {
		for field, req := range map[string]Request{
			"Tokens": {Tokens: -1}, "Output": {Output: -1}, "MinQuality": {MinQuality: -1}, "Work": {Work: 2},
			"Timeout": {Timeout: -1}, "Idle": {Idle: -1}, "Linger": {Linger: -1}, "MaxAttempts": {MaxAttempts: -1},
		} {
			err := call(background, r, req)
			wantError(t, err, "Request."+field)
			Equal(t, name+" refuses", errors.As(err, new(*Refusal)), false)
		}
		wantError(t, call(background, nil, Request{}), "no lanes")
		wantError(t, call(background, new(Resolver), Request{}), "no lanes")
		wantError(t, call(nil, r, Request{}), "context is nil")
	}
	Equal(t, "a nil resolver's lanes", len((*Resolver)(nil).Lanes()), 0)
	wantError(t, errorOf(r.Serve(background, Request{}, script{}.callback())), "Request.Tokens")
	wantError(t, errorOf(r.Serve(background, Request{Tokens: 1}, nil)), "callback")
}

func TestAnEndedContextIsNoRefusal(t *testing.T) {
	for name, call := range entryPoints {
		ctx, cancel := context.WithCancel(background)
		req, asked := authorized(), 0
		req.Policy = func(ctx context.Context, _ Lane) error {
			asked++
			cancel()
			return ctx.Err()
		}
		for range 2 { // it ends within the first pass, and before the second
			Equal(t, name, call(ctx, resolverOf(local, hosted), req), context.Canceled)
		}
		Equal(t, name+": lanes asked about", asked, 1)
	}
}

func TestEachKeyIsAskedAboutOnce(t *testing.T) {
	lanes := plainLanes(numbered(40)...)
	for i := range lanes {
		lanes[i].Credential = CredentialID(fmt.Sprint("key-", i%20))
	}
	for name, call := range entryPoints {
		store := &spyStore{errs: map[CredentialID]error{"key-3": errOwn}}
		_ = call(background, resolverOf(lanes...), Request{Tokens: 1, Credentials: store})
		Equal(t, name, len(store.looked)+len(store.read), 20)
	}
	failing := &spyStore{errs: map[CredentialID]error{"key-3": errOwn, "key-5": io.EOF}}
	rows := Must(resolverOf(lanes...).Explain(background, Request{Credentials: failing})).Rows
	wantIs(t, rows[23].Refusal, errOwn)
	wantIs(t, rows[25].Refusal, io.EOF)
	wantIs(t, rows[24].Refusal, KeyMissing)
}

func TestGatesAreAskedInOrderAndStopAtTheWinner(t *testing.T) {
	var asked []string
	note := func(gate string, id ID) bool {
		asked = append(asked, gate+":"+string(id))
		return gate != string(id) // each lane is named for the gate it fails
	}
	req := Request{
		Configured:    func(id ID) bool { return note("c", id) },
		Constructible: func(id ID) bool { return note("b", id) },
		Policy: func(_ context.Context, l Lane) error {
			return map[bool]error{false: errOwn}[note("p", l.ID())]
		},
		Health: func(id ID) Health { return map[bool]Health{false: Down(0, time.Time{})}[note("h", id)] },
		Now:    func() time.Time { panic("no rule needs the clock") },
		Board:  new(Board),
	}
	d := Must(resolverOf(plainLanes("c", "p", "b", "h", "w", "x")...).Resolve(background, req))
	Equal(t, "questions", strings.Join(asked, " "), "c:c c:p p:p c:b p:b b:b c:h p:h b:h h:h c:w p:w b:w h:w")
	Equal(t, "skipped", summary(d.Skipped()), "p:against-policy b:no-client h:unhealthy")
}

func TestFirstReasonWithinAGate(t *testing.T) {
	r := resolverOf(with(hosted, func(d *Declaration) { d.Roles, d.Quality = []Role{"chat"}, 5 }))
	req := Request{
		Configured: Only(), Role: "embed", Needs: []Feature{"eu"}, MinQuality: 6, Tokens: 26001,
		Policy: func(context.Context, Lane) error { return errOwn }, Credentials: CredentialMap{"api.key": 99},
	}
	for _, step := range []struct {
		reason Reason
		fix    func()
	}{
		{NotConfigured, func() { req.Configured = Only("hosted") }},
		{WrongRole, func() { req.Role = "chat" }},
		{MissingFeature, func() { req.Needs = nil }},
		{BelowQuality, func() { req.MinQuality = 5 }},
		{DoesNotFit, func() { req.Tokens, req.Output = 26000, 4000 }},
		{NoConsent, func() { req.Consent = Granted() }},
		{AgainstPolicy, func() { req.Policy = nil }},
		{KeyUnverified, func() { req.Credentials = authorized().Credentials }},
	} {
		wantIs(t, errorOf(r.Resolve(background, req)), step.reason)
		step.fix()
	}
	Equal(t, "role", Must(r.Resolve(background, req)).Role(), "chat")
}

func TestAdmit(t *testing.T) {
	b := Must(resolverOf(local).Resolve(background, Request{})).Budget()
	Equal(t, "nothing", b.Admit("local", 0), nil)
	Equal(t, "the whole payload", b.Admit("local", 2996), nil)
	Equal(t, "negative fits", b.Fits(-1), false)
	for _, err := range []error{b.Admit("local", -1), b.Admit("hosted", 9999)} {
		Equal(t, "the caller's mistake is not the lane's", err != nil && !errors.Is(err, TooLarge), true)
	}
	f := ErrorAs[*Failure](t, b.Admit("local", 2997))
	wantError(t, f, "too-large: 2997 tokens, but lane local holds 2996")
	Equal(t, "evidence", f.Input+f.Window, 0)
}

func orderOf(r *Resolver, req Request) string {
	var ids []string
	for _, row := range Must(r.Explain(background, req)).Rows {
		ids = append(ids, string(row.Lane.ID()))
	}
	return strings.Join(ids, " ")
}

func TestOrder(t *testing.T) {
	lanes := []Declaration{
		{ID: "unpriced", Cost: Paid},
		{ID: "free", Cost: Free},
		{ID: "dear", Cost: Paid, Price: Price{Input: 1, Output: 9}},
		{ID: "cheap", Cost: Paid, Price: Price{Input: 3, Output: 3}},
		{ID: "best", Cost: Free, Quality: 1, Price: Price{Input: 1}},
		{ID: "paid-local", Cost: Paid, Local: true},
		{ID: "light", Cost: Free, Weight: 1},
		{ID: "heavy", Cost: Free, Weight: 2},
		{ID: "device", Cost: Free, Local: true},
	}
	for i := range lanes {
		lanes[i].Window, lanes[i].Reserve = 10, 1
	}
	r := resolverOf(lanes...)
	Equal(t, "open", orderOf(r, Request{}), "best unpriced dear cheap paid-local heavy light free device")
	Equal(t, "bounded", orderOf(r, Request{Work: Bounded}), "device heavy light free best paid-local cheap dear unpriced")
	Equal(t, "preferred", orderOf(r, Request{Prefer: []ID{"free", "nobody", "dear", "free"}}),
		"free dear best unpriced cheap paid-local heavy light device")
	for _, key := range []string{"a", "b", "c", "d"} {
		order := orderOf(r, Request{Affinity: key})
		Equal(t, "affinity moves only weighted equals", strings.Replace(order, "light heavy", "heavy light", 1), orderOf(r, Request{}))
	}

	many := numbered(30)
	backward := slices.Clone(many)
	slices.Reverse(backward)
	Equal(t, "many preferred", "["+orderOf(resolverOf(plainLanes(many...)...), Request{Prefer: slices.Concat(backward, many)})+"]", fmt.Sprint(backward))
}

func weighted(n int) []Declaration {
	lanes := plainLanes(numbered(n)...)
	for i := range lanes {
		lanes[i].Weight = 1 + i%4
	}
	return lanes
}

// rendezvous is the method of docs/lanes.md, written out the slow way.
func rendezvous(lanes []Declaration, key string) string {
	mix := func(h uint64) uint64 {
		h = (h ^ h>>30) * 0xbf58476d1ce4e5b9
		h = (h ^ h>>27) * 0x94d049bb133111eb
		return h ^ h>>31
	}
	hash := func(s string) uint64 {
		h := fnv.New64a()
		Must(h.Write([]byte(s)))
		return mix(h.Sum64())
	}
	var ids []string
	score := map[string]float64{}
	for _, d := range lanes {
		id := string(d.ID)
		u := (float64(mix(hash(key)+3*hash(id))>>32) + 0.5) / (1 << 32)
		ids, score[id] = append(ids, id), -math.Log(u)/float64(d.Weight)
	}
	sort.SliceStable(ids, func(i, j int) bool { return score[ids[i]] < score[ids[j]] })
	return strings.Join(ids, " ")
}

func TestAffinityMatchesTheReference(t *testing.T) {
	for _, n := range []int{2, 8, 9, 50} {
		lanes := weighted(n)
		r := resolverOf(lanes...)
		for i := range 200 {
			key := fmt.Sprint("user-", i)
			Equal(t, key, orderOf(r, Request{Affinity: key}), rendezvous(lanes, key))
		}
	}
}

// Processes of different versions must agree, so these never change.
func TestAffinityVectors(t *testing.T) {
	r := resolverOf(weighted(4)...)
	for key, want := range map[string]string{
		"a":              "lane-1 lane-3 lane-2 lane-0",
		"user-42":        "lane-2 lane-0 lane-1 lane-3",
		"conversation/7": "lane-2 lane-3 lane-0 lane-1",
		"日本語":            "lane-2 lane-1 lane-3 lane-0",
	} {
		Equal(t, key, orderOf(r, Request{Affinity: key}), want)
	}
}

func TestAffinitySharesTrafficByWeight(t *testing.T) {
	r, share := resolverOf(weighted(4)...), map[ID]int{}
	for i := range 20000 {
		req := Request{Affinity: fmt.Sprint(i)}
		first := Must(r.Name(background, req)).ID()
		share[first]++
		req.Configured = func(id ID) bool { return id != "lane-3" }
		if without := Must(r.Name(background, req)).ID(); first != "lane-3" && without != first {
			t.Fatalf("taking lane-3 away moved key %d from %s to %s", i, first, without)
		}
	}
	for i, id := range numbered(4) {
		if want := 2000 * (i + 1); share[id] < want-250 || share[id] > want+250 {
			t.Errorf("%s got %d keys, want about %d", id, share[id], want)
		}
	}
}

func TestBoundedWorkPrefersLocalWhereverItIsDeclared(t *testing.T) {
	remote := with(local, func(d *Declaration) { d.ID, d.Local = "remote", false })
	for _, r := range []*Resolver{resolverOf(local, remote), resolverOf(remote, local)} {
		Equal(t, "first", Must(r.Name(background, Request{Work: Bounded, Consent: Granted()})).ID(), "local")
	}
}

func consentOf(text string) (c Consent, err error) {
	c = Granted()
	err = c.UnmarshalText([]byte(text))
	return c, err
}

// Every later version must still read testdata/consent.txt.
func TestConsentReadsItsFixture(t *testing.T) {
	lines := strings.Split(strings.TrimSpace(string(Must(os.ReadFile("testdata/consent.txt")))), "\n")
	want := []Consent{
		{}, LocalOnly(), Granted(), GrantedFor("book"), GrantedFor(""), GrantedFor("a \"quoted\" until\nscope, 日本語"),
		Granted().Until(noon), Granted().Until(time.Time{}), GrantedFor("book").Until(noon.Add(1)),
	}
	Equal(t, "forms", len(lines), len(want))
	for i, line := range lines {
		Equal(t, line, Must(consentOf(line)), want[i])
		Equal(t, "as an editor saves it", Must(consentOf("\uFEFF"+line+"\r\n")), want[i])
		Equal(t, "text", string(Must(want[i].MarshalText())), strings.TrimSpace(line))
	}
	Equal(t, "other case and zone", Must(consentOf(`GRANTED For "Book" until 2030-01-02t13:00:00+01:00`)), GrantedFor("Book").Until(noon))
}

func TestBadConsentTextLeavesNoGrant(t *testing.T) {
	for _, text := range []string{
		"", "yes", "not granted", "granted!", "granted for book", "granted for 'b'", `granted for "book`, `granted for "book" or so`,
		"granted until", "granted until tomorrow", "granted until 2030-01-02", "granted until 2030-01-02T12:00:00Z x",
		"local-only until 2030-01-02T12:00:00Z", "unasked yet", "granted\nlocal-only",
	} {
		c, err := consentOf(text)
		wantError(t, err, "is not a consent")
		Equal(t, text, c, Consent{})
	}
}

func TestUntilOnlyShortensAGrant(t *testing.T) {
	short := Granted().Until(noon)
	Equal(t, "later", short.Until(noon.Add(time.Hour)), short)
	Equal(t, "earlier", Granted().Until(noon.Add(time.Hour)).Until(noon), short)
	Equal(t, "local-only", LocalOnly().Until(noon), LocalOnly())
	Equal(t, "unasked", Consent{}.Until(noon), Consent{})
	for _, end := range []time.Time{time.Now(), noon.AddDate(9000, 0, 0), noon.AddDate(-9000, 0, 0)} {
		c := Granted().Until(end)
		Equal(t, "stored and read", Must(consentOf(c.String())), c)
	}

	r, req := resolverOf(hosted), authorized()
	req.Consent = Granted().Until(time.Time{})
	_, err := r.Resolve(background, req)
	wantIs(t, err, ConsentExpired)
	req.Consent = GrantedFor("")
	_, err = r.Resolve(background, req)
	wantIs(t, err, OutOfScope)
}

func checkEnum[T interface {
	~uint8
	fmt.Stringer
	encoding.TextMarshaler
}, P interface {
	*T
	encoding.TextUnmarshaler
}](t *testing.T, first T, names string) {
	t.Helper()
	v := first
	for name := range strings.FieldsSeq(names) {
		var read T
		Equal(t, name, P(&read).UnmarshalText([]byte(strings.ToUpper(name))), nil)
		Equal(t, name, read, v)
		Equal(t, "String", v.String(), name)
		Equal(t, "text", string(Must(v.MarshalText())), name)
		v++
	}
	_, err := v.MarshalText()
	wantError(t, err, "unknown")
	WantText(t, v.String(), fmt.Sprintf("(%d)", uint8(v)))
	wantError(t, P(&v).UnmarshalText(nil), strings.Fields(names)[1])
}

func TestEnumText(t *testing.T) {
	checkEnum(t, Free, "free paid")
	checkEnum(t, Open, "open bounded")
	checkEnum(t, CredentialAbsent, "absent unverified authorized refused")
	checkEnum(t, Gate(0), "none configured permitted credentialed constructible healthy")
	checkEnum(t, Reason(0), `none not-configured wrong-role missing-feature below-quality does-not-fit kept-local no-consent
		out-of-scope consent-expired against-policy key-missing key-unverified key-refused key-store-failed no-client
		unhealthy overflowed demoted busy over-cap wallet-failed`)
	checkEnum(t, Remedy(0), `none configure shorten lift-local-only grant-consent change-policy use-local store-key
		unlock-key repair add-credit replace-key wait raise-cap`)
	checkEnum(t, Cause(0), `none unreachable overloaded too-slow rate-limited out-of-quota unauthorized model-missing
		too-large declined invalid`)
	checkEnum(t, Outcome(0), "none succeeded failed interrupted abandoned skipped")
}

func FuzzConsent(f *testing.F) {
	for _, c := range consentAxis {
		f.Add(c.value.String(), int64(len(c.value.String()))<<30)
	}
	r := resolverOf(with(hosted, func(d *Declaration) { d.Credential = "" }))
	f.Fuzz(func(t *testing.T, text string, seconds int64) {
		c, err := consentOf(text)
		if _, refusal := r.Resolve(background, Request{Consent: c}); err != nil && !errors.Is(refusal, NoConsent) {
			t.Errorf("%q does not parse, and leaves %v", text, c)
		}
		for _, c := range []Consent{c, GrantedFor(text).Until(time.Unix(seconds, seconds%1e9))} {
			Equal(t, "stored and read", Must(consentOf(c.String())), c)
		}
	})
}

func TestAGrantThatEndsAtTheGatesElectsNoLane(t *testing.T) {
	lanes := []Declaration{hosted, with(hosted, func(d *Declaration) { d.ID = "other" })}
	for name, c := range map[string]struct {
		demoted bool
		endsAt  ID
	}{"at its own": {false, "hosted"}, "or a later lane's, for a last resort": {true, "other"}} {
		r, now := &rig{resolverOf(lanes...), authorized()}, noon
		r.req.Board, r.req.Now, r.req.Consent = new(Board), func() time.Time { return now }, Granted().Until(noon.Add(time.Second))
		if c.demoted {
			r.play(script{"hosted": {OutOfQuota}})
		}
		r.req.Constructible = func(id ID) bool {
			if id == c.endsAt {
				now = noon.Add(time.Second)
			}
			return true
		}
		Equal(t, name, errors.Is(errorOf(r.Resolve(background, r.req)), ConsentExpired), true)
	}
}

func TestLanesWithNoWeightAreNotDrawn(t *testing.T) {
	lanes := plainLanes(numbered(60)...)
	for i := range 30 {
		lanes[i].Weight = 1
	}
	for i, row := range Must(resolverOf(lanes...).Explain(background, Request{Affinity: "x"})).Rows[30:] {
		Equal(t, "lane", row.Lane.ID(), lanes[30+i].ID)
	}
}
