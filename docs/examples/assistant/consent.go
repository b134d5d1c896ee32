package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"example.com/laneres"
)

func (a *assistant) readConsent() error {
	text, err := os.ReadFile(a.consentFile)
	if err == nil {
		err = a.consent.UnmarshalText(text)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s: %w", a.consentFile, err)
	}
	return nil
}

// setConsent takes effect at once, and says so.
func (a *assistant) setConsent(ctx context.Context, c laneres.Consent) {
	if a.consent = c; c == laneres.LocalOnly() {
		a.say("From now on, everything stays on this device. ", a.status(ctx))
	} else {
		a.say("From now on, I may use the cloud, until you tell me to stop. ", a.status(ctx))
	}
	if err := replaceFile(a.consentFile, []byte(c.String()+"\n")); err != nil {
		a.say("I could not save that, so tell me again after a restart: ", err.Error())
	}
}

// standing says what the user's last instruction allows.
func (a *assistant) standing() string {
	if a.consent == laneres.Granted() {
		return "Later messages may still go to the cloud."
	}
	return "Later messages stay on this device, unless you allow the cloud."
}

// offerCloud follows a message that asks for the cloud. A model's judgement can
// keep work local, but only the user's own yes allows spending.
func (a *assistant) offerCloud(ctx context.Context) {
	clear(a.reported)
	if a.keys.askAgain(); a.consent == laneres.Granted() {
		a.say("I may use the cloud already. ", a.status(ctx))
		return
	}
	a.askConsent(ctx, "as you ask")
}

func (a *assistant) askConsent(ctx context.Context, purpose string) {
	switch a.ask("May I use the cloud from now on, ", purpose, "? ", a.terms()) {
	case yes:
		a.setConsent(ctx, laneres.Granted())
	case no:
		a.setConsent(ctx, laneres.LocalOnly())
	default:
		a.say("That was not a yes or a no, so nothing has changed.")
	}
}

// terms says what a grant costs. It covers every lane, so it names them all.
func (a *assistant) terms() string {
	var lanes []string
	for _, lane := range a.lanes.Lanes() {
		switch price := lane.Price(); {
		case price != laneres.Price{}:
			lanes = append(lanes, fmt.Sprintf("%s, which costs %s%g for a million tokens in and %[2]s%[4]g out", lane, lane.Meta("currency"), price.Input, price.Output))
		case lane.Cost() == laneres.Paid:
			lanes = append(lanes, fmt.Sprintf("%s, which is paid, at a price that I do not know", lane))
		case !lane.Local():
			lanes = append(lanes, fmt.Sprintf("%s, which is free", lane))
		}
	}
	return "This whole conversation would go to " + strings.Join(lanes, ", or to ") + "."
}

// replaceFile writes a file that only its owner can read, all at once.
func replaceFile(path string, content []byte) error {
	if target, err := filepath.EvalSymlinks(path); err == nil { // or the file behind a link would keep its key
		path = target
	}
	if err := os.WriteFile(path+".new", content, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
