package reply

import (
	"slices"
	"strings"

	"example.com/laneres/internal/scan"
)

// withoutEchoes returns a message less the parts that are not the provider's
// own words about this failure: links, paths into the request, the names of its
// tools, and quotations, other than of a field like "max_tokens". A prompt or a tool's name can imitate any error, so what it
// says must count for nothing.
func withoutEchoes(text string) string {
	var b strings.Builder
	inStruct := false
	for i := 0; i < len(text); {
		end := i + 1
		switch c := text[i]; {
		case c == 'h' && (strings.HasPrefix(text[i:], "https://") || strings.HasPrefix(text[i:], "http://")):
			end = scan.Skip(text, i, scan.InValue)
		case (c == '"' || c == '\'' || c == '`') && (i == 0 || !scan.Is(text[i-1], scan.Letter|scan.Digit)):
			end = quotationEnd(text, i)
			if _, field := termOf[strings.Trim(text[i:end], "\"'`")]; field || introducesUpstream(text[:i], inStruct) {
				b.WriteString(text[i:end])
			}
		case scan.Is(c, scan.Letter) && (i == 0 || !scan.Is(text[i-1], scan.InWord)):
			if end = pathEnd(text, i); !echoedName(text[:i], text[i:end]) {
				end = scan.Skip(text, i, scan.InWord)
				b.WriteString(text[i:end])
			}
		case (c == ':' || c == '=') && introducesEcho(text[:i]):
			end = i + strings.IndexByte(text[i:]+"\n", '\n')
		default:
			inStruct = inStruct || c == '{'
			b.WriteByte(c)
		}
		i = end
	}
	return b.String()
}

// pathEnd returns the end of a word, or of a path such as tools[0].name.
func pathEnd(text string, i int) int {
	for i = scan.Skip(text, i, scan.InWord); i < len(text) && strings.IndexByte("[]/", text[i]) >= 0; {
		i = scan.Skip(text, i+1, scan.InWord)
	}
	return i
}

// echoedName reports whether a word is a path into the request, or a name that
// the text before it introduces as one of the request's.
func echoedName(before, word string) bool {
	return strings.HasSuffix(before, "model=") || strings.Contains(word, "[") && strings.Contains(word, "].") ||
		slices.ContainsFunc(pathParts, func(part string) bool { return strings.Contains(word, part) && !strings.HasSuffix(word, part) }) ||
		slices.ContainsFunc(nameCues, func(cue string) bool { return strings.HasSuffix(before, cue) })
}

// quotationEnd returns the index after the quote that closes the one at open.
// An apostrophe inside a word closes nothing.
func quotationEnd(text string, open int) int {
	for i := open + 1; i < len(text); i++ {
		if text[i] == text[open] && (i+1 == len(text) || !scan.Is(text[i+1], scan.Letter)) {
			return i + 1
		}
	}
	return len(text)
}

// introducesUpstream reports whether a quotation after text is another server's
// error. In a printed struct, that is its "message" field.
func introducesUpstream(text string, inStruct bool) bool {
	return text == "" || endsWithAny(text, upstreamCues) || inStruct && endsWithAny(text, []string{"message"})
}

func introducesEcho(text string) bool { return endsWithAny(text, echoCues) }

// endsWithAny reports whether the last words of text are one of the phrases.
func endsWithAny(text string, phrases []string) bool {
	words := wordsOf(text[max(0, len(text)-32):])
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.HasSuffix(words, " "+phrase+" ") })
}
