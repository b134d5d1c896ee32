package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/laneres"
	"example.com/laneres/docs/examples/provider"
)

type assistant struct {
	terminal
	lanes                     *laneres.Resolver
	keys                      *keyring
	consentFile, settingsFile string
	now                       func() time.Time // nil: the real clock

	consent laneres.Consent
	floor   int // the least quality for open dialogue
	board   laneres.Board
	history []provider.Message

	weakAllowed bool                  // by the user, until a good lane answers again
	reported    map[laneres.ID]string // each lane's trouble, so that it is said once
}

func (a *assistant) run(ctx context.Context) error {
	if err := errors.Join(a.readSettings(ctx), a.readConsent()); err != nil {
		return err
	}
	a.reported = map[laneres.ID]string{}
	a.say("Hello. ", a.status(ctx))
	for message, more := a.listen(); more; message, more = a.listen() {
		if message != "" {
			a.hear(ctx, message)
		}
	}
	return nil
}

// request is for open dialogue on the conversation so far, under any consent.
func (a *assistant) request(consent laneres.Consent) laneres.Request {
	return laneres.Request{
		Role: "chat", Tokens: provider.Tokens(a.history), Consent: consent, Credentials: a.keys,
		Board: &a.board, Now: a.now, Timeout: 2 * time.Minute,
	}
}

var errLeftLocked = errors.New("the keyring was left locked")

// forecast adds what Name and Explain cannot see, since they never read a key.
func (a *assistant) forecast(req laneres.Request) laneres.Request {
	req.Policy = func(ctx context.Context, lane laneres.Lane) error {
		if a.keys.leftLocked(ctx, lane.Credential()) {
			return errLeftLocked
		}
		return nil
	}
	return req
}

func (a *assistant) status(ctx context.Context) string {
	req := a.forecast(a.request(a.consent))
	lane, err := a.lanes.Name(ctx, req)
	if refusal, ok := errors.AsType[*laneres.Refusal](err); ok && refusal.Remedy == laneres.RemedyShorten { // as a turn would offer
		req.Tokens = 0
		lane, err = a.lanes.Name(ctx, req)
	}
	if err != nil {
		return "I cannot answer yet. " + sentence(err)
	}
	req.Work = laneres.Bounded
	if simple, err := a.lanes.Name(ctx, req); err == nil && simple != lane {
		return fmt.Sprintf("I am using %s, and %s for simple work.", lane, simple)
	}
	return fmt.Sprintf("I am using %s.", lane)
}

func (a *assistant) showMap(ctx context.Context) {
	report, err := a.lanes.Explain(ctx, a.forecast(a.request(a.consent)))
	if err != nil {
		a.say(sentence(err))
		return
	}
	a.say(report.String())
	for _, row := range report.Rows {
		if errors.Is(row.Refusal, errLeftLocked) {
			a.say("The key of ", row.Lane.String(), " is in a keyring that was left locked. Tell me to use the cloud, and I will ask for it again.")
		}
	}
	a.say("\"Assumed\" means that I have not checked it just now. Go on when you like.")
}

// hear acts on what a message asks of the assistant, and then answers the rest.
func (a *assistant) hear(ctx context.Context, message string) {
	judged, err := a.judge(ctx, message)
	t := turn{assistant: a, req: a.request(a.consent), messages: append(slices.Clone(a.history), provider.Prompt(message)...)}
	if err != nil {
		if t.askToSend(ctx) {
			t.answer(ctx)
		}
		return
	}
	switch judged.Asks {
	case stayLocal:
		a.setConsent(ctx, laneres.LocalOnly())
	case useCloud:
		a.offerCloud(ctx)
		t.asked = true
	case showStatus:
		a.say(a.status(ctx))
	case showMap:
		a.showMap(ctx)
	case nothing:
	}
	if judged.Task == noTask && judged.Asks != nothing {
		return
	}
	if t.req.Consent = a.consent; judged.Task != openTask {
		t.req.Work = laneres.Bounded
	}
	t.answer(ctx)
}

// sentence makes one of the library's errors a sentence.
func sentence(err error) string {
	text := strings.TrimPrefix(err.Error(), "laneres: ")
	return strings.ToUpper(text[:1]) + text[1:] + "."
}
