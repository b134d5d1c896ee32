package laneres_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"time"

	"example.com/laneres"
)

func Example() {
	lanes, err := laneres.New(
		laneres.Declaration{ID: "local", Cost: laneres.Free, Local: true, Window: 4096, Reserve: 1100},
		laneres.Declaration{ID: "hosted", Cost: laneres.Paid, Window: 30000, Reserve: 4000, Credential: "api.key"},
	)
	if err != nil {
		log.Fatal(err)
	}
	decision, err := lanes.Resolve(context.Background(), laneres.Request{Role: "chat", Tokens: 2000})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(decision)
	// Output: lane local serves role chat: payload 2996, reserve 1100, window 4096; skipped hosted (no-consent)
}

// twoLanes stands for the function with which a program loads its own lanes.
func twoLanes() *laneres.Resolver {
	lanes, err := laneres.Parse([]byte(`[
		{"id": "local", "cost": "free", "local": true, "window": 4096, "reserve": 1100},
		{"id": "hosted", "cost": "paid", "window": 30000, "reserve": 4000, "credential": "api.key",
		 "price": {"input": 3, "output": 15}}
	]`))
	if err != nil {
		log.Fatal(err)
	}
	return lanes
}

// Every fact is a field of the request, so a test of your routing needs no
// network, key store or clock.
func Example_testingYourRouting() {
	ctx, lanes := context.Background(), twoLanes()
	keys := laneres.CredentialMap{"api.key": laneres.CredentialAuthorized}
	outage := func(id laneres.ID) laneres.Health {
		if id == "hosted" {
			return laneres.Down(laneres.OutOfQuota, time.Time{})
		}
		return laneres.Health{}
	}
	for _, test := range []struct {
		name string
		req  laneres.Request
	}{
		{"signed in", laneres.Request{Credentials: keys}},
		{"consented", laneres.Request{Credentials: keys, Consent: laneres.Granted()}},
		{"easy work", laneres.Request{Credentials: keys, Consent: laneres.Granted(), Work: laneres.Bounded}},
		{"no credit", laneres.Request{Credentials: keys, Consent: laneres.Granted(), Health: outage}},
	} {
		decision, _ := lanes.Resolve(ctx, test.req)
		fmt.Println(test.name+":", decision.Lane())
	}
	// Output:
	// signed in: local
	// consented: hosted
	// easy work: local
	// no credit: local
}

// An agent's reasoning and tool calls may make sense only to the model that
// wrote them. Once a lane has answered, configure that lane alone: the turn is
// then refused rather than moved. Prefer would let it move.
func Example_pinningAConversation() {
	ctx, lanes := context.Background(), twoLanes()
	req := laneres.Request{
		Tokens: 500, Patience: -1,
		Consent: laneres.Granted(), Credentials: laneres.CredentialMap{"api.key": laneres.CredentialAuthorized},
	}
	for _, reply := range []error{nil, laneres.Overloaded, nil} {
		receipt, err := lanes.Serve(ctx, req, func(context.Context, *laneres.Call) error { return reply })
		if served, ok := receipt.Served(); ok {
			req.Configured = laneres.Only(served.Lane().ID())
		}
		fmt.Println(receipt, err)
	}
	// Output:
	// hosted (succeeded) <nil>
	// hosted (failed: overloaded) laneres: lane hosted is overloaded; wait and try again
	// hosted (succeeded) <nil>
}

// Serve holds each call's worst case in the wallet, and then settles what it
// used, so turns that run at once cannot pass the cap together.
func Example_spendCap() {
	ctx, lanes, req := paying()

	wallet := laneres.NewCap(0.04) // in the currency of the lanes' prices
	req.Wallet = wallet
	for range 3 {
		receipt, _ := lanes.Serve(ctx, req, func(_ context.Context, call *laneres.Call) error {
			call.Used(laneres.Usage{Input: 2000, Output: 400}) // Watch does this for you
			return nil
		})
		served, _ := receipt.Served()
		fmt.Println(served.Lane(), receipt.Charge(), served.Skipped())
	}
	fmt.Println("spent:", wallet.Spent())
	// Output:
	// hosted 0.012 []
	// hosted 0.012 []
	// local 0 [laneres: lane hosted may cost 0.021, and 0.016 is left of the cap; raise the cap]
	// spent: 0.024
}

func ExampleResolver_Serve() {
	ctx, lanes := context.Background(), twoLanes()
	keys := laneres.CredentialMap{"api.key": laneres.CredentialAuthorized}
	tokens := 2000
	// send stands for a provider's client. Here the hosted lane is rate limited.
	send := func(_ context.Context, lane laneres.Lane, maxOutput int) (status int, header map[string][]string, body []byte, err error) {
		if lane.ID() == "hosted" {
			return 429, map[string][]string{"Retry-After": {"30"}}, nil, nil
		}
		return 200, nil, fmt.Appendf(nil, "an answer of up to %d tokens", maxOutput), nil
	}

	board := new(laneres.Board) // one for the life of the service

	var answer []byte
	req := laneres.Request{
		Role: "chat", Tokens: tokens, Consent: laneres.Granted(), Credentials: keys,
		Board: board, Timeout: time.Minute,
	}
	receipt, err := lanes.Serve(ctx, req, func(ctx context.Context, call *laneres.Call) error {
		status, header, body, err := send(ctx, call.Lane(), call.Budget().Reserve())
		if err != nil {
			return laneres.Transport(err)
		}
		answer = body
		return laneres.CheckReply(status, header, body)
	})

	fmt.Println(receipt, err)
	fmt.Println(string(answer))
	// Output:
	// hosted (failed: rate-limited), local (succeeded) <nil>
	// an answer of up to 1100 tokens
}

func ExampleRefusal() {
	ctx, lanes := context.Background(), twoLanes()

	_, err := lanes.Resolve(ctx, laneres.Request{Role: "chat", Tokens: 9000})
	var refusal *laneres.Refusal
	if errors.As(err, &refusal) && refusal.Remedy == laneres.RemedyGrantConsent {
		fmt.Println(refusal) // show it, and ask
	}

	fmt.Println(errors.Is(err, laneres.NoConsent), laneres.HTTPStatus(err))
	// Output:
	// laneres: lane hosted is paid (3 in, 15 out per million tokens), and there is no consent to use it for role chat; grant consent
	// true 403
}

func ExampleDecision_Narrow() {
	decision, _ := twoLanes().Resolve(context.Background(), laneres.Request{})
	sent := decision.Budget().Payload()

	err := laneres.CheckReply(400, nil, []byte(`{"error": {"message": "the prompt has 4600 tokens, more than the context window of 4096"}}`))
	if narrowed, ok := decision.Narrow(err, sent); ok {
		fmt.Println(sent, "->", narrowed.Budget().Payload())
	}
	_, ok := decision.Narrow(laneres.TooSlow, sent)
	fmt.Println("after a timeout:", ok)
	// Output:
	// 2996 -> 1392
	// after a timeout: false
}

func ExampleFindPlaintext() {
	config := "model: some-model-2030\napi_key: q7Zk2Rw9Xb4Tn6Lm\nmax_tokens: 4096\n"
	for _, exposure := range laneres.FindPlaintext("config.yaml", []byte(config)) {
		fmt.Println(exposure)
	}
	// Output: config.yaml:2: api_key holds a key of 16 characters in plain text; move it to the key store, then remove it here
}

// watching is an http.RoundTripper that puts Watch under an SDK.
type watching struct{ next http.RoundTripper }

func (w watching) RoundTrip(r *http.Request) (*http.Response, error) {
	resp, err := w.next.RoundTrip(r)
	if err != nil {
		return nil, laneres.Transport(err)
	}
	resp.Body = laneres.Watch(r.Context(), resp.StatusCode, resp.Header, resp.Body)
	return resp, nil
}

func ExampleWatch() {
	ctx, lanes, req := paying()
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/hosted" {
			w.WriteHeader(http.StatusPaymentRequired)
		}
		_, _ = io.WriteString(w, `{"text": "hello"}`)
	}))
	defer provider.Close()

	client := &http.Client{
		Transport:     watching{http.DefaultTransport},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}

	receipt, _ := lanes.Serve(ctx, req, func(ctx context.Context, call *laneres.Call) error {
		post, _ := http.NewRequestWithContext(ctx, http.MethodPost, provider.URL+"/"+call.Lane().String(), nil)
		resp, err := client.Do(post)
		if err != nil {
			return err
		}
		_, err = io.ReadAll(resp.Body)
		return errors.Join(err, resp.Body.Close())
	})
	fmt.Println(receipt)
	// Output: hosted (failed: out-of-quota), local (succeeded)
}

// paying returns two lanes, and a request that may use either.
func paying() (context.Context, *laneres.Resolver, laneres.Request) {
	return context.Background(), twoLanes(), laneres.Request{
		Tokens: 2000, Output: 1000, Board: new(laneres.Board),
		Consent: laneres.Granted(), Credentials: laneres.CredentialMap{"api.key": laneres.CredentialAuthorized},
	}
}

// ask stands for a callback that calls the lane.
func ask(context.Context, *laneres.Call) error { return nil }

func Example_batch() {
	ctx, lanes, req := paying()
	documents := make([]string, 3)

	req.Work = laneres.Bounded // the cheapest lane first
	req.Linger = time.Hour     // wait for it, rather than pay for another
	req.Patience = time.Hour   // queue, and spread the calls evenly
	receipts, errs := make([]laneres.Receipt, len(documents)), make([]error, len(documents))
	var all sync.WaitGroup
	for i := range documents {
		all.Go(func() { receipts[i], errs[i] = lanes.Serve(ctx, req, ask) })
	}
	all.Wait()

	fmt.Println(receipts, errors.Join(errs...) == nil)
	// Output: [local (succeeded) local (succeeded) local (succeeded)] true
}

func Example_manyTenants() {
	ctx, lanes, common := paying()
	type tenant struct {
		name   string
		keys   laneres.Credentials
		wallet laneres.Wallet
	}
	for _, tenant := range []tenant{
		{"acme", common.Credentials, laneres.NewCap(10)},
		{"zenith", common.Credentials, laneres.NewCap(0)},
	} {
		req := common // with the one Board
		req.Credentials, req.Wallet = tenant.keys, tenant.wallet
		req.Account = func(laneres.Lane) string { return tenant.name }
		receipt, _ := lanes.Serve(ctx, req, ask)
		fmt.Println(tenant.name, receipt)
	}
	// Output:
	// acme hosted (succeeded)
	// zenith local (succeeded)
}

func Example_conversation() {
	ctx, _, req := paying()
	lanes, _ := laneres.Parse([]byte(`[
		{"id": "east", "cost": "paid", "window": 30000, "reserve": 4000, "weight": 1},
		{"id": "west", "cost": "paid", "window": 30000, "reserve": 4000, "weight": 1}
	]`))
	for _, conversationID := range []string{"c-1", "c-3", "c-1", "c-3"} {
		req.Affinity, req.Linger = conversationID, time.Second
		receipt, _ := lanes.Serve(ctx, req, ask)
		fmt.Println(conversationID, receipt)
	}
	// Output:
	// c-1 east (succeeded)
	// c-3 west (succeeded)
	// c-1 east (succeeded)
	// c-3 west (succeeded)
}

func Example_embeddings() {
	ctx := context.Background()

	lanes, _ := laneres.Parse([]byte(`[
		{"id": "chat", "cost": "paid", "window": 30000, "reserve": 4000},
		{"id": "east", "cost": "paid", "window": 8192, "roles": "embed", "embedding": "vectors-v2"},
		{"id": "west", "cost": "paid", "window": 8192, "roles": "embed", "embedding": "vectors-v2"}
	]`))
	req := laneres.Request{Role: "embed", Tokens: 500, Consent: laneres.Granted()}

	receipt, _ := lanes.Serve(ctx, req, func(_ context.Context, call *laneres.Call) error {
		return map[laneres.ID]error{"east": laneres.Overloaded}[call.Lane().ID()]
	})
	fmt.Println(receipt)
	// Output: east (failed: overloaded), west (succeeded)
}

func Example_contentPolicyFallback() {
	ctx, lanes, req := paying()
	ask := func(ctx context.Context, call *laneres.Call) error {
		if call.Lane().Local() {
			return nil
		}
		return laneres.Watch(ctx, 400, nil, io.NopCloser(strings.NewReader(`{"error": {"code": "content_filter"}}`))).Close()
	}

	receipt, _ := lanes.Serve(ctx, req, func(ctx context.Context, call *laneres.Call) error {
		err := ask(ctx, call)
		if failure := call.Failure(); errors.Is(failure, laneres.Declined) {
			return laneres.Skip(failure)
		}
		return err
	})

	fmt.Println(receipt)
	// Output: hosted (skipped), local (succeeded)
}

func Example_refreshingAToken() {
	ctx, lanes, req := paying()
	status := http.StatusUnauthorized
	refresh := func(context.Context, laneres.CredentialID) error {
		status = http.StatusOK
		return nil
	}
	ask := func(ctx context.Context, _ *laneres.Call) error {
		_, err := io.ReadAll(laneres.Watch(ctx, status, nil, io.NopCloser(strings.NewReader("{}"))))
		return err
	}

	receipt, _ := lanes.Serve(ctx, req, func(ctx context.Context, call *laneres.Call) error {
		err := ask(ctx, call)
		if errors.Is(call.Failure(), laneres.Unauthorized) && refresh(ctx, call.Lane().Credential()) == nil {
			return ask(ctx, call)
		}
		return err
	})

	fmt.Println(receipt)
	// Output: hosted (succeeded)
}

// Each field stands for one argument in LaneResolutionKit's own example.
func Example_fromLaneResolutionKit() {
	ctx := context.Background()

	lanes, _ := laneres.New(
		laneres.Declaration{ID: "on-device", Cost: laneres.Free, Local: true, Window: 4096, Reserve: 1100},
		laneres.Declaration{ID: "hosted", Cost: laneres.Paid, Window: 30000, Reserve: 4000, Credential: "api.key"},
	)
	req := laneres.Request{
		Role:          "reading",
		Configured:    laneres.Only("on-device", "hosted"),                            // configured
		Consent:       laneres.GrantedFor("book"),                                     // consent: .scoped
		Scope:         "book",                                                         // scope
		Credentials:   laneres.CredentialMap{"api.key": laneres.CredentialAuthorized}, // credentialState
		Constructible: func(laneres.ID) bool { return true },                          // constructible
		Health:        func(laneres.ID) laneres.Health { return laneres.Ready("") },   // health
		Now:           time.Now,                                                       // now
	}

	for _, consent := range []laneres.Consent{req.Consent, laneres.GrantedFor("another book"), laneres.LocalOnly()} {
		req.Consent = consent
		decision, _ := lanes.Resolve(ctx, req)
		fmt.Println(decision.Lane(), decision.Budget().Payload())
	}
	// Output:
	// hosted 26000
	// on-device 2996
	// on-device 2996
}
