package reply

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"example.com/laneres/internal/scan"
)

// The longest stated waits that are meant in earnest.
const (
	maxRetryAfter = 24 * time.Hour
	maxRenewal    = 31 * 24 * time.Hour // of an allowance
)

// headerWait reads Retry-After and its form in milliseconds. A date is measured
// from the reply's own Date, since the two clocks may differ.
func headerWait(header map[string][]string, sent time.Time) time.Duration {
	after := headerValue(header, "Retry-After")
	wait := cmp.Or(parseWait(headerValue(header, "Retry-After-Ms"), time.Millisecond), parseWait(after, time.Second))
	if wait > 0 || after == "" {
		return wait
	}
	return until(httpDate(after), sent)
}

// headerReset reads the instant at which the whole of a limit is renewed. The
// headers for requests or tokens alone come on every reply, and are no wait.
func headerReset(header map[string][]string, sent time.Time) (wait time.Duration) {
	for name, values := range header {
		if name = strings.ToLower(name); len(values) > 0 && (name == "x-ratelimit-reset" || strings.HasSuffix(name, "-unified-reset")) {
			wait = max(wait, untilInstant(values[0], sent))
		}
	}
	return wait
}

func until(at, sent time.Time) time.Duration {
	if sent.IsZero() {
		return 0
	}
	return min(max(0, at.Sub(sent)), maxRenewal)
}

var asRFC3339 = strings.NewReplacer(" AT ", "T", " UTC", "Z", " GMT", "Z", " +", "+", " -", "-", " ", "T")

// untilInstant reads an instant from the start of text: Unix time in seconds or
// milliseconds, or a date and time with its zone. With no zone it is ambiguous.
func untilInstant(text string, sent time.Time) time.Duration {
	digits := text[:scan.Skip(text, 0, scan.Digit)]
	if n, _ := strconv.ParseInt(digits, 10, 64); len(digits) == 10 {
		return until(time.Unix(n, 0), sent)
	} else if len(digits) == 13 {
		return until(time.UnixMilli(n), sent)
	} else if len(digits) != len("2006") {
		return 0
	}
	text = asRFC3339.Replace(strings.ToUpper(text[:min(len(text), 48)]))
	for end := len(text); end >= len("2006-01-02T15:04Z"); end-- {
		for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04Z07:00"} {
			if at, err := time.Parse(layout, text[:end]); err == nil {
				return until(at, sent)
			}
		}
	}
	return 0
}

// parseSpan reads a wait in seconds from a field that may hold an instant instead.
func parseSpan(text string) time.Duration {
	if wait := parseWait(text, time.Second); wait < maxRenewal {
		return wait
	}
	return 0
}

func httpDate(text string) time.Time {
	for _, layout := range []string{time.RFC1123, time.RFC1123Z, time.RFC850, time.ANSIC} {
		if t, err := time.Parse(layout, text); err == nil {
			return t
		}
	}
	return time.Time{}
}

// textWait reads a wait from a sentence such as "try again in 1m30s".
func textWait(text string, sent time.Time) time.Duration {
	text = waitWords.Replace(strings.ToLower(text))
	for _, cue := range waitCues {
		for rest, found := text, true; found; {
			_, rest, found = strings.Cut(rest, cue)
			rest = strings.TrimLeft(rest, " :~|")
			if wait := cmp.Or(parseWait(strings.TrimPrefix(rest, "about "), 0), untilInstant(rest, sent)); wait > 0 {
				return wait
			}
		}
	}
	return 0
}

// parseWait reads amounts with units from the start of text: "174ms", "9m38.5s",
// "1 hour 5 minutes". A number that is all of text is in the unit bare.
func parseWait(text string, bare time.Duration) time.Duration {
	total := 0.0
	for text != "" {
		end := scan.Skip(text, 0, scan.Digit)
		if strings.HasPrefix(text[end:], ".") {
			end = scan.Skip(text, end+1, scan.Digit)
		}
		amount, err := strconv.ParseFloat(text[:end], 64)
		start := scan.Skip(text, end, scan.Space)
		stop := scan.Skip(text, start, scan.Letter)
		unit := waitUnits[text[start:stop]]
		if end == len(text) && total == 0 {
			unit = bare
		}
		if err != nil || unit == 0 {
			break
		}
		total += amount * float64(unit)
		text = strings.TrimPrefix(strings.TrimLeft(text[stop:], " ,"), "and ")
	}
	return time.Duration(min(total+0.5, float64(maxRenewal)))
}
