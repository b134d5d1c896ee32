// Package safe makes outside text safe to print: one line, bounded, with no key.
package safe

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"example.com/laneres/internal/scan"
	"example.com/laneres/internal/secret"
)

const (
	maxName    = 256 // bytes of a name that are printed
	maxExcerpt = 500 // bytes of a message that are kept
)

// Printable returns a name in a form that cannot break a line or a table.
func Printable(name string) string {
	name = clip(name, maxName)
	if strings.ContainsFunc(name, disrupts) {
		return strconv.Quote(name)
	}
	return name
}

// Shown returns a name for printing, unless it may be a key in the wrong place.
func Shown(name string) string {
	if name = scan.FirstWords(name, 8*maxName); secret.Random(name) {
		return secret.Masked
	}
	return Printable(name)
}

// Excerpt returns a message as one bounded line, with its keys masked.
func Excerpt(message string) string {
	return clip(strings.Map(func(r rune) rune {
		if disrupts(r) {
			return ' '
		}
		return r
	}, secret.Mask(scan.FirstWords(message, 8*maxExcerpt))), maxExcerpt)
}

// Quote returns the caller's words for use in a sentence of ours.
func Quote(words string) string { return `"` + Excerpt(words) + `"` }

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

// Hide keeps err, whose text may hold a key, out of reach of fmt. No verb
// follows a pointer to an interface, not even in a field that fmt reads by
// reflection and so without calling a method.
func Hide(err error) *error {
	if err == nil {
		return nil
	}
	hidden := err
	return &hidden
}

// Reveal returns the error that Hide was given.
func Reveal(hidden *error) error {
	if hidden == nil {
		return nil
	}
	return *hidden
}
