package vet

// A method that only reaches a worker through a field has a higher bar. Most such methods'
// loops are kept short by an invariant, or are one step of a caller's loop.

import (
	"cmp"
	"go/ast"
	"go/types"
	"slices"

	"golang.org/x/tools/go/cfg"
	"golang.org/x/tools/go/types/typeutil"
)

// slightWork is the size, in syntax nodes, under which a loop only steps over a token or a table.
const slightWork = 100

// mainLoop returns at most one of a method's loops that need a poll: the one that does most.
func (f *function) mainLoop(loops []ast.Stmt) []ast.Stmt {
	loops = slices.DeleteFunc(loops, func(loop ast.Stmt) bool { return !f.drivesTheWork(loop) || f.work(loop) < slightWork })
	slices.SortStableFunc(loops, func(a, b ast.Stmt) int { return cmp.Compare(f.work(b), f.work(a)) })
	return loops[:min(len(loops), 1)]
}

// work is the size of a loop's body and of the package's functions that it leads to.
func (f *function) work(loop ast.Stmt) (nodes int) {
	callees := map[types.Object]bool{}
	f.follow(loopBody(loop), callees)
	visit(loopBody(loop), func(ast.Node) { nodes++ })
	for fn := range callees {
		visit(f.bodies[fn], func(ast.Node) { nodes++ })
	}
	return nodes
}

// drivesTheWork reports whether a loop is outermost, across calls too, and follows its data.
func (f *function) drivesTheWork(loop ast.Stmt) bool {
	nested := false
	visit(f.body, func(n ast.Node) { nested = nested || n != loop && loopBody(n) != nil && contains(n, loop) })
	if nested || f.looped[f.name] && !f.recurses() {
		return false
	}
	if r, ok := loop.(*ast.RangeStmt); ok {
		basic, isBasic := f.info.TypeOf(r.X).Underlying().(*types.Basic)
		return !isBasic || basic.Info()&types.IsString != 0
	}
	s := loop.(*ast.ForStmt)
	if s.Cond == nil { // unless it only tries again now and then
		return !slices.ContainsFunc(s.Body.List, f.alwaysJumps)
	}
	bound := s.Cond
	if test, ok := bound.(*ast.BinaryExpr); ok && f.soleValue(f.objectOf(test.Y)) != nil {
		bound = f.soleValue(f.objectOf(test.Y))
	}
	leftovers := s.Init == nil && s.Post != nil
	return !leftovers && anyCall(bound, func(call *ast.CallExpr) bool { return !f.info.Types[call.Fun].IsType() })
}

// alwaysJumps reports whether the statement after s is never reached from it.
func (f *function) alwaysJumps(s ast.Stmt) bool {
	return slices.ContainsFunc(f.graph.Blocks, func(b *cfg.Block) bool { return b.Stmt == s && b.Kind == cfg.KindSwitchDone && !b.Live })
}

// findLooped finds the functions that a running worker's loop leads to.
func (c *checker) findLooped(functions []*function) {
	c.looped = map[types.Object]bool{}
	for _, f := range functions {
		visit(f.body, func(n ast.Node) {
			if body := loopBody(n); body != nil && f.runsThrough(n.(ast.Stmt)) {
				c.follow(body, c.looped)
			}
		})
	}
}

func (f *function) recurses() bool {
	seen := map[types.Object]bool{}
	f.follow(f.body, seen)
	return seen[f.name]
}

// follow adds the package's functions that body leads to.
func (c *checker) follow(body *ast.BlockStmt, seen map[types.Object]bool) {
	visitCalls(body, func(call *ast.CallExpr) {
		if fn := typeutil.StaticCallee(c.info, call); fn != nil && !seen[fn.Origin()] && c.bodies[fn.Origin()] != nil {
			seen[fn.Origin()] = true
			c.follow(c.bodies[fn.Origin()], seen)
		}
	})
}
