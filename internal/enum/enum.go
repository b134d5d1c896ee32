// Package enum prints and parses small integer types by their names.
package enum

import (
	"fmt"
	"strings"

	"example.com/laneres/internal/safe"
)

// An Enum prints and parses the values of one small integer type.
type Enum[T ~uint8] struct {
	Kind  string
	Names []string // by value; empty where the value is invalid
}

// Of takes an enum's names from a table that is indexed by its values.
func Of[T ~uint8, R any](kind string, table []R, name func(R) string) Enum[T] {
	e := Enum[T]{Kind: kind}
	for _, row := range table {
		e.Names = append(e.Names, name(row))
	}
	return e
}

// Row returns the row for v, or the row for "none" if the table lacks one.
func Row[T ~uint8, R any](table []R, v T) *R {
	if int(v) >= len(table) {
		v = 0
	}
	return &table[v]
}

// Valid reports whether v has a name.
func (e Enum[T]) Valid(v T) bool { return int(v) < len(e.Names) && e.Names[v] != "" }

// Name returns v's name, or its kind and number if it has none.
func (e Enum[T]) Name(v T) string {
	if !e.Valid(v) {
		return fmt.Sprintf("%s(%d)", e.Kind, uint8(v))
	}
	return e.Names[v]
}

// Marshal returns v's name, or an error.
func (e Enum[T]) Marshal(v T) ([]byte, error) {
	if !e.Valid(v) {
		return nil, fmt.Errorf("unknown %s %d", e.Kind, uint8(v))
	}
	return []byte(e.Names[v]), nil
}

// Unmarshal reads a name, in any letter case.
func (e Enum[T]) Unmarshal(v *T, text []byte) error {
	for i, name := range e.Names {
		if name != "" && strings.EqualFold(name, string(text)) {
			*v = T(i)
			return nil
		}
	}
	known := strings.Fields(strings.Join(e.Names, " "))
	return fmt.Errorf("unknown %s %s (use one of: %s)", e.Kind, safe.Quote(string(text)), strings.Join(known, ", "))
}

// New returns an Enum of the names, by value.
func New[T ~uint8](kind string, names []string) Enum[T] { return Enum[T]{kind, names} }
