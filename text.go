package laneres

import (
	"errors"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"example.com/laneres/internal/scan"
	"example.com/laneres/internal/secret"
)

const (
	maxName    = 256 // bytes of a name that are printed
	few        = 8   // items of a list that are printed
	maxExcerpt = 500 // bytes of a message that are kept
)

// errSealed is what decoding into a sealed type returns.
var errSealed = errors.New("laneres: lanes, budgets and decisions cannot be decoded; get them from a Resolver")

// printable returns a name in a form that cannot break a line or a table.
func printable(name string) string {
	name = clip(name, maxName)
	if strings.ContainsFunc(name, disrupts) {
		return strconv.Quote(name)
	}
	return name
}

// shown returns a name for printing, unless it may be a key in the wrong place.
func shown(name string) string {
	if name = scan.FirstWords(name, 8*maxName); secret.Random(name) {
		return secret.Masked
	}
	return printable(name)
}

// excerpt returns a message as one bounded line, with its keys masked.
func excerpt(message string) string {
	return clip(strings.Map(func(r rune) rune {
		if disrupts(r) {
			return ' '
		}
		return r
	}, secret.Mask(scan.FirstWords(message, 8*maxExcerpt))), maxExcerpt)
}

// quote returns the caller's words for use in a sentence of ours.
func quote(words string) string { return `"` + excerpt(words) + `"` }

// disrupts reports whether r could move a terminal's cursor or reorder a line.
// The joiners that some scripts and emoji need cannot.
func disrupts(r rune) bool {
	return r == utf8.RuneError || !unicode.IsGraphic(r) && !unicode.Is(unicode.Join_Control, r)
}

func clip(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	return strings.ToValidUTF8(s[:limit], "") + "…"
}

// hide keeps err, whose text may hold a key, out of reach of fmt. No verb
// follows a pointer to an interface, not even in a field that fmt reads by
// reflection and so without calling a method.
func hide(err error) *error {
	if err == nil {
		return nil
	}
	hidden := err
	return &hidden
}

func reveal(hidden *error) error {
	if hidden == nil {
		return nil
	}
	return *hidden
}
