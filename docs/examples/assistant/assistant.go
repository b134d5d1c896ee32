package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"time"

	"example.com/laneres"
	"example.com/laneres/docs/examples/provider"
)

type assistant struct {
	lanes       *laneres.Resolver
	keys        *keyring
	consentFile string
	judge       func(ctx context.Context, message string) (judgement, error)
	confirm     func(question string) bool // asks the user
	log         *slog.Logger
	board       laneres.Board
}

// request reads the stored consent each time, so it holds across restarts.
func (a *assistant) request() (laneres.Request, error) {
	req := laneres.Request{Role: "chat", Credentials: a.keys, Board: &a.board, Timeout: 2 * time.Minute}
	text, err := os.ReadFile(a.consentFile)
	if errors.Is(err, fs.ErrNotExist) {
		return req, nil
	}
	if err == nil {
		err = req.Consent.UnmarshalText(text)
	}
	return req, err
}

func (a *assistant) remember(c laneres.Consent) error {
	if err := os.WriteFile(a.consentFile+".new", []byte(c.String()+"\n"), 0o600); err != nil {
		return err
	}
	return os.Rename(a.consentFile+".new", a.consentFile)
}

// greet names the lane, which never unlocks the keyring.
func (a *assistant) greet(ctx context.Context) (string, error) {
	req, err := a.request()
	if err != nil {
		return "", err
	}
	lane, err := a.lanes.Name(ctx, req)
	return fmt.Sprintf("Hello. I am using %s.", lane), err
}

func (a *assistant) reply(ctx context.Context, message string) (answer string, lane laneres.Lane, err error) {
	req, err := a.request()
	if err != nil {
		return "", lane, err
	}
	req.Tokens = provider.Tokens(message)
	if err := a.heed(ctx, message, &req); err != nil {
		return "", lane, err
	}
	receipt, err := a.lanes.Serve(ctx, req, func(ctx context.Context, call *laneres.Call) (err error) {
		id := call.Lane().Credential()
		if answer, err = provider.Answer(ctx, call, a.keys.key(id), message); errors.Is(err, laneres.Unauthorized) {
			a.keys.forget(id)
		}
		return err
	})
	a.log.Info("turn", "receipt", receipt, "error", err)
	served, _ := receipt.Served()
	return answer, served.Lane(), err
}

// heed sets the request's work and consent from what the user has said. A model's
// judgement can keep work local; only the user's own yes can allow spending.
func (a *assistant) heed(ctx context.Context, message string, req *laneres.Request) error {
	judged, err := a.judge(ctx, message)
	if err != nil { // the message may have said "keep this private"
		a.log.Warn("not judged, so kept local", "error", err)
		req.Consent = laneres.LocalOnly()
		return nil
	}
	req.Work = judged.Work
	switch {
	case judged.StayOnDevice:
		req.Consent = laneres.LocalOnly()
	case req.Consent == laneres.Consent{}:
		// Who would serve, given consent? Looking is harmless: Name reads no key.
		granted := *req
		granted.Consent = laneres.Granted()
		lane, _ := a.lanes.Name(ctx, granted)
		if unasked, _ := a.lanes.Name(ctx, *req); lane == unasked {
			return nil
		}
		if req.Consent = laneres.LocalOnly(); a.confirm(fmt.Sprintf("May I use %s, which is %s, from now on?", lane, lane.Cost())) {
			req.Consent = laneres.Granted()
		}
	default:
		return nil
	}
	return a.remember(req.Consent)
}

// adopt offers to copy a plaintext key into the keyring. The file is the user's,
// so it is left as it is.
func (a *assistant) adopt(ctx context.Context, file string, id laneres.CredentialID) error {
	content, err := os.ReadFile(file)
	for _, found := range laneres.FindPlaintext(file, content) {
		if a.confirm(fmt.Sprintf("%s.\nStore it in the keyring as %s?", found, id)) {
			return a.keys.store(ctx, id, content[found.Offset:][:found.Length])
		}
	}
	return err
}
