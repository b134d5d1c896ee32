package laneres

import (
	"bytes"
	"iter"
)

// A member is a field of a JSON object, or an element of an array. Its name and
// value are slices of the text, quotes and all.
type member struct {
	name, value []byte
	offset      int // of the value, in the enclosing object or array
}

// members yields the members of the object or array that text begins with.
//
// It does what encoding/json cannot: it shows repeated fields and their places,
// copies nothing however large a value is, and reads as much as there is of
// text that was cut short or that uses Python's quotes. It validates nothing.
func members(text []byte) iter.Seq[member] {
	return func(yield func(member) bool) {
		var name []byte
		for i := skip(text, 1, space); i < len(text) && text[i] != '}' && text[i] != ']'; {
			end := valueEnd(text, i)
			next := skip(text, end, space)
			if next < len(text) && text[next] == ':' {
				name = text[i:end]
			} else {
				if !yield(member{name, text[i:end], i}) || next == len(text) || text[next] != ',' {
					return
				}
				name = nil
			}
			i = skip(text, next+1, space)
		}
	}
}

// valueEnd returns the index just after the value that starts at i.
func valueEnd(text []byte, i int) int {
	for depth := 0; i < len(text); i++ {
		switch text[i] {
		case '"', '\'':
			if i = closingQuote(text, i); depth == 0 {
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

// closingQuote returns the index of the quote that closes the one at open, or
// the length of text.
func closingQuote(text []byte, open int) int {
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

// begins reports whether value starts with c.
func begins(value []byte, c byte) bool { return len(value) > 0 && value[0] == c }
