package main

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"example.com/laneres"
	"github.com/godbus/dbus/v5"
)

const (
	secrets     = "org.freedesktop.secrets"
	secretsRoot = "/org/freedesktop/secrets"
	noPrompt    = dbus.ObjectPath("/")
)

// A keyring is laneres.Credentials over the Secret Service. It is the only place
// where keys come from, and it reads each one once.
type keyring struct {
	bus *dbus.Conn // nil if the desktop has none

	mu        sync.Mutex
	read      map[laneres.CredentialID]readKey
	dismissed atomic.Bool // the user closed a prompt, and is not asked again
}

type readKey struct {
	item dbus.ObjectPath
	key  *string // a pointer, so that printing a keyring does not print it
}

// secret is the Secret Service's struct for a value in transit.
type secret struct {
	Session           dbus.ObjectPath
	Parameters, Value []byte
	ContentType       string
}

func newKeyring(bus *dbus.Conn) *keyring {
	return &keyring{bus: bus, read: map[laneres.CredentialID]readKey{}}
}

func attributes(id laneres.CredentialID) map[string]string {
	return map[string]string{"application": "assistant", "credential": string(id)}
}

func (k *keyring) call(ctx context.Context, path dbus.ObjectPath, method string, args ...any) *dbus.Call {
	if k.bus == nil {
		return &dbus.Call{Err: errors.New("there is no keyring")}
	}
	return k.bus.Object(secrets, path).CallWithContext(ctx, "org.freedesktop.Secret."+method, 0, args...)
}

// find searches by attributes, which works on a locked keyring and never prompts.
func (k *keyring) find(ctx context.Context, id laneres.CredentialID) (item dbus.ObjectPath, isLocked bool, err error) {
	var unlocked, locked []dbus.ObjectPath
	err = k.call(ctx, secretsRoot, "Service.SearchItems", attributes(id)).Store(&unlocked, &locked)
	if items := append(unlocked, locked...); len(items) > 0 {
		return items[0], len(unlocked) == 0, err
	}
	return "", false, err
}

func (k *keyring) Present(ctx context.Context, id laneres.CredentialID) (bool, error) {
	item, _, err := k.find(ctx, id)
	return item != "", err
}

// State searches every time, so that a key which was deleted is not used again.
func (k *keyring) State(ctx context.Context, id laneres.CredentialID) (laneres.CredentialState, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	item, locked, err := k.find(ctx, id)
	if item == "" {
		delete(k.read, id)
		return laneres.CredentialAbsent, err
	}
	if k.read[id].item != item {
		if locked && k.dismissed.Load() {
			return laneres.CredentialRefused, nil
		}
		session, err := k.open(ctx, item)
		if errors.Is(err, errDismissed) {
			return laneres.CredentialRefused, nil
		}
		var s secret
		if err == nil {
			err = k.call(ctx, item, "Item.GetSecret", session).Store(&s)
		}
		if err != nil {
			return laneres.CredentialUnverified, err
		}
		k.read[id] = readKey{item, new(string(s.Value))}
	}
	return laneres.CredentialAuthorized, nil
}

// leftLocked reports whether State would refuse a key without asking.
func (k *keyring) leftLocked(ctx context.Context, id laneres.CredentialID) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !k.dismissed.Load() || k.read[id].key != nil {
		return false
	}
	_, locked, _ := k.find(ctx, id)
	return locked
}

// askAgain lets State prompt once more.
func (k *keyring) askAgain() { k.dismissed.Store(false) }

// key returns what State has read, for the lane's client.
func (k *keyring) key(id laneres.CredentialID) string {
	k.mu.Lock()
	defer k.mu.Unlock()
	if read, ok := k.read[id]; ok {
		return *read.key
	}
	return ""
}

// forget makes State read the key again: a provider has rejected it.
func (k *keyring) forget(id laneres.CredentialID) {
	k.mu.Lock()
	defer k.mu.Unlock()
	delete(k.read, id)
}

func (k *keyring) store(ctx context.Context, id laneres.CredentialID, key []byte) error {
	const collection = secretsRoot + "/aliases/default"
	session, err := k.open(ctx, collection)
	if err != nil {
		return err
	}
	defer k.forget(id)
	var prompt dbus.ObjectPath
	err = k.call(ctx, collection, "Collection.CreateItem", map[string]dbus.Variant{
		"org.freedesktop.Secret.Item.Label":      dbus.MakeVariant("assistant: " + string(id)),
		"org.freedesktop.Secret.Item.Attributes": dbus.MakeVariant(attributes(id)),
	}, secret{Session: session, Value: key, ContentType: "text/plain"}, true).Store(new(dbus.ObjectPath), &prompt)
	if err == nil && prompt != noPrompt { // some services store nothing until it is completed
		err = k.prompt(ctx, prompt)
	}
	return err
}

var errDismissed = errors.New("the keyring's prompt was dismissed")

// open unlocks an item or a collection, which may prompt, and returns a session.
func (k *keyring) open(ctx context.Context, path dbus.ObjectPath) (session dbus.ObjectPath, err error) {
	var prompt dbus.ObjectPath
	err = k.call(ctx, secretsRoot, "Service.Unlock", []dbus.ObjectPath{path}).Store(new([]dbus.ObjectPath), &prompt)
	if err == nil && prompt != noPrompt {
		err = k.prompt(ctx, prompt)
	}
	if err == nil {
		err = k.call(ctx, secretsRoot, "Service.OpenSession", "plain", dbus.MakeVariant("")).Store(new(dbus.Variant), &session)
	}
	return session, err
}

func (k *keyring) prompt(ctx context.Context, prompt dbus.ObjectPath) error {
	signals := make(chan *dbus.Signal, 8)
	k.bus.Signal(signals)
	defer k.bus.RemoveSignal(signals)
	if err := errors.Join(k.bus.AddMatchSignalContext(ctx, dbus.WithMatchObjectPath(prompt)), k.call(ctx, prompt, "Prompt.Prompt", "").Err); err != nil {
		return err
	}
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case s, open := <-signals:
			if !open || s.Path == prompt && s.Body[0] == true {
				k.dismissed.Store(true)
				return errDismissed
			} else if s.Path == prompt {
				return nil
			}
		}
	}
}
