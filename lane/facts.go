package main

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"example.com/laneres"
	"example.com/laneres/internal/lanefile"
	"example.com/laneres/internal/safe"
)

// terms are what a lane allows, and the most that it would charge for a request.
type terms struct {
	Lane      laneres.Lane `json:"lane"`
	RPM       int          `json:"rpm,omitempty"`
	TPM       int          `json:"tpm,omitempty"`
	Parallel  int          `json:"parallel,omitempty"`
	WorstCase float64      `json:"worst_case,omitempty"`
}

// A lanes is a valid lanes file, with the facts that a Lane does not show.
type lanes struct {
	*laneres.Resolver
	roles []laneres.Role
	terms []terms
}

func parseLanes(data []byte) (l lanes, err error) {
	if l.Resolver, err = laneres.Parse(data); err != nil {
		return l, err
	}
	file, err := lanefile.Open(data)
	if err != nil {
		return l, err
	}
	all, roles := l.Lanes(), []laneres.Role{}
	for lane := range file.Lanes() {
		l.terms = append(l.terms, terms{Lane: all[len(l.terms)], RPM: lane.Whole("rpm"), TPM: lane.Whole("tpm"), Parallel: lane.Whole("parallel")})
		roles = append(roles, lanefile.Words[laneres.Role](lane, "roles")...)
	}
	l.roles = slices.DeleteFunc(slices.Sorted(maps.Keys(lanefile.WordSet(roles))), func(role laneres.Role) bool {
		return role == "*" || strings.ContainsAny(string(role), lanefile.ListMarks)
	})
	return l, nil
}

// termsFor returns the terms of the lanes that can do the work, and that have a
// limit or a price. To have the library price each, it serves a turn in which
// every lane begins to work and is then skipped.
func (l lanes) termsFor(work laneres.Request) (list []terms) {
	keys := laneres.CredentialMap{}
	for _, t := range l.terms {
		keys[t.Lane.Credential()] = laneres.CredentialAuthorized
	}
	work.Tokens, work.Consent, work.Credentials, work.Wallet, work.Health = max(1, work.Tokens), laneres.Granted(), keys, nil, nil
	work.Board, work.Patience, work.MaxAttempts = new(laneres.Board), -1, len(l.terms)
	receipt, _ := l.Serve(context.Background(), work, func(_ context.Context, call *laneres.Call) error {
		call.Progress()
		return laneres.Skip(nil)
	})
	charges := map[laneres.Lane]float64{}
	for _, a := range receipt.Attempts {
		charges[a.Decision.Lane()] = a.Charge
	}
	for _, t := range l.terms {
		var called bool
		if t.WorstCase, called = charges[t.Lane]; called && t != (terms{Lane: t.Lane}) {
			list = append(list, t)
		}
	}
	return list
}

func termsTable(list []terms) string {
	cell := func(n float64, digits int) string {
		if n == 0 {
			return "-"
		}
		return strconv.FormatFloat(n, 'g', digits, 64)
	}
	rows := [][]string{{"  lane", "rpm", "tpm", "parallel", "worst-case charge"}}
	for _, t := range list {
		rows = append(rows, []string{"  " + t.Lane.String(), cell(float64(t.RPM), 15), cell(float64(t.TPM), 15), cell(float64(t.Parallel), 15), cell(t.WorstCase, 6)})
	}
	return safe.Table(rows) + "\n"
}

// roleHint helps with a role that the file does not list, or returns "".
func (l lanes) roleHint(role laneres.Role) string {
	role = lanefile.Fold(role)
	if len(l.roles) == 0 || slices.Contains(l.roles, role) {
		return ""
	}
	hint := "the file's roles are " + safe.ListUpTo(20, l.roles, func(known laneres.Role) string { return safe.Printable(string(known)) })
	nearest := slices.MinFunc(l.roles, func(a, b laneres.Role) int { return distance(role, a) - distance(role, b) })
	if role != "" && 2*distance(role, nearest) <= max(len(role), len(nearest)) {
		return hint + "; did you mean -role " + safe.Printable(string(nearest)) + "?"
	}
	return hint + "; name one with -role"
}

// distance counts the edits between the first 32 bytes of two roles.
func distance(a, b laneres.Role) int {
	a, b = a[:min(len(a), 32)], b[:min(len(b), 32)]
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
