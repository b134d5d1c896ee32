package laneres

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"example.com/laneres/internal/safe"
)

// A Report is what is known about every lane, for one request.
type Report struct {
	Role       Role  `json:"role,omitempty"`
	Lane       Lane  `json:"lane,omitzero"` // what Name returns; zero if no lane can serve
	LastResort bool  `json:"last_resort,omitempty"`
	Rows       []Row `json:"rows"` // in the request's order
}

// A Row is one lane of a [Report]. The gates before the refusal's were passed
// or assumed, and those after it were not reached.
type Row struct {
	Lane    Lane     `json:"lane"`
	Refusal *Refusal `json:"refusal,omitempty"` // nil if the lane is ready; a busy or demoted one may still serve
	// Assumed lists the gates passed without proof: a key that was seen but
	// not read, and health that is unknown or in doubt.
	Assumed      []Gate `json:"assumed,omitempty"`
	Detail       string `json:"detail,omitempty"`        // from Ready
	LastFailure  Cause  `json:"last_failure,omitempty"`  // on the Board, until a success clears it
	StatedWindow int    `json:"stated_window,omitempty"` // on the Board, while it is held
}

// row returns the row for a verdict, given the lane that serves.
func (s *selection) row(v *verdict, serving Lane) Row {
	row := Row{Lane: Lane{v.lane}, Detail: v.detail}
	row.LastFailure, row.StatedWindow = s.Board.recall(v.lane, &s.Request)
	if v.reason != 0 {
		row.Refusal = v.refusal(s.Role, serving)
	}
	if v.lane.credential != "" && (v.reason == 0 || v.reason.facts().gate > GateCredentialed) {
		row.Assumed = append(row.Assumed, GateCredentialed)
	}
	if v.reason == 0 && (!v.ready || row.LastFailure != 0) {
		row.Assumed = append(row.Assumed, GateHealthy)
	}
	return row
}

// String returns an aligned table, with a line for each lane and a column for
// each gate. An arrow marks the lane that serves, and a dash a gate not reached.
func (r Report) String() string {
	lines := [][]string{slices.Concat([]string{"  lane"}, gates.Names[1:], []string{"note"})}
	for _, row := range r.Rows {
		mark := "  "
		if row.Lane == r.Lane {
			mark = "> "
		}
		lines = append(lines, []string{mark + row.Lane.String(), row.cell(GateConfigured), row.cell(GatePermitted), row.cell(GateCredentialed),
			row.cell(GateConstructible), row.cell(GateHealthy), row.note(r.LastResort && row.Lane == r.Lane)})
	}
	return safe.Table(lines)
}

func (row Row) cell(g Gate) string {
	switch r := row.Refusal; {
	case r != nil && g > r.Gate:
		return "-"
	case r != nil && g == r.Gate:
		return r.Reason.String()
	case slices.Contains(row.Assumed, g):
		return "assumed"
	}
	return "passed"
}

func (row Row) note(lastResort bool) string {
	var notes []string
	if lastResort {
		notes = append(notes, "last resort")
	}
	if r := row.Refusal; r != nil && r.Reason != NotConfigured && r.Reason != WrongRole {
		if r.Cause != 0 {
			notes = append(notes, r.Cause.String())
		}
		if lastResort && !r.RetryAt.IsZero() {
			notes = append(notes, "until "+safe.Timestamp(r.RetryAt.Truncate(time.Second)))
		}
		notes = append(notes, "remedy: "+r.Remedy.String())
	}
	if row.LastFailure != 0 && (row.Refusal == nil || row.Refusal.Cause != row.LastFailure) {
		notes = append(notes, "last failure: "+row.LastFailure.String())
	}
	if row.StatedWindow > 0 {
		notes = append(notes, fmt.Sprintf("stated window: %d", row.StatedWindow))
	}
	if row.Detail != "" {
		notes = append(notes, safe.Quote(row.Detail))
	}
	return strings.Join(notes, "; ")
}

// LogValue renders the answer and the refused lanes as a flat group.
func (r Report) LogValue() slog.Value {
	refused := slices.DeleteFunc(slices.Clone(r.Rows), func(row Row) bool { return row.Refusal == nil || row.Lane == r.Lane })
	return slog.GroupValue(
		slog.String("role", string(r.Role)),
		slog.String("lane", string(r.Lane.ID())),
		slog.Bool("last_resort", r.LastResort),
		slog.Int("lanes", len(r.Rows)),
		slog.String("refused", safe.List(refused, func(row Row) string {
			return brief(row.Lane, why(row.Refusal.Reason, row.Refusal.Cause))
		})),
	)
}
