package laneres_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	. "example.com/laneres"
	. "example.com/laneres/internal/testkit"
)

// Each axis of the truth table lists its values, and beside each the reason it
// gives on its own. These labels and oracle are written from the manual, and
// share nothing with the gates.
type option[T any] struct {
	value  T
	reason Reason
}

var (
	consentAxis = []option[Consent]{
		{Consent{}, NoConsent},
		{Granted(), 0},
		{GrantedFor("book"), 0},
		{GrantedFor("diary"), OutOfScope},
		{GrantedFor(""), OutOfScope},
		{Granted().Until(noon.Add(1)), 0},
		{Granted().Until(noon), ConsentExpired},
		{GrantedFor("diary").Until(noon), OutOfScope},
		{LocalOnly(), KeptLocal},
	}
	keyAxis = []option[CredentialState]{
		{CredentialAbsent, KeyMissing},
		{CredentialUnverified, KeyUnverified},
		{CredentialAuthorized, 0},
		{CredentialRefused, KeyRefused},
		{CredentialAuthorized, KeyStoreFailed}, // with an error beside it
	}
	clientAxis = []option[bool]{{true, 0}, {false, NoClient}}
	healthAxis = []option[Health]{
		{Health{}, 0},
		{Ready("warm"), 0},
		{Down(Overloaded, time.Time{}), Unhealthy},
		{Down(Overloaded, noon.Add(1)), Unhealthy},
		{Down(Overloaded, noon), 0},
	}
	roleAxis = []option[[]Role]{{nil, 0}, {[]Role{"embed", "chat"}, 0}, {[]Role{"embed"}, WrongRole}}
	fitAxis  = []option[[2]int]{ // Tokens and Output, for a window of 1000 with 100 reserved
		{[2]int{900, 0}, 0},
		{[2]int{901, 0}, DoesNotFit},
		{[2]int{990, 10}, 0},
		{[2]int{1, 101}, DoesNotFit},
	}
	classAxis = []Declaration{
		{Cost: Free, Local: true},
		{Cost: Free, Local: true, Credential: "key"},
		{Cost: Paid, Local: true},
		{Cost: Free, Credential: "key"},
		{Cost: Paid},
		{Cost: Paid, Credential: "key"},
	}

	verdicts = map[Reason]struct {
		gate   Gate
		remedy Remedy
	}{
		WrongRole: {GateConfigured, RemedyConfigure}, DoesNotFit: {GateConfigured, RemedyShorten},
		KeptLocal: {GatePermitted, RemedyLiftLocalOnly}, NoConsent: {GatePermitted, RemedyGrantConsent},
		OutOfScope: {GatePermitted, RemedyGrantConsent}, ConsentExpired: {GatePermitted, RemedyGrantConsent},
		KeyMissing: {GateCredentialed, RemedyStoreKey}, KeyUnverified: {GateCredentialed, RemedyUnlockKey},
		KeyRefused: {GateCredentialed, RemedyUnlockKey}, KeyStoreFailed: {GateCredentialed, RemedyRepair},
		NoClient: {GateConstructible, RemedyRepair}, Unhealthy: {GateHealthy, RemedyWait},
	}
)

type cell struct {
	class   Declaration
	role    option[[]Role]
	fit     option[[2]int]
	consent option[Consent]
	key     option[CredentialState]
	client  option[bool]
	health  option[Health]
}

// cellAt counts through every combination, and reports false after the last.
func cellAt(n int) (cell, bool) {
	c := cell{digitOf(&n, classAxis), digitOf(&n, roleAxis), digitOf(&n, fitAxis),
		digitOf(&n, consentAxis), digitOf(&n, keyAxis), digitOf(&n, clientAxis), digitOf(&n, healthAxis)}
	return c, n == 0
}

func digitOf[T any](n *int, axis []T) T {
	value := axis[*n%len(axis)]
	*n /= len(axis)
	return value
}

func (c cell) oracle(readsKeys bool) Reason {
	consent, key := c.consent.reason, c.key.reason
	if c.class.Local && c.class.Cost == Free {
		consent = 0
	}
	if c.class.Credential == "" || !readsKeys && (key == KeyUnverified || key == KeyRefused) {
		key = 0
	}
	for _, reason := range []Reason{c.role.reason, c.fit.reason, consent, key, c.client.reason, c.health.reason} {
		if reason != 0 {
			return reason
		}
	}
	return 0
}

func (c cell) world() (*Resolver, Request) {
	lane := c.class
	lane.ID, lane.Window, lane.Reserve, lane.Roles = "lane", 1000, 100, c.role.value
	store := &spyStore{states: CredentialMap{"key": c.key.value}}
	if c.key.reason == KeyStoreFailed {
		store.errs = map[CredentialID]error{"key": errOwn}
	}
	return resolverOf(lane), Request{
		Role: "chat", Tokens: c.fit.value[0], Output: c.fit.value[1], Consent: c.consent.value, Scope: "book",
		Credentials: store, Now: at(noon),
		Constructible: func(ID) bool { return c.client.value },
		Health:        func(ID) Health { return c.health.value },
	}
}

func disagreement(lane Lane, err error, want Reason) error {
	var r *Refusal
	switch {
	case want == 0 && err == nil && lane.ID() == "lane":
		return nil
	case lane == (Lane{}) && errors.As(err, &r) && errors.Is(err, want) && r.Lane.ID() == "lane" && r.Role == "chat" &&
		r.Gate == verdicts[want].gate && r.Remedy == verdicts[want].remedy:
		return nil
	}
	return fmt.Errorf("got lane %q and error %v, want reason %v", lane, err, want)
}

func TestTruthTable(t *testing.T) {
	n, seen := 0, map[Reason]bool{}
	for c, ok := cellAt(0); ok; c, ok = cellAt(n) {
		r, req := c.world()
		decision, err := r.Resolve(background, req)
		if wrong := disagreement(decision.Lane(), err, c.oracle(true)); wrong != nil {
			t.Fatalf("Resolve of %+v: %v", c, wrong)
		}
		lane, err := r.Name(background, req)
		if wrong := disagreement(lane, err, c.oracle(false)); wrong != nil {
			t.Fatalf("Name of %+v: %v", c, wrong)
		}
		seen[c.oracle(true)] = true
		n++
	}
	Equal(t, "cells", n, 32400)
	Equal(t, "distinct answers", len(seen), len(verdicts)+1)
}

func TestLaneAnswersAsDeclared(t *testing.T) {
	lanes := resolverOf(Declaration{
		ID: "big", Name: "Big One", Cost: Paid, Window: 10, Reserve: 1, Credential: "k", Quality: 7,
		Features: []Feature{"1", "2", "3", "4", "5", "6", "7", "8", "9", "tools"},
		Price:    Price{Input: 2, Output: 8}, Meta: map[string]string{"model": "m"},
	}, local).Lanes()
	for i, want := range []string{
		`big|Big One|paid|false|k|7|{2 8 0 0}|true|false|m|Big One (big)`,
		`local|local|free|true||0|{0 0 0 0}|false|false||local`,
		`||cost(0)|false||0|{0 0 0 0}|false|false||`,
	} {
		l := append(lanes, Lane{})[i]
		Equal(t, "lane", fmt.Sprintf("%s|%s|%s|%t|%s|%d|%v|%t|%t|%s|%s", l.ID(), l.Name(), l.Cost(), l.Local(),
			l.Credential(), l.Quality(), l.Price(), l.Has("tools"), l.Has("eu"), l.Meta("model"), l), want)
	}
	Equal(t, "price", lanes[0].Price().Of(500_000, 250_000), 3)
}
