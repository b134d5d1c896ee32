package laneres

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
