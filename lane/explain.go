package main

import (
	"context"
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
}

func (c console) explain(args []string) (string, int, error) {
	flags := flag.NewFlagSet("explain", flag.ContinueOnError)
	asJSON := flags.Bool("json", false, "print JSON")
	facts := whatIfFlags(flags)
	files, help, err := parseFlags(flags, args)
	if err != nil {
		return help, 0, err
	}
	resolver, err := c.load(files)
	if err != nil {
		return "", 0, err
	}
	req, err := facts.request(resolver)
	if err != nil {
		return "", 0, err
	}
	a, err := ask(resolver, req)
	if err != nil {
		return "", 0, err
	}
	status := exitYes
	if a.Refusal != nil {
		status = exitNo
	}
	if *asJSON {
		out, err := toJSON(a)
		return out, status, err
	}
	return a.String(), status, nil
}

func (c console) load(files []string) (*laneres.Resolver, error) {
	if len(files) == 0 {
		return laneres.Parse(builtInLanes)
	}
	if len(files) > 1 {
		return nil, fmt.Errorf("explain takes one lanes file, and was given %q and %q", files[0], files[1])
	}
	data, _, err := c.read(files[0], 16)
	if err != nil {
		return nil, err
	}
	return laneres.Parse(data)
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
	if a.Refusal != nil {
		return fmt.Sprintf("refused: %s\nremedy:  %s\n\n%s\n", sentence(a.Refusal), a.Refusal.Remedy, a.Report)
	}
	lines := []string{"lane:    " + a.Decision.Lane().String(), "budget:  " + a.Decision.Budget().String()}
	for _, skipped := range a.Decision.Skipped() {
		lines = append(lines, "skipped: "+sentence(skipped))
	}
	return strings.Join(lines, "\n") + "\n\n" + a.Report.String() + "\n"
}
