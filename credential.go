package laneres

import "context"

// Credentials is the caller's key store, seen without its keys. One call of a
// [Resolver] method asks about each credential at most once, and only for a
// lane that is permitted.
type Credentials interface {
	// Present reports whether the key is stored, from its attributes alone.
	// It must never prompt.
	Present(context.Context, CredentialID) (bool, error)
	// State reads the key, and so may prompt.
	State(context.Context, CredentialID) (CredentialState, error)
}

// CredentialState is what reading a key showed.
type CredentialState uint8

// The states of a key. Only CredentialAuthorized elects a lane.
const (
	CredentialAbsent     CredentialState = iota // not in the store
	CredentialUnverified                        // stored, but not read: the store may be locked
	CredentialAuthorized                        // read, and ready for use
	CredentialRefused                           // the user or the store denied access
)

var credentialStates = enum[CredentialState]{"credential state", []string{"absent", "unverified", "authorized", "refused"}}

// A CredentialMap is a [Credentials] of fixed states, for tests and for what a
// program learned at start-up. A key that is not in the map is absent.
type CredentialMap map[CredentialID]CredentialState

// Present reports whether the key has any state but absent.
func (m CredentialMap) Present(_ context.Context, id CredentialID) (bool, error) {
	return m[id] != CredentialAbsent, nil
}

// State returns the key's state.
func (m CredentialMap) State(_ context.Context, id CredentialID) (CredentialState, error) {
	return m[id], nil
}

// A keyAnswer is what the store said about one key: no reason if it will do.
type keyAnswer struct {
	reason Reason
	err    error
}

// askStore asks about a key. A forecast takes a present key to be authorized.
func askStore(ctx context.Context, store Credentials, id CredentialID, forecast bool) keyAnswer {
	var state CredentialState
	var err error
	switch {
	case store == nil:
	case forecast:
		var present bool
		if present, err = store.Present(ctx, id); present {
			state = CredentialAuthorized
		}
	default:
		state, err = store.State(ctx, id)
	}
	switch {
	case err != nil:
		return keyAnswer{KeyStoreFailed, err}
	case state == CredentialAuthorized:
		return keyAnswer{}
	case state == CredentialAbsent:
		return keyAnswer{reason: KeyMissing}
	case state == CredentialRefused:
		return keyAnswer{reason: KeyRefused}
	}
	return keyAnswer{reason: KeyUnverified}
}
