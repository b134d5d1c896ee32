package laneres_test

import (
	"go/ast"
	"go/build"
	"go/parser"
	"go/token"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestImportAllowList(t *testing.T) {
	allowed := strings.Fields(`bytes cmp context encoding/json errors fmt iter log/slog maps math math/bits math/rand/v2
		slices strconv strings sync sync/atomic text/tabwriter time unicode unicode/utf8`)
	imports := must(build.ImportDir(".", 0)).Imports
	if !slices.Equal(imports, allowed) {
		t.Errorf("the package imports\n%q, and may import exactly\n%q", imports, allowed)
	}
	for _, path := range must(build.ImportDir("lane", 0)).Imports {
		equal(t, "the command's import "+path+" is third-party", strings.Contains(path, ".") && path != "example.com/laneres", false)
	}
	equal(t, "go.mod has a require", strings.Contains(string(must(os.ReadFile("go.mod"))), "require"), false)
}

// The package starts no goroutine and assigns to no package variable.
func TestNoGoroutinesOrPackageState(t *testing.T) {
	files, globals := token.NewFileSet(), map[string]bool{}
	var sources []*ast.File
	for _, name := range must(build.ImportDir(".", 0)).GoFiles {
		source := must(parser.ParseFile(files, name, nil, 0))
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
	for _, name := range must(build.ImportDir(".", 0)).GoFiles {
		equal(t, "a provider in "+name, string(provider.Find(must(os.ReadFile(name)))), "")
	}
}
