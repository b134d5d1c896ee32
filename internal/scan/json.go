package scan

import (
	"bytes"
	"iter"
)

// A Member is a field of a JSON object, or an element of an array. Its name and
// value are slices of the text, quotes and all.
type Member struct {
	Name, Value []byte
	Offset      int // of the value, in the enclosing object or array
}

// Members yields the members of the object or array that text begins with.
//
// It does what encoding/json cannot: it shows repeated fields and their places,
// copies nothing however large a value is, and reads as much as there is of
// text that was cut short or that uses Python's quotes. It validates nothing.
func Members(text []byte) iter.Seq[Member] {
	return func(yield func(Member) bool) {
		var name []byte
		for i := Skip(text, 1, Space); i < len(text) && text[i] != '}' && text[i] != ']'; {
			end := ValueEnd(text, i)
			next := Skip(text, end, Space)
			if next < len(text) && text[next] == ':' {
				name = text[i:end]
			} else {
				if !yield(Member{name, text[i:end], i}) || next == len(text) || text[next] != ',' {
					return
				}
				name = nil
			}
			i = Skip(text, next+1, Space)
		}
	}
}

// ValueEnd returns the index just after the value that starts at i.
func ValueEnd(text []byte, i int) int {
	for depth := 0; i < len(text); i++ {
		switch text[i] {
		case '"', '\'':
			if i = ClosingQuote(text, i); depth == 0 {
				return min(i+1, len(text))
			}
		case '{', '[', '(':
			depth++
		case '}', ']', ')':
			if depth == 0 {
				return i
			}
			if depth--; depth == 0 {
				return i + 1
			}
		case ',', ':', ' ', '\t', '\r', '\n':
			if depth == 0 {
				return i
			}
		}
	}
	return len(text)
}

// ClosingQuote returns the index of the quote that closes the one at open, or
// the length of text.
func ClosingQuote(text []byte, open int) int {
	for i := open; ; {
		n := bytes.IndexByte(text[i+1:], text[open])
		if n < 0 {
			return len(text)
		}
		i += n + 1
		escapes := 0
		for text[i-1-escapes] == '\\' {
			escapes++
		}
		if escapes%2 == 0 {
			return i
		}
	}
}

// Begins reports whether value starts with c.
func Begins(value []byte, c byte) bool { return len(value) > 0 && value[0] == c }

// Unquoted returns a string's text as it is written, escapes and all.
func Unquoted(value []byte) []byte { return bytes.Trim(value, `"'`) }
