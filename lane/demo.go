package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strings"
	"time"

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
	{"With the hosted lane rate limited", func(req *laneres.Request) {
		until := time.Now().Add(30 * time.Second)
		req.Health = func(id laneres.ID) laneres.Health {
			if id == "hosted" {
				return laneres.Down(laneres.RateLimited, until)
			}
			return laneres.Health{}
		}
	}},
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
	lines := []string{`Two lanes, "local" (free) and "hosted" (paid, key api.key), and a chat of 2000 tokens.`, ""}
	for _, scene := range scenes {
		req := base
		scene.change(&req)
		a, err := ask(resolver, req)
		if err != nil {
			return "", err
		}
		lines = append(lines, scene.title+":")
		if a.Refusal != nil {
			lines = append(lines, "  refused: "+sentence(a.Refusal))
			continue
		}
		lines = append(lines, "  "+served(*a.Decision))
		for _, skipped := range a.Decision.Skipped() {
			lines = append(lines, "  skipped: "+sentence(skipped))
		}
	}
	failover, err := failover(resolver, base)
	lines = append(append(lines, failover...), "", `Ask your own question: "lane explain -h". Look for plaintext keys: "lane audit -h".`)
	return strings.Join(lines, "\n") + "\n", err
}

func served(d laneres.Decision) string { return fmt.Sprintf("%s serves: %s", d.Lane(), d.Budget()) }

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
	decision, _ := receipt.Served()
	next, nameErr := resolver.Name(ctx, req)
	return []string{
		"With a failover, when the hosted lane answers 429 and Retry-After: 30:",
		"  calls: " + receipt.String(),
		"  " + served(decision),
		"  while it rests, the status line names " + next.String(),
	}, errors.Join(err, nameErr)
}
