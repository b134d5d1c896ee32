package secret

import (
	"slices"
	"strings"

	"example.com/laneres/internal/scan"
)

const (
	maxGap   = 160      // bytes between a name and its value
	maxGroup = 64 << 10 // bytes of a list or a map of keys
)

// standsAlone reports whether the word text[start:end] is plainly a setting's
// name, though no ':' or '=' follows it. In prose, "token" is only a word.
func standsAlone(text string, start, end int) bool {
	word, before := text[start:end], text[:start]
	switch {
	case strings.HasSuffix(before, "$") || strings.HasSuffix(before, "${") || strings.HasSuffix(before, "</"):
		return false // it is being read, or closed
	case strings.HasSuffix(before, "--"):
		return !strings.HasPrefix(text[end:], ",")
	case strings.EqualFold(word, "key"):
		return strings.HasSuffix(before, " :") || strings.HasSuffix(before, "(:") || // a keyword in Lisp
			len(before) >= len("API ") && strings.EqualFold(before[len(before)-len("API "):], "API ")
	case slices.Contains(plainWords, strings.ToLower(word)):
		return word == strings.ToUpper(word) || end < len(text) && strings.IndexByte(`"'>[`, text[end]) >= 0
	}
	return true
}

// opensEntry reports whether the name that ends at i heads a block, or is what a
// field such as "name" holds, so that its value may stand in a later field.
func opensEntry(text, field string, i int) bool {
	rest, _, _ := strings.Cut(text[i:min(len(text), i+maxGap)], "\n")
	rest = strings.Trim(rest, "\"' \r")
	return rest == ":" || strings.Trim(rest, "\"':= ") == "{" || lastWord(field) == "name"
}

// looseValue returns the first value after the name that ends at i, past any
// punctuation, tags and types, or an empty extent.
func looseValue(text string, i int, flag bool) (start, end int) {
	mayBreak, last := flag, byte(0) // last is the latest mark, or 'a' for a word
	for limit := min(len(text), i+maxGap); i < limit; {
		c := text[i]
		switch {
		case c == '\n' && !mayBreak && strings.IndexByte(`>({[\`, last) < 0, c == ',' && last == 'a':
			return 0, 0
		case c == '\n':
			mayBreak = true
		case scan.Is(c, scan.Space):
		case scan.Is(c, scan.Letter|scan.Digit):
			end = scan.Skip(text, i, scan.Letter)
			if end < len(text) && scan.Is(text[end], scan.InWord) || !slices.Contains(fillers, strings.ToLower(text[i:min(end, i+16)])) {
				return i, valueEnd(text, i)
			}
			i, c = end-1, 'a'
			fallthrough
		case strings.IndexByte("\"'`,:=()[]{<>|?&*!@\\-", c) >= 0 || c == '/' && last == '<' || c == ';' && strings.HasSuffix(text[:i], "&quot"):
			last = c
		default:
			return 0, 0
		}
		i++
	}
	return 0, 0
}

// literals offers each string in the rest of a statement or a tag that could be
// the value of the name which ends at i, until take accepts one. A function's
// first argument is not offered, since it is more often what to look up.
func literals(text string, i int, take func(start, end int) bool) {
	quotedName := i < len(text) && scan.Is(text[i], scan.QuoteMark)
	depth, assignments, word, mark := 0, 0, "", byte(0)
	for limit := min(len(text), i+maxGap); i < limit; i++ {
		switch c := text[i]; {
		case c == '\n' || c == '#' || depth <= 0 && (c == ',' || c == ';' || c == '}') || c == '/' && (mark == '<' || mark == '/'):
			return
		case scan.Is(c, scan.Letter|scan.Digit):
			wraps := slices.Contains(fillers, lastWord(word))
			assigned := mark == '=' && !quotedName && assignments == 1 && !describes(word)
			opened := scan.Is(text[i-1], scan.QuoteMark) || text[i-1] == '>' || text[i-1] == '[' && word == "CDATA"
			if opened && (wraps || assigned || mark == ',' || mark == '|' || mark == '>') && take(i, valueEnd(text, i)) {
				return
			}
			end := scan.Skip(text, i, scan.InWord)
			word, mark, i = text[i:end], 0, end-1
		case !scan.Is(c, scan.Space|scan.QuoteMark) && c != '@':
			mark = c
			depth += strings.Count("([{", string(c)) - strings.Count(")]}", string(c))
			assignments += strings.Count("=", string(c))
		}
	}
}

// namesNoSecret reports whether the value of a bare "key" is a cache's, such as
// "linux-node-HASH", or a list item's in markup.
func namesNoSecret(text string, separator int, value string) bool {
	first, _, _ := strings.Cut(value, "-")
	words, mostly := spoken(first, 4)
	markup := strings.HasSuffix(text[:separator], " key") && strings.HasPrefix(text[separator:], `="`)
	return strings.Count(value, "-") >= 2 && (markup || words == 1 && mostly && scan.Skip(first, 0, scan.Lower) == len(first))
}

// groupEnd returns where the list or the map under the name text[start:i] ends,
// or 0 if there is none. Only a plural name has a map of keys.
func groupEnd(text string, start, i int, plural bool) int {
	text = text[:min(len(text), i+maxGroup)]
	lineStart := strings.LastIndexByte(text[max(0, start-maxGap):start], '\n') + 1 + max(0, start-maxGap)
	if plural && text[lineStart] == '[' && lineStart == start-1 && strings.HasPrefix(text[i:], "]") { // a section
		section, _, _ := strings.Cut(text[i:], "\n[")
		return i + len(section)
	}
	separator := separatorAfter(text, start, i)
	if separator < 0 {
		return 0
	}
	switch open := scan.Skip(text, separator+1, scan.Space); {
	case open == len(text) || strings.HasPrefix(text[open:], "[]"):
	case text[open] == '[' || text[open] == '(' || plural && text[open] == '{':
		return bracketEnd(text, open)
	case strings.Contains(text[separator:open], "\n") && (plural || listDash(text, open)):
		return blockEnd(text, separator, start-lineStart)
	}
	return 0
}

func bracketEnd(text string, open int) int {
	depth := 0
	for i := open; i < len(text); i++ {
		switch text[i] {
		case '[', '{', '(':
			depth++
		case ']', '}', ')':
			if depth--; depth == 0 {
				return i
			}
		}
	}
	return len(text)
}

// blockEnd returns the end of the lines after i that are indented past a column,
// or are list items at it.
func blockEnd(text string, i, column int) int {
	for {
		next := strings.IndexByte(text[i:], '\n')
		if next < 0 {
			return len(text)
		}
		i += next + 1
		line := strings.TrimLeft(text[i:], " \t")
		indent := len(text) - i - len(line)
		if line != "" && strings.IndexByte("\r\n#", line[0]) < 0 && (indent < column || indent == column && !listDash(line, 0)) {
			return i
		}
	}
}

// lastWord returns the last word of a name such as "account_id" or "accountId",
// in lower case.
func lastWord(name string) string {
	start := len(name)
	for start > 0 && scan.Is(name[start-1], scan.Letter|scan.Digit) {
		if start--; start > 0 && scan.Is(name[start], scan.Upper) && !scan.Is(name[start-1], scan.Upper) {
			break
		}
	}
	return strings.ToLower(name[start:])
}

// describes reports whether a name holds something random that is no secret.
func describes(name string) bool {
	word := lastWord(name)
	return len(word) < 2 || slices.Contains(aboutSecrets, word) || slices.Contains(publicWords, word) ||
		strings.HasSuffix(word, "key") && secretLength(name) == 0
}
