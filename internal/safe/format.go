package safe

import (
	"fmt"
	"strings"
	"text/tabwriter"
	"time"
)

// List joins the first few items, and counts the rest.
func List[T any](items []T, text func(T) string) string { return ListUpTo(8, items, text) }

// ListUpTo is List for another number of items.
func ListUpTo[T any](few int, items []T, text func(T) string) string {
	var parts []string
	for _, item := range items[:min(len(items), few)] {
		parts = append(parts, text(item))
	}
	if len(items) > few {
		parts = append(parts, fmt.Sprintf("and %d more", len(items)-few))
	}
	return strings.Join(parts, ", ")
}

// Timestamp formats t for people and programs alike, and the zero time as "".
func Timestamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339Nano)
}

// RoundUp shortens a wait for reading, without making it too short to wait.
func RoundUp(wait time.Duration) time.Duration {
	if wait < time.Second {
		return (wait + time.Millisecond - 1).Truncate(time.Millisecond)
	}
	return max(wait, (wait + time.Second - 1).Truncate(time.Second))
}

// Table returns rows of cells in aligned columns, with no line end after the last.
func Table(rows [][]string) string {
	var b strings.Builder
	table := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	for _, cells := range rows {
		_, _ = table.Write([]byte(strings.Join(cells, "\t") + "\n")) // a Builder cannot fail
	}
	_ = table.Flush()
	lines := strings.Split(strings.TrimSuffix(b.String(), "\n"), "\n")
	for i := range lines {
		lines[i] = strings.TrimRight(lines[i], " ")
	}
	return strings.Join(lines, "\n")
}
