// Package vet finds the mistakes that make a worker late or wrong. docs/vet.md describes each check.
//
// A noisy analyzer gets switched off, so wherever it cannot tell, it says nothing.
package vet

import (
	"go/ast"
	"go/token"
	"go/types"
	"strings"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/ast/inspector"

	"github.com/fermata-go/fermata/internal/sys/stack"
)

// Analyzer is the analysis.
var Analyzer = &analysis.Analyzer{
	Name:      "fermata",
	Doc:       "find missing polls, undeclared waits and misused workers",
	Run:       run,
	FactTypes: []analysis.Fact{new(effects)},
}

const (
	safepointPath = stack.Module + "safepoint"
	runtimePath   = stack.Module + "runtime"
	eventsPath    = stack.Module + "events"

	directive = "//fermata:ignore"
)

type checker struct {
	*analysis.Pass
	info      *types.Info
	root      inspector.Cursor
	bodies    map[types.Object]*ast.BlockStmt // of functions, and of variables that are set to a literal
	effects   map[types.Object]effects
	callbacks map[types.Object]bool       // named functions that are given to a handshake
	driven    map[types.Object]bool       // functions that a running worker calls
	values    map[types.Object][]ast.Expr // see findValues
	looped    map[types.Object]bool       // functions that a loop leads to
	quiet     map[line]bool
}

type line struct {
	file string
	n    int
}

func run(pass *analysis.Pass) (any, error) {
	// The standard library's waits and this one's are listed by name.
	if path := pass.Pkg.Path(); isStandard(pass) || stack.Own(path+".") && !strings.Contains(path, "/testdata/") {
		return nil, nil
	}
	c := &checker{Pass: pass, info: pass.TypesInfo, root: inspector.New(pass.Files).Root(), quiet: map[line]bool{}}
	c.findEffects()
	if !importsFermata(pass.Pkg, map[*types.Package]bool{}) {
		return nil, nil
	}
	c.readDirectives()
	c.checkEvents()
	functions := c.functions()
	c.findLooped(functions)
	for _, f := range functions {
		f.checkEscapes()
		f.checkEnters()
		f.checkCalls()
		f.checkMutexes()
		f.checkLoops()
	}
	return nil, nil
}

func isStandard(pass *analysis.Pass) bool {
	first, _, _ := strings.Cut(pass.Pkg.Path(), "/")
	return (pass.Module == nil || pass.Module.Path == "" || pass.Module.Path == "std") && !strings.Contains(first, ".") && first != "command-line-arguments"
}

func importsFermata(pkg *types.Package, seen map[*types.Package]bool) bool {
	for _, imported := range pkg.Imports() {
		if path := imported.Path(); path == safepointPath || path == eventsPath || path == runtimePath {
			return true
		}
		if !seen[imported] {
			seen[imported] = true
			if importsFermata(imported, seen) {
				return true
			}
		}
	}
	return false
}

func (c *checker) lineOf(pos token.Pos) line {
	p := c.Fset.Position(pos)
	return line{p.Filename, p.Line}
}

// readDirectives silences the line of each, or the next if it has a line to itself.
func (c *checker) readDirectives() {
	code := map[line]bool{}
	for cur := range c.root.Preorder() {
		switch n := cur.Node().(type) {
		case *ast.Comment, *ast.CommentGroup:
		default:
			code[c.lineOf(n.Pos())], code[c.lineOf(n.End())] = true, true
		}
	}
	for _, file := range c.Files {
		for _, group := range file.Comments {
			for _, comment := range group.List {
				text := "//" + strings.ToLower(strings.TrimSpace(strings.TrimPrefix(comment.Text, "//")))
				reason, ok := strings.CutPrefix(text, directive)
				reason, _, _ = strings.Cut(reason, "//")
				if !ok {
					continue
				}
				at := c.lineOf(comment.Pos())
				if !code[at] {
					at.n = c.lineOf(group.End()).n + 1
				}
				if strings.Trim(reason, " \t:") == "" {
					c.Reportf(comment.Pos(), "%s has no effect without a reason; add one after it", directive)
				} else {
					c.quiet[at] = true
				}
			}
		}
	}
}

// report says at most one thing about a line.
func (c *checker) report(n ast.Node, message string, fixes ...analysis.SuggestedFix) {
	if at := c.lineOf(n.Pos()); !c.quiet[at] {
		c.quiet[at] = true
		c.Report(analysis.Diagnostic{Pos: n.Pos(), Message: message, SuggestedFixes: fixes})
	}
}
