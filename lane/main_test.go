package main

import (
	"encoding/json"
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
	got := console{strings.NewReader(stdin), &out, &errs, []string{"HOME=/home/nobody", "LLM_TOKEN=" + key}}.run(args)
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
		"limited:"+local+"skipped: lane hosted is rate limited (for 30s)",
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
		"explian":                        `unknown command "explian"`,
		"explain -colour":                "-colour",
		"explain -work hard":             "open, bounded",
		"explain -consent " + key:        "is not a consent",
		"explain -tokens -1":             "must not be negative",
		"explain -prefer hsoted":         `no lane "hsoted"`,
		"explain -down hsoted":           `no lane "hsoted"`,
		"explain -down hosted=sad":       "rate-limited",
		"explain -key api.key=" + key:    "never a key",
		"explain -key " + key[3:]:        "never a key",
		"explain a b":                    "one lanes file",
		"explain -keys " + key[3:]:       "[masked]",
		"explain no-such-\x1b[2J-file":   "no-such-",
		"explain -":                      "line 1: the lanes file is empty",
		"explain .":                      "read .",
		"audit":                          "needs a file",
		"audit -verbose":                 "-verbose",
		"audit -json no-such-dir/" + key: "[masked]",
	} {
		lane(t, "", strings.Split(args, " "), exitBadInput, want)
	}
	large := strings.Repeat(" ", 16<<20+1)
	lane(t, large, []string{"explain", "-"}, exitBadInput, "16 MiB")
	lane(t, "", []string{"explain", file(t, "large", large, 0o600)}, exitBadInput, "16 MiB")
}

func TestHelp(t *testing.T) {
	for args, want := range map[string]string{"help": "lane audit", "--help": "lane audit", "explain -h": "-prefer", "audit x -h": "-env"} {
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
				if status := (console{strings.NewReader(config), io.Discard, os.Stderr, nil}).run(strings.Fields(args)); status != exitYes {
					b.Fatal(status)
				}
			}
		})
	}
}
