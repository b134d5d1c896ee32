package main

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"example.com/laneres"
)

// read returns a file, or standard input for "-", if it is within the limit.
// The mode is 0 unless it is a regular file.
func (c console) read(name string, limitMiB int64) ([]byte, fs.FileMode, error) {
	var data bytes.Buffer
	var mode fs.FileMode
	in, limit := c.in, limitMiB<<20
	tooLarge := fmt.Errorf("%s is larger than %d MiB, which is the limit", name, limitMiB)
	if name != "-" {
		file, err := os.Open(name)
		if err != nil {
			return nil, 0, err
		}
		defer func() { _ = file.Close() }()
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			if info.Size() > limit {
				return nil, 0, tooLarge
			}
			data.Grow(int(info.Size()) + bytes.MinRead)
			mode = info.Mode()
		}
		in = file
	}
	n, err := data.ReadFrom(io.LimitReader(in, limit+1))
	if n > limit {
		return nil, 0, tooLarge
	}
	return data.Bytes(), mode, err
}

var unbroken = regexp.MustCompile(`[A-Za-z0-9]{32,}`)

// safeError is safe for an argument that was refused, which may well be a key
// of no known shape.
func safeError(line string) string { return unbroken.ReplaceAllString(safe(line), "[masked]") }

// safe returns a line that repeats the user's arguments, less any key that was
// pasted among them and any character that a terminal would obey.
func safe(line string) string {
	for _, key := range slices.Backward(laneres.FindPlaintext("", []byte(line))) {
		line = line[:key.Offset] + "[masked]" + line[key.Offset+key.Length:]
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			return unicode.ReplacementChar
		}
		return r
	}, line)
}
