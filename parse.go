package laneres

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"example.com/laneres/internal/safe"
	"example.com/laneres/internal/scan"
)

const (
	maxFile   = 16 << 20
	maxFaults = 1000 // in reading, after which the rest is not read
)

// Parse returns a Resolver for a lanes file: a JSON array of [Declaration]
// values, in UTF-8, of at most 16 MiB. Besides what [New] refuses, it refuses
// unknown and repeated fields. Each fault is reported with its line, and after
// a thousand it stops reading.
func Parse(data []byte) (*Resolver, error) {
	if len(data) > maxFile {
		return nil, errors.New("laneres: the lanes file is larger than 16 MiB, which is the limit")
	}
	data = bytes.TrimPrefix(data, []byte(scan.ByteOrderMark))
	start := scan.Skip(data, 0, scan.Space)
	if offset, problem := checkSyntax(data, start); problem != "" {
		return nil, fmt.Errorf("laneres: line %d: %s", 1+bytes.Count(data[:offset], []byte("\n")), problem)
	}
	p := parser{spellings: map[[2]string]string{}}
	for m := range scan.Members(data[start:]) {
		if len(p.lanes) == maxLanes {
			return nil, errTooManyLanes
		}
		m.Offset += start
		if p.lane(m); p.gaveUp() {
			break
		}
	}
	if err := cmp.Or(checkCount(len(p.lanes)), p.report(data)); err != nil {
		return nil, err
	}
	return build(p.lanes), nil
}

// checkSyntax says where and why data is not a JSON array in UTF-8.
func checkSyntax(data []byte, start int) (offset int, problem string) {
	if !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0 {
		return bytes.IndexFunc(data, func(r rune) bool { return r == 0 || r == utf8.RuneError }),
			"the lanes file is not UTF-8 text; save it as UTF-8"
	}
	if start == len(data) {
		return 0, "the lanes file is empty"
	}
	var syntax *json.SyntaxError
	if !json.Valid(data) && errors.As(json.Unmarshal(data, new(json.RawMessage)), &syntax) {
		return int(syntax.Offset) - 1, "not valid JSON: " + syntax.Error()
	}
	if data[start] != '[' {
		return start, "a lanes file is a JSON array of lanes: [{...}, {...}]"
	}
	return 0, ""
}

// A parser reads valid JSON into declarations, noting each fault and its place.
type parser struct {
	lanes  []Declaration
	places [][]place // for each lane: itself, then its fields; nil if it could not be read
	faults []placedFault

	spellings map[[2]string]string // of each role and feature, by field and folded word
}

type place struct {
	field  string
	offset int
}

type placedFault struct {
	fault
	offset int
}

func (p *parser) gaveUp() bool { return len(p.faults) >= maxFaults }

func (p *parser) fail(m scan.Member, field, problem string) {
	p.faults = append(p.faults, placedFault{fault{len(p.lanes) - 1, field, problem}, m.Offset})
}

func (p *parser) lane(m scan.Member) {
	p.lanes = append(p.lanes, Declaration{})
	d := &p.lanes[len(p.lanes)-1]
	places := append(make([]place, 0, 8), place{"", m.Offset})
	p.object(m, "", strings.ToLower, func(field string, m scan.Member) {
		if p.field(d, field, m) {
			places = append(places, place{field, m.Offset})
		} else {
			p.fail(m, "", "unknown field "+safe.Quote(field)+" (the fields are "+laneFields+")")
		}
	})
	if !scan.Begins(m.Value, '{') {
		places = nil
	}
	p.places = append(p.places, places)
}

const laneFields = "id, name, cost, local, window, reserve, max_input, embedding, credential, roles, features, quality, price, weight, rpm, tpm, parallel, meta"

// field reads one field of a lane, and reports whether there is such a field.
func (p *parser) field(d *Declaration, field string, m scan.Member) bool {
	const text, whole = "a string", "a whole number, such as 4096"
	switch field {
	case "id":
		decode(p, m, field, &d.ID, text)
	case "name":
		decode(p, m, field, &d.Name, text)
	case "cost":
		decode(p, m, field, &d.Cost, `"free" or "paid"`)
	case "local":
		decode(p, m, field, &d.Local, "true or false")
	case "window":
		decode(p, m, field, &d.Window, whole)
	case "reserve":
		decode(p, m, field, &d.Reserve, whole)
	case "credential":
		decode(p, m, field, &d.Credential, text)
	case "roles":
		decodeWords(p, m, field, &d.Roles)
	case "features":
		decodeWords(p, m, field, &d.Features)
	case "quality":
		decode(p, m, field, &d.Quality, whole)
	case "weight":
		decode(p, m, field, &d.Weight, whole)
	case "max_input":
		decode(p, m, field, &d.MaxInput, whole)
	case "embedding":
		decode(p, m, field, &d.Embedding, text)
	case "rpm":
		decode(p, m, field, &d.RPM, whole)
	case "tpm":
		decode(p, m, field, &d.TPM, whole)
	case "parallel":
		decode(p, m, field, &d.Parallel, whole)
	case "price":
		p.price(&d.Price, m)
	case "meta":
		d.Meta = p.meta(m)
	default:
		return false
	}
	return true
}

func (p *parser) price(price *Price, m scan.Member) {
	p.object(m, "price", strings.ToLower, func(field string, m scan.Member) {
		switch field {
		case "input":
			decode(p, m, "price.input", &price.Input, "a number")
		case "output":
			decode(p, m, "price.output", &price.Output, "a number")
		case "cached_input":
			decode(p, m, "price.cached_input", &price.CachedInput, "a number")
		case "cache_write":
			decode(p, m, "price.cache_write", &price.CacheWrite, "a number")
		default:
			p.fail(m, "price", "unknown field "+safe.Quote(field)+" (the fields are input, output, cached_input, cache_write)")
		}
	})
}

func (p *parser) meta(m scan.Member) map[string]string {
	meta := map[string]string{}
	p.object(m, "meta", strings.Clone, func(name string, m scan.Member) {
		var value string
		if json.Unmarshal(m.Value, &value) != nil {
			p.fail(m, "meta."+safe.Shown(name), "must be a string")
		}
		meta[name] = value
	})
	return meta
}

// object visits each field of an object once. Two names are the same field if
// fold makes them equal.
func (p *parser) object(object scan.Member, field string, fold func(string) string, visit func(string, scan.Member)) {
	if !scan.Begins(object.Value, '{') {
		if field == "" || string(object.Value) != "null" {
			p.fail(object, field, "must be a JSON object")
		}
		return
	}
	seen := map[string]bool{}
	for m := range scan.Members(object.Value) {
		if p.gaveUp() {
			return
		}
		m.Offset += object.Offset
		var name string
		decode(p, scan.Member{Value: m.Name, Offset: m.Offset}, field, &name, "named by strings")
		if name = fold(name); seen[name] {
			p.fail(m, field, "repeated field "+safe.Quote(name))
			continue
		}
		seen[name] = true
		visit(name, m)
	}
}

func decode[T any](p *parser, m scan.Member, field string, into *T, want string) {
	if json.Unmarshal(m.Value, into) != nil {
		p.fail(m, field, "must be "+want+", not "+safe.Excerpt(string(m.Value)))
	}
}

// decodeWords reads roles or features. They match exactly, so a slip in one
// would take its lane out of service in silence.
func decodeWords[T ~string](p *parser, m scan.Member, field string, into *[]T) {
	decode(p, m, field, into, "an array of strings")
	for _, w := range *into {
		word := string(w)
		key := [2]string{field, strings.ToLower(strings.Trim(word, " ."))}
		switch earlier := cmp.Or(p.spellings[key], word); {
		case word == "" || word != strings.TrimSpace(word):
			p.fail(m, field, safe.Quote(word)+" is empty, or has space around it")
			return
		case word != earlier:
			p.fail(m, field, safe.Quote(word)+" is spelt "+safe.Quote(earlier)+" earlier in the file, and the two would not match")
			return
		}
		p.spellings[key] = word
	}
}

// report joins the parser's faults with those of the declarations, by line. A
// field that could not be read is not also reported as missing.
func (p *parser) report(data []byte) error {
	if p.gaveUp() {
		p.places[len(p.places)-1] = nil
	}
	unread := map[fault]bool{}
	for _, f := range p.faults {
		unread[fault{lane: f.lane, field: f.field}] = true
	}
	for _, f := range faultsOf(p.lanes) {
		places := p.places[f.lane]
		if places == nil || unread[fault{lane: f.lane, field: f.field}] {
			continue
		}
		field, _, _ := strings.Cut(f.field, ".")
		at := max(0, slices.IndexFunc(places, func(at place) bool { return at.field == field }))
		p.faults = append(p.faults, placedFault{f, places[at].offset})
	}
	slices.SortStableFunc(p.faults, func(a, b placedFault) int { return a.offset - b.offset })

	var errs []error
	line, counted := 1, 0
	for _, f := range p.faults {
		line += bytes.Count(data[counted:f.offset], []byte("\n"))
		counted = f.offset
		errs = append(errs, fmt.Errorf("laneres: line %d: %s", line, f.describe(p.lanes)))
	}
	return errors.Join(errs...)
}
