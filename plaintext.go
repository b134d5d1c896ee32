package laneres

import (
	"fmt"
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

// FindPlaintext returns the API keys and tokens in content, in order. It reads
// JSON, YAML, TOML, .env and other NAME=value text, and knows a key by its
// setting's name or by its shape. It passes over placeholders, references such
// as ${NAME}, paths and model names. The source is only a label.
func FindPlaintext(source string, content []byte) []Exposure {
	var exposures []Exposure
	text := string(content)
	line, counted := 1, 0
	secret.Find(text, func(key secret.Key) {
		line += strings.Count(text[counted:key.Start], "\n")
		counted = key.Start
		// A clone, so that the name does not keep the text and its keys alive.
		name := strings.Clone(safe.Shown(key.Name))
		exposures = append(exposures, Exposure{source, name, line, key.Start, key.End - key.Start})
	})
	return exposures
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
