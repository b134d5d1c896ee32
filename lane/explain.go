package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"

	"example.com/laneres"
)

// An answer is what explain prints.
type answer struct {
	Decision *laneres.Decision `json:"decision,omitempty"`
	Refusal  *laneres.Refusal  `json:"refusal,omitempty"`
	Report   laneres.Report    `json:"report"`
	Terms    []terms           `json:"terms,omitempty"`
	Hint     string            `json:"hint,omitempty"`
}

func (c console) explain(args []string) (int, error) {
	flags := flag.NewFlagSet("explain", flag.ContinueOnError)
	asJSON := flags.Bool("json", false, "print JSON")
	facts := whatIfFlags(flags)
	files, err := c.parseFlags(flags, args)
	if err != nil {
		return 0, err
	}
	lanes, err := c.load(files)
	if err != nil {
		return 0, err
	}
	req, err := facts.request(lanes)
	if err != nil {
		return 0, err
	}
	a, err := ask(lanes.Resolver, req)
	if err != nil {
		return 0, err
	}
	a.Terms, a.Hint = lanes.termsFor(req), lanes.roleHint(req.Role)
	status := exitYes
	if a.Refusal != nil {
		status = exitNo
	}
	if !*asJSON {
		c.print(a.String())
		return status, nil
	}
	out, err := json.MarshalIndent(a, "", "  ")
	c.print(string(out) + "\n")
	return status, err
}

func (c console) load(files []string) (lanes, error) {
	if len(files) == 0 {
		return parseLanes(builtInLanes)
	}
	if len(files) > 1 {
		return lanes{}, fmt.Errorf("explain takes one lanes file, and was given %q and %q", files[0], files[1])
	}
	data, _, err := c.read(files[0], 16)
	if err != nil {
		return lanes{}, err
	}
	return parseLanes([]byte(data))
}

func ask(resolver *laneres.Resolver, req laneres.Request) (a answer, err error) {
	ctx := context.Background()
	if a.Report, err = resolver.Explain(ctx, req); err != nil {
		return a, err
	}
	decision, err := resolver.Resolve(ctx, req)
	refusals := decision.Skipped()
	switch {
	case err == nil:
		a.Decision = &decision
	case errors.As(err, &a.Refusal):
		named := *a.Refusal
		named.Others = nil
		refusals = append(slices.Clone(a.Refusal.Others), &named)
	default:
		return a, err
	}

	// Explain assumes that a stored key will do. Where the flags say that it
	// will not, the table follows the decision.
	keyRefusals := map[laneres.Lane]*laneres.Refusal{}
	for _, r := range refusals {
		if r.Gate == laneres.GateCredentialed {
			keyRefusals[r.Lane] = r
		}
	}
	a.Report.Lane = decision.Lane()
	for i, row := range a.Report.Rows {
		if r := keyRefusals[row.Lane]; r != nil {
			a.Report.Rows[i] = laneres.Row{Lane: row.Lane, Refusal: r}
		}
	}
	return a, nil
}

func sentence(r *laneres.Refusal) string { return strings.TrimPrefix(r.Error(), "laneres: ") }

func (a answer) String() string {
	var lines []string
	if a.Refusal != nil {
		lines = []string{"refused: " + sentence(a.Refusal), "remedy:  " + a.Refusal.Remedy.String()}
	} else {
		lines = []string{"lane:    " + a.Decision.Lane().String(), "budget:  " + a.Decision.Budget().String()}
		for _, skipped := range a.Decision.Skipped() {
			lines = append(lines, "skipped: "+sentence(skipped))
		}
	}
	if a.Hint != "" {
		lines = append(lines, "hint:    "+a.Hint)
	}
	text := strings.Join(lines, "\n") + "\n\n" + a.Report.String() + "\n"
	if len(a.Terms) > 0 {
		text += "\n" + termsTable(a.Terms)
	}
	return text
}
