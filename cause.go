package laneres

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
	Invalid                       // the request is malformed
)

// blame is what a failure says about its lane.
type blame uint8

const (
	onRequest blame = iota // nothing: any lane would answer the same
	onSize                 // only that this work is too large for it
	maybeBlip              // something, if it keeps happening
	throttled              // it needs a short rest
	lasting                // it will fail until somebody acts
)

type causeFacts struct {
	name     string
	blame    blame
	retry    bool // the same turn may call the lane again
	remedy   Remedy
	status   int
	sentence string // follows the lane's name
}

var causeTable = []causeFacts{
	0:            {"none", onRequest, false, RemedyWait, 503, "is down"},
	Unreachable:  {"unreachable", maybeBlip, true, RemedyWait, 503, "is unreachable"},
	Overloaded:   {"overloaded", maybeBlip, true, RemedyWait, 503, "is overloaded"},
	TooSlow:      {"too-slow", maybeBlip, false, RemedyWait, 504, "is too slow"},
	RateLimited:  {"rate-limited", throttled, true, RemedyWait, 429, "is rate limited"},
	OutOfQuota:   {"out-of-quota", lasting, false, RemedyAddCredit, 503, "is out of quota"},
	Unauthorized: {"unauthorized", lasting, false, RemedyReplaceKey, 503, "had its key rejected"},
	ModelMissing: {"model-missing", lasting, false, RemedyRepair, 503, "lacks its model"},
	TooLarge:     {"too-large", onSize, false, RemedyWait, 413, "found a request too large"},
	Declined:     {"declined", onRequest, false, RemedyWait, 422, "declined a request"},
	Invalid:      {"invalid", onRequest, false, RemedyWait, 400, "found a request invalid"},
}

var causes = enumOf[Cause]("cause", causeTable, func(f causeFacts) string { return f.name })

func (c Cause) facts() *causeFacts { return rowOf(causeTable, c) }

// Error returns the cause's text form.
func (c Cause) Error() string { return c.String() }
