package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"runtime"
	"strings"

	"example.com/laneres"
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

type auditReport struct {
	Findings []finding `json:"findings"`
	Errors   []string  `json:"errors,omitempty"`
}

func (c console) audit(args []string) (string, int, error) {
	flags := flag.NewFlagSet("audit", flag.ContinueOnError)
	asJSON := flags.Bool("json", false, "print JSON")
	env := flags.Bool("env", false, "scan this command's environment too")
	files, help, err := parseFlags(flags, args)
	if err != nil {
		return help, 0, err
	}
	if len(files) == 0 && !*env {
		return "", 0, errors.New("audit needs a file to scan, or -env")
	}

	report := auditReport{Findings: []finding{}}
	var errs []error
	for _, name := range files {
		if err := c.auditFile(&report, name); err != nil {
			text := safeError(err.Error())
			errs, report.Errors = append(errs, errors.New(text)), append(report.Errors, text)
		}
	}
	if *env {
		c.auditEnvironment(&report)
	}
	status := exitYes
	if len(report.Findings) > 0 {
		status = exitNo
	}
	if *asJSON {
		out, err := toJSON(report)
		return out, status, errors.Join(append(errs, err)...)
	}
	return report.String(), status, errors.Join(errs...)
}

func (c console) auditFile(report *auditReport, name string) error {
	data, mode, err := c.read(name, auditLimitMiB)
	if err != nil {
		return err
	}
	for _, exposure := range laneres.FindPlaintext(safe(name), data) {
		report.add(exposure, mode)
	}
	if bytes.IndexByte(data, 0) >= 0 { // so that a UTF-16 file does not pass for clean
		return fmt.Errorf("%s is not UTF-8 text, so keys in it may be missed; save it as UTF-8", name)
	}
	return nil
}

func (c console) auditEnvironment(report *auditReport) {
	for _, setting := range c.environ {
		name, _, _ := strings.Cut(setting, "=")
		for _, exposure := range laneres.FindPlaintext("environment", []byte(setting)) {
			exposure.Name, exposure.Line = safe(name), 0
			report.add(exposure, 0)
		}
	}
}

func (r *auditReport) add(exposure laneres.Exposure, mode fs.FileMode) {
	f := finding{Exposure: exposure, Advice: exposure.String()}
	if mode != 0 && runtime.GOOS != "windows" {
		readable := mode&0o044 != 0
		if f.Readable = &readable; readable {
			f.Advice += fmt.Sprintf(". Other users can read this file (mode %04o), so replace the key too", mode.Perm())
		} else {
			f.Advice += ". Only its owner can read this file"
		}
	}
	r.Findings = append(r.Findings, f)
}

func (r *auditReport) String() string {
	if len(r.Findings) == 0 && len(r.Errors) == 0 {
		return "no plaintext keys found\n"
	}
	var b strings.Builder
	for _, f := range r.Findings {
		b.WriteString(f.Advice + "\n")
	}
	return b.String()
}
