package laneres

// The text form of every enum is its name in kebab case, without the type's
// prefix: "rate-limited", "authorized", "grant-consent". MarshalText fails for
// an unknown value, and UnmarshalText takes any letter case.

func (c Cost) String() string                   { return costs.Name(c) }
func (c Cost) MarshalText() ([]byte, error)     { return costs.Marshal(c) }
func (c *Cost) UnmarshalText(text []byte) error { return costs.Unmarshal(c, text) }

func (w Work) String() string                   { return works.Name(w) }
func (w Work) MarshalText() ([]byte, error)     { return works.Marshal(w) }
func (w *Work) UnmarshalText(text []byte) error { return works.Unmarshal(w, text) }

func (s CredentialState) String() string               { return credentialStates.Name(s) }
func (s CredentialState) MarshalText() ([]byte, error) { return credentialStates.Marshal(s) }
func (s *CredentialState) UnmarshalText(text []byte) error {
	return credentialStates.Unmarshal(s, text)
}

func (g Gate) String() string                   { return gates.Name(g) }
func (g Gate) MarshalText() ([]byte, error)     { return gates.Marshal(g) }
func (g *Gate) UnmarshalText(text []byte) error { return gates.Unmarshal(g, text) }

func (r Reason) String() string                   { return reasons.Name(r) }
func (r Reason) MarshalText() ([]byte, error)     { return reasons.Marshal(r) }
func (r *Reason) UnmarshalText(text []byte) error { return reasons.Unmarshal(r, text) }

func (r Remedy) String() string                   { return remedies.Name(r) }
func (r Remedy) MarshalText() ([]byte, error)     { return remedies.Marshal(r) }
func (r *Remedy) UnmarshalText(text []byte) error { return remedies.Unmarshal(r, text) }

func (c Cause) String() string                   { return causes.Name(c) }
func (c Cause) MarshalText() ([]byte, error)     { return causes.Marshal(c) }
func (c *Cause) UnmarshalText(text []byte) error { return causes.Unmarshal(c, text) }

func (o Outcome) String() string                   { return outcomes.Name(o) }
func (o Outcome) MarshalText() ([]byte, error)     { return outcomes.Marshal(o) }
func (o *Outcome) UnmarshalText(text []byte) error { return outcomes.Unmarshal(o, text) }
