package laneres_test

import (
	"context"
	"errors"
	"fmt"
	"io"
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
			"Timeout": {Timeout: -1}, "Idle": {Idle: -1}, "MaxAttempts": {MaxAttempts: -1},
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
		for range 2 { // it ends within the first walk, and before the second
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
