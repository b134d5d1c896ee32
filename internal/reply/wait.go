package reply

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"example.com/laneres/internal/scan"
)

// maxRetryAfter caps a stated wait. No provider's is longer in earnest.
const maxRetryAfter = 24 * time.Hour

// headerWait reads Retry-After and its form in milliseconds. A date is measured
// from the reply's own Date, since the two clocks may differ.
func headerWait(header map[string][]string) time.Duration {
	after := headerValue(header, "Retry-After")
	wait := cmp.Or(parseWait(headerValue(header, "Retry-After-Ms"), time.Millisecond), parseWait(after, time.Second))
	if wait > 0 || after == "" {
		return wait
	}
	at, sent := httpDate(after), httpDate(headerValue(header, "Date"))
	if sent.IsZero() {
		return 0
	}
	return min(max(0, at.Sub(sent)), maxRetryAfter)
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
func textWait(text string) time.Duration {
	text = strings.ToLower(text)
	for _, cue := range waitCues {
		for rest, found := text, true; found; {
			_, rest, found = strings.Cut(rest, cue)
			if wait := parseWait(strings.TrimLeft(rest, " :~"), 0); wait > 0 {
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
		text = strings.TrimLeft(text[stop:], " ,")
	}
	return time.Duration(min(total+0.5, float64(maxRetryAfter)))
}
