package reply

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/laneres/internal/scan"
)

// Limits on what is read of an error, whatever the size of the body.
const (
	maxMessage  = 4096 // bytes of one message
	maxNested   = 16 << 10
	maxFields   = 64
	maxDepth    = 12
	maxMessages = 8
	maxWindow   = 1 << 30
)

// A statement is what an error says in its own fields, at any level of nesting.
type statement struct {
	messages, codes []string
	status          int // the innermost HTTP status
	input, window   int
	wait, reset     time.Duration
	sent            time.Time // by the reply's Date; zero if it has none
	fields          int
}

// read takes in a JSON value, or plain text. Outside an error, metadata is the caller's own.
func (s *statement) read(value []byte, depth int, inError bool) {
	value = bytes.TrimSpace(value)
	switch {
	case depth > maxDepth:
	case scan.Begins(value, '{') || scan.Begins(value, '['):
		for m := range scan.Members(value) {
			if s.fields < maxFields {
				s.readField(m, depth, inError)
			}
		}
	case scan.Begins(value, '"') || scan.Begins(value, '\''):
		s.readText(unescape(value), depth)
	case depth == 0:
		s.readText(string(value[:min(len(value), maxNested)]), depth)
	}
}

func (s *statement) readField(m scan.Member, depth int, inError bool) {
	kind := errorFields[string(scan.LastLetters(m.Name, make([]byte, 32)))]
	if namesException(m.Name) {
		s.addCode(string(m.Name))
		kind = speaks
	}
	if kind == 0 || kind == annotates && !inError {
		return
	}
	s.fields++
	if kind <= annotates {
		s.read(m.Value, depth+1, inError || kind == speaks)
		return
	}
	text := string(scan.Unquoted(m.Value[:min(len(m.Value), 256)]))
	number, _ := strconv.Atoi(text)
	if number < 0 || number > maxWindow {
		number = 0
	}
	switch {
	case kind == countsInput:
		s.input = number
	case kind == countsWindow:
		s.window = number
	case kind == asksToWait:
		s.wait = parseWait(text, time.Second)
	case kind == asksToWaitMs:
		s.wait = parseWait(text, time.Millisecond)
	case kind == resets:
		s.reset = cmp.Or(s.reset, untilInstant(text, s.sent), parseSpan(text))
	case kind == blocks:
		if filled(m.Value, 0) {
			s.addCode("content filter")
		}
	case number >= 400 && number < 600:
		s.status = number
	case !scan.Begins(m.Value, '{') && !scan.Begins(m.Value, '['):
		s.addCode(text)
	}
}

// readText takes in a message. Gateways put the upstream's error in theirs, as
// JSON or as a Python value, and there too only the error's own fields count.
func (s *statement) readText(text string, depth int) {
	if tag, ok := strings.CutPrefix(strings.TrimSpace(text), "<"); ok && scan.Skip(tag, 0, scan.Digit) == 0 { // "<400>" is no markup
		text = pageTitle(text)
	}
	before, nested, after := text, "", ""
	if at := strings.IndexByte(text, '{'); at >= 0 {
		if first := scan.Skip(text, at+1, scan.Space); first < len(text) && scan.Is(text[first], scan.QuoteMark) {
			end := scan.ValueEnd([]byte(text), at)
			before, nested, after = text[:at], text[at:end], text[end:]
		}
	}
	s.addMessage(before)
	if !introducesEcho(before) {
		s.read([]byte(nested), depth+1, false)
	}
	if !strings.Contains(after, "{") {
		s.addMessage(after)
	}
}

func (s *statement) addMessage(text string) {
	text = strings.TrimSpace(scan.FirstWords(text, maxMessage))
	if text != "" && len(s.messages) < maxMessages && !slices.Contains(s.messages, text) {
		s.messages = append(s.messages, text)
	}
}

func (s *statement) addCode(code string) {
	code, _, _ = strings.Cut(code, ":") // some carry a URL
	s.codes = append(s.codes, code[:min(len(code), 256)])
}

// pageTitle returns the title of an HTML page. The rest is a proxy's markup.
func pageTitle(page string) string {
	_, title, _ := strings.Cut(page, "<title>")
	title, _, _ = strings.Cut(title, "<")
	return title
}

// unescape returns the start of a quoted string's text. Unlike json.Unmarshal,
// it takes a string that is cut short or in Python's quotes.
func unescape(quoted []byte) string {
	rest := string(quoted[1:min(scan.ClosingQuote(quoted, 0), maxNested)])
	var b strings.Builder
	for {
		plain, escaped, found := strings.Cut(rest, `\`)
		if b.WriteString(plain); !found {
			return b.String()
		}
		r, _, tail, err := strconv.UnquoteChar(rest[len(plain):], quoted[0])
		if rest = escaped; err == nil {
			b.WriteRune(r)
			rest = tail
		}
	}
}
