package laneres

// gates returns the first reason why the current lane cannot serve, or 0, and
// notes the particulars in v. No later gate is asked about a refused lane.
func (w walk) gates(v *verdict) Reason {
	if reason := w.configured(v); reason != 0 {
		return reason
	}
	if reason := w.permitted(v); reason != 0 {
		return reason
	}
	if reason := w.credentialed(v); reason != 0 {
		return reason
	}
	if reason := w.constructible(); reason != 0 {
		return reason
	}
	return w.healthy(v)
}

func (w walk) configured(v *verdict) Reason {
	lane := w.lane
	if w.Configured != nil && !w.Configured(lane.id) {
		return NotConfigured
	}
	if len(lane.roles) > 0 && !lane.roles[w.Role] {
		return WrongRole
	}
	for _, feature := range w.Needs {
		if !lane.features[feature] {
			v.word = string(feature)
			return MissingFeature
		}
	}
	switch payload := mint(lane, w.Output).payload; {
	case lane.quality < w.MinQuality:
		v.figures = figures{need: w.MinQuality, held: lane.quality}
		return BelowQuality
	case w.Output > lane.reserve:
		v.figures = figures{need: w.Output, held: lane.reserve, word: "reply"}
		return DoesNotFit
	case w.Tokens > payload:
		v.figures = figures{need: w.Tokens, held: payload, word: "payload"}
		return DoesNotFit
	}
	return 0
}

func (w walk) permitted(v *verdict) Reason {
	switch c := &w.Consent; {
	case !w.lane.needsConsent():
	case c.answer == localOnly:
		return KeptLocal
	case c.answer == unasked:
		return NoConsent
	case c.answer == grantedForScope && (c.scope == "" || c.scope != w.Scope):
		v.word = w.Scope
		return OutOfScope
	case c.ends && w.lapsed():
		return ConsentExpired
	}
	if w.Policy != nil {
		if v.err = w.Policy(w.ctx, Lane{w.lane}); v.err != nil {
			return AgainstPolicy
		}
	}
	return 0
}

func (w walk) lapsed() bool {
	return w.lane.needsConsent() && !w.now().Before(w.Consent.end)
}

func (w walk) credentialed(v *verdict) Reason {
	lane := w.lane
	if lane.credential == "" {
		return 0
	}
	reason, asked := w.keys[lane.credential]
	if !asked {
		if reason = w.askStore(); w.Consent.ends && w.lapsed() { // while the user was at a prompt
			return ConsentExpired
		}
	}
	if reason == KeyStoreFailed {
		v.err = w.keyErrs[lane.credential]
	}
	return reason
}

func (w walk) constructible() Reason {
	if w.Constructible != nil && !w.Constructible(w.lane.id) {
		return NoClient
	}
	return 0
}

// healthy hears three witnesses: this turn, the caller, and the Board.
func (w walk) healthy(v *verdict) Reason {
	if s := w.setback(); s != nil && s.barred {
		*v = s.verdict
		return s.reason
	}
	if w.Health != nil {
		h := w.Health(w.lane.id)
		if w.notes != nil {
			w.notes.health = h
		}
		if h.down && (h.until.IsZero() || w.now().Before(h.until)) {
			if v.cause = h.cause; !h.until.IsZero() {
				v.retryAt, v.wait = h.until, w.until(h.until)
			}
			v.down = true
			return Unhealthy
		}
	}
	return w.onBoard(v)
}

func (w walk) onBoard(v *verdict) Reason {
	s := w.Board.read(w.lane)
	w.standing, w.stated = s, 0
	if s.window.size > 0 {
		w.stated = min(s.window.at(w.now()), w.lane.window)
		if payload := mint(w.lane, w.Output).within(w.stated, w.Output).payload; payload < max(1, w.Tokens) {
			v.cause, v.figures = TooLarge, figures{need: w.Tokens, held: max(0, payload)}
			return Overflowed
		}
	}
	if !s.demoted() {
		return 0
	}
	if wait := w.until(s.rest.until); wait > 0 {
		v.retryAt, v.wait = s.rest.until, roundUp(wait)
	} else if !s.resting(w.now()) { // nor is a probe out
		return 0
	}
	v.cause = s.rest.cause
	return Demoted
}
