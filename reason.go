package laneres

import "example.com/laneres/internal/enum"

// A Gate is one of the five checks that a lane must pass. The zero value means
// none.
type Gate uint8

// The gates, in the order in which they are asked.
const (
	GateConfigured    Gate = iota + 1 // can the lane do this work?
	GatePermitted                     // may it?
	GateCredentialed                  // is its key authorized?
	GateConstructible                 // can the caller build its client?
	GateHealthy                       // is it working now?
)

var gates = enum.New[Gate]("gate", []string{"none", "configured", "permitted", "credentialed", "constructible", "healthy"})

// A Reason is why a gate refused a lane. It is an error, so that [errors.Is]
// finds it in a [Refusal]. The zero value means none.
type Reason uint8

// The reasons.
const (
	NotConfigured  Reason = iota + 1 // Request.Configured leaves the lane out
	WrongRole                        // it does not serve the role
	MissingFeature                   // it lacks one of Request.Needs
	BelowQuality                     // it is under Request.MinQuality
	DoesNotFit                       // Request.Tokens or Request.Output is too large for it
	KeptLocal                        // the user said LocalOnly
	NoConsent                        // the user has not been asked
	OutOfScope                       // the grant is for another scope
	ConsentExpired                   // the grant has ended
	AgainstPolicy                    // Request.Policy vetoed it
	KeyMissing                       // its key is not in the store
	KeyUnverified                    // its key is stored, but was not read
	KeyRefused                       // access to its key was denied
	KeyStoreFailed                   // the store returned an error
	NoClient                         // Request.Constructible said no
	Unhealthy                        // it is Down, or failed in this turn
	Overflowed                       // the provider showed that it cannot hold the work
	Demoted                          // the Board has moved it behind the other lanes
	Busy                             // it is at a declared limit, or other calls hold the rest of the cap
	OverCap                          // its worst case is more than Request.Wallet has left
	WalletFailed                     // the wallet returned an error
)

type reasonFacts struct {
	name     string
	gate     Gate
	remedy   Remedy // 0: the cause's
	status   int    // 0: the cause's
	sentence string // follows the lane's name; see Refusal.fill
}

var reasonTable = []reasonFacts{
	0:              {"none", 0, 0, 503, "was refused"},
	NotConfigured:  {"not-configured", GateConfigured, RemedyConfigure, 503, "is not configured"},
	WrongRole:      {"wrong-role", GateConfigured, RemedyConfigure, 503, "does not serve {role}"},
	MissingFeature: {"missing-feature", GateConfigured, RemedyConfigure, 422, "lacks the feature {word}"},
	BelowQuality:   {"below-quality", GateConfigured, RemedyConfigure, 422, "has quality {held}, and {role} needs {need}"},
	DoesNotFit:     {"does-not-fit", GateConfigured, RemedyShorten, 413, "holds {held} tokens of {word}, and {role} needs {need}"},
	KeptLocal:      {"kept-local", GatePermitted, RemedyLiftLocalOnly, 403, "is {cost}, and {role} is kept local"},
	NoConsent:      {"no-consent", GatePermitted, RemedyGrantConsent, 403, "is {cost}, and there is no consent to use it for {role}"},
	OutOfScope:     {"out-of-scope", GatePermitted, RemedyGrantConsent, 403, "is {cost}, and consent does not cover {role} in scope {word}"},
	ConsentExpired: {"consent-expired", GatePermitted, RemedyGrantConsent, 403, "is {cost}, and consent to use it for {role} has ended"},
	AgainstPolicy:  {"against-policy", GatePermitted, RemedyChangePolicy, 403, "is against policy{word}"},
	KeyMissing:     {"key-missing", GateCredentialed, RemedyStoreKey, 503, "needs the key {key}, which is not in the store"},
	KeyUnverified:  {"key-unverified", GateCredentialed, RemedyUnlockKey, 503, "needs the key {key}, which is stored but not verified"},
	KeyRefused:     {"key-refused", GateCredentialed, RemedyUnlockKey, 503, "needs the key {key}, and access to it was refused"},
	KeyStoreFailed: {"key-store-failed", GateCredentialed, RemedyRepair, 503, "needs the key {key}, and the key store failed"},
	NoClient:       {"no-client", GateConstructible, RemedyRepair, 503, "has no client that can be built"},
	Unhealthy:      {"unhealthy", GateHealthy, 0, 0, "{cause}"},
	Overflowed:     {"overflowed", GateHealthy, RemedyShorten, 413, "cannot hold {role}{sizes}"},
	Demoted:        {"demoted", GateHealthy, 0, 0, "{cause} and was moved behind the other lanes"},
	Busy:           {"busy", GateHealthy, RemedyWait, 429, "is busy{word}"},
	OverCap:        {"over-cap", GatePermitted, RemedyRaiseCap, 402, "{word}"},
	WalletFailed:   {"wallet-failed", GatePermitted, RemedyRepair, 503, "has a price, and the wallet failed{word}"},
}

var reasons = enum.Of[Reason]("reason", reasonTable, func(f reasonFacts) string { return f.name })

func (r Reason) facts() *reasonFacts { return enum.Row(reasonTable, r) }

// Error returns the reason's text form.
func (r Reason) Error() string { return r.String() }

// why names a reason, with the cause where that says more.
func why(reason Reason, cause Cause) string {
	if cause == 0 || reason == Overflowed {
		return reason.String()
	}
	return reason.String() + ": " + cause.String()
}

// A Remedy is the one action most likely to get a lane past its refusal. The
// zero value means none.
type Remedy uint8

// The remedies.
const (
	RemedyConfigure Remedy = iota + 1
	RemedyShorten
	RemedyLiftLocalOnly
	RemedyGrantConsent
	RemedyChangePolicy
	RemedyUseLocal // a key is missing, but a local lane serves
	RemedyStoreKey
	RemedyUnlockKey
	RemedyRepair
	RemedyAddCredit
	RemedyReplaceKey
	RemedyWait
	RemedyRaiseCap
)

type remedyFacts struct{ name, advice string }

var remedyTable = []remedyFacts{
	0:                   {"none", ""},
	RemedyConfigure:     {"configure", "configure a lane for this work"},
	RemedyShorten:       {"shorten", "shorten the work or cut it into parts"},
	RemedyLiftLocalOnly: {"lift-local-only", "lift local-only to use it"},
	RemedyGrantConsent:  {"grant-consent", "grant consent"},
	RemedyChangePolicy:  {"change-policy", "change the policy"},
	RemedyUseLocal:      {"use-local", "use the local lane"},
	RemedyStoreKey:      {"store-key", "add it to the key store"},
	RemedyUnlockKey:     {"unlock-key", "unlock the key store and allow access"},
	RemedyRepair:        {"repair", "repair the setup"},
	RemedyAddCredit:     {"add-credit", "add credit"},
	RemedyReplaceKey:    {"replace-key", "replace the key in the store"},
	RemedyWait:          {"wait", "wait and try again"},
	RemedyRaiseCap:      {"raise-cap", "raise the cap"},
}

var remedies = enum.Of[Remedy]("remedy", remedyTable, func(f remedyFacts) string { return f.name })

// A Cause is why a call to a lane failed. It is an error, so a [Resolver.Serve]
// callback can return one, and [errors.Is] finds it in a [Failure] or [Refusal].
// The zero value means none.
type Cause uint8

// The causes.
const (
	Unreachable  Cause = iota + 1 // no whole reply arrived
	Overloaded                    // the provider is busy or broken
	TooSlow                       // the call timed out or stalled
	RateLimited                   // too much at once; it clears by itself
	OutOfQuota                    // the credit, or the day's allowance, is used up
	Unauthorized                  // the provider rejected the key
	ModelMissing                  // the provider does not serve the model
	TooLarge                      // the request does not fit
	Declined                      // the provider's content policy refused the request
	Invalid                       // the lane rejected the request as malformed
)

// A breakerKind is one of the four things that the Board follows apart.
type breakerKind uint8

const (
	onService breakerKind = iota // does the lane answer?
	onAccount                    // does it answer this account?
	onStream                     // does it finish what it begins?
	onWindow                     // does it take calls too large for the window that it stated?
	breakers                     // how many there are

	onNone = breakers // the failure may be the request's own
)

type causeFacts struct {
	name     string
	breaker  breakerKind
	lasting  bool // it claims that later calls will fail too
	retry    bool // the same turn may call the lane again
	remedy   Remedy
	status   int
	sentence string // follows the lane's name
}

var causeTable = []causeFacts{
	0:            {"none", onNone, false, false, RemedyWait, 503, "is down"},
	Unreachable:  {"unreachable", onService, false, true, RemedyWait, 503, "is unreachable"},
	Overloaded:   {"overloaded", onService, false, true, RemedyWait, 503, "is overloaded"},
	TooSlow:      {"too-slow", onService, false, false, RemedyWait, 504, "is too slow"},
	RateLimited:  {"rate-limited", onAccount, false, true, RemedyWait, 429, "is rate limited"},
	OutOfQuota:   {"out-of-quota", onAccount, true, false, RemedyAddCredit, 503, "is out of quota"},
	Unauthorized: {"unauthorized", onAccount, true, false, RemedyReplaceKey, 503, "had its key rejected"},
	ModelMissing: {"model-missing", onAccount, true, false, RemedyRepair, 503, "lacks its model"},
	TooLarge:     {"too-large", onWindow, true, false, RemedyWait, 413, "found a request too large"},
	Declined:     {"declined", onNone, false, false, RemedyConfigure, 422, "declined a request"},
	Invalid:      {"invalid", onNone, false, false, RemedyRepair, 400, "found a request invalid"},
}

var causes = enum.Of[Cause]("cause", causeTable, func(f causeFacts) string { return f.name })

func (c Cause) facts() *causeFacts { return enum.Row(causeTable, c) }

// Error returns the cause's text form.
func (c Cause) Error() string { return c.String() }
