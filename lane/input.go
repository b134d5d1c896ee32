package main

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"example.com/laneres"
	"example.com/laneres/internal/secret"
)

// read returns a file, or standard input for "-", if it is within the limit.
// The mode is 0 unless it is a regular file.
func (c console) read(name string, limitMiB int64) (string, fs.FileMode, error) {
	var data strings.Builder
	var mode fs.FileMode
	in, limit := c.in, limitMiB<<20
	tooLarge := fmt.Errorf("%s is larger than %d MiB, which is the limit", name, limitMiB)
	if name != "-" {
		file, err := os.Open(name)
		if err != nil {
			return "", 0, err
		}
		defer func() { _ = file.Close() }()
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			if info.Size() > limit {
				return "", 0, tooLarge
			}
			data.Grow(int(info.Size()))
			mode = info.Mode()
		}
		in = file
	}
	n, err := io.Copy(&data, io.LimitReader(in, limit+1))
	if n > limit {
		return "", 0, tooLarge
	}
	return data.String(), mode, err
}

var unbroken = regexp.MustCompile(`[A-Za-z0-9]{32,}`)

// safeError is harmless for a line that may repeat an argument which was refused,
// and may well be a key of no known shape.
func (c console) safeError(line string) string {
	for _, arg := range c.args {
		for _, part := range strings.FieldsFunc(arg, func(r rune) bool { return strings.ContainsRune(`=, "`, r) }) {
			if part = strings.TrimLeft(part, "-"); strings.Contains(line, part) && looksLikeKey(part) && !exists(part) {
				line = strings.ReplaceAll(line, part, secret.Masked)
			}
		}
	}
	return unbroken.ReplaceAllString(harmless(line), secret.Masked)
}

func looksLikeKey(text string) bool { return secret.Mask(text) != text }

// exists reports whether text is a file's name, or a name in a folder that exists.
func exists(text string) bool {
	_, err := os.Lstat(text)
	if folder, name := filepath.Split(text); err != nil && folder != "" && !looksLikeKey(name) {
		_, err = os.Stat(folder)
	}
	return err == nil
}

// harmless returns a line that repeats the user's arguments, less any key that was
// pasted among them and any character that a terminal would obey.
func harmless(line string) string {
	for _, key := range slices.Backward(laneres.FindPlaintext("", []byte(line))) {
		line = line[:key.Offset] + secret.Masked + line[key.Offset+key.Length:]
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			return unicode.ReplacementChar
		}
		return r
	}, line)
}
