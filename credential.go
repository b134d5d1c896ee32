package laneres

import (
	"context"

	"example.com/laneres/internal/enum"
	"example.com/laneres/internal/safe"
)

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

var credentialStates = enum.New[CredentialState]("credential state", []string{"absent", "unverified", "authorized", "refused"})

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

// A keyAnswer is what the store said of one key.
type keyAnswer struct {
	id       CredentialID
	mayRecur bool // another lane shares it, or a turn may come back
	reason   Reason
	source   *error // see safe.Hide
}

// key asks the store about a lane's key, unless it has asked already. A forecast
// takes a present key to be authorized.
func (s *selection) key(lane *spec) keyAnswer {
	answer, asked := s.keys[lane.credential]
	if s.lastKey.id == lane.credential {
		return s.lastKey
	} else if asked {
		return answer
	}
	if s.lastKey.mayRecur { // most selections ask once, and need no map
		if s.keys == nil {
			s.keys = map[CredentialID]keyAnswer{}
		}
		s.keys[s.lastKey.id] = s.lastKey
	}
	var state CredentialState
	var err error
	switch {
	case s.Credentials == nil:
	case s.purpose == forecasting:
		var present bool
		if present, err = s.Credentials.Present(s.ctx, lane.credential); present {
			state = CredentialAuthorized
		}
	default:
		state, err = s.Credentials.State(s.ctx, lane.credential)
	}
	if s.lastKey = (keyAnswer{lane.credential, lane.sharesKey || s.purpose == serving, state.reason(), safe.Hide(err)}); err != nil {
		s.lastKey.reason = KeyStoreFailed
	}
	return s.lastKey
}
