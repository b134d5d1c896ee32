package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"example.com/laneres"
	"example.com/laneres/docs/examples/provider"
)

// A turn is the answer to one message.
type turn struct {
	*assistant
	req      laneres.Request
	messages []provider.Message // the conversation, with the new message last
	asked    bool               // about the cloud; once is enough
	private  bool               // the message must not reach the cloud in a later turn either
}

// askToSend is for a message that could not be judged, and so may have asked to
// be kept private. It reports whether to go on.
func (t *turn) askToSend(ctx context.Context) bool {
	t.say("I could not judge that message, so I have not taken it as an instruction. ", t.standing())
	if t.asked = true; t.req.Consent == laneres.LocalOnly() {
		return true
	}
	if t.cloudTrouble(ctx) != nil { // none would serve now, but one may later
		t.req.Consent, t.private = laneres.LocalOnly(), true
		return true
	}
	switch t.ask("I cannot tell whether that message is private. Shall I send it to the cloud, this once? ", t.terms()) {
	case yes:
		t.req.Consent = laneres.Granted()
	case no:
		t.req.Consent, t.private = laneres.LocalOnly(), true
	default:
		t.say("That was not a yes or a no, so I have done nothing with the message.")
		return false
	}
	return true
}

// cloudTrouble returns why no lane that needs consent would serve given it, or nil.
// Looking is harmless, since Name reads no key.
func (t *turn) cloudTrouble(ctx context.Context) error {
	granted := t.forecast(t.req)
	granted.Consent, granted.Tokens = laneres.Granted(), provider.Tokens(t.messages)
	granted.Configured = t.lanesWhere(func(l laneres.Lane) bool { return l.Cost() == laneres.Paid || !l.Local() })
	_, err := t.lanes.Name(ctx, granted)
	return err
}

func (t *turn) answer(ctx context.Context) {
	message := t.messages[len(t.messages)-1]
	if t.req.Work == laneres.Open {
		// Retry the good lane before a weaker one, and use none under the floor unasked.
		if t.req.Linger = 3 * time.Second; t.req.Consent != laneres.LocalOnly() && !t.weakAllowed {
			t.req.MinQuality = t.floor
		}
		t.askForCloud(ctx, "to answer open questions well")
	}
	for {
		var text string
		t.req.Tokens = provider.Tokens(t.messages)
		receipt, err := t.lanes.Serve(ctx, t.req, func(ctx context.Context, call *laneres.Call) (err error) {
			id := call.Lane().Credential()
			if text, err = provider.Answer(ctx, call, t.keys.key(id), t.messages); errors.Is(call.Failure(), laneres.Unauthorized) {
				t.keys.forget(id)
			}
			return err
		})
		if err == nil {
			t.answered(receipt, message, text)
			return
		}
		var refusals []*laneres.Refusal
		if refusal, ok := errors.AsType[*laneres.Refusal](err); ok {
			refusals = append([]*laneres.Refusal{refusal}, refusal.Others...)
		} else if errors.Is(err, laneres.Invalid) { // on every lane that was called
			refusals = rejections(receipt)
		} else {
			t.say("I have no answer. ", sentence(err))
			return
		}
		if said := t.report(refusals); !t.findAWay(ctx, refusals) {
			if t.say("I have not answered that."); !said {
				t.say(sentence(refusals[0]))
			}
			return
		}
	}
}

func rejections(receipt laneres.Receipt) (refusals []*laneres.Refusal) {
	for _, a := range receipt.Attempts {
		refusals = append(refusals, &laneres.Refusal{
			Lane: a.Decision.Lane(), Gate: laneres.GateHealthy, Reason: laneres.Unhealthy, Cause: laneres.Invalid, Remedy: laneres.RemedyRepair,
		})
	}
	return refusals
}

func (t *turn) answered(receipt laneres.Receipt, message provider.Message, text string) {
	served, _ := receipt.Served()
	t.report(served.Skipped())
	delete(t.reported, served.Lane().ID())
	t.weakAllowed = t.weakAllowed && served.Lane().Quality() < t.floor
	if t.say("[", served.Lane().String(), "] ", text); provider.Cut(receipt) {
		t.say("That answer was cut off at the longest that ", served.Lane().String(), " may give.")
	} else if text == "" {
		t.say("That answer is empty.")
	}
	if t.private {
		t.say("I am leaving that message out of the conversation, so that it stays on this device.")
		return
	}
	t.history = append(t.history, message, provider.Message{Role: "assistant", Content: text})
}

// report says what is wrong with each lane that has a new trouble, and whether
// there was any.
func (a *assistant) report(refusals []*laneres.Refusal) (said bool) {
	for _, r := range refusals {
		trouble := r.Reason.String()
		if r.Cause != 0 {
			trouble = r.Cause.String()
		}
		if r.Gate > laneres.GatePermitted && a.reported[r.Lane.ID()] != trouble {
			a.reported[r.Lane.ID()], said = trouble, true
			a.say(sentence(r))
		}
	}
	return said
}

// askForCloud asks for consent if it has never been given or refused, and would
// help. It reports whether the request has changed.
func (t *turn) askForCloud(ctx context.Context, purpose string) bool {
	if t.asked || t.req.Consent != (laneres.Consent{}) {
		return false
	}
	t.asked = true
	if err := t.cloudTrouble(ctx); err != nil {
		if refusal, ok := errors.AsType[*laneres.Refusal](err); ok {
			t.report([]*laneres.Refusal{refusal})
		}
		return false
	}
	if t.askConsent(ctx, purpose); t.consent == laneres.LocalOnly() {
		t.req.MinQuality = 0 // the user has chosen this device
	}
	t.req.Consent = t.consent
	return t.consent == laneres.Granted()
}

// findAWay offers what could get a refused turn answered, and reports whether
// the user has accepted something. It offers only what a lane could then serve.
func (t *turn) findAWay(ctx context.Context, refusals []*laneres.Refusal) bool {
	if t.askForCloud(ctx, "since this device cannot answer that") {
		return true
	}
	shorter := t.forecast(t.req)
	shorter.Configured = func(id laneres.ID) bool {
		return slices.ContainsFunc(refusals, func(r *laneres.Refusal) bool { return r.Lane.ID() == id && r.Remedy == laneres.RemedyShorten })
	}
	for from := 2; from < len(t.messages); from += 2 {
		shorter.Tokens = provider.Tokens(t.messages[from:])
		if lane, err := t.lanes.Name(ctx, shorter); err == nil {
			t.messages = t.messages[from:]
			return t.ask(fmt.Sprintf("The conversation is too long for %s. Shall I answer without its first %d messages?", lane, from)) == yes
		}
	}
	weaker := t.forecast(t.req)
	weaker.MinQuality, weaker.Tokens = 0, provider.Tokens(t.messages[len(t.messages)-1:])
	weaker.Configured = t.lanesWhere(func(l laneres.Lane) bool { return l.Quality() < t.req.MinQuality })
	lane, err := t.lanes.Name(ctx, weaker)
	if err != nil {
		return false
	}
	t.weakAllowed = t.ask("Shall ", lane.String(), ", which is weaker, answer until a better model can?") == yes
	t.req.MinQuality = 0
	return t.weakAllowed
}

func (a *assistant) lanesWhere(is func(laneres.Lane) bool) func(laneres.ID) bool {
	return func(id laneres.ID) bool {
		return slices.ContainsFunc(a.lanes.Lanes(), func(l laneres.Lane) bool { return l.ID() == id && is(l) })
	}
}
