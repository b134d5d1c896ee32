package laneres

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"

	"example.com/laneres/internal/limit"
	"example.com/laneres/internal/safe"
)

// A Decision is the lane that serves a request, with its budget and the reasons
// why no better lane does. Only a [Resolver] makes one, and it is immutable.
type Decision struct {
	role       Role
	budget     Budget
	size       size
	overflow   limit.Overflow // the one that narrowed the budget, if any
	rank       int
	lastResort bool
	refused    []verdict // shared with the turn's other decisions
}

// verdicts returns the word on each lane that stood ahead of this one. A busy or
// demoted lane of a later rank did not.
func (d Decision) verdicts() []verdict {
	return slices.DeleteFunc(latest(d.refused), func(v verdict) bool {
		return v.lane == d.Lane().spec || v.rank > d.rank && (v.reason == Demoted || v.reason == Busy)
	})
}

// Role returns the request's role.
func (d Decision) Role() Role { return d.role }

// Lane returns the lane that serves.
func (d Decision) Lane() Lane { return d.budget.mintedFor }

// Budget returns what the request may use on that lane.
func (d Decision) Budget() Budget { return d.budget }

// LastResort reports whether the lane is demoted on the [Board], and serves
// only because no other lane can.
func (d Decision) LastResort() bool { return d.lastResort }

// Skipped returns the refusals of the lanes that stood ahead of this one, less
// those that are [NotConfigured] or [WrongRole]. Each call returns new copies.
func (d Decision) Skipped() []*Refusal { return refusalsOf(d.verdicts(), d.role, d.Lane()) }

// String describes the decision in one line.
func (d Decision) String() string {
	if d.Lane() == (Lane{}) {
		return "no decision"
	}
	text := fmt.Sprintf("lane %s serves %s", d.Lane(), subject(d.role))
	if d.lastResort {
		text += " as a last resort"
	}
	text += ": " + d.Budget().String()
	if skipped := d.skippedText(); skipped != "" {
		text += "; skipped " + skipped
	}
	return text
}

func (d Decision) skippedText() string {
	return safe.List(d.verdicts(), func(v verdict) string { return brief(Lane{v.lane}, why(v.reason, v.cause)) })
}

// brief is one item in a list of what happened to lanes.
func brief(lane Lane, what string) string {
	return safe.Printable(string(lane.ID())) + " (" + what + ")"
}

// MarshalJSON renders the role, lane, budget and skipped lanes.
func (d Decision) MarshalJSON() ([]byte, error) {
	return json.Marshal(struct {
		Role       Role          `json:"role,omitempty"`
		Lane       Lane          `json:"lane"`
		Budget     Budget        `json:"budget"`
		LastResort bool          `json:"last_resort,omitempty"`
		Skipped    []refusalView `json:"skipped,omitempty"`
	}{d.role, d.Lane(), d.Budget(), d.lastResort, viewsOf(d.Skipped())})
}

// UnmarshalJSON always fails: only a [Resolver] makes decisions.
func (*Decision) UnmarshalJSON([]byte) error { return errSealed }

// LogValue renders the decision as a flat group.
func (d Decision) LogValue() slog.Value {
	budget := d.Budget()
	return slog.GroupValue(
		slog.String("role", string(d.role)),
		slog.String("lane", string(d.Lane().ID())),
		slog.Int("window", budget.window),
		slog.Int("reserve", budget.reserve),
		slog.Int("payload", budget.payload),
		slog.Bool("last_resort", d.lastResort),
		slog.String("skipped", d.skippedText()),
	)
}
