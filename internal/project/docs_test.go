package project

import (
	"encoding/json"
	"fmt"
	"go/format"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	. "example.com/laneres"
	. "example.com/laneres/internal/testkit"
)

// filesEnding returns the text of the project's files with a suffix, by path.
func filesEnding(suffix string) map[string]string {
	files := map[string]string{}
	Must(0, filepath.WalkDir(".", func(path string, _ fs.DirEntry, err error) error {
		if err == nil && strings.HasSuffix(path, suffix) {
			files[path] = strings.ReplaceAll(string(Must(os.ReadFile(path))), "\r\n", "\n")
		}
		return err
	}))
	return files
}

// eachBlock visits the fenced blocks of one language in every page, with the
// "text" block that directly follows, if there is one.
func eachBlock(t *testing.T, language string, visit func(page, block, output string)) {
	t.Helper()
	fence, found := regexp.MustCompile("(?ms)^```"+language+"\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?"), false
	for page, text := range filesEnding(".md") {
		for _, m := range fence.FindAllStringSubmatch(text, -1) {
			found = true
			visit(page, m[1], m[2])
		}
	}
	Equal(t, "there is a block of "+language, found, true)
}

// A snippet is a whole program, which is run with every URL pointed at a mock, or
// a part of an Example function.
func TestTheDocsGoCompiles(t *testing.T) {
	t.Parallel()
	squeezed := func(code string) string { return strings.Join(strings.Fields(code), " ") }
	examples := squeezed(string(Must(os.ReadFile("example_test.go"))))
	providers := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch w.Header().Set("Content-Type", "application/json"); {
		case !strings.HasSuffix(r.URL.Path, "/v1/chat/completions") || !json.Valid(Must(io.ReadAll(r.Body))):
			w.WriteHeader(http.StatusBadRequest)
		case strings.Contains(r.URL.Path, ".example/"):
			w.WriteHeader(http.StatusTooManyRequests)
		default:
			Must(io.WriteString(w, `{"choices": [{"message": {"content": "Hello!"}, "finish_reason": "stop"}]}`))
		}
	}))
	defer providers.Close()
	check := func(page, code, output string) {
		if !strings.HasPrefix(code, "package main\n") {
			Equal(t, fmt.Sprintf("%s: example_test.go holds\n%s", page, code), strings.Contains(examples, squeezed(code)), true)
			return
		}
		Equal(t, page+": formatted", string(Must(format.Source([]byte(code)))), code)
		code = regexp.MustCompile(`https?://`).ReplaceAllString(code, providers.URL+"/")
		code = strings.ReplaceAll(code, "os.Getenv(", `os.Getenv("MADE_UP_"+`) // never a key of this machine's
		got, err := goCommand(outsideModule(t, map[string]string{"main.go": code}), "run", ".")
		Equal(t, page+": error", err, nil)
		Equal(t, page+": output", got, output)
	}
	eachBlock(t, "go", check)

	opening := regexp.MustCompile(`(?m)(^//\t.*\n)+`).FindString(filesEnding("doc.go")["doc.go"])
	WantText(t, opening, "Resolve(")
	check("doc.go", strings.ReplaceAll(opening, "//\t", ""), "")
}

func TestTheDocsLanesFilesParse(t *testing.T) {
	eachBlock(t, "json", func(page, file, _ string) {
		_, err := Parse([]byte(file))
		Equal(t, page, err, nil)
	})
}

func TestTheDocsShowWhatTheCommandPrints(t *testing.T) {
	t.Parallel()
	eachBlock(t, "console", func(page, session, _ string) {
		command, want, _ := strings.Cut(strings.ReplaceAll(session, "\\\n", ""), "\n")
		got, _ := goCommand(".", strings.Fields(strings.TrimPrefix(command, "$ go"))...)
		Equal(t, page+": "+command, strings.TrimSuffix(got, "exit status 1\n"), want)
	})
}

func TestTheDocsNameTestsAndFilesThatExist(t *testing.T) {
	var tests strings.Builder
	for _, source := range filesEnding("_test.go") {
		tests.WriteString(source)
	}
	test, link := regexp.MustCompile(`\b(Test|Fuzz|Benchmark|Example)[A-Z0-9_]\w*`), regexp.MustCompile(`\]\(([^)#:]+)[)#]`)
	for page, text := range filesEnding(".md") {
		for _, name := range test.FindAllString(text, -1) {
			Equal(t, page+": "+name+" exists", strings.Contains(tests.String(), "func "+name), true)
		}
		for _, m := range link.FindAllStringSubmatch(text, -1) {
			_, err := os.Stat(filepath.Join(filepath.Dir(page), m[1]))
			Equal(t, page, err, nil)
		}
	}
}

func TestLawIntentAndProcedureAreKeptApart(t *testing.T) {
	pages := filesEnding(".md")
	command := regexp.MustCompile("```|`(go|git|gofmt) |\\.ci/")
	for _, page := range []string{"AGENTS.md", "PLANS.md"} {
		Equal(t, page+": a command", command.FindString(pages[page]), "")
		Equal(t, page+" fits a page", pages[page] != "" && strings.Count(pages[page], "\n") <= 60, true)
	}
	Equal(t, "the procedures have commands", command.MatchString(pages[filepath.Join("docs", "maintaining.md")]), true)
}
