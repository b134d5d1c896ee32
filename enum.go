package laneres

import (
	"fmt"
	"strings"

	"example.com/laneres/internal/safe"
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
	return fmt.Errorf("unknown %s %s (use one of: %s)", e.kind, safe.Quote(string(text)), strings.Join(known, ", "))
}

// The text form of every enum is its name in kebab case, without the type's
// prefix: "rate-limited", "authorized", "grant-consent".

// String returns the text form.
func (c Cost) String() string { return costs.name(c) }

// MarshalText returns the text form, or an error for an unknown value.
func (c Cost) MarshalText() ([]byte, error) { return costs.marshal(c) }

// UnmarshalText reads the text form, in any letter case.
func (c *Cost) UnmarshalText(text []byte) error { return costs.unmarshal(c, text) }

// String returns the text form.
func (w Work) String() string { return works.name(w) }

// MarshalText returns the text form, or an error for an unknown value.
func (w Work) MarshalText() ([]byte, error) { return works.marshal(w) }

// UnmarshalText reads the text form, in any letter case.
func (w *Work) UnmarshalText(text []byte) error { return works.unmarshal(w, text) }

// String returns the text form.
func (s CredentialState) String() string { return credentialStates.name(s) }

// MarshalText returns the text form, or an error for an unknown value.
func (s CredentialState) MarshalText() ([]byte, error) { return credentialStates.marshal(s) }

// UnmarshalText reads the text form, in any letter case.
func (s *CredentialState) UnmarshalText(text []byte) error {
	return credentialStates.unmarshal(s, text)
}

// String returns the text form.
func (g Gate) String() string { return gates.name(g) }

// MarshalText returns the text form, or an error for an unknown value.
func (g Gate) MarshalText() ([]byte, error) { return gates.marshal(g) }

// UnmarshalText reads the text form, in any letter case.
func (g *Gate) UnmarshalText(text []byte) error { return gates.unmarshal(g, text) }

// String returns the text form.
func (r Reason) String() string { return reasons.name(r) }

// MarshalText returns the text form, or an error for an unknown value.
func (r Reason) MarshalText() ([]byte, error) { return reasons.marshal(r) }

// UnmarshalText reads the text form, in any letter case.
func (r *Reason) UnmarshalText(text []byte) error { return reasons.unmarshal(r, text) }

// String returns the text form.
func (r Remedy) String() string { return remedies.name(r) }

// MarshalText returns the text form, or an error for an unknown value.
func (r Remedy) MarshalText() ([]byte, error) { return remedies.marshal(r) }

// UnmarshalText reads the text form, in any letter case.
func (r *Remedy) UnmarshalText(text []byte) error { return remedies.unmarshal(r, text) }

// String returns the text form.
func (c Cause) String() string { return causes.name(c) }

// MarshalText returns the text form, or an error for an unknown value.
func (c Cause) MarshalText() ([]byte, error) { return causes.marshal(c) }

// UnmarshalText reads the text form, in any letter case.
func (c *Cause) UnmarshalText(text []byte) error { return causes.unmarshal(c, text) }

// String returns the text form.
func (o Outcome) String() string { return outcomes.name(o) }

// MarshalText returns the text form, or an error for an unknown value.
func (o Outcome) MarshalText() ([]byte, error) { return outcomes.marshal(o) }

// UnmarshalText reads the text form, in any letter case.
func (o *Outcome) UnmarshalText(text []byte) error { return outcomes.unmarshal(o, text) }
