// Package testkit holds what the tests of several packages share.
package testkit

import (
	"encoding/json"
	"errors"
	"runtime"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

// MadeUpKey returns a key that no provider has issued. It is put together here
// so that no scanner finds one in the source.
func MadeUpKey(prefix string, length int) string {
	return (prefix + strings.Repeat("q7Zk2Rw9Xb4Tn6Lm", 16))[:length]
}

// Must returns v, and panics on an error.
func Must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// ErrorAs returns the E in err, or ends the test.
func ErrorAs[E error](t testing.TB, err error) (target E) {
	t.Helper()
	if !errors.As(err, &target) {
		t.Fatalf("got error %v, want a %T", err, target)
	}
	return target
}

// Equal fails the test unless got is want.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// WantText fails the test unless text holds every part.
func WantText(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

// OneLine reports whether text is safe to print as one line.
func OneLine(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, unicode.IsControl)
}

// Repeat times a function that handles that many bytes.
func Repeat(b *testing.B, bytes int, run func()) {
	b.ReportAllocs()
	b.SetBytes(int64(bytes))
	for b.Loop() {
		run()
	}
}

// JSONOf returns v as JSON.
func JSONOf[T any](v T) string { return string(Must(json.Marshal(v))) }

// Allocated returns the bytes that run allocates. Compare them with a bound: under
// the race detector, the standard library's pools drop their items at random.
func Allocated(run func()) int {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	run()
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc)
}
