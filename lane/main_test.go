package main

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

const lanesFile = "../testdata/lanes.json"

var key = "sk-" + strings.Repeat("q7Zk2Rw9", 6) // made up

// lane runs the command, checks its status, and that it printed each of want and
// never the key. It returns the standard output.
func lane(t *testing.T, stdin string, args []string, status int, want ...string) string {
	t.Helper()
	var out, errs strings.Builder
	got := console{in: strings.NewReader(stdin), out: &out, err: &errs, environ: []string{"HOME=/home/nobody", "LLM_TOKEN=" + key}}.run(args)
	text := out.String() + errs.String()
	if got != status || (errs.Len() > 0) != (status == exitBadInput) || strings.Contains(text, key[3:15]) || strings.Contains(text, "\x1b") {
		t.Errorf("lane %q: status %d, want %d; it printed:\n%s", args, got, status, text)
	}
	for _, part := range want {
		if !strings.Contains(text, part) {
			t.Errorf("lane %q: %q is missing from:\n%s", args, part, text)
		}
	}
	return out.String()
}

func file(t *testing.T, name, text string, mode os.FileMode) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), mode); err != nil || os.Chmod(path, mode) != nil {
		t.Fatal(err)
	}
	return path
}

func TestDemo(t *testing.T) {
	const local = "\n  local serves: payload 2996, reserve 1100, window 4096\n  "
	out := lane(t, "", nil, exitYes,
		"With consent:\n  hosted serves: payload 26000, reserve 4000, window 30000",
		"Without consent:"+local+"skipped: lane hosted is paid",
		"missing:"+local+"skipped: lane hosted needs the key api.key",
		"cap:"+local+"skipped: lane hosted may cost 0.066, and 0.05 is left",
		"minute:"+local+"skipped: lane hosted is busy: its limit is 3 calls a minute",
		"large:\n  refused: lane hosted holds 26000 tokens",
		"calls: hosted (failed: rate-limited), local (succeeded)", "names local")
	if lines := strings.Count(out, "\n"); lines > 24 {
		t.Errorf("%d lines do not fit a screen", lines)
	}
}

func TestExplain(t *testing.T) {
	const all = "-role chat -consent granted -keys authorized "
	for flags, want := range map[string]string{
		"-role chat":           "lane:    laptop\nbudget:  payload 7168, reserve 1024, window 8192\nskipped: lane Frontier (frontier) is paid",
		all:                    "> Frontier (frontier)",
		all + "-work Bounded":  "lane:    laptop\n",
		all + "-tokens 500000": "lane:    long-context\n",
		all + "-output 20000":  "payload 1028576, reserve 20000",
		all + "-needs eu,json": "lane:    general-eu\n",
		all + "-prefer mini":   "lane:    mini\n",
		all + "-work bounded -min-quality 61 -needs tools":           "lane:    mini\n",
		all + "-down frontier=out-of-quota -down general-us":         "is out of quota; add credit\nskipped: lane general-us is unreachable",
		all + "-key north.key=refused":                               "key-refused   -              -        remedy: unlock-key\n> general-us",
		"-role embed -consent granted -key south.key":                "lane:    embed-hosted\n",
		"-role code -consent local-only -keys authorized":            "lane:    laptop-coder\n",
		"-role chat -consent granted -prefer mini -down mini,laptop": "lane:    office-gpu\n",
	} {
		lane(t, "", append([]string{"explain", lanesFile}, strings.Fields(flags)...), exitYes, want)
	}
	lane(t, "", []string{"explain", "-consent", `granted for "book"`, "-key", "api.key", "-scope", "book"}, exitYes, "lane:    hosted")
	lane(t, "", []string{"explain", "-role", "chat", lanesFile, "-tokens", "9000"}, exitNo, "refused: lane Frontier", "remedy:  grant-consent", "does-not-fit")
	lane(t, `[{"id":"piped","cost":"free","local":true,"window":9,"reserve":1}]`, []string{"explain", "-tokens", "8", "--", "-"}, exitYes, "> piped")
}

func TestExplainAsJSON(t *testing.T) {
	for tokens, want := range map[string]struct {
		status int
		answer string
	}{"1": {exitYes, "local||local"}, "9000": {exitNo, "|key-refused|"}} {
		var got struct {
			Decision, Report struct{ Lane string }
			Refusal          struct{ Reason string }
		}
		out := lane(t, "", strings.Fields("explain -json -consent granted -keys refused -tokens "+tokens), want.status)
		if err := json.Unmarshal([]byte(out), &got); err != nil || got.Decision.Lane+"|"+got.Refusal.Reason+"|"+got.Report.Lane != want.answer {
			t.Errorf("want %s; got error %v and\n%s", want.answer, err, out)
		}
	}
}

func TestBadInput(t *testing.T) {
	for args, want := range map[string]string{
		"explian":                            `unknown command "explian"`,
		"explain -colour":                    "-colour",
		"explain -work hard":                 "open, bounded",
		"explain -consent " + key:            "is not a consent",
		"explain -tokens -1":                 "must not be negative",
		"explain -prefer hsoted":             `no lane "hsoted"`,
		"explain -down hsoted":               `no lane "hsoted"`,
		"explain -down hosted=sad":           "rate-limited",
		"explain -key api.key=" + key:        "never a key",
		"explain -key " + key[3:]:            "never a key",
		"explain a b":                        "one lanes file",
		"explain -keys " + key[3:]:           "[masked]",
		"explain no-such-\x1b[2J-file":       "no-such-",
		"explain -":                          "line 1: the lanes file is empty",
		"explain .":                          "read .",
		"explain -role " + key:               "looks like a key",
		"explain -role " + key[3:35]:         "looks like a key",
		"explain -tokens " + key[3:27]:       "[masked]",
		"explain -prefer=local," + key[3:23]: "[masked]",
		"explain -tokens 1.5":                "such as 2000 or 128k",
		"explain -cap -1":                    "not negative",
		"init lanes.json":                    "takes no file",
		"audit":                              "needs a file",
		"audit -verbose":                     "-verbose",
		"audit -json no-such-dir/" + key:     "[masked]",
	} {
		lane(t, "", strings.Split(args, " "), exitBadInput, want)
	}
	large := strings.Repeat(" ", 16<<20+1)
	lane(t, large, []string{"explain", "-"}, exitBadInput, "16 MiB")
	lane(t, "", []string{"explain", file(t, "large", large, 0o600)}, exitBadInput, "16 MiB")
}

func TestHelp(t *testing.T) {
	for args, want := range map[string]string{"help": "lane audit", "--help": "lane audit", "explain -h": "-prefer", "audit x -h": "-env", "version": "built with go", "--version": "lane ", "init -h": "Usage"} {
		lane(t, "", strings.Fields(args), exitYes, want)
	}
}

func TestAudit(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("files have no mode here")
	}
	text := "# mine\nOPENAI_API_KEY=" + key + "\n"
	open, private := file(t, "open.env", text, 0o644), file(t, "private.env", text, 0o600)
	lane(t, "", []string{"audit", lanesFile}, exitYes, "no plaintext keys")
	lane(t, "", []string{"audit", open}, exitNo, "open.env:2: OPENAI_API_KEY holds a key of 51 characters", "key store", "Other users can read")
	lane(t, "", []string{"audit", file(t, "group.env", text, 0o640)}, exitNo, "Other users can read this file (mode 0640)")
	lane(t, "", []string{"audit", "no-such-file", private}, exitBadInput, "no-such-file", "Only its owner")
	lane(t, text, []string{"audit", "-", "-env"}, exitNo, "-:2: OPENAI_API_KEY", "environment: LLM_TOKEN holds a key of 51")
	lane(t, "\xff\xfeK\x00=\x00", []string{"audit", "-"}, exitBadInput, "not UTF-8")
	lane(t, "", []string{"audit", "-json", lanesFile}, exitYes, `"findings": []`)
	lane(t, "", []string{"audit", private, "-json"}, exitNo, `"name": "OPENAI_API_KEY"`, `"line": 2`, `"length": 51`, `"readable_by_others": false`)

	if after, err := os.ReadFile(open); err != nil || string(after) != text {
		t.Errorf("the file was changed: %v", err)
	}
}

func BenchmarkCommand(b *testing.B) {
	config := strings.Repeat("server:\n  host: api.internal.example\n  max_tokens: 4096\n", 1<<18)
	for _, args := range []string{"", "explain -role chat " + lanesFile, "audit -"} {
		b.Run(strings.Fields(args + " demo")[0], func(b *testing.B) {
			for b.Loop() {
				if status := (console{in: strings.NewReader(config), out: io.Discard, err: os.Stderr}).run(strings.Fields(args)); status != exitYes {
					b.Fatal(status)
				}
			}
		})
	}
}

func TestExplainShowsLimitsChargesAndRoles(t *testing.T) {
	const sample = "explain ../docs/lanes.jsonc -consent granted -keys authorized "
	for flags, want := range map[string]struct {
		status int
		text   string
	}{
		"-role chat -tokens 100k":              {exitYes, "  Frontier (frontier)  50   450000  -         1.425\n"},
		"-role chat -tokens 100k -cap $1":      {exitYes, "may cost 1.425, and 1 is left of the cap"},
		"-role chat -max-output 1k -json":      {exitYes, `"worst_case": 0.025`},
		"":                                     {exitNo, "hint:    the file's roles are chat, code, embed; name one with -role\n"},
		"-role Embedding":                      {exitNo, "did you mean -role embed?"},
		"-role caht":                           {exitNo, "did you mean -role chat?"},
		"-role translate":                      {exitNo, "name one with -role"},
		"-role chat -needs " + key + " -json":  {exitNo, "[masked]"},
		"-role chat -scope " + key + " -json":  {exitYes, "frontier"},
		"-role chat -affinity " + key[3:] + "": {exitYes, "frontier"},
	} {
		lane(t, "", strings.Fields(sample+flags), want.status, want.text)
	}
}

func TestTheStarterFileWorksAsItSays(t *testing.T) {
	starter := lane(t, "", []string{"init"}, exitYes, "lane explain lanes.json -consent granted -keys authorized")
	for _, text := range []string{starter, strings.ReplaceAll(starter, `// "`, `"`)} {
		lane(t, text, strings.Fields("explain - -role chat -consent granted -keys authorized"), exitYes, "lane:    hosted")
	}
}

func TestAuditSearchesAFolder(t *testing.T) {
	root, outside := t.TempDir(), file(t, "outside.env", "TOKEN="+key, 0o600)
	for name, start := range map[string]string{"a/b/.env": "", "notes": "", ".git/config": "", "a/node_modules/x": "", "model.bin": "\x00"} {
		path := filepath.Join(root, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(start+"TOKEN="+key), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	if err := errors.Join(os.Symlink(outside, filepath.Join(root, "link")), os.Symlink(root, filepath.Join(root, "a", "loop"))); err != nil {
		t.Skip("there are no links here:", err)
	}
	for _, folder := range []string{root, filepath.Join(root, "a", "loop")} {
		out := lane(t, "", []string{"audit", folder}, exitNo, ".env:1: TOKEN", "notes:1: TOKEN", "files searched: 2;", "node_modules): 5\n")
		if lines := strings.Count(out, "\n"); lines != 3 {
			t.Errorf("%d lines:\n%s", lines, out)
		}
	}
	lane(t, "", []string{"audit", filepath.Join(root, ".git")}, exitNo, "config:1")

	var report struct {
		Findings []struct{ Line int }
		Files    int
		Errors   []string
	}
	out := lane(t, "", []string{"audit", "-json", root, "no-such-file"}, exitBadInput)
	if err := json.Unmarshal([]byte(out), &report); err != nil || len(report.Findings) != 2 || report.Files != 2 || len(report.Errors) != 1 {
		t.Errorf("error %v in\n%s", err, out)
	}
}

func TestTheHintListsOnlyThePartsOfAList(t *testing.T) {
	const file = `[{"id": "a", "cost": "free", "local": true, "window": 9, "reserve": 1, "roles": ["sum, chat", "chat|code"]}]`
	lane(t, file, []string{"explain", "-"}, exitNo, "the file's roles are chat, code, sum; name one")
}
