// Command lane shows why a request would go where it goes, and finds keys that
// are stored in plain text. It never reads a key store or calls a provider.
package main

import (
	"bufio"
	"cmp"
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"strings"
)

const usage = `Usage:
  lane                               show the resolver at work on two built-in lanes
  lane init                          print a lanes file to start from
  lane explain [flags] [FILE]        say which lane of a lanes file serves a request, and why
  lane audit [-env] [-json] PATH...  report keys that are stored in plain text, in files and folders
  lane version                       print this build's version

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
	args     []string
}

func main() {
	os.Exit(console{in: os.Stdin, out: os.Stdout, err: os.Stderr, environ: os.Environ()}.run(os.Args[1:]))
}

func (c console) run(args []string) int {
	out := bufio.NewWriter(c.out)
	c.out, c.args = out, args
	status, err := c.command()
	if errors.Is(err, flag.ErrHelp) {
		status, err = exitYes, nil
	}
	if err = errors.Join(err, out.Flush()); err != nil {
		for line := range strings.Lines(err.Error()) {
			_, _ = fmt.Fprintln(c.err, "lane:", c.safeError(strings.TrimPrefix(strings.TrimSuffix(line, "\n"), "laneres: ")))
		}
		return exitBadInput
	}
	return status
}

// print writes to the output, whose first error is reported when it is flushed.
func (c console) print(text string) { _, _ = io.WriteString(c.out, text) }

func (c console) command() (status int, err error) {
	if len(c.args) == 0 {
		out, err := demo()
		c.print(out)
		return exitYes, err
	}
	switch name := strings.TrimLeft(c.args[0], "-"); name {
	case "explain":
		return c.explain(c.args[1:])
	case "audit":
		return c.audit(c.args[1:])
	case "init", "version":
		if rest, err := c.parseFlags(flag.NewFlagSet(name, flag.ContinueOnError), c.args[1:]); err != nil || len(rest) > 0 {
			return 0, cmp.Or(err, fmt.Errorf("%s takes no file; it prints to standard output", name))
		}
		c.print(map[string]string{"init": starter, "version": "lane " + version() + "\n"}[name])
	case "help", "h":
		c.print(usage)
	default:
		return 0, fmt.Errorf(`unknown command %q; "lane help" lists the commands`, c.args[0])
	}
	return exitYes, nil
}

//go:embed starter.jsonc
var starter string

func version() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return "(unknown)"
	}
	return cmp.Or(info.Main.Version, "(devel)") + ", built with " + info.GoVersion
}

// parseFlags parses flags that stand before, between or after the files. When
// asked for help, it prints that and returns flag.ErrHelp.
func (c console) parseFlags(flags *flag.FlagSet, args []string) (files []string, err error) {
	var text strings.Builder
	flags.SetOutput(&text)
	flags.Usage = func() {
		text.WriteString(usage + "\nFlags of lane " + flags.Name() + ":\n")
		flags.PrintDefaults()
	}
	for len(args) > 0 {
		if err := flags.Parse(args); errors.Is(err, flag.ErrHelp) {
			c.print(text.String())
			return nil, err
		} else if err != nil {
			return nil, err
		}
		rest := flags.Args()
		if used := len(args) - len(rest); len(rest) == 0 || used > 0 && args[used-1] == "--" {
			return append(files, rest...), nil
		}
		files, args = append(files, rest[0]), rest[1:]
	}
	return files, nil
}
