package laneres

import (
	"cmp"
	"errors"

	"example.com/laneres/internal/enum"
	"example.com/laneres/internal/lanefile"
	"example.com/laneres/internal/limit"
	"example.com/laneres/internal/safe"
)

type (
	// An ID identifies a lane.
	ID string
	// A Role is a kind of work, in the caller's words: "chat", "embed". Letter case is ignored.
	Role string
	// A Feature is something a lane has, in the caller's words: "tools", "eu". Likewise.
	Feature string
	// A CredentialID names a key in the caller's store. It is never the key.
	CredentialID string
)

// Cost says whether using a lane spends money. The zero value is invalid, so
// that no lane is free by omission.
type Cost uint8

// The costs.
const (
	Free Cost = iota + 1
	Paid
)

var costs = enum.New[Cost]("cost", []string{Free: "free", Paid: "paid"})

// Price is what a million tokens cost, in the caller's currency.
type Price struct {
	Input  float64 `json:"input"`
	Output float64 `json:"output"`
	// Input that is read from the provider's cache, and written to it. 0: as Input.
	CachedInput float64 `json:"cached_input,omitempty"`
	CacheWrite  float64 `json:"cache_write,omitempty"`
}

// Of returns the price of a call with the given token counts.
func (p Price) Of(input, output int) float64 {
	return (p.Input*float64(input) + p.Output*float64(output)) / 1e6
}

// OfUsage returns the price of a call, with its cached input at the cache's rates.
// A negative count is taken as 0.
func (p Price) OfUsage(u Usage) float64 {
	read, written := float64(max(0, u.CachedInput)), float64(max(0, u.CacheWrite))
	cache := cmp.Or(p.CachedInput, p.Input)*read + cmp.Or(p.CacheWrite, p.Input)*written
	return (p.Input*max(0, float64(u.Input)-read-written) + cache + p.Output*float64(max(0, u.Output))) / 1e6
}

// Usage is the tokens of one call, by the provider's count.
type Usage struct {
	Input       int `json:"input"`  // all of it, with CachedInput and CacheWrite
	Output      int `json:"output"` // all of it, with any reasoning
	CachedInput int `json:"cached_input,omitempty"`
	CacheWrite  int `json:"cache_write,omitempty"`
}

func (u Usage) valid() bool {
	return u != Usage{} && min(u.Input, u.Output, u.CachedInput, u.CacheWrite) >= 0
}

func (u Usage) tokens() int { return min(u.Input, maxWindow-1) + min(u.Output, maxWindow) }

// A Declaration describes one lane: a model at a provider, reached with one key.
type Declaration struct {
	ID         ID                `json:"id"`
	Name       string            `json:"name,omitempty"` // shown to people; empty: the ID
	Cost       Cost              `json:"cost"`
	Local      bool              `json:"local,omitempty"`      // the work does not leave this device
	Window     int               `json:"window"`               // the context window, in tokens; at most 2^30
	Reserve    int               `json:"reserve"`              // the most tokens a reply may take; 1 to Window-1, or 0 with Embedding
	MaxInput   int               `json:"max_input,omitempty"`  // the provider's own cap on the prompt; 0: none
	Embedding  string            `json:"embedding,omitempty"`  // names the vectors that the lane makes, if it does
	Credential CredentialID      `json:"credential,omitempty"` // empty: no key is needed
	Roles      []Role            `json:"roles,omitempty"`      // empty or "*": every role
	Features   []Feature         `json:"features,omitempty"`
	Quality    int               `json:"quality,omitempty"` // higher is better
	Price      Price             `json:"price,omitzero"`
	Weight     int               `json:"weight,omitempty"`   // share of traffic among equal lanes
	RPM        int               `json:"rpm,omitempty"`      // calls a minute, for each account; 0: no limit
	TPM        int               `json:"tpm,omitempty"`      // tokens a minute, input and output, likewise
	Parallel   int               `json:"parallel,omitempty"` // calls at once, likewise
	Meta       map[string]string `json:"meta,omitempty"`     // the caller's own, such as a base URL; never printed
}

// A Lane is a declared lane. It is immutable and comparable, and the zero Lane
// answers with zeros. It has no window: sizes come only from a [Decision].
type Lane struct{ spec *spec }

// A spec is a valid Declaration, in the form that the gates read.
type spec struct {
	id              ID
	name            string
	cost            Cost
	local           bool
	window, reserve int
	maxPayload      int           // by its cap on the input, and its TPM
	embedding       map[Role]bool // the roles that are for embedding lanes alone; nil in those lanes
	credential      CredentialID
	quality, weight int
	price           Price
	limits          limit.Limits
	sharesKey       bool                    // with another lane
	hash            uint64                  // of id
	meta            func(key string) string // a function, so that fmt cannot print it
	roles           map[Role]bool
	features        map[Feature]bool
}

func (s *spec) needsConsent() bool { return !s.local || s.cost != Free }

func (s *spec) serves(role Role) bool {
	role = lanefile.Fold(role)
	return (len(s.roles) == 0 || s.roles[role]) && !s.embedding[role]
}

func (s *spec) limited() bool { return s.limits != limit.Limits{} }

// noLane stands in for the zero Lane's spec. It is never written.
var noLane = &spec{meta: func(string) string { return "" }}

func (l Lane) get() *spec {
	if l.spec == nil {
		return noLane
	}
	return l.spec
}

// ID returns the lane's ID.
func (l Lane) ID() ID { return l.get().id }

// Name returns the name to show to people.
func (l Lane) Name() string { return l.get().name }

// Cost returns whether the lane is free or paid.
func (l Lane) Cost() Cost { return l.get().cost }

// Local reports whether work on the lane stays on this device.
func (l Lane) Local() bool { return l.get().local }

// Credential returns the name of the lane's key, or "" if it needs none.
func (l Lane) Credential() CredentialID { return l.get().credential }

// Quality returns the declared quality.
func (l Lane) Quality() int { return l.get().quality }

// Price returns the declared price.
func (l Lane) Price() Price { return l.get().price }

// Has reports whether the lane declares the feature.
func (l Lane) Has(f Feature) bool { return l.get().features[lanefile.Fold(f)] }

// Meta returns the caller's own value for key, or "".
func (l Lane) Meta(key string) string { return l.get().meta(key) }

// String returns the lane's name, and its ID if that differs, fit for one line.
func (l Lane) String() string {
	if id := string(l.ID()); id != l.Name() {
		return safe.Printable(l.Name()) + " (" + safe.Printable(id) + ")"
	}
	return safe.Printable(l.Name())
}

// MarshalText returns the lane's ID, which stands for it in JSON and in logs.
func (l Lane) MarshalText() ([]byte, error) { return []byte(l.ID()), nil }

// UnmarshalJSON always fails: only a [Resolver] makes lanes.
func (*Lane) UnmarshalJSON([]byte) error { return errSealed }

// errSealed is what decoding into a sealed type returns.
var errSealed = errors.New("laneres: lanes, budgets and decisions cannot be decoded; get them from a Resolver")
