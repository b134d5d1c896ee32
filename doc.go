// Package laneres decides which model provider serves a request. The answer is
// a [Decision] that carries its own token [Budget], or a [Refusal] with one
// remedy.
//
//	lanes, err := laneres.New(
//		laneres.Declaration{ID: "local", Cost: laneres.Free, Local: true, Window: 4096, Reserve: 1100},
//		laneres.Declaration{ID: "hosted", Cost: laneres.Paid, Window: 30000, Reserve: 4000, Credential: "api.key"},
//	)
//	if err != nil {
//		log.Fatal(err)
//	}
//	decision, err := lanes.Resolve(context.Background(), laneres.Request{Role: "chat", Tokens: 2000})
//	if err != nil {
//		log.Fatal(err)
//	}
//	fmt.Println(decision)
//
// That elects the local lane, since nobody has agreed to pay for the other.
//
// # Lanes and gates
//
// A lane is one model at one provider, reached with one key. Declare lanes with
// [New], or in a JSON file with [Parse]. A [Request] describes the work and what
// the caller knows right now, and the first lane to pass five gates serves it:
//
//  1. configured: it has the role, the features, the quality and the room
//  2. permitted: the user has consented, and the caller's policy agrees
//  3. credentialed: its key is authorized
//  4. constructible: the caller can build its client
//  5. healthy: it is not known to be failing
//
// A gate only narrows, and a refused lane meets no later gate. [Work] and
// Request.Prefer set the order of the lanes, and never admit one.
//
// # Four ways to ask
//
// [Resolver.Resolve] decides. [Resolver.Serve] decides, calls back, and fails
// over. [Resolver.Name] forecasts the lane for a status line, and
// [Resolver.Explain] reports on every lane; these two never read a key, so they
// never raise a password prompt. All four share one walk through the gates.
//
// # Consent and keys
//
// Any lane that is paid or remote needs [Consent], and having a key is not
// consent. The package never receives a key. It asks the caller's [Credentials]
// about one by name, and only for a lane that is permitted. [FindPlaintext]
// finds the keys that are lying outside the store.
//
// # Budgets
//
// Size the prompt by the decision's budget: there is no other way to learn a
// lane's window, so a prompt cannot be sized for one lane and sent to another.
// [Budget.Admit] checks that at the point of spending. [Decision.Narrow] lowers
// a budget when the provider states an overflow, and on no other evidence.
//
// # Refusals
//
// A [Refusal] names a lane, a [Reason] and a [Remedy], in a sentence that is fit
// to show to a user. Test for a reason with [errors.Is], and answer an HTTP
// client with [HTTPStatus]. A decision lists the lanes that it passed over in
// [Decision.Skipped], so no fallback is silent.
//
// # Failing over
//
// In a Serve callback, turn the provider's reply into a [Failure] with
// [CheckReply], and a network error with [Transport]. Its [Cause] tells Serve
// whether another lane may do better. Call [Call.Commit] before output reaches
// the user, so that two answers are never spliced. The [Receipt] names the lane
// that really answered.
//
// # Memory
//
// A [Resolver] is immutable. To have later turns avoid a failing lane, pass the
// same [Board] in each request. The package does no I/O, and leaves nothing
// running.
package laneres
