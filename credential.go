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

// reason returns why a key in this state will not do, or 0.
func (s CredentialState) reason() Reason {
	switch s {
	case CredentialAuthorized:
		return 0
	case CredentialAbsent:
		return KeyMissing
	case CredentialRefused:
		return KeyRefused
	}
	return KeyUnverified
}

// askStore asks about the current lane's key, and remembers the answer. A
// forecast takes a present key to be authorized.
func (w walk) askStore() Reason {
	var state CredentialState
	var err error
	switch {
	case w.Credentials == nil:
	case w.forecast:
		var present bool
		if present, err = w.Credentials.Present(w.ctx, w.lane.credential); present {
			state = CredentialAuthorized
		}
	default:
		state, err = w.Credentials.State(w.ctx, w.lane.credential)
	}
	reason := state.reason()
	if err != nil {
		if w.keyErrs == nil {
			w.keyErrs = map[CredentialID]error{}
		}
		reason, w.keyErrs[w.lane.credential] = KeyStoreFailed, err
	}
	if w.keys == nil {
		w.keys = map[CredentialID]Reason{}
	}
	w.keys[w.lane.credential] = reason
	return reason
}
