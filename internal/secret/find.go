// Package secret finds API keys in text, and masks them.
package secret

import (
	"cmp"
	"slices"
	"strings"

	"example.com/laneres/internal/scan"
)

// A Key is a key at text[Start:End], and the setting it stands under.
type Key struct {
	Name       string // which may itself be a key
	Start, End int
	Line       int // from 1
}

// Find reports the keys in text, in order.
func Find(text string, found func(Key)) {
	line, counted := 1, 0
	scanKeys(text, everywhere, func(key Key) {
		line += strings.Count(text[counted:key.Start], "\n")
		counted, key.Line = key.Start, line
		found(key)
	})
}

// In reports whether text from a declaration holds a key. It must never find more
// than it does, or it would refuse a lanes file that has been stored.
func In(text string) (held bool) {
	if len(text) >= minNamedSecret {
		scanKeys(text, plainly, func(Key) { held = true })
	}
	return held
}

// nextEntry is how far after a value the next name of its map begins, at most.
const nextEntry = 16

// A reach is how much a scan takes for a key.
type reach uint8

const (
	plainly    reach = iota // a known shape, or a secret's name with ':' or '=' and its value
	everywhere              // also whatever else stands between the two, and lists and maps of keys
	suspects                // also values that only could be keys, and then any key within them
)

// A scanner reads text in one pass. It knows no file format.
type scanner struct {
	text  string
	reach reach
	found func(Key)

	name, label string // label is the X of "name: X", which "value: Y" may follow
	judged      int    // the end of the last value, which may be a nested name with its ':'
	loosened    int    // names before this share a long value that has been judged
	reported    int    // the end of the last key
	group       string // the name of the list or the map of keys that ends at groupEnd
	groupEnd    int
	entry       string // a secret's name, for which a field such as "default" may give the value before entryEnd
	entryEnd    int
	siblingsEnd int // after a key under a plain name, such as its provider's, the next may be one too
}

func scanKeys(text string, r reach, found func(Key)) {
	s := scanner{text: text, reach: r, found: found}
	for i := 0; i < len(text); i = max(i, s.reported) {
		c := text[i]
		if scan.Is(c, scan.Letter|scan.Digit) {
			end := scan.Skip(text, i, scan.InWord)
			s.word(i, end)
			i = end
			continue
		}
		switch {
		case c == '\\' && i+1 < len(text) && strings.IndexByte("nrt", text[i+1]) >= 0:
			i++ // an escape's letter is no part of the next word
		case c == '}':
			s.entryEnd = 0
		case c == '\n' && !continues(text, i):
			s.name = ""
		case i < s.groupEnd && i >= s.judged && (c == ',' || c == '[' || c == '(' || listDash(text, i)):
			s.item(i)
		}
		i++
	}
}

func (s *scanner) report(name string, start, end int) {
	s.reported = end
	s.found(Key{Name: name, Start: start, End: end})
}

func (s *scanner) word(start, end int) {
	word := strings.TrimRight(s.text[start:end], ".")
	if keyShaped(word, s.reach) {
		if s.report(s.name, start, start+len(word)); s.reach > plainly && plainName(s.name) {
			s.siblingsEnd = end + nextEntry
		}
		return
	}
	separator := separatorAfter(s.text, start, end)
	if start < s.entryEnd {
		word, separator = s.fieldOfEntry(word, start, separator)
	}
	if separator < 0 {
		s.label = word
	} else {
		if word == "value" && (s.name == "name" || s.name == "key" && s.reach > plainly) {
			word = cmp.Or(s.label, word)
		}
		s.name, s.label = word, ""
		s.values(start, separator)
	}
	if s.reach > plainly {
		s.beyond(word, start, end, separator >= 0)
	}
}

// fieldOfEntry gives the entry's name to the field or the tag that holds its value.
// That ends the entry, as does any other field that does more than describe it.
func (s *scanner) fieldOfEntry(word string, start, separator int) (string, int) {
	last := lastWord(word)
	if last == "value" && s.text[start-1] == '<' && strings.HasPrefix(s.text[start+len(word):], ">") {
		separator = start + len(word)
	}
	if separator >= 0 && !slices.Contains(asides, last) {
		if s.entryEnd = 0; last == "value" || last == "default" {
			word = s.entry
		}
	}
	return word, separator
}

// values reads what follows the separator after the current name.
func (s *scanner) values(nameStart, separator int) {
	minLength, sibling := secretLength(s.name), nameStart < s.siblingsEnd && plainName(s.name)
	switch {
	case minLength > 0 || s.reach == plainly:
	case nameStart < s.groupEnd && !describes(s.name):
		minLength = minOpaque
	case strings.HasSuffix(s.text[:nameStart], "://") && beforeHost(s.text[separator+1:]): // a URL's password
		minLength = minOpaque
	case sibling || slices.Contains(weakNames, lastWord(s.name)):
		minLength = minUnnamed
	}
	for ; minLength > 0 && separator >= s.judged-1; separator = nextInList(s.text, s.name, s.judged) {
		start, end := valueAfter(s.text, separator)
		if s.judged = end; strings.HasPrefix(s.text[end:], "(") { // a call fetches the key
			return
		}
		whole := start
		if label := labelEnd(s.text[start:end]); label > 0 { // as in "api-key: provider=KEY"
			if describes(s.text[start : start+label-1]) {
				return
			}
			start += label
		}
		switch {
		case s.name == "key" && s.reach == everywhere && namesNoSecret(s.text, separator, s.text[start:end]):
			s.loosened = end
			return
		case secretValue(s.text[start:end], minLength):
			if s.report(s.name, start, end); sibling {
				s.siblingsEnd = end + nextEntry
			}
		case s.reach == suspects && secretLength(s.name) > 0 && suspectValue(s.text[whole:end]):
			s.found(Key{Name: s.name, Start: whole, End: end}) // it is read on, as it may name the next key
		default:
			if start > whole && end-whole < maxGap { // the label may be a secret's name
				s.judged = whole
			}
			return
		}
	}
}

// beyond looks for the keys of a name further off than straight after it.
func (s *scanner) beyond(word string, start, end int, separated bool) {
	minLength := secretLength(word)
	plural := len(word) > 3 && word[len(word)-1]|0x20 == 's' && (secretLength(word[:len(word)-1]) > 0 || strings.HasSuffix(word, "redentials"))
	if (minLength > 0 || plural) && end >= s.groupEnd {
		s.group, s.groupEnd = word, groupEnd(s.text, start, end, plural)
	}
	if minLength > 0 && word != "key" && opensEntry(s.text, s.name, end) {
		s.entry, s.entryEnd = word, end+2*maxGap
	}
	if strings.EqualFold(word, "bearer") && strings.HasPrefix(s.text[end:], " ") {
		minLength = minOpaque
	} else if word == "password" || strings.HasSuffix(word, "KeyCredential") {
		minLength = minUnnamed
	}
	if minLength == 0 || end < max(s.groupEnd, s.reported, s.loosened) || !separated && !standsAlone(s.text, start, end) {
		return
	}
	from, to := looseValue(s.text, end, strings.HasSuffix(s.text[:start], "--"))
	take := func(from, to int) bool {
		s.loosened = max(s.loosened, to-maxGap)
		taken := s.isValue(from, to, max(minLength, minKeyBody)) && !strings.Contains(s.text[from:to], ":")
		if taken {
			s.report(word, from, to)
		}
		return taken
	}
	if !take(from, to) && word != "key" {
		literals(s.text, end, take)
	}
}

// item reads what follows a comma, a dash or a bracket in a list of keys.
func (s *scanner) item(mark int) {
	start, end := valueAfter(s.text, mark)
	if s.isValue(start, end, minOpaque) && (s.name == "" || s.name == s.group || !describes(s.name)) {
		s.report(s.group, start, end)
	}
	if s.judged = start; end-start > maxGap {
		s.judged = end
	}
}

// isValue reports whether an extent that stands apart from its name is a key, and
// not the next name, a call, an argument or a number.
func (s *scanner) isValue(start, end, minLength int) bool {
	value := s.text[start:end]
	if !secretValue(value, minLength) || labelEnd(value) > 0 || strings.HasPrefix(s.text[end:], "(") || separatorAfter(s.text, start, end) >= 0 {
		return false
	}
	words, mostly := spoken(value, 3)
	return (words < 2 || !mostly || strings.ContainsAny(value, "0123456789")) && strings.Trim(value, "0123456789.-+eE") != ""
}

// labelEnd returns the index after the "NAME=" that a value begins with, or 0.
// The '=' that pads base64 is followed by nothing else.
func labelEnd(value string) int {
	end := scan.Skip(value, 0, scan.InWord)
	if end > 0 && end < minOpaque+minUnnamed && strings.HasPrefix(value[end:], "=") && strings.Trim(value[end:], "=") != "" {
		return end + 1
	}
	return 0
}

// plainName reports whether a name is one word that says nothing of its value.
func plainName(name string) bool {
	return name != "" && scan.Skip(name, 0, scan.Lower|scan.Digit) == len(name) && !describes(name) && secretLength(name) == 0
}

// nextInList returns the index of the ',', ';' or '-' that follows a value of a
// plural name, which ends at i, or -1.
func nextInList(text, name string, i int) int {
	i = scan.Skip(text, i, scan.Space|scan.QuoteMark)
	if name[len(name)-1]|0x20 == 's' && i < len(text) && (text[i] == ',' || text[i] == ';' || listDash(text, i)) {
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
	if start = separator + 1; strings.HasPrefix(text[separator:], ":-") || strings.HasPrefix(text[separator:], ":=") { // ${NAME:-default}
		start++
	}
	for start < len(text) && (strings.IndexByte(lead, text[start]) >= 0 || listDash(text, start)) {
		start++
	}
	for _, scheme := range []string{"bearer ", "basic ", "token "} {
		if strings.EqualFold(text[start:min(len(text), start+len(scheme))], scheme) {
			start += len(scheme)
		}
	}
	return start, valueEnd(text, start)
}

// valueEnd returns the end of the value that starts at i. In a URL, a key ends
// before the '@' of its host.
func valueEnd(text string, i int) int {
	value := text[i:scan.Skip(text, i, scan.InValue)]
	if key, host, found := strings.Cut(value, "@"); found && len(key) >= minNamedSecret && strings.Contains(host, ".") {
		value = key
	}
	return i + len(strings.TrimRight(value, "."))
}

// beforeHost reports whether the value that text begins with ends at a host's '@'.
// It stops at the next URL, or a run of them would be read again from each.
func beforeHost(text string) bool {
	text, _, _ = strings.Cut(text, "://")
	return strings.HasPrefix(text[valueEnd(text, 0):], "@")
}

func listDash(text string, i int) bool {
	return text[i] == '-' && i+1 < len(text) && scan.Is(text[i+1], scan.Space)
}
