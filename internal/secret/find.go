// Package secret finds API keys in text, and masks them.
package secret

import (
	"cmp"
	"strings"

	"example.com/laneres/internal/scan"
)

// A Key is a key at text[Start:End], and the setting it stands under.
type Key struct {
	Name       string
	Start, End int
}

// Find reports the keys in text, in order.
func Find(text string, found func(Key)) { scanKeys(text, false, found) }

// scanKeys reports the keys in text, in order, in one pass. It knows no file
// format: a word before ':' or '=' is a name, and what follows is its value.
// With suspects, it also reports values that only could be keys, and then any
// key within them.
func scanKeys(text string, suspects bool, found func(Key)) {
	name, label := "", "" // label is the X of "name: X", which "value: Y" may follow
	judged := 0           // the end of the last value, which may be a nested name with its ':'
	for i := 0; i < len(text); {
		if !scan.Is(text[i], scan.Letter|scan.Digit) {
			if text[i] == '\\' && i+1 < len(text) && strings.IndexByte("nrt", text[i+1]) >= 0 {
				i++ // an escape's letter is no part of the next word
			}
			if text[i] == '\n' && !continues(text, i) {
				name = ""
			}
			i++
			continue
		}
		start := i
		i = scan.Skip(text, i, scan.InWord)
		word := strings.TrimRight(text[start:i], ".")
		if keyShaped(word) {
			found(Key{name, start, start + len(word)})
			continue
		}
		separator := separatorAfter(text, start, i)
		if separator < 0 {
			label = word
			continue
		}
		if word == "value" && name == "name" {
			word = cmp.Or(label, word)
		}
		name, label = word, ""
		for minLength := secretLength(name); minLength > 0 && separator >= judged-1; separator = nextInList(text, name, judged) {
			start, judged = valueAfter(text, separator)
			if strings.HasPrefix(text[judged:], "(") { // a call fetches the key
				break
			}
			if value := text[start:judged]; secretValue(value, minLength) {
				i = judged // a suspect is read on, as it may name the next key
			} else if !suspects || !suspectValue(value) {
				break
			}
			found(Key{name, start, judged})
		}
	}
}

// nextInList returns the index of the ',' or '-' that follows a value of a
// plural name, which ends at i, or -1.
func nextInList(text, name string, i int) int {
	i = scan.Skip(text, i, scan.Space|scan.QuoteMark)
	if name[len(name)-1]|0x20 == 's' && i < len(text) && (text[i] == ',' || listDash(text, i)) {
		return i
	}
	return -1
}

// continues reports whether the line after the newline at i is indented or a
// list item, and so still belongs to the last name.
func continues(text string, i int) bool {
	return i+1 < len(text) && strings.IndexByte(" \t-", text[i+1]) >= 0
}

// separatorAfter returns the index of the ':' or '=' that makes a name of the
// word text[start:i], or of the space after a "--flag", or else -1.
func separatorAfter(text string, start, i int) int {
	if strings.HasSuffix(text[:start], "--") && i+1 < len(text) && text[i] == ' ' && scan.Is(text[i+1], scan.Letter|scan.Digit|scan.QuoteMark) {
		return i
	}
	for i < len(text) && strings.IndexByte("\\\"' \t", text[i]) >= 0 {
		i++
	}
	if i < len(text) && (text[i] == '=' || text[i] == ':' && !strings.HasPrefix(text[i:], "://")) {
		return i
	}
	return -1
}

// valueAfter returns the extent of the value after a separator, without its
// quotes or an authorization scheme. After '=', it is on the same line.
func valueAfter(text string, separator int) (start, end int) {
	lead := " \t\\\"'["
	if text[separator] != '=' {
		lead += "\r\n>|"
	}
	if start = separator + 1; strings.HasPrefix(text[separator:], ":-") { // ${NAME:-default}
		start++
	}
	for start < len(text) && (strings.IndexByte(lead, text[start]) >= 0 || listDash(text, start)) {
		start++
	}
	end = scan.Skip(text, start, scan.InValue)
	for _, scheme := range []string{"bearer", "basic", "token"} {
		if strings.EqualFold(text[start:end], scheme) && strings.HasPrefix(text[end:], " ") {
			start = end + 1
			end = scan.Skip(text, start, scan.InValue)
		}
	}
	return start, start + len(strings.TrimRight(text[start:end], "."))
}

func listDash(text string, i int) bool {
	return text[i] == '-' && i+1 < len(text) && scan.Is(text[i+1], scan.Space)
}

// In reports whether there is a key anywhere in text.
func In(text string) (held bool) {
	if len(text) >= minNamedSecret {
		scanKeys(text, false, func(Key) { held = true })
	}
	return held
}
