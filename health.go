package laneres

import "time"

// Health is what the caller knows about a lane. The zero value means that
// nothing is known, which passes the gate.
type Health struct {
	ready, down bool
	cause       Cause
	detail      string
	until       time.Time
}

// Ready says that a lane is known to work. A [Report] shows the detail, with
// anything that looks like a key masked.
func Ready(detail string) Health { return Health{ready: true, detail: excerpt(detail)} }

// Down says that a lane cannot serve before the instant until. With the zero
// time, it is down for as long as the caller says so.
func Down(cause Cause, until time.Time) Health {
	if !causes.valid(cause) {
		cause = 0
	}
	return Health{down: true, cause: cause, until: until}
}

// String describes the health in one line.
func (h Health) String() string {
	switch {
	case h.detail != "":
		return "ready: " + h.detail
	case h.ready:
		return "ready"
	case !h.down:
		return "unknown"
	case h.until.IsZero():
		return "down (" + h.cause.String() + ")"
	}
	return "down (" + h.cause.String() + ") until " + timestamp(h.until)
}

// timestamp formats t for people and programs alike, and the zero time as "".
func timestamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339Nano)
}

// sooner returns the earlier of two times, where the zero time means never.
func sooner(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
