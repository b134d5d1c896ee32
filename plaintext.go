package laneres

import (
	"fmt"
	"slices"
	"strings"

	"example.com/laneres/internal/safe"
	"example.com/laneres/internal/secret"
)

// An Exposure is a key that is stored in plain text. It says where the key is,
// and never holds it.
type Exposure struct {
	Source string `json:"source"`
	Name   string `json:"name"` // of the setting; empty if the key stands under none
	Line   int    `json:"line"` // from 1
	// The key is content[Offset:Offset+Length], for a caller that moves it to
	// the store once the user has agreed.
	Offset int `json:"offset"`
	Length int `json:"length"`
}

// FindPlaintext returns the API keys and tokens in content, in order. It knows a
// key by its shape, or by the name of its setting, in configuration, scripts and
// source code alike. It passes over placeholders, references such as ${NAME},
// paths, identifiers and model names. The source is only a label.
func FindPlaintext(source string, content []byte) []Exposure {
	chunks := [][]Exposure{nil} // one long slice would be copied many times as it grew
	var name, shown string
	secret.Find(string(content), func(key secret.Key) {
		if key.Name != name { // a clone, so that it does not keep the text and its keys alive
			name, shown = key.Name, strings.Clone(safe.Shown(key.Name))
		}
		if len(chunks[len(chunks)-1]) == 1024 {
			chunks = append(chunks, make([]Exposure, 0, 1024))
		}
		last := &chunks[len(chunks)-1]
		*last = append(*last, Exposure{source, shown, key.Line, key.Start, key.End - key.Start})
	})
	return slices.Concat(chunks...)
}

// String says where the key is and what to do, in one line.
func (e Exposure) String() string {
	where, what := safe.Printable(e.Source), "there is"
	if e.Line > 0 {
		where += fmt.Sprintf(":%d", e.Line)
	}
	if e.Name != "" {
		what = safe.Printable(e.Name) + " holds"
	}
	return fmt.Sprintf("%s: %s a key of %d characters in plain text; move it to the key store, then remove it here", where, what, e.Length)
}
