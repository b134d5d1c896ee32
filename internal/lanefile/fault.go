package lanefile

import (
	"errors"
	"fmt"
	"strings"

	"example.com/laneres/internal/safe"
)

// MaxLanes is how many lanes may be declared.
const MaxLanes = 1 << 14

// Two of the problems that a Fault may have.
const (
	RepeatedID = "is used by an earlier lane"
	PastedKey  = "holds what looks like a key; put the key in your store, and give its name as the credential"
)

// A Fault is something wrong with one field of the lane at an index.
type Fault struct {
	Lane           int
	Field, Problem string
	Line           int // from Faults
	offset         int
}

// Error lists faults, each with its lane's ID, or its place if the ID will not do.
func Error(faults []Fault, idOf func(lane int) string) error {
	var errs []error
	for _, f := range faults[:min(len(faults), MaxFaults)] {
		where := fmt.Sprintf("lane %d", f.Lane+1)
		if f.Line > 0 {
			where = fmt.Sprintf("line %d: %s", f.Line, where)
		}
		if id := idOf(f.Lane); id != "" && f.Field != "id" || f.Problem == RepeatedID {
			where += ` "` + strings.Trim(safe.Shown(id), `"`) + `"`
		}
		if f.Field != "" {
			where += ": " + f.Field
		}
		errs = append(errs, errors.New("laneres: "+where+": "+f.Problem))
	}
	return errors.Join(errs...)
}

// CheckCount refuses too few lanes, or too many.
func CheckCount(lanes int) error {
	switch {
	case lanes == 0:
		return errors.New("laneres: no lanes are declared")
	case lanes > MaxLanes:
		return fmt.Errorf("laneres: more than %d lanes, which is the limit", MaxLanes)
	}
	return nil
}
