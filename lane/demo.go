package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strings"

	"example.com/laneres"
)

//go:embed lanes.json
var builtInLanes []byte

// scenes each change one fact about a request that the hosted lane would serve.
var scenes = []struct {
	title  string
	change func(*laneres.Request)
}{
	{"With consent", func(*laneres.Request) {}},
	{"Without consent", func(req *laneres.Request) { req.Consent = laneres.Consent{} }},
	{"With the key missing", func(req *laneres.Request) { req.Credentials = nil }},
	{"With 0.05 left of a spend cap", func(req *laneres.Request) { req.Wallet = laneres.NewCap(0.05) }},
	{"With work too large", func(req *laneres.Request) { req.Tokens = 40000 }},
}

func demo() (string, error) {
	resolver, err := laneres.Parse(builtInLanes)
	if err != nil {
		return "", err
	}
	base := laneres.Request{
		Role: "chat", Tokens: 2000, Consent: laneres.Granted(),
		Credentials: laneres.CredentialMap{"api.key": laneres.CredentialAuthorized},
	}
	lines := []string{`Two lanes, "local" (free) and "hosted" (paid, key api.key), and a chat of 2000 tokens.`}
	for _, scene := range scenes {
		req := base
		scene.change(&req)
		a, err := ask(resolver, req)
		if err != nil {
			return "", err
		}
		if lines = append(lines, scene.title+":"); a.Refusal != nil {
			lines = append(lines, "  refused: "+sentence(a.Refusal))
		} else {
			lines = append(lines, outcome(*a.Decision)...)
		}
	}
	limited, limitErr := overLimit(resolver, base)
	failover, err := failover(resolver, base)
	lines = append(slices.Concat(lines, limited, failover), `Ask your own question: "lane explain -h". Look for plaintext keys: "lane audit -h".`)
	return strings.Join(lines, "\n") + "\n", errors.Join(limitErr, err)
}

func outcome(d laneres.Decision) []string {
	lines := []string{fmt.Sprintf("  %s serves: %s", d.Lane(), d.Budget())}
	for _, skipped := range d.Skipped() {
		lines = append(lines, "  skipped: "+sentence(skipped))
	}
	return lines
}

// overLimit serves one turn more than the hosted lane allows in a minute.
func overLimit(resolver *laneres.Resolver, req laneres.Request) (lines []string, err error) {
	req.Board = new(laneres.Board)
	var receipt laneres.Receipt
	for range 4 {
		if receipt, err = resolver.Serve(context.Background(), req, func(context.Context, *laneres.Call) error { return nil }); err != nil {
			return nil, err
		}
	}
	decision, _ := receipt.Served()
	return append([]string{"With a fourth call in one minute:"}, outcome(decision)...), nil
}

// failover serves one turn, in which the hosted lane answers with a 429.
func failover(resolver *laneres.Resolver, req laneres.Request) ([]string, error) {
	ctx := context.Background()
	req.Board = new(laneres.Board)
	receipt, err := resolver.Serve(ctx, req, func(_ context.Context, call *laneres.Call) error {
		if call.Lane().Local() {
			return nil
		}
		return laneres.CheckReply(429, map[string][]string{"Retry-After": {"30"}}, nil)
	})
	next, nameErr := resolver.Name(ctx, req)
	return []string{
		"With a failover, when the hosted lane answers 429 and Retry-After: 30:",
		"  calls: " + receipt.String() + "; the status line now names " + next.String(),
	}, errors.Join(err, nameErr)
}
