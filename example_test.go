package laneres_test

import (
	"context"
	"errors"
	"fmt"
	"log"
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
		decision, err := lanes.Resolve(ctx, test.req)
		fmt.Println(test.name+":", decision.Lane(), err)
	}
	// Output:
	// signed in: local <nil>
	// consented: hosted <nil>
	// easy work: local <nil>
	// no credit: local <nil>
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
	ctx, lanes := context.Background(), twoLanes()
	req := laneres.Request{
		Tokens: 2000, Output: 1000,
		Consent: laneres.Granted(), Credentials: laneres.CredentialMap{"api.key": laneres.CredentialAuthorized},
	}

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
