package laneres

import "example.com/laneres/internal/safe"

// gates returns the verdict of the first gate that refuses a lane, or else of
// the last. No later gate is asked about a refused lane.
func (s *selection) gates(lane *spec) verdict {
	if v := s.configured(lane); v.reason != 0 {
		return v
	}
	if v := s.permitted(lane); v.reason != 0 {
		return v
	}
	if v := s.credentialed(lane); v.reason != 0 {
		return v
	}
	if v := s.constructible(lane); v.reason != 0 {
		return v
	}
	return s.healthy(lane)
}

// configured asks whether the lane can do this work.
func (s *selection) configured(lane *spec) verdict {
	if s.Configured != nil && !s.Configured(lane.id) {
		return verdict{reason: NotConfigured}
	}
	if !lane.serves(s.Role) {
		return verdict{reason: WrongRole}
	}
	for _, feature := range s.Needs {
		if !(Lane{lane}).Has(feature) {
			return refused(MissingFeature, figures{word: safe.Quote(string(feature))})
		}
	}
	switch payload := mint(lane, &s.Request).payload; {
	case lane.quality < s.MinQuality:
		return refused(BelowQuality, figures{need: s.MinQuality, held: lane.quality})
	case s.Output > lane.reserve:
		return refused(DoesNotFit, figures{need: s.Output, held: lane.reserve, word: "reply"})
	case s.Tokens > payload:
		return refused(DoesNotFit, figures{need: s.Tokens, held: payload, word: "payload"})
	}
	return verdict{}
}

// permitted asks whether the user, the caller's policy and the wallet allow it.
func (s *selection) permitted(lane *spec) verdict {
	if reason := s.withoutConsent(lane); reason == OutOfScope {
		return refused(reason, figures{word: safe.Quote(s.Scope)})
	} else if reason != 0 {
		return verdict{reason: reason}
	}
	if s.Policy != nil {
		if err := s.Policy(s.ctx, Lane{lane}); err != nil {
			return verdict{reason: AgainstPolicy, figures: figures{word: ": " + safe.Quote(err.Error())}, source: safe.Hide(err)}
		}
	}
	if s.charges(lane) {
		return s.affordable(lane)
	}
	return verdict{}
}

// credentialed asks whether the lane's key is authorized.
func (s *selection) credentialed(lane *spec) verdict {
	if lane.credential == "" {
		return verdict{}
	}
	key := s.key(lane)
	return verdict{reason: key.reason, source: key.source}
}

// constructible asks whether the caller can build the lane's client.
func (s *selection) constructible(lane *spec) verdict {
	if s.Constructible != nil && !s.Constructible(lane.id) {
		return verdict{reason: NoClient}
	}
	return verdict{}
}

// healthy asks the caller, and then the Board, whether the lane can take a call.
func (s *selection) healthy(lane *spec) verdict {
	var h Health
	if s.Health != nil {
		h = s.Health(lane.id)
	}
	if h.down && (h.until.IsZero() || s.now().Before(h.until)) {
		v := verdict{reason: Unhealthy, cause: h.cause, retryAt: h.until}
		if !h.until.IsZero() {
			v.wait = h.until.Sub(s.now())
		}
		return v
	}
	v := s.Board.look(lane, &s.Request)
	v.ready, v.detail = h.ready, h.detail
	return v
}
