package laneres

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"time"

	"example.com/laneres/internal/enum"
	"example.com/laneres/internal/safe"
)

// A Refusal says why one lane does not serve a request, and what to do about
// it. *Refusal is an error, and [errors.Is] matches its Reason and its Cause.
type Refusal struct {
	Role    Role
	Lane    Lane
	Gate    Gate
	Reason  Reason
	Remedy  Remedy
	Cause   Cause      // set at GateHealthy
	RetryAt time.Time  // when the lane may serve again; zero if that is not known
	Others  []*Refusal // on a returned error: the other lanes, as in Decision.Skipped

	figures  figures
	attempts int    // the turn's MaxAttempts, if it ran out of them
	source   *error // see safe.Hide
}

// Error returns one line that names the lane, the reason and the remedy.
func (r *Refusal) Error() string {
	if r == nil {
		return "laneres: no refusal"
	}
	return "laneres: " + r.sentence()
}

func (r *Refusal) sentence() string {
	var b strings.Builder
	b.WriteString("lane " + r.Lane.String() + " ")
	for rest := r.Reason.facts().sentence; rest != ""; {
		var text, blank string
		text, rest, _ = strings.Cut(rest, "{")
		blank, rest, _ = strings.Cut(rest, "}")
		b.WriteString(text + r.fill(blank))
	}
	if wait := r.figures.wait; wait > 0 {
		b.WriteString(" (for " + safe.RoundUp(wait).String() + ")")
	}
	if r.attempts > 0 {
		fmt.Fprintf(&b, ", and the turn has run out of attempts (MaxAttempts is %d)", r.attempts)
	}
	if advice := enum.Row(remedyTable, r.Remedy).advice; advice != "" {
		b.WriteString("; " + advice)
	}
	return b.String()
}

// fill returns the text for one blank in a reason's sentence.
func (r *Refusal) fill(blank string) string {
	f := r.figures
	switch blank {
	case "role":
		return subject(r.Role)
	case "cost":
		return costText(r.Lane)
	case "key":
		return safe.Shown(string(r.Lane.Credential()))
	case "cause":
		return r.Cause.facts().sentence
	case "need":
		return strconv.Itoa(f.need)
	case "held":
		return strconv.Itoa(f.held)
	case "word":
		return f.word
	case "sizes":
		if f.need > f.held {
			return fmt.Sprintf(": it takes %d tokens, and there is room for %d", f.need, f.held)
		}
	}
	return ""
}

func subject(role Role) string {
	if role == "" {
		return "this request"
	}
	return "role " + safe.Printable(string(role))
}

func costText(l Lane) string {
	switch price := l.Price(); {
	case l.Cost() == Free:
		return "free but remote"
	case price != Price{}:
		return fmt.Sprintf("paid (%g in, %g out per million tokens)", price.Input, price.Output)
	}
	return "paid"
}

// Is reports whether target is the refusal's Reason or Cause.
func (r *Refusal) Is(target error) bool {
	return r != nil && (r.Reason != 0 && target == r.Reason || r.Cause != 0 && target == r.Cause)
}

// Unwrap returns what lies behind the refusal, unmasked: the policy's error,
// the store's, the wallet's, or the lane's *Failure in this turn. Otherwise it returns nil.
func (r *Refusal) Unwrap() error {
	if r == nil {
		return nil
	}
	return safe.Reveal(r.source)
}

func (r *Refusal) status() int { return cmp.Or(r.Reason.facts().status, r.Cause.facts().status) }

// MarshalJSON renders the exported fields, and the sentence as "message".
func (r Refusal) MarshalJSON() ([]byte, error) { return json.Marshal(r.view()) }

type refusalView struct {
	Role    Role          `json:"role,omitempty"`
	Lane    Lane          `json:"lane"`
	Gate    Gate          `json:"gate"`
	Reason  Reason        `json:"reason"`
	Remedy  Remedy        `json:"remedy"`
	Cause   Cause         `json:"cause,omitempty"`
	RetryAt string        `json:"retry_at,omitempty"`
	Message string        `json:"message"`
	Others  []refusalView `json:"others,omitempty"`
}

func (r *Refusal) view() refusalView {
	return refusalView{r.Role, r.Lane, r.Gate, r.Reason, r.Remedy, r.Cause, safe.Timestamp(r.RetryAt), r.sentence(), viewsOf(r.Others)}
}

func viewsOf(refusals []*Refusal) []refusalView {
	views := make([]refusalView, 0, len(refusals))
	for _, r := range refusals {
		if r != nil {
			views = append(views, r.view())
		}
	}
	return views
}

// LogValue renders the refusal as a flat group.
func (r Refusal) LogValue() slog.Value {
	return slog.GroupValue(
		slog.String("role", string(r.Role)),
		slog.String("lane", string(r.Lane.ID())),
		slog.String("gate", r.Gate.String()),
		slog.String("reason", r.Reason.String()),
		slog.String("remedy", r.Remedy.String()),
		slog.String("cause", r.Cause.String()),
		slog.String("retry_at", safe.Timestamp(r.RetryAt)),
		slog.String("message", r.sentence()),
		slog.Int("others", len(r.Others)),
	)
}

func isRefusal(err error) bool {
	r, _ := err.(*Refusal)
	return r != nil
}

// HTTPStatus returns the status with which a service should answer its own
// client after err:
//
//	200  nil
//	400  the provider found the request invalid
//	402  the spend cap is reached
//	403  no lane is permitted: consent, local-only or policy
//	413  the work is too large
//	422  the provider declined it, or no lane has the feature or the quality
//	429  the lanes are rate limited, or busy
//	499  the context was cancelled
//	503  no lane is configured, has its key, or is working
//	504  the lanes are too slow, or the context's deadline passed
//	500  anything else
//
// A provider's 401 or 402 concerns the service's key and not the client's, so
// it becomes 503.
func HTTPStatus(err error) int {
	var reason Reason
	switch first := search(err, func(e error) bool { return isRefusal(e) || holdsCause(e) }); {
	case err == nil:
		return 200
	case isRefusal(first):
		return first.(*Refusal).status()
	case first != nil:
		return failureIn(first).Cause.facts().status
	case errors.As(err, &reason):
		return (&Refusal{Reason: reason}).status()
	case errors.Is(err, context.DeadlineExceeded):
		return 504
	case errors.Is(err, context.Canceled):
		return 499
	}
	return 500
}
