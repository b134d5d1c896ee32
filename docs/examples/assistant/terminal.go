package main

import (
	"bufio"
	"fmt"
	"io"
	"strings"
	"unicode"
)

type terminal struct {
	in  *bufio.Reader
	out io.Writer
}

// say prints a line. A model's text may hold codes that a terminal would obey.
func (t terminal) say(parts ...string) {
	_, _ = fmt.Fprintln(t.out, strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && !unicode.IsSpace(r) || r == '\r' {
			return -1
		}
		return r
	}, strings.Join(parts, "")))
}

// listen returns the next line, and false at the end of the input.
func (t terminal) listen() (string, bool) {
	line, err := t.in.ReadString('\n')
	return strings.TrimSpace(line), err == nil || line != ""
}

type answer int

const (
	unclear answer = iota // or the end of the input
	yes
	no
)

// ask takes only a plain yes or no. It is the user's own word that allows
// spending, so no model interprets it.
func (t terminal) ask(question ...string) answer {
	t.say(append(question, " [yes/no]")...)
	line, _ := t.listen()
	switch strings.Join(strings.FieldsFunc(strings.ToLower(line), func(r rune) bool { return strings.ContainsRune(" ,.!", r) }), " ") {
	case "y", "yes", "yes please":
		return yes
	case "n", "no", "no thanks", "no thank you":
		return no
	}
	return unclear
}
