package laneres

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
)

// A Decision is the lane that serves a request, with its budget and the reasons
// why no better lane does. Only a [Resolver] makes one, and it is immutable.
type Decision struct {
	// Copying a Decision is a large part of what Resolve costs, so it holds only
	// what its budget is minted from. The sizes are all within the lane's window.
	role           Role
	lane           *spec
	tokens, output int32 // as requested
	stated         int32 // the window on the Board, or 0
	lastResort     bool
	narrowed       *narrowing

	// skipped has length 0, and its verdicts lie between that and its capacity.
	// They hold the caller's errors, and there fmt cannot print them.
	skipped []verdict
}

func (d Decision) verdicts() []verdict { return d.skipped[:cap(d.skipped)] }

// Role returns the request's role.
func (d Decision) Role() Role { return d.role }

// Lane returns the lane that serves.
func (d Decision) Lane() Lane { return Lane{d.lane} }

// Budget returns what the request may use on that lane.
func (d Decision) Budget() Budget {
	switch {
	case d.narrowed != nil:
		return d.narrowed.budget
	case d.lane == nil:
		return Budget{}
	}
	return mint(d.lane, int(d.output)).within(int(d.stated), int(d.output))
}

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
	return listOf(d.verdicts(), func(v verdict) string { return brief(Lane{v.lane}, why(v.reason, v.cause)) })
}

// brief is one item in a list of what happened to lanes.
func brief(lane Lane, what string) string { return printable(string(lane.ID())) + " (" + what + ")" }

// listOf joins the first few items, and counts the rest.
func listOf[T any](items []T, text func(T) string) string {
	var parts []string
	for _, item := range items[:min(len(items), few)] {
		parts = append(parts, text(item))
	}
	if len(items) > few {
		parts = append(parts, fmt.Sprintf("and %d more", len(items)-few))
	}
	return strings.Join(parts, ", ")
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
