package lanefile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"unicode/utf8"

	"example.com/laneres/internal/scan"
)

// looseNumber matches a number that is typed without quotes, in any spelling that
// Whole and Amount can judge.
var looseNumber = regexp.MustCompile(`^\p{Sc}?\.?\d(?:[\d_.]|,\d)*[kKmM\p{Sc}]?`)

// strict returns the file as plain JSON, on the same lines: without comments and
// trailing commas, and with loosely spelt numbers in quotes.
func strict(data []byte) ([]byte, error) {
	out := make([]byte, 0, len(data))
	last := -1 // in out, of the latest byte that is no space
	follows := func(marks string) bool { return last >= 0 && bytes.IndexByte([]byte(marks), out[last]) >= 0 }
	trailing := false // that byte is a comma after a value
	for i := 0; i < len(data); {
		rest, n := data[i:], 1
		switch c := rest[0]; {
		case scan.Is(c, scan.Space):
			out, i = append(out, c), i+1
			continue
		case c == '#' || bytes.HasPrefix(rest, []byte("//")):
			for i < len(data) && data[i] != '\n' && data[i] != '\r' {
				i++
			}
			continue
		case bytes.HasPrefix(rest, []byte("/*")):
			comment, _, closed := bytes.Cut(rest[2:], []byte("*/"))
			if !closed {
				return nil, errorAt(data, i, "a comment is opened with /* and never closed")
			}
			out = append(append(out, ' '), bytes.Repeat([]byte("\n"), bytes.Count(comment, []byte("\n")))...)
			i += len(comment) + len("/**/")
			continue
		case c == '"':
			n = min(scan.ClosingQuote(rest, 0)+1, len(rest))
		case (c == '}' || c == ']') && trailing:
			out[last] = ' '
		case follows(":"):
			if number := looseNumber.Find(rest[:min(len(rest), 64)]); number != nil && !json.Valid(number) {
				out, i = append(append(append(out, '"'), number...), '"'), i+len(number)
				last, trailing = len(out)-1, false
				continue
			}
		}
		trailing = rest[0] == ',' && !follows("[{,:")
		out, i = append(out, rest[:n]...), i+n
		last = len(out) - 1
	}
	return out, nil
}

var (
	yamlLine = regexp.MustCompile(`^(---|- |-\r?\n|[\w$]+:\s)`)
	tomlLine = regexp.MustCompile(`^(\[\[?[A-Za-z][\w.-]*\]|\w+ *=)`)
)

// checkSyntax says where and why data is not JSON.
func checkSyntax(data []byte) error {
	start := scan.Skip(data, 0, scan.Space)
	var syntax *json.SyntaxError
	switch {
	case start == len(data):
		return errorAt(data, 0, "the lanes file is empty")
	case json.Valid(data) || !errors.As(json.Unmarshal(data, new(json.RawMessage)), &syntax):
		return nil
	case yamlLine.Match(data[start:]):
		return errorAt(data, start, "this looks like YAML, and a lanes file is "+shape)
	case tomlLine.Match(data[start:]):
		return errorAt(data, start, "this looks like TOML, and a lanes file is "+shape)
	}
	at := int(syntax.Offset) - 1
	return errorAt(data, at, "not valid JSON: "+slip(data, at, syntax.Error()))
}

// slip names the usual mistake behind a syntax error at an offset.
func slip(data []byte, at int, message string) string {
	r, _ := utf8.DecodeRune(data[at:])
	line := data[bytes.LastIndexByte(data[:at], '\n')+1:]
	line, _, _ = bytes.Cut(line, []byte("\n"))
	says := func(words string) bool { return bytes.Contains([]byte(message), []byte(words)) }
	switch {
	case says("unexpected end"):
		return "the file ends before a bracket or a quote is closed"
	case bytes.ContainsAny(line, "“”„‘’«»") && (r >= utf8.RuneSelf || bytes.Count(line, []byte(`"`))%2 == 1):
		return `it has curly quotes; use straight ones (")`
	case r == '`':
		return "it has a Markdown fence (```); delete those lines"
	case r == '\'':
		return `it has single quotes; use double ones (")`
	case says("in string escape") || says("hexadecimal"):
		return `a backslash in a string must be doubled (\\)`
	case r < ' ' && !scan.Is(byte(r), scan.Space):
		return "it has the control character " + codePoint(r) + "; delete it"
	case says("in string literal"):
		return "a string lacks its closing quote, or holds a tab or a line break"
	case r >= utf8.RuneSelf:
		return "it has the character " + codePoint(r) + " outside quotes; type it again, or delete it"
	case says("after top-level"):
		return "there is more after the end of the lanes: " + shape
	case says("after object key") && !says("pair"):
		return "a colon is missing after a field's name"
	case says("after ") && (r == '*' || r == '+' || r == '/'):
		return "a number cannot be worked out here; write the result"
	case r == '{' && says("object key") && !says("pair"):
		return "a closing brace (}) is missing before this point"
	case says("after "):
		return "a comma or a closing bracket is missing before this point"
	case r == ',' || r == '}' || r == ']':
		return "a value is missing, or there is a comma too many"
	case says("object key"):
		return "a field's name needs double quotes"
	}
	return "text needs double quotes; only numbers such as 0.5, and true, false and null in lower case, go without"
}

func codePoint(r rune) string { return fmt.Sprintf("%U", r) }

func errorAt(data []byte, offset int, problem string) error {
	return fmt.Errorf("laneres: line %d: %s", 1+bytes.Count(data[:offset], []byte("\n")), problem)
}
