// Command lane shows why a request would go where it goes, and finds keys that
// are stored in plain text. It never reads a key store or calls a provider.
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"strings"
)

const usage = `Usage:
  lane                               show the resolver at work on two built-in lanes
  lane explain [flags] [FILE]        say which lane of a lanes file serves a request, and why
  lane audit [-env] [-json] FILE...  report keys that are stored in plain text

FILE may be - for standard input. "lane COMMAND -h" lists a command's flags.
Exit status: 0 for a lane or a clean audit, 1 for a refusal or a key, 2 for bad input.
`

// Exit statuses.
const (
	exitYes = iota
	exitNo
	exitBadInput
)

// A console is all that the command has of the world, apart from named files.
type console struct {
	in       io.Reader
	out, err io.Writer
	environ  []string
}

func main() {
	os.Exit(console{os.Stdin, os.Stdout, os.Stderr, os.Environ()}.run(os.Args[1:]))
}

// run runs a command, which returns its output, its status and what went wrong.
func (c console) run(args []string) int {
	var out string
	var status int
	var err error
	switch {
	case len(args) == 0:
		out, err = demo()
	case args[0] == "explain":
		out, status, err = c.explain(args[1:])
	case args[0] == "audit":
		out, status, err = c.audit(args[1:])
	case args[0] == "help" || strings.TrimLeft(args[0], "-") == "h" || strings.TrimLeft(args[0], "-") == "help":
		out = usage
	default:
		err = fmt.Errorf(`unknown command %q; "lane help" lists the commands`, args[0])
	}
	if errors.Is(err, flag.ErrHelp) {
		status, err = exitYes, nil
	}
	_, writeErr := io.WriteString(c.out, out)
	if err = errors.Join(err, writeErr); err != nil {
		for line := range strings.Lines(err.Error()) {
			_, _ = fmt.Fprintln(c.err, "lane:", safeError(strings.TrimPrefix(strings.TrimSuffix(line, "\n"), "laneres: ")))
		}
		return exitBadInput
	}
	return status
}

// parseFlags parses flags that stand before, between or after the files. When
// asked for help, it returns the text with flag.ErrHelp.
func parseFlags(flags *flag.FlagSet, args []string) (files []string, help string, err error) {
	var text strings.Builder
	flags.SetOutput(&text)
	flags.Usage = func() {
		text.WriteString(usage + "\nFlags of lane " + flags.Name() + ":\n")
		flags.PrintDefaults()
	}
	for len(args) > 0 {
		if err := flags.Parse(args); errors.Is(err, flag.ErrHelp) {
			return nil, text.String(), err
		} else if err != nil {
			return nil, "", err
		}
		rest := flags.Args()
		if used := len(args) - len(rest); len(rest) == 0 || used > 0 && args[used-1] == "--" {
			return append(files, rest...), "", nil
		}
		files, args = append(files, rest[0]), rest[1:]
	}
	return files, "", nil
}

func toJSON[T any](v T) (string, error) {
	data, err := json.MarshalIndent(v, "", "  ")
	return string(data) + "\n", err
}
