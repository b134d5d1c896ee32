package laneres_test

import (
	"bytes"
	"encoding/gob"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"go/ast"
	"go/build"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "example.com/laneres"
	. "example.com/laneres/internal/testkit"
)

// outsideModule returns a folder with a module that imports this checkout.
func outsideModule(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	files["go.mod"] = fmt.Sprintf("module outside\n\ngo 1.25\n\nrequire example.com/laneres v0.0.0\n\nreplace example.com/laneres => %q\n", Must(os.Getwd()))
	for name, text := range files {
		path := filepath.Join(dir, name)
		Equal(t, "mkdir", os.MkdirAll(filepath.Dir(path), 0o700), nil)
		Equal(t, "write", os.WriteFile(path, []byte(text), 0o600), nil)
	}
	return dir
}

func goCommand(dir string, args ...string) (string, error) {
	cmd := exec.Command("go", args...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func TestForgeriesDoNotCompile(t *testing.T) {
	t.Parallel()
	source := string(Must(os.ReadFile("testdata/seal/forge.txt")))
	out, _ := goCommand(outsideModule(t, map[string]string{"forge.go": source}), "build", "-gcflags=-e")
	for i, line := range strings.Split(source, "\n") {
		Equal(t, "refused: "+line, strings.Contains(out, fmt.Sprintf("forge.go:%d:", i+1)), strings.HasSuffix(line, "// refused"))
	}
}

func TestSealedTypesShareNoLayoutAndExportNoField(t *testing.T) {
	sealed := []reflect.Type{
		reflect.TypeFor[Budget](), reflect.TypeFor[Decision](), reflect.TypeFor[Lane](), reflect.TypeFor[Consent](),
		reflect.TypeFor[Health](), reflect.TypeFor[Call](), reflect.TypeFor[Board](), reflect.TypeFor[Resolver](),
	}
	for _, a := range sealed {
		for _, field := range reflect.VisibleFields(a) {
			Equal(t, fmt.Sprint(a, ".", field.Name, " is exported"), field.IsExported(), false)
		}
		for _, b := range sealed {
			Equal(t, fmt.Sprint(a, " converts to ", b), a.ConvertibleTo(b), a == b)
		}
	}
}

func TestSealedValuesDoNotDecode(t *testing.T) {
	decision := Must(resolverOf(local).Resolve(background, Request{}))
	var budget Budget
	for _, text := range []string{string(Must(json.Marshal(decision))), string(Must(json.Marshal(decision.Budget()))), `{}`, `null`, `"local"`} {
		wantError(t, json.Unmarshal([]byte(text), &budget), "cannot be decoded")
		wantError(t, json.Unmarshal([]byte(text), new(Decision)), "cannot be decoded")
		wantError(t, json.Unmarshal([]byte(text), new(Lane)), "cannot be decoded")
	}
	var wire bytes.Buffer
	Equal(t, "gob", gob.NewEncoder(&wire).Encode(struct{ Payload int }{9}), nil)
	wantError(t, gob.NewDecoder(&wire).Decode(&budget), "gob")
	var wrapped struct{ Budget Budget }
	Equal(t, "xml", xml.Unmarshal([]byte("<x><Budget><payload>9</payload></Budget></x>"), &wrapped), nil)
	Equal(t, "budget from xml", wrapped.Budget, Budget{})
	Equal(t, "budget", budget, Budget{})
}

func TestZeroValuesGrantNothing(t *testing.T) {
	wantError(t, Budget{}.Admit("", 0), "zero Budget")
	Equal(t, "Fits", Budget{}.Fits(0), false)
	Equal(t, "decision", Decision{}.String(), "no decision")
	_, narrowed := Decision{}.Narrow(overflow(200, 100), 150)
	Equal(t, "narrowed", narrowed, false)
	new(Call).Commit()
	wantError(t, new(Call).Spend(0), "Spend")
	_, err := resolverOf(hosted).Resolve(background, Request{})
	wantIs(t, err, NoConsent)
}

func TestNoStorageIsShared(t *testing.T) {
	lanes := []Declaration{with(hosted, func(d *Declaration) {
		d.Roles, d.Features, d.Meta = []Role{"chat"}, []Feature{"eu"}, map[string]string{"model": "m"}
	}), local}
	ids := []ID{"hosted", "local"}
	r, req := resolverOf(lanes...), Request{Role: "chat", Configured: Only(ids...)}
	lanes[0].Roles[0], lanes[0].Features[0], lanes[0].Meta["model"], lanes[1].Window, ids[1] = "x", "x", "x", 9, "x"
	r.Lanes()[0] = Lane{}

	d := Must(r.Resolve(background, req))
	*d.Skipped()[0] = Refusal{}
	Equal(t, "skipped", summary(d.Skipped()), "hosted:no-consent")
	Equal(t, "window", d.Budget().Window(), 4096)
	Equal(t, "feature", r.Lanes()[0].Has("eu"), true)
	Equal(t, "meta", r.Lanes()[0].Meta("model"), "m")
}

// library returns the package and those behind it, by folder.
func library() map[string]*build.Package {
	packages := map[string]*build.Package{}
	for _, dir := range append(Must(filepath.Glob("internal/*")), ".") {
		if filepath.Base(dir) != "testkit" {
			packages[filepath.ToSlash(dir)] = Must(build.ImportDir(dir, 0))
		}
	}
	return packages
}

func sourcesOf(p *build.Package) (paths []string) {
	for _, name := range p.GoFiles {
		paths = append(paths, filepath.Join(p.Dir, name))
	}
	return paths
}

func TestImportAllowList(t *testing.T) {
	const pure = `bytes cmp container/heap encoding/json errors fmt iter maps math math/bits slices strconv
		strings time unicode unicode/utf8 `
	also := map[string]string{
		".":                 "context hash/maphash io log/slog math/rand/v2 sync sync/atomic breaker limit reply scan secret safe lanefile enum clock",
		"internal/clock":    "context",
		"internal/enum":     "safe",
		"internal/lanefile": "regexp safe scan",
		"internal/safe":     "text/tabwriter scan secret",
		"internal/limit":    "sync",
		"internal/reply":    "io scan",
		"internal/secret":   "scan",
	}
	for dir, p := range library() {
		for _, path := range p.Imports {
			allowed := slices.Contains(strings.Fields(pure+also[dir]), strings.TrimPrefix(path, "example.com/laneres/internal/"))
			Equal(t, dir+" may import "+path, allowed, true)
		}
	}
	for _, path := range Must(build.ImportDir("lane", 0)).Imports {
		Equal(t, "the command's import "+path+" is third-party", strings.Contains(path, ".") && !strings.HasPrefix(path, "example.com/laneres"), false)
	}
	Equal(t, "go.mod has a require", strings.Contains(string(Must(os.ReadFile("go.mod"))), "require"), false)
}

// The library starts no goroutine and assigns to no package variable.
func TestNoGoroutinesOrPackageState(t *testing.T) {
	for _, p := range library() {
		wantNoGoroutinesOrState(t, sourcesOf(p))
	}
}

func wantNoGoroutinesOrState(t *testing.T, paths []string) {
	files, globals := token.NewFileSet(), map[string]bool{}
	var sources []*ast.File
	for _, name := range paths {
		source := Must(parser.ParseFile(files, name, nil, 0))
		sources = append(sources, source)
		for _, decl := range source.Decls {
			if decl, ok := decl.(*ast.GenDecl); ok && decl.Tok == token.VAR {
				for _, spec := range decl.Specs {
					globals[spec.(*ast.ValueSpec).Names[0].Name] = true
				}
			}
		}
	}
	for _, source := range sources {
		ast.Inspect(source, func(n ast.Node) bool {
			var written []ast.Expr
			switch n := n.(type) {
			case *ast.GoStmt:
				t.Errorf("%s starts a goroutine", files.Position(n.Pos()))
			case *ast.IncDecStmt:
				written = []ast.Expr{n.X}
			case *ast.AssignStmt:
				if n.Tok != token.DEFINE {
					written = n.Lhs
				}
			}
			for _, target := range written {
				if name := rootOf(target); globals[name] {
					t.Errorf("%s assigns to %s", files.Position(n.Pos()), name)
				}
			}
			return true
		})
	}
}

// rootOf returns the a of a.b[c].
func rootOf(e ast.Expr) (name string) {
	ast.Inspect(e, func(n ast.Node) bool {
		if ident, ok := n.(*ast.Ident); ok && name == "" {
			name = ident.Name
		}
		return name == ""
	})
	return name
}

func TestNoProviderIsNamed(t *testing.T) {
	provider := regexp.MustCompile(`(?i)openai|anthropic|claude|gpt|gemini|google|azure|bedrock|mistral|cohere|groq|deepseek|llama|openrouter`)
	for _, p := range library() {
		for _, name := range sourcesOf(p) {
			Equal(t, "a provider in "+name, string(provider.Find(Must(os.ReadFile(name)))), "")
		}
	}
}
