// Package scan holds what the readers of replies, keys and lanes files share:
// classes of bytes, and a lenient JSON scanner.
package scan

// ByteOrderMark is what some editors put at the start of UTF-8 text.
const ByteOrderMark = "\uFEFF"

// Classes of bytes.
const (
	Lower = 1 << iota
	Upper
	Digit
	InWord  // of a setting's name, or of a key with a known prefix
	InToken // of base64, URL-escaped or partly starred text
	InValue // of a setting's value
	Space
	QuoteMark

	Letter = Lower | Upper
)

var classes = func() (table [256]uint8) {
	for bytes, class := range map[string]uint8{
		"abcdefghijklmnopqrstuvwxyz": Lower | InWord | InToken | InValue,
		"ABCDEFGHIJKLMNOPQRSTUVWXYZ": Upper | InWord | InToken | InValue,
		"0123456789":                 Digit | InWord | InToken | InValue,
		"_-":                         InWord | InToken | InValue,
		".":                          InWord | InValue,
		"+/*%":                       InToken | InValue,
		"=:~|!@#$^?":                 InValue,
		" \t\r\n":                    Space,
		`"'`:                         QuoteMark,
	} {
		for i := range len(bytes) {
			table[bytes[i]] = class
		}
	}
	return table
}()

// Is reports whether c is in any of the classes.
func Is(c byte, class uint8) bool { return classes[c]&class != 0 }

// Skip returns the index of the first byte from i on that is not in class.
func Skip[T string | []byte](s T, i int, class uint8) int {
	for i < len(s) && Is(s[i], class) {
		i++
	}
	return i
}

// LastLetters folds the end of a name into buf, so that "apiKey" and "API_KEY"
// both read "apikey".
func LastLetters[T string | []byte](name T, buf []byte) []byte {
	at := len(buf)
	for i := len(name) - 1; i >= 0 && at > 0; i-- {
		if Is(name[i], Letter) {
			at--
			buf[at] = name[i] | 0x20
		}
	}
	return buf[at:]
}

// FirstWords cuts text between words, since half a key may not look like one,
// and half a number is another number.
func FirstWords(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	for limit > 0 && Is(text[limit-1], InWord|InToken) {
		limit--
	}
	return text[:limit] + "…"
}

// ClassOf returns the classes that c is in.
func ClassOf(c byte) uint8 { return classes[c] }
