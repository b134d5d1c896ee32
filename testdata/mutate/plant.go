package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// switchSource is added to each package. It turns on the edit that MUTANT names.
const switchSource = `
import ("os"; "strconv")
var mutant, _ = strconv.Atoi(os.Getenv("MUTANT"))
`

// A planter rewrites one file so that it holds every edit, each behind a switch.
type planter struct {
	file    *token.File
	source  string
	inserts []insert
	edits   *[]string // their descriptions; the first is mutant 1
}

type insert struct {
	offset int
	text   string
}

func plant(root, name string, edits *[]string) (string, error) {
	source, err := os.ReadFile(filepath.Join(root, name))
	if err != nil {
		return "", err
	}
	files := token.NewFileSet()
	tree, err := parser.ParseFile(files, name, source, 0)
	if err != nil {
		return "", err
	}
	p := planter{file: files.File(tree.Pos()), source: string(source), edits: edits}
	ast.Inspect(tree, p.visit)
	slices.SortStableFunc(p.inserts, func(a, b insert) int { return a.offset - b.offset })
	var out strings.Builder
	copied := 0
	for _, in := range p.inserts {
		out.WriteString(p.source[copied:in.offset] + in.text)
		copied = in.offset
	}
	return out.String() + p.source[copied:], nil
}

func (p *planter) visit(node ast.Node) bool {
	switch n := node.(type) {
	case *ast.IfStmt:
		p.force(n.Cond, true)
		p.force(n.Cond, false)
	case *ast.SwitchStmt:
		for _, clause := range n.Body.List {
			if cases := clause.(*ast.CaseClause).List; n.Tag == nil && cases != nil {
				p.force(cases[0], false)
			}
		}
	case *ast.BlockStmt:
		p.drop(n.List)
	case *ast.CaseClause:
		p.drop(n.Body)
	case *ast.BinaryExpr:
		switch n.Op {
		case token.LAND, token.LOR:
			for _, operand := range []ast.Expr{n.X, n.Y} {
				if inner, ok := operand.(*ast.BinaryExpr); !ok || inner.Op != n.Op {
					p.force(operand, n.Op == token.LAND)
				}
			}
		case token.LSS, token.LEQ, token.GTR, token.GEQ:
			p.wrap(n, "boundary of", "((mutant == %d && "+strings.ReplaceAll(p.text(n.X)+" == "+p.text(n.Y), "%", "%%")+") != (", "))")
		}
	}
	return true
}

func (p *planter) force(condition ast.Expr, value bool) {
	if value {
		p.wrap(condition, "always", "(mutant == %d || (", "))")
	} else {
		p.wrap(condition, "never", "(mutant != %d && (", "))")
	}
}

func (p *planter) drop(statements []ast.Stmt) {
	for _, statement := range statements {
		switch s := statement.(type) {
		case *ast.AssignStmt:
			if s.Tok == token.DEFINE {
				continue
			}
		case *ast.ExprStmt, *ast.IncDecStmt, *ast.DeferStmt:
		default:
			continue
		}
		p.wrap(statement, "drop", "if mutant != %d { ", " }")
	}
}

// wrap adds an edit around a node. The text before it takes the edit's number.
func (p *planter) wrap(n ast.Node, what, before, after string) {
	firstLine, _, _ := strings.Cut(p.text(n), "\n")
	*p.edits = append(*p.edits, fmt.Sprintf("%s:%d: %s %s", p.file.Name(), p.file.Line(n.Pos()), what, firstLine))
	p.inserts = append(p.inserts, insert{p.file.Offset(n.Pos()), fmt.Sprintf(before, len(*p.edits))})
	p.inserts = slices.Insert(p.inserts, 0, insert{p.file.Offset(n.End()), after}) // inner nodes close first
}

func (p *planter) text(n ast.Node) string {
	return p.source[p.file.Offset(n.Pos()):p.file.Offset(n.End())]
}
