package lanefile

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"example.com/laneres/internal/safe"
	"example.com/laneres/internal/scan"
)

// An Object is a lane, or its price. Each method returns one field, or the zero
// value if that is absent, null or at fault. Names match in any letter case.
type Object struct {
	file      *File
	path      string // "" for a lane
	fields    []field
	asked     []string
	commented bool
}

type field struct {
	name string
	scan.Member
}

func (f *File) object(m scan.Member, path string) *Object {
	o := &Object{file: f, path: path}
	if !f.isObject(m, path) {
		return o
	}
	for name, m := range fields(m) {
		switch name = strings.ToLower(strings.TrimSpace(name)); {
		case f.gaveUp() || len(o.fields) > 2*MaxFaults: // which is enough to give up on
			return o
		case isComment(name):
			o.commented = true
		case o.find(name).Value != nil:
			f.fail(m.Offset, path, "repeated field "+safe.Quote(name))
		default:
			o.fields = append(o.fields, field{name, m})
		}
	}
	return o
}

func (f *File) isObject(m scan.Member, path string) bool {
	if m.Value != nil && !scan.Begins(m.Value, '{') {
		f.fail(m.Offset, path, "must be a JSON object")
	}
	return scan.Begins(m.Value, '{')
}

func (o *Object) find(name string) scan.Member {
	for _, f := range o.fields {
		if f.name == name {
			return f.Member
		}
	}
	return scan.Member{}
}

func (o *Object) ask(name string) scan.Member {
	o.asked = append(o.asked, name)
	if m := o.find(name); string(m.Value) != "null" {
		return m
	}
	return scan.Member{}
}

// Done reports the fields that were not asked for.
func (o *Object) Done() {
	for _, f := range o.fields {
		if !slices.Contains(o.asked, f.name) {
			o.file.fail(f.Offset, o.path, "unknown field "+safe.Quote(f.name)+" (the fields are "+strings.Join(o.asked, ", ")+")")
		}
	}
}

// Read hands a field's text, without any quotes, to a function that reports
// whether it is what is wanted.
func (o *Object) Read(name, want string, take func(text string, quoted bool) bool) {
	m := o.ask(name)
	if m.Value == nil {
		return
	}
	if text, quoted := textOf(m.Value); !take(text, quoted) {
		o.file.fail(m.Offset, strings.TrimPrefix(o.path+"."+name, "."), "must be "+want+", not "+safe.Excerpt(string(m.Value)))
	}
}

func textOf(value []byte) (text string, quoted bool) {
	if scan.Begins(value, '"') && json.Unmarshal(value, &text) == nil {
		return text, true
	}
	return string(value), false
}

// Text reads a string.
func (o *Object) Text(name string) (s string) {
	o.Read(name, "a string", func(text string, quoted bool) bool {
		if quoted {
			s = text
		}
		return quoted
	})
	return s
}

// Bool reads true or false.
func (o *Object) Bool(name string) (b bool) {
	o.Read(name, "true or false", func(text string, _ bool) bool {
		b = strings.EqualFold(text, "true")
		return b || strings.EqualFold(text, "false")
	})
	return b
}

// Whole reads a whole number.
func (o *Object) Whole(name string) (n int) {
	want := `a whole number, such as 80, 4096 or "128k"`
	if oneDot.Match(scan.Unquoted(o.find(name).Value)) {
		want = "a whole number without a dot, which some read as a decimal point and some as marking the thousands"
	}
	o.Read(name, want, func(text string, _ bool) (ok bool) {
		if n, ok = Whole(text); !ok {
			n = 0
		}
		return ok
	})
	return n
}

// Amount reads a price. All that name their currency must name the same.
func (o *Object) Amount(name string) (n float64) {
	want := `a number, such as 2.5 or "$2.50"`
	if o.file.currency != "" {
		want = "a number, in the same currency as the earlier prices (" + o.file.currency + ")"
	}
	o.Read(name, want, func(text string, _ bool) bool {
		value, currency, ok := Amount(text)
		if o.file.currency = cmp.Or(o.file.currency, currency); !ok || currency != "" && currency != o.file.currency {
			return false
		}
		n = value
		return true
	})
	return n
}

// Words reads a list of roles or features, or one string in its place.
func Words[T ~string](o *Object, name string) (words []T) {
	o.Read(name, "a string or an array of strings, none of them empty", func(text string, quoted bool) bool {
		if quoted {
			words = []T{T(text)}
		} else if json.Unmarshal([]byte(text), &words) != nil {
			return false
		}
		return !slices.ContainsFunc(words, func(w T) bool { return strings.TrimSpace(string(w)) == "" })
	})
	return words
}

// Object reads an object.
func (o *Object) Object(name string) *Object { return o.file.object(o.ask(name), name) }

// Map reads an object of the user's own names. A number or a boolean is kept as
// it is written.
func (o *Object) Map(name string) map[string]string {
	object := o.ask(name)
	if !o.file.isObject(object, name) {
		return nil
	}
	values := map[string]string{}
	for key, m := range fields(object) {
		_, repeated := values[key]
		switch nested := scan.Begins(m.Value, '{') || scan.Begins(m.Value, '['); {
		case o.file.gaveUp():
			return values
		case (repeated || nested) && isComment(key):
		case repeated:
			o.file.fail(m.Offset, name, "repeated field "+safe.Quote(key))
		case nested:
			o.file.fail(m.Offset, name+"."+safe.Shown(key), "must be a string, a number, true or false")
		case string(m.Value) == "null":
			values[key] = ""
		default:
			values[key], _ = textOf(m.Value)
		}
	}
	return values
}

// Fold returns a role or a feature in the form in which it is matched.
func Fold[T ~string](word T) T { return T(strings.ToLower(strings.TrimSpace(string(word)))) }

// ListMarks part the roles or features of a list that is written as one string.
const ListMarks = ",;|[]"

// WordSet returns roles or features, folded. One that is a list, such as
// "sum, chat", stands for each of its parts and for itself.
func WordSet[T ~string](words []T) map[T]bool {
	set := make(map[T]bool, len(words))
	for _, word := range words {
		set[Fold(word)] = true
		for part := range strings.FieldsFuncSeq(string(word), func(r rune) bool { return strings.ContainsRune(ListMarks, r) }) {
			if part = Fold(part); part != "" {
				set[T(part)] = true
			}
		}
	}
	return set
}
