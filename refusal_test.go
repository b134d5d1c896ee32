package laneres_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	. "example.com/laneres"
	. "example.com/laneres/internal/testkit"
)

func down(cause Cause, wait time.Duration) func(*Request) {
	return func(req *Request) {
		until := noon.Add(wait)
		if wait == 0 {
			until = time.Time{}
		}
		req.Health = func(ID) Health { return Down(cause, until) }
	}
}

func TestRefusalSentenceRemedyAndStatus(t *testing.T) {
	r := resolverOf(with(hosted, func(d *Declaration) { d.Roles, d.Quality, d.Price = []Role{"chat"}, 3, Price{Input: 2.5, Output: 10} }))
	const paid = "is paid (2.5 in, 10 out per million tokens), and "
	key := func(state CredentialState) func(*Request) {
		return func(q *Request) { q.Credentials = CredentialMap{"api.key": state} }
	}
	for _, c := range []struct {
		change   func(*Request)
		remedy   Remedy
		status   int
		sentence string
	}{
		{func(q *Request) { q.Configured = Only() }, RemedyConfigure, 503, "is not configured; configure a lane for this work"},
		{func(q *Request) { q.Role = "" }, RemedyConfigure, 503, "does not serve this request;"},
		{func(q *Request) { q.Needs = []Feature{"eu"} }, RemedyConfigure, 422, `lacks the feature "eu";`},
		{func(q *Request) { q.MinQuality = 4 }, RemedyConfigure, 422, "has quality 3, and role chat needs 4;"},
		{func(q *Request) { q.Tokens = 26001 }, RemedyShorten, 413, "holds 26000 tokens of payload, and role chat needs 26001; shorten"},
		{func(q *Request) { q.Output = 4001 }, RemedyShorten, 413, "holds 4000 tokens of reply, and role chat needs 4001;"},
		{func(q *Request) { q.Consent = LocalOnly() }, RemedyLiftLocalOnly, 403, paid + "role chat is kept local; lift"},
		{func(q *Request) { q.Consent = Consent{} }, RemedyGrantConsent, 403, paid + "there is no consent to use it for role chat; grant consent"},
		{func(q *Request) { q.Consent, q.Scope = GrantedFor("a"), "b" }, RemedyGrantConsent, 403, paid + `consent does not cover role chat in scope "b";`},
		{func(q *Request) { q.Consent = Granted().Until(noon) }, RemedyGrantConsent, 403, paid + "consent to use it for role chat has ended;"},
		{func(q *Request) { q.Policy = func(context.Context, Lane) error { return errors.New("over\nthe cap") } },
			RemedyChangePolicy, 403, `is against policy: "over the cap"; change the policy`},
		{key(CredentialAbsent), RemedyStoreKey, 503, "needs the key api.key, which is not in the store; add it to the key store"},
		{key(CredentialUnverified), RemedyUnlockKey, 503, "needs the key api.key, which is stored but not verified; unlock"},
		{key(CredentialRefused), RemedyUnlockKey, 503, "needs the key api.key, and access to it was refused; unlock"},
		{func(q *Request) { q.Credentials = &spyStore{errs: map[CredentialID]error{"api.key": errOwn}} },
			RemedyRepair, 503, "needs the key api.key, and the key store failed; repair"},
		{func(q *Request) { q.Constructible = Only() }, RemedyRepair, 503, "has no client that can be built;"},
		{down(RateLimited, 29100*time.Millisecond), RemedyWait, 429, "is rate limited (for 30s); wait"},
		{down(TooSlow, 173500*time.Microsecond), RemedyWait, 504, "is too slow (for 174ms); wait"},
		{down(OutOfQuota, 0), RemedyAddCredit, 503, "is out of quota; add credit"},
		{down(Unauthorized, 0), RemedyReplaceKey, 503, "had its key rejected; replace the key"},
		{down(ModelMissing, 0), RemedyRepair, 503, "lacks its model; repair"},
		{down(Unreachable, 0), RemedyWait, 503, "is unreachable; wait"},
		{down(99, 0), RemedyWait, 503, "is down; wait"},
	} {
		req := authorized()
		req.Now = at(noon)
		c.change(&req)
		_, err := r.Resolve(background, req)
		wantError(t, err, "laneres: lane hosted "+c.sentence)
		Equal(t, c.sentence, ErrorAs[*Refusal](t, err).Remedy, c.remedy)
		Equal(t, c.sentence, HTTPStatus(fmt.Errorf("wrapped: %w", err)), c.status)
		Equal(t, "renders as JSON", strings.Contains(JSONOf(err), `"message":"lane hosted`), true)
	}
	wantError(t, errorOf(resolverOf(with(local, func(d *Declaration) { d.Local = false })).Resolve(background, Request{})), "is free but remote")
}

func TestHTTPStatusOfOtherErrors(t *testing.T) {
	for err, want := range map[error]int{
		nil: 200, errOwn: 500, context.Canceled: 499, context.DeadlineExceeded: 504, NoConsent: 403, Invalid: 400, Declined: 422,
		overflow(2, 1): 413, limited(0): 429, &Failure{Cause: Unauthorized, Status: 401}: 503, Transport(context.Canceled): 499,
		(*Refusal)(nil): 500, (*Failure)(nil): 500,
	} {
		Equal(t, fmt.Sprint(err), HTTPStatus(err), want)
	}
}

func TestTheErrorNamesTheLaneNearestToServing(t *testing.T) {
	paid := func(id ID) Declaration { return with(hosted, func(d *Declaration) { d.ID = id }) }
	r := resolverOf(
		with(paid("other-role"), func(d *Declaration) { d.Roles = []Role{"embed"} }),
		with(paid("small"), func(d *Declaration) { d.Window, d.Reserve = 500, 1 }),
		with(paid("keyless"), func(d *Declaration) { d.Credential = "other" }),
		paid("dead"), paid("later"), paid("sooner"), paid("twin"), paid("dead2"),
		with(local, func(d *Declaration) { d.Window, d.Reserve = 500, 1 }),
	)
	health := healthOf(map[ID]Health{
		"dead": Down(Overloaded, time.Time{}), "dead2": Down(Overloaded, time.Time{}), "later": Down(RateLimited, noon.Add(9)),
		"sooner": Down(RateLimited, noon.Add(1)), "twin": Down(RateLimited, noon.Add(1)),
	})
	for _, c := range []struct {
		consent Consent
		lanes   []ID
		want    string
	}{
		{Granted(), []ID{"dead", "later", "sooner", "twin", "dead2"}, "sooner:unhealthy dead:unhealthy later:unhealthy twin:unhealthy dead2:unhealthy"},
		{Granted(), []ID{"keyless", "dead", "dead2"}, "dead:unhealthy keyless:key-missing dead2:unhealthy"},
		{Granted(), []ID{"other-role", "small", "keyless"}, "keyless:key-missing small:does-not-fit"},
		{Granted(), []ID{"other-role", "small", "local"}, "small:does-not-fit local:does-not-fit"},
		{Consent{}, []ID{"dead", "local"}, "dead:no-consent local:does-not-fit"},
		{LocalOnly(), []ID{"small", "dead", "local"}, "local:does-not-fit small:does-not-fit dead:kept-local"},
		{LocalOnly(), []ID{"small", "dead"}, "dead:kept-local small:does-not-fit"},
		{LocalOnly(), []ID{"other-role"}, "other-role:wrong-role"},
	} {
		req := authorized()
		req.Consent, req.Configured, req.Health, req.Now = c.consent, Only(c.lanes...), health, at(noon)
		refusal := ErrorAs[*Refusal](t, errorOf(r.Resolve(background, req)))
		Equal(t, "named, then others", summary(append([]*Refusal{refusal}, refusal.Others...)), c.want)
	}
}

func TestALaneThatOverflowedCannotDoTheWork(t *testing.T) {
	small := with(local, func(d *Declaration) { d.ID, d.Window, d.Reserve = "small", 500, 1 })
	for other, want := range map[*Declaration]Reason{&hosted: NoConsent, &small: Overflowed} {
		_, err := resolverOf(*other, local).Serve(background, Request{Tokens: 1000}, script{"local": {TooLarge}}.callback())
		Equal(t, "named", ErrorAs[*Refusal](t, err).Reason, want)
	}
	_, err := rigOf("a").serve(script{"a": {overflow(500, 0)}}.callback())
	wantError(t, err, "lane a cannot hold this request; shorten") // the figures show no overflow, so none are given
	Equal(t, "others", ErrorAs[*Refusal](t, err).Others == nil, true)
}

func TestARefusalOwesNothingToTheLaneBeforeIt(t *testing.T) {
	req := Request{Health: healthOf(map[ID]Health{"a": Down(RateLimited, noon.Add(time.Hour))}), Now: at(noon), Constructible: Only("a", "c")}
	second := Must(resolverOf(plainLanes("a", "b", "c")...).Resolve(background, req)).Skipped()[1]
	Equal(t, "cause", second.Cause, 0)
	Equal(t, "retry", second.RetryAt, time.Time{})
}

func TestRefusalMatchesOnlyItsOwnReasonAndCause(t *testing.T) {
	req := Request{Consent: Granted(), Now: at(noon)}
	down(RateLimited, time.Minute)(&req)
	err := errorOf(resolverOf(local, hosted).Resolve(background, req))
	for target, want := range map[error]bool{Unhealthy: true, RateLimited: true, KeyMissing: false, Overloaded: false, Reason(RateLimited): false} {
		Equal(t, target.Error(), errors.Is(err, target), want)
	}
	Equal(t, "RetryAt", ErrorAs[*Refusal](t, err).RetryAt, noon.Add(time.Minute))
	Equal(t, "no cause", errors.Is(&Refusal{}, Cause(0)) || errors.Is(&Refusal{}, Reason(0)) || errors.Is(&Failure{}, Cause(0)), false)
}

func TestAMissingKeySuggestsALocalLaneOnlyIfOneServes(t *testing.T) {
	remote := with(local, func(d *Declaration) { d.Local = false })
	for want, fallback := range map[Remedy]Declaration{RemedyUseLocal: local, RemedyStoreKey: remote} {
		r, req := resolverOf(hosted, fallback), Request{Consent: Granted()}
		Equal(t, "skipped", Must(r.Resolve(background, req)).Skipped()[0].Remedy, want)
		Equal(t, "row", Must(r.Explain(background, req)).Rows[0].Refusal.Remedy, want)
	}
}

// fetch returns the error of getting and reading a loopback URL.
func fetch(ctx context.Context, url string, timeout time.Duration) error {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: timeout}
	resp, err := client.Do(Must(http.NewRequestWithContext(ctx, http.MethodGet, url, nil)))
	if err != nil {
		return err
	}
	_, err = io.ReadAll(resp.Body)
	return errors.Join(err, resp.Body.Close())
}

func TestTransportOnRealErrors(t *testing.T) {
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		control := http.NewResponseController(w)
		switch r.URL.Path {
		case "/reset":
			conn, _, _ := control.Hijack()
			_ = errors.Join(conn.(*net.TCPConn).SetLinger(0), conn.Close())
		case "/short":
			w.Header().Set("Content-Length", "100")
		case "/stall":
			_ = control.Flush()
			fallthrough
		default:
			<-r.Context().Done()
		}
	})
	server, untrusted, gone := httptest.NewServer(handler), httptest.NewUnstartedServer(handler), httptest.NewServer(handler)
	defer server.Close()
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	gone.Close()

	key := MadeUpKey("AIza", 39)
	const brief = 50 * time.Millisecond
	deadline, cancel := context.WithTimeout(background, brief)
	defer cancel()
	for name, c := range map[string]struct {
		err  error
		want Cause
	}{
		"deadline":  {fetch(deadline, server.URL+"/hang?key="+key, 0), TooSlow},
		"timed out": {fetch(background, server.URL+"/hang?key="+key, brief), TooSlow},
		"stalled":   {fetch(background, server.URL+"/stall", brief), TooSlow},
		"refused":   {fetch(background, gone.URL+"?key="+key, 0), Unreachable},
		"reset":     {fetch(background, server.URL+"/reset?key="+key, 0), Unreachable},
		"cut short": {fetch(background, server.URL+"/short", 0), Unreachable},
		"untrusted": {fetch(background, untrusted.URL+"?key="+key, 0), Unreachable},
	} {
		f := ErrorAs[*Failure](t, Transport(c.err))
		Equal(t, name, f.Cause, c.want)
		Equal(t, name+": Unwrap", errors.Unwrap(f), c.err)
		wantNoKey(t, everyRendering(f)+f.Detail(), key)
	}
}

func TestTransportKeepsWhatIsKnown(t *testing.T) {
	Equal(t, "nil", Transport(nil), nil)
	reply := CheckReply(429, map[string][]string{"Retry-After": {"3"}}, []byte("slow down"))
	Equal(t, "a failure", Transport(reply), reply)
	Equal(t, "a bare cause", ErrorAs[*Failure](t, Transport(Declined)).Cause, Declined)

	wrapped := ErrorAs[*Failure](t, Transport(errors.Join(errOwn, fmt.Errorf("sdk: %w", reply))))
	Equal(t, "wrapped", wrapped.Error()+wrapped.Detail(), reply.Error()+"slow down")
	wantIs(t, wrapped, errOwn)

	refusal := errorOf(resolverOf(hosted).Resolve(background, Request{}))
	Equal(t, "a refusal", Transport(refusal), refusal)
	for _, empty := range []error{Cause(0), Cause(99), &Failure{}, (*Failure)(nil), (*Refusal)(nil)} {
		f := ErrorAs[*Failure](t, Transport(empty))
		Equal(t, f.Detail(), f.Cause, Unreachable)
		Equal(t, "matches another cause", errors.Is(f, Invalid), false)
	}
}

func TestTransportReturnsAFailureItself(t *testing.T) {
	f := limited(1)
	Equal(t, "failure", Transport(f), error(f))
	Equal(t, "a bare cause has no detail", ErrorAs[*Failure](t, Transport(RateLimited)).Detail(), "")
}

func TestAReplyWithNoMessageTakesItsDetailFromItsWrapping(t *testing.T) {
	wrapped := fmt.Errorf("listing models: %w", CheckReply(503, nil, nil))
	receipt, _ := rigOf("a").serve(script{"a": {wrapped}}.callback())
	WantText(t, receipt.Attempts[0].Failure.Detail(), "listing models")
}
