package laneres

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"example.com/laneres/internal/reply"
	"example.com/laneres/internal/safe"
)

// A Failure is a lane's failure to answer one call. *Failure is an error, and
// [errors.Is] matches its Cause.
//
// Text from outside can hold a key, so a Failure prints none, in any format.
// It is reached only through [Failure.Detail] and [errors.Unwrap].
type Failure struct {
	Cause      Cause
	Status     int           // the HTTP status, if there was a reply
	RetryAfter time.Duration // the wait that the provider asked for, if any

	// Input and Window are set where an overflow states them: the provider's
	// count of the prompt, and the window that it had to fit.
	Input, Window int

	note    string // this package's own words
	message *error // the provider's words; see safe.Hide
	source  *error // the error that this one stands for; see safe.Hide

	noRetry   bool     // the provider said that a retry is useless
	atLeast   bool     // Input is only where the provider stopped counting
	inputOnly bool     // Window is a cap on the input alone
	original  *Failure // set in the copy that a turn ends with
}

// Error gives the cause and the figures.
func (f *Failure) Error() string {
	if f == nil {
		return "laneres: no failure"
	}
	return "laneres: " + f.summary()
}

func (f *Failure) summary() string {
	text := f.Cause.String()
	if f.Status != 0 {
		text += fmt.Sprintf(" (status %d)", f.Status)
	}
	if f.Input > 0 && f.Window > 0 {
		text += fmt.Sprintf(": %d tokens of input, in a window of %d", f.Input, f.Window)
	}
	if f.note != "" {
		text += ": " + f.note
	}
	if f.RetryAfter > 0 {
		text += "; retry after " + f.RetryAfter.String()
	}
	return text
}

// Detail returns the provider's or the transport's own message, as one line of
// about 500 bytes at most, with anything that looks like a key masked.
func (f *Failure) Detail() string {
	if f == nil || f.message == nil && f.source == nil {
		return ""
	}
	return safe.Excerpt(safe.Reveal(cmp.Or(f.message, f.source)).Error())
}

// Is reports whether target is the failure's Cause, or the failure of which
// [Resolver.Serve] returned this copy.
func (f *Failure) Is(target error) bool {
	return f != nil && (f.Cause != 0 && target == f.Cause || f.original != nil && target == f.original)
}

// final returns the copy that a turn ends with. It is that turn's answer, so an
// outer turn blames none of its own lanes for it.
func (f *Failure) final() *Failure {
	marked := *f
	marked.original = f
	return &marked
}

func isFinal(err error) bool {
	f, _ := err.(*Failure)
	return f != nil && f.original != nil
}

// isAnswer reports whether err is what a turn ended with.
func isAnswer(err error) bool { return isRefusal(err) || isFinal(err) }

func (f *Failure) ceiling() ceiling { return ceiling{f.Window, f.inputOnly} }

// boardWait is the stated wait as the Board keeps it: at most an hour, unless it
// is the renewal of an allowance.
func (f *Failure) boardWait() time.Duration {
	if f.Cause == OutOfQuota {
		return max(0, f.RetryAfter)
	}
	return min(max(0, f.RetryAfter), time.Hour)
}

// Unwrap returns the error that the failure was made from, unmasked, or nil.
func (f *Failure) Unwrap() error {
	if f == nil {
		return nil
	}
	return safe.Reveal(f.source)
}

// MarshalJSON renders the exported fields.
func (f Failure) MarshalJSON() ([]byte, error) {
	return json.Marshal(struct {
		Cause      string `json:"cause"`
		Status     int    `json:"status,omitempty"`
		RetryAfter int64  `json:"retry_after_ms,omitempty"`
		Input      int    `json:"input,omitempty"`
		Window     int    `json:"window,omitempty"`
	}{f.Cause.String(), f.Status, f.RetryAfter.Milliseconds(), f.Input, f.Window})
}

// LogValue renders the failure as its sentence.
func (f Failure) LogValue() slog.Value { return slog.StringValue(f.summary()) }

// failureIn returns the lane's failure that err holds, or nil. A *Refusal is
// another resolution's answer, so the causes inside one are not looked at.
func failureIn(err error) *Failure { return failureFrom(search(err, holdsCause), err) }

// failureFrom returns the failure for a *Failure or a Cause that was found in err.
func failureFrom(first, err error) *Failure {
	var found *Failure
	switch first := first.(type) {
	case *Failure:
		found = first
		if first == err {
			return first
		}
	case Cause:
		found = &Failure{Cause: first}
		if first == err {
			return found
		}
	default:
		return nil
	}
	// The wrapping is outside text, such as a URL: keep it, but hidden.
	wrapped := *found
	wrapped.message, wrapped.source = cmp.Or(found.message, found.source), safe.Hide(err)
	return &wrapped
}

func holdsCause(err error) bool {
	cause, _ := err.(Cause)
	if f, _ := err.(*Failure); f != nil {
		cause = f.Cause
	}
	return cause != 0 && causes.Valid(cause)
}

// search returns the first error in err's tree that matches, without entering
// another turn's answer.
func search(err error, match func(error) bool) error {
	if match(err) {
		return err
	}
	if isFinal(err) {
		return nil
	}
	switch wrapper := err.(type) {
	case *Refusal:
	case interface{ Unwrap() error }:
		return search(wrapper.Unwrap(), match)
	case interface{ Unwrap() []error }:
		for _, inner := range wrapper.Unwrap() {
			if found := search(inner, match); found != nil {
				return found
			}
		}
	}
	return nil
}

// CheckReply reads a provider's reply. It returns nil for a success, and
// otherwise a *[Failure] with the cause, any wait that was asked for, and the
// figures of an overflow where they are beyond doubt.
//
// The body may be JSON, server-sent events, NDJSON or plain text, and header
// may be nil. An error inside a 200 is found, and so is a finish reason that
// means a refusal or a fault. It ignores model output and quoted prompts. For an
// HTTP body, and above all for a stream, [Watch] does this and more.
func CheckReply(status int, header map[string][]string, body []byte) error {
	if e := reply.Check(status, header, body); e != nil {
		return failureOf(status, e)
	}
	return nil
}

func failureOf(status int, e *reply.Error) *Failure {
	f := &Failure{Cause: Cause(e.Cause), Status: status, RetryAfter: e.RetryAfter, Input: e.Input, Window: e.Window,
		note: e.Note, noRetry: e.NoRetry, atLeast: e.AtLeast, inputOnly: e.InputOnly}
	if e.Message != "" {
		f.message = safe.Hide(errors.New(safe.Excerpt(e.Message)))
	}
	return f
}

// Transport classifies the error of a call that got no whole reply: [TooSlow]
// for a timeout, and otherwise [Unreachable]. The *[Failure] unwraps to err,
// but does not print it, since a URL can hold a key.
//
// An error that already holds a [Cause] keeps it. Nil, a cancellation, a [Skip]
// and a *[Refusal] come back as they are. Do not pass the plain io.EOF that ends
// a body.
func Transport(err error) error {
	if search(err, isSkip) != nil {
		return err
	}
	if f := failureIn(err); f != nil {
		return f
	}
	if err == nil || search(err, isRefusal) != nil || errors.Is(err, context.Canceled) {
		return err
	}
	if search(err, isTimeout) != nil {
		return &Failure{Cause: TooSlow, source: safe.Hide(err)}
	}
	return &Failure{Cause: Unreachable, source: safe.Hide(err)}
}

func isTimeout(err error) bool {
	t, ok := err.(interface{ Timeout() bool })
	return ok && t.Timeout()
}

// Skip returns the error with which a [Resolver.Serve] callback moves the turn to
// the next lane, and blames none: for a limiter of the caller's own, a bad answer,
// or a fallback from a content policy. It unwraps to err, which may be nil, and
// never prints it. After [Call.Commit] it is the caller's own error.
//
// If no lane is left, the turn is refused for the [Cause] that err holds, after
// up to three calls if that cause is one to retry, or else as [AgainstPolicy].
func Skip(err error) error {
	return &skip{safe.Hide(err), verdict{reason: AgainstPolicy, figures: figures{word: ": the callback skipped it"}, source: safe.Hide(err)}}
}

type skip struct {
	source  *error  // see safe.Hide
	verdict verdict // unless the source holds a Cause
}

func (s *skip) Error() string { return "laneres: the call was skipped" }
func (s *skip) Unwrap() error { return safe.Reveal(s.source) }

func isSkip(err error) bool {
	_, ok := err.(*skip)
	return ok
}
