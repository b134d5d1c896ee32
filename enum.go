package laneres

import (
	"fmt"
	"strings"
)

// An enum prints and parses the values of one small integer type.
type enum[T ~uint8] struct {
	kind  string
	names []string // by value; empty where the value is invalid
}

// enumOf takes an enum's names from a table that is indexed by its values.
func enumOf[T ~uint8, R any](kind string, table []R, name func(R) string) enum[T] {
	e := enum[T]{kind: kind}
	for _, row := range table {
		e.names = append(e.names, name(row))
	}
	return e
}

// rowOf returns the row for v, or the row for "none" if the table lacks one.
func rowOf[T ~uint8, R any](table []R, v T) *R {
	if int(v) >= len(table) {
		v = 0
	}
	return &table[v]
}

func (e enum[T]) valid(v T) bool { return int(v) < len(e.names) && e.names[v] != "" }

func (e enum[T]) name(v T) string {
	if !e.valid(v) {
		return fmt.Sprintf("%s(%d)", e.kind, uint8(v))
	}
	return e.names[v]
}

func (e enum[T]) marshal(v T) ([]byte, error) {
	if !e.valid(v) {
		return nil, fmt.Errorf("unknown %s %d", e.kind, uint8(v))
	}
	return []byte(e.names[v]), nil
}

func (e enum[T]) unmarshal(v *T, text []byte) error {
	for i, name := range e.names {
		if name != "" && strings.EqualFold(name, string(text)) {
			*v = T(i)
			return nil
		}
	}
	known := strings.Fields(strings.Join(e.names, " "))
	return fmt.Errorf("unknown %s %s (use one of: %s)", e.kind, quote(string(text)), strings.Join(known, ", "))
}
