package project

import (
	"fmt"
	"go/ast"
	"go/build"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "example.com/laneres/internal/testkit"
)

func TestForgeriesDoNotCompile(t *testing.T) {
	t.Parallel()
	source := string(Must(os.ReadFile("testdata/seal/forge.txt")))
	out, _ := goCommand(outsideModule(t, map[string]string{"forge.go": source}), "build", "-gcflags=-e")
	for i, line := range strings.Split(source, "\n") {
		Equal(t, "refused: "+line, strings.Contains(out, fmt.Sprintf("forge.go:%d:", i+1)), strings.HasSuffix(line, "// refused"))
	}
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
