package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"example.com/laneres"
	"example.com/laneres/internal/safe"
	"example.com/laneres/internal/secret"
)

const auditLimitMiB = 256

// A finding is an exposure, with what only the file system can tell.
type finding struct {
	laneres.Exposure
	// Readable says whether the file's mode lets its group or everyone read it.
	// It is nil where there is no such mode.
	Readable *bool  `json:"readable_by_others,omitempty"`
	Advice   string `json:"advice"`
}

// An audit prints each finding as it is made, since there may be millions.
type audit struct {
	console
	asJSON bool

	keys, files, passedOver int
	folders                 bool
	errs                    []error
}

func (c console) audit(args []string) (int, error) {
	a := audit{console: c}
	flags := flag.NewFlagSet("audit", flag.ContinueOnError)
	flags.BoolVar(&a.asJSON, "json", false, "print JSON")
	env := flags.Bool("env", false, "scan this command's environment too")
	names, err := c.parseFlags(flags, args)
	if err != nil {
		return 0, err
	}
	if len(names) == 0 && !*env {
		return 0, errors.New("audit needs a file or a folder to scan, or -env")
	}
	if a.asJSON {
		a.print("{\n  \"findings\": [")
	}
	for _, name := range names {
		if info, err := os.Stat(name); name != "-" && err == nil && info.IsDir() {
			a.folder(name)
		} else {
			a.file(name)
		}
	}
	if *env {
		a.environment()
	}
	if a.finish(); a.keys > 0 {
		return exitNo, errors.Join(a.errs...)
	}
	return exitYes, errors.Join(a.errs...)
}

func (a *audit) fail(err error) {
	if err != nil {
		a.errs = append(a.errs, errors.New(a.safeError(err.Error())))
	}
}

func (a *audit) folder(root string) {
	a.folders = true
	// With the separator, a link that the user named is followed. No other is.
	a.fail(filepath.WalkDir(root+string(filepath.Separator), func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			a.fail(err)
		case entry.IsDir() && (entry.Name() == ".git" || entry.Name() == "node_modules") && filepath.Clean(path) != filepath.Clean(root):
			a.passedOver++
			return filepath.SkipDir
		case entry.IsDir():
		case !entry.Type().IsRegular() || isBinary(path):
			a.passedOver++
		default:
			a.scan(path)
		}
		return nil
	}))
}

// isBinary reports whether a file has a NUL near its start. One that cannot be
// read is not, so that the scan reports why.
func isBinary(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	head, _ := io.ReadAll(io.LimitReader(file, 8<<10))
	return bytes.IndexByte(head, 0) >= 0
}

// file scans one that the user named. UTF-16 must not pass for clean.
func (a *audit) file(name string) {
	if text := a.scan(name); strings.IndexByte(text, 0) >= 0 {
		a.fail(fmt.Errorf("%s is not UTF-8 text, so keys in it may be missed; save it as UTF-8", name))
	}
}

func (a *audit) scan(name string) string {
	text, mode, err := a.read(name, auditLimitMiB)
	if a.fail(err); err == nil {
		a.files++
		source := harmless(name)
		secret.Find(text, func(key secret.Key) { a.add(source, key, mode) })
	}
	return text
}

func (a *audit) environment() {
	for _, setting := range a.environ {
		secret.Find(setting, func(key secret.Key) {
			key.Name, _, _ = strings.Cut(setting, "=")
			key.Line = 0
			a.add("environment", key, 0)
		})
	}
}

func (a *audit) add(source string, key secret.Key, mode fs.FileMode) {
	f := finding{Exposure: laneres.Exposure{Source: source, Name: safe.Shown(key.Name), Line: key.Line, Offset: key.Start, Length: key.End - key.Start}}
	if f.Advice = f.String(); mode != 0 && runtime.GOOS != "windows" {
		readable := mode&0o044 != 0
		if f.Readable = &readable; readable {
			f.Advice += fmt.Sprintf(". Other users can read this file (mode %04o), so replace the key too", mode.Perm())
		} else {
			f.Advice += ". Only its owner can read this file"
		}
	}
	if a.keys++; !a.asJSON {
		a.print(f.Advice + "\n")
		return
	}
	if a.keys > 1 {
		a.print(",")
	}
	entry, err := json.MarshalIndent(f, "    ", "  ")
	a.fail(err)
	a.print("\n    " + string(entry))
}

func (a *audit) finish() {
	if a.asJSON {
		if a.keys > 0 {
			a.print("\n  ")
		}
		a.print(fmt.Sprintf("],\n  \"files\": %d,\n  \"passed_over\": %d", a.files, a.passedOver))
		if err := errors.Join(a.errs...); err != nil {
			list, _ := json.Marshal(strings.Split(err.Error(), "\n")) // strings always can be
			a.print(",\n  \"errors\": " + string(list))
		}
		a.print("\n}\n")
		return
	}
	if a.keys == 0 && len(a.errs) == 0 {
		a.print("no plaintext keys found\n")
	}
	if a.folders {
		a.print(fmt.Sprintf("files searched: %d; passed over (binary files, links, .git, node_modules): %d\n", a.files, a.passedOver))
	}
}
