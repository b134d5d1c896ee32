// Package lanefile reads a lanes file as people type it, and keeps the line of
// each fault. Its caller knows the fields, and asks for each by name.
package lanefile

import (
	"bytes"
	"encoding/json"
	"errors"
	"iter"
	"slices"
	"strings"
	"unicode/utf8"

	"example.com/laneres/internal/safe"
	"example.com/laneres/internal/scan"
)

const (
	maxSize = 16 << 20
	shape   = `a JSON array of lanes, [{...}, {...}], which may be wrapped as {"lanes": [...]}`

	// MaxFaults is how many faults are reported. The rest of a file is not read.
	MaxFaults = 1000
)

// A File is a lanes file that is valid JSON, once its comments are gone.
type File struct {
	data     []byte
	list     scan.Member
	lanes    [][]place // for each: itself, then its fields; nil if it could not be read
	faults   []Fault
	unread   map[Fault]bool // by lane and field alone
	currency string
}

type place struct {
	field  string
	offset int
}

// Open checks a file's size, encoding and syntax, and finds its list of lanes.
func Open(data []byte) (*File, error) {
	if len(data) > maxSize {
		return nil, errors.New("laneres: the lanes file is larger than 16 MiB, which is the limit")
	}
	data = bytes.TrimPrefix(data, []byte(scan.ByteOrderMark))
	if !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0 {
		at := bytes.IndexFunc(data, func(r rune) bool { return r == 0 || r == utf8.RuneError })
		return nil, errorAt(data, at, "the lanes file is not UTF-8 text; save it as UTF-8")
	}
	data, err := strict(data)
	if err != nil {
		return nil, err
	}
	if err := checkSyntax(data); err != nil {
		return nil, err
	}
	start := scan.Skip(data, 0, scan.Space)
	f := &File{data: data, list: scan.Member{Value: data[start:], Offset: start}, unread: map[Fault]bool{}}
	if scan.Begins(f.list.Value, '{') {
		if err := f.unwrap(); err != nil {
			return nil, err
		}
	}
	if !scan.Begins(f.list.Value, '[') {
		return nil, errorAt(data, f.list.Offset, "a lanes file is "+shape)
	}
	return f, nil
}

func (f *File) unwrap() error {
	found := false
	for name, m := range fields(f.list) {
		switch name = strings.ToLower(name); {
		case name == "lanes" && !found:
			f.list, found = m, true
		case name != "$schema" && !isComment(name):
			return errorAt(f.data, m.Offset, "a lanes file is "+shape+", and "+safe.Quote(name)+" has no place beside that")
		}
	}
	return nil
}

// fields yields an object's fields, with their offsets in the file.
func fields(object scan.Member) iter.Seq2[string, scan.Member] {
	return func(yield func(string, scan.Member) bool) {
		for m := range scan.Members(object.Value) {
			var name string
			_ = json.Unmarshal(m.Name, &name) // the file is valid JSON
			if m.Offset += object.Offset; !yield(name, m) {
				return
			}
		}
	}
}

func isComment(name string) bool {
	return strings.HasPrefix(name, "_comment") || strings.HasPrefix(name, "//") || name == "$comment" || name == "comment"
}

// Lanes yields each lane, until there are too many faults.
func (f *File) Lanes() iter.Seq[*Object] {
	return func(yield func(*Object) bool) {
		for m := range scan.Members(f.list.Value) {
			m.Offset += f.list.Offset
			f.lanes = append(f.lanes, nil)
			lane := f.object(m, "")
			if lane.commented && len(lane.fields) == 0 { // a comment between lanes
				f.lanes = f.lanes[:len(f.lanes)-1]
				continue
			}
			places := []place{{"", m.Offset}}
			for _, field := range lane.fields {
				if string(field.Value) != "null" {
					places = append(places, place{field.name, field.Offset})
				}
			}
			if !yield(lane) {
				return
			}
			if f.gaveUp() {
				return
			}
			if scan.Begins(m.Value, '{') {
				f.lanes[len(f.lanes)-1] = places
			}
		}
	}
}

func (f *File) gaveUp() bool { return len(f.faults) >= MaxFaults }

func (f *File) fail(offset int, field, problem string) {
	lane := len(f.lanes) - 1
	f.faults = append(f.faults, Fault{Lane: lane, Field: field, Problem: problem, offset: offset})
	f.unread[Fault{Lane: lane, Field: field}] = true
}

// Faults returns the file's own faults and those that were found in what it
// declares, in order of their lines. A field that could not be read is not
// reported again.
func (f *File) Faults(declared []Fault) []Fault {
	faults := f.faults
	for _, fault := range declared {
		places := f.lanes[fault.Lane]
		if places == nil || f.unread[Fault{Lane: fault.Lane, Field: fault.Field}] {
			continue
		}
		field, _, _ := strings.Cut(fault.Field, ".")
		at := slices.IndexFunc(places, func(p place) bool { return p.field == field })
		if _, need, found := strings.Cut(fault.Problem, "must "); at < 0 && found {
			fault.Problem = "is missing; it must " + need
		}
		fault.offset = places[max(0, at)].offset
		faults = append(faults, fault)
	}
	slices.SortStableFunc(faults, func(a, b Fault) int { return a.offset - b.offset })
	faults = faults[:min(len(faults), MaxFaults)]
	line, counted := 1, 0
	for i := range faults {
		line += bytes.Count(f.data[counted:faults[i].offset], []byte("\n"))
		faults[i].Line, counted = line, faults[i].offset
	}
	return faults
}
