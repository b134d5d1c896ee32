package secret

import (
	"strings"

	"example.com/laneres/internal/scan"
)

// Masked stands in for a key.
const Masked = "[masked]"

// Mask hides whatever in text could be a key. Unlike a search for keys, it
// errs toward hiding. It returns text itself if there is nothing to hide.
func Mask(text string) string {
	if len(text) < minSuspect {
		return text
	}
	named := masker{text: text}
	scanKeys(text, suspects, func(key Key) { named.hide(key.Start, key.End) })

	text = named.String()
	opaque := masker{text: text}
	for i := 0; i < len(text); i++ {
		end := scan.Skip(text, i, scan.InToken)
		if password := passwordEnd(text, i, end); password > 0 {
			opaque.hide(i+len("//"), password)
			end = password
		} else if token := text[i:end]; opaqueToken(token) || len(token) > minSuspect && opaque.expectsKey(i) {
			opaque.hide(i, end)
		}
		i = end
	}
	return opaque.String()
}

// opaqueToken reports whether token is long and random, begins as keys do, or
// is a key of which a provider has starred out only the middle.
func opaqueToken(token string) bool {
	return len(token) >= minKeyBody && scrambled(token, 32) ||
		len(keyBody(token)) >= 4 ||
		strings.Contains(strings.Trim(token, "*"), "**")
}

// passwordEnd returns the index of the '@' if the token text[start:end] begins
// the user and password of a URL, or else 0.
func passwordEnd(text string, start, end int) int {
	if !strings.HasPrefix(text[start:end], "//") {
		return 0
	}
	start += len("//")
	if n := strings.IndexAny(text[start:], "@/ "); n > 0 && text[start+n] == '@' {
		return start + n
	}
	return 0
}

// A masker copies text while replacing spans of it, given in order.
type masker struct {
	text   string
	out    []byte
	copied int
}

func (m *masker) hide(start, end int) {
	if start < m.copied { // within a span that is hidden already
		return
	}
	m.out = append(append(m.out, m.text[m.copied:start]...), Masked...)
	m.copied = end
}

// expectsKey reports whether a key, or the second half of one, would stand at i.
func (m *masker) expectsKey(i int) bool {
	before := m.text[m.copied:i]
	return before == "." || strings.HasSuffix(before, "earer ") || strings.HasSuffix(before, "key provided: ")
}

func (m *masker) String() string {
	if m.out == nil {
		return m.text
	}
	return string(m.out) + m.text[m.copied:]
}
