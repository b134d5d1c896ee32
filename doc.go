// Package laneres picks the model provider that serves a request, moves to the
// next when a call fails, and keeps to rate limits and spend caps.
//
//	lanes, err := laneres.New(
//		laneres.Declaration{ID: "local", Cost: laneres.Free, Local: true, Window: 4096, Reserve: 1100},
//		laneres.Declaration{ID: "hosted", Cost: laneres.Paid, Window: 30000, Reserve: 4000, Credential: "api.key"},
//	)
//	if err != nil {
//		log.Fatal(err)
//	}
//	decision, err := lanes.Resolve(context.Background(), laneres.Request{Role: "chat", Tokens: 2000})
//
// That picks the local lane, since nobody has agreed to pay for the other.
//
// # Lanes and gates
//
// A lane is one model at one provider, reached with one key. Declare lanes with
// [New], or in a JSON file with [Parse]. A [Request] describes the work and what
// the caller knows right now. The first lane to pass five checks, or gates, serves:
//
//  1. configured: it has the role, the features, the quality and the room
//  2. permitted: the user's [Consent], the caller's policy and the [Wallet] allow it
//  3. credentialed: its key is authorized
//  4. constructible: the caller can build its client
//  5. healthy: it is not known to be failing or busy
//
// [Resolver.Resolve] returns a [Decision], or a [Refusal] that names a lane, a
// [Reason] and a [Remedy]. Size the prompt by the decision's [Budget]: there is no
// other way to learn a lane's window, so a prompt cannot be sized for one lane and
// sent to another. [Decision.Skipped] lists the lanes that were passed over.
//
// # Calling and failing over
//
// [Resolver.Serve] runs one turn: it decides, calls back, and calls back with the
// next lane if that one fails. In the callback, read the provider's reply through
// [Watch], and wrap a network error with [Transport]. Call [Call.Commit] before
// output reaches the user, so that two answers are never spliced. The [Receipt]
// lists the calls and their charges, and [HTTPStatus] maps an error for a client.
//
// # Consent and keys
//
// Any lane that is paid or remote needs [Consent], and having a key is not
// consent. The package never receives a key. It asks the caller's [Credentials]
// about one by name, and only for a lane that is permitted. [Resolver.Name] and
// [Resolver.Explain] forecast without reading a key, so they never raise a
// password prompt. [FindPlaintext] finds keys that are lying outside the store.
//
// # Health, limits and money
//
// A [Resolver] is immutable. Pass the same [Board] in every request, and turns
// avoid a failing lane and keep to each lane's declared limits. Pass a [Wallet],
// such as a [Cap], to limit spending. The package does no I/O, and leaves nothing
// running.
package laneres
