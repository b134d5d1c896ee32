package main

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/laneres"
	"example.com/laneres/internal/lanefile"
)

// whatIf is a request and the state of the world, as flags describe them.
type whatIf struct {
	req                      laneres.Request
	allKeys                  laneres.CredentialState
	needs, prefer, key, down list
}

// A list is a flag that takes values between commas, and may be repeated.
type list []string

func (l *list) String() string { return strings.Join(*l, ",") }

func (l *list) Set(values string) error {
	for value := range strings.SplitSeq(values, ",") {
		if value = strings.TrimSpace(value); value != "" {
			*l = append(*l, value)
		}
	}
	return nil
}

func whatIfFlags(flags *flag.FlagSet) *whatIf {
	w := new(whatIf)
	flags.StringVar((*string)(&w.req.Role), "role", "", "the request's `role`")
	flags.TextVar(&w.req.Work, "work", laneres.Open, "the `kind` of work: open or bounded")
	flags.Func("tokens", "the payload's size in `tokens`, such as 2000 or 128k", whole(&w.req.Tokens))
	flags.Func("output", "the `tokens` that the reply needs (default: the lane's reserve)", whole(&w.req.Output))
	flags.Func("max-output", "the most `tokens` that the reply may take", whole(&w.req.MaxOutput))
	flags.Func("cap", "the `amount` that is left to spend", func(text string) error {
		amount, _, ok := lanefile.Amount(text)
		if w.req.Wallet = laneres.NewCap(amount); !ok || amount < 0 {
			return errors.New("use an amount that is not negative, such as 2.50")
		}
		return nil
	})
	flags.IntVar(&w.req.MinQuality, "min-quality", 0, "the lowest quality that will do")
	flags.Var(&w.needs, "needs", "`features` that the lane must have, between commas")
	flags.TextVar(&w.req.Consent, "consent", laneres.Consent{},
		"the user's `consent`: unasked, local-only, or 'granted [for \"SCOPE\"] [until RFC-3339-TIME]'")
	flags.StringVar(&w.req.Scope, "scope", "", "the request's `scope`, which a scoped consent must match")
	flags.Var(&w.prefer, "prefer", "`lanes` to try first, between commas")
	flags.StringVar(&w.req.Affinity, "affinity", "", "the `text` that picks among weighted equals")
	flags.TextVar(&w.allKeys, "keys", laneres.CredentialAbsent, "the `state` of every key: absent, unverified, authorized or refused")
	flags.Var(&w.key, "key", "one key's state, as `CREDENTIAL[=STATE]` (default state: authorized)")
	flags.Var(&w.down, "down", "a lane that is down, as `LANE[=CAUSE]` (default cause: unreachable)")
	return w
}

func whole(into *int) func(string) error {
	return func(text string) error {
		var ok bool
		if *into, ok = lanefile.Whole(text); !ok {
			return errors.New("use a whole number, such as 2000 or 128k")
		}
		return nil
	}
}

// request builds the request. A name that the file lacks is taken for a typing
// mistake, since ignoring it would answer a different question.
func (w *whatIf) request(lanes lanes) (laneres.Request, error) {
	keys, health := laneres.CredentialMap{}, map[laneres.ID]laneres.Health{}
	for _, lane := range lanes.Lanes() {
		keys[lane.Credential()], health[lane.ID()] = w.allKeys, laneres.Health{}
	}
	req := w.req
	req.Credentials = keys
	req.Health = func(id laneres.ID) laneres.Health { return health[id] }
	for _, feature := range w.needs {
		req.Needs = append(req.Needs, laneres.Feature(feature))
	}

	var errs []error
	if role := string(req.Role); looksLikeKey(role) && !slices.Contains(lanes.roles, lanefile.Fold(req.Role)) {
		errs = append(errs, errors.New("-role takes a role from the lanes file, and was given what looks like a key"))
	}
	for _, id := range w.prefer {
		if _, known := health[laneres.ID(id)]; !known {
			errs = append(errs, fmt.Errorf("-prefer: there is no lane %q", id))
		}
		req.Prefer = append(req.Prefer, laneres.ID(id))
	}
	for _, setting := range w.key {
		id, text := split(setting, "authorized")
		state, known := keys[laneres.CredentialID(id)]
		// What was typed is not repeated: it may be the key itself.
		if !known || id == "" || state.UnmarshalText([]byte(text)) != nil {
			errs = append(errs, errors.New("-key takes a credential's name from the lanes file, never a key, "+
				"with an optional =absent, =unverified, =authorized or =refused"))
		}
		keys[laneres.CredentialID(id)] = state
	}
	for _, setting := range w.down {
		id, text := split(setting, "unreachable")
		var cause laneres.Cause
		if _, known := health[laneres.ID(id)]; !known {
			errs = append(errs, fmt.Errorf("-down: there is no lane %q", id))
		} else if err := cause.UnmarshalText([]byte(text)); err != nil {
			errs = append(errs, fmt.Errorf("-down: %w", err))
		}
		health[laneres.ID(id)] = laneres.Down(cause, time.Time{})
	}
	return req, errors.Join(errs...)
}

// split cuts NAME=VALUE at its last '='.
func split(setting, byDefault string) (name, value string) {
	if at := strings.LastIndexByte(setting, '='); at >= 0 {
		return setting[:at], setting[at+1:]
	}
	return setting, byDefault
}
