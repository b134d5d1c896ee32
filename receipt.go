package laneres

import (
	"encoding/json"
	"log/slog"
	"time"

	"example.com/laneres/internal/enum"
	"example.com/laneres/internal/safe"
)

// An Outcome is how one call ended. The zero value means none.
type Outcome uint8

// The outcomes.
const (
	Succeeded   Outcome = iota + 1
	Failed              // the lane failed, or refused the request, before any output
	Interrupted         // the lane failed after Commit
	Abandoned           // the callback's own error, or the end of the turn's context
	Skipped             // the callback returned a Skip
)

var outcomes = enum.New[Outcome]("outcome", []string{"none", "succeeded", "failed", "interrupted", "abandoned", "skipped"})

// A Receipt lists every call of a turn, in order. Failed calls are included,
// since a provider may charge for them.
type Receipt struct{ Attempts []Attempt }

// An Attempt is one call to one lane.
type Attempt struct {
	Decision Decision
	Sent     int // the size given to Call.Spend, or Request.Tokens; 0 if Spend refused it
	Outcome  Outcome
	Failure  *Failure // set if the outcome is Failed or Interrupted

	Start       time.Time     // by Request.Now, as are the two below
	FirstOutput time.Duration // until its first Commit, or its success; else 0
	Took        time.Duration

	Usage  Usage   // zero if it is not known
	Charge float64 // the price of its usage, or else its worst case; 0 if the provider turned it away

	committed bool
}

// Served returns the decision of the lane that really answered: the call that
// succeeded, or whose output had begun to reach the user.
func (r Receipt) Served() (Decision, bool) {
	for i := range r.Attempts {
		if a := &r.Attempts[i]; a.Outcome == Succeeded || a.Outcome == Interrupted || a.committed {
			return a.Decision, true
		}
	}
	return Decision{}, false
}

// Charge returns the sum of the calls' charges.
func (r Receipt) Charge() (total float64) {
	for i := range r.Attempts {
		total += r.Attempts[i].Charge
	}
	return total
}

// String lists the calls in one line.
func (r Receipt) String() string {
	if len(r.Attempts) == 0 {
		return "no calls"
	}
	return safe.List(r.Attempts, Attempt.String)
}

// MarshalJSON renders the lane that served, if any, and the attempts. Only the
// last lists its skipped lanes, since each list would repeat the one before.
func (r Receipt) MarshalJSON() ([]byte, error) {
	served, _ := r.Served()
	attempts := append([]Attempt{}, r.Attempts...)
	for i := range len(attempts) - 1 {
		attempts[i].Decision.refused = nil
	}
	return json.Marshal(struct {
		Served   Lane      `json:"served,omitzero"`
		Attempts []Attempt `json:"attempts"`
	}{served.Lane(), attempts})
}

// LogValue renders the receipt as a flat group.
func (r Receipt) LogValue() slog.Value {
	var took time.Duration
	for i := range r.Attempts {
		took += r.Attempts[i].Took
	}
	served, _ := r.Served()
	var charge slog.Attr // which handlers leave out while it is empty
	if total := r.Charge(); total > 0 {
		charge = slog.Float64("charge", total)
	}
	return slog.GroupValue(
		slog.String("lane", string(served.Lane().ID())),
		slog.Int("attempts", len(r.Attempts)),
		slog.Duration("took", took),
		charge,
		slog.String("calls", r.String()),
		slog.String("skipped", served.skippedText()),
	)
}

func (a *Attempt) end() time.Time { return a.Start.Add(a.Took) }

// rejected reports whether the lane found the request invalid, before any output.
func (a *Attempt) rejected() bool { return a.Outcome == Failed && a.Failure.Cause == Invalid }

// String gives the lane, the outcome and the cause of any failure.
func (a Attempt) String() string {
	what := a.Outcome.String()
	if a.Failure != nil {
		what += ": " + a.Failure.Cause.String()
	}
	return brief(a.Decision.Lane(), what)
}

// MarshalJSON renders the exported fields.
func (a Attempt) MarshalJSON() ([]byte, error) {
	return json.Marshal(struct {
		Decision    Decision `json:"decision"`
		Sent        int      `json:"sent"`
		Outcome     Outcome  `json:"outcome"`
		Failure     *Failure `json:"failure,omitempty"`
		Start       string   `json:"start,omitempty"`
		FirstOutput float64  `json:"first_output_ms,omitempty"`
		Took        float64  `json:"took_ms"`
		Usage       Usage    `json:"usage,omitzero"`
		Charge      float64  `json:"charge,omitempty"`
	}{a.Decision, a.Sent, a.Outcome, a.Failure, safe.Timestamp(a.Start), float64(a.FirstOutput) / 1e6, float64(a.Took) / 1e6, a.Usage, a.Charge})
}
