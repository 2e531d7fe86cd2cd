package vet

import (
	"fmt"
	"go/ast"
	"go/token"
	"slices"
	"strings"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/cfg"
)

func loopBody(n ast.Node) *ast.BlockStmt {
	switch n := n.(type) {
	case *ast.ForStmt:
		return n.Body
	case *ast.RangeStmt:
		return n.Body
	}
	return nil
}

func contains(outer, inner ast.Node) bool {
	return outer.Pos() <= inner.Pos() && inner.End() <= outer.End()
}

// checkLoops reports the innermost loop of each nest that needs a poll: one there serves them all.
func (f *function) checkLoops() {
	var needy []ast.Stmt
	for _, b := range f.graph.Blocks {
		if b.Live && (b.Kind == cfg.KindForBody || b.Kind == cfg.KindRangeBody) && f.runsThrough(b.Stmt) &&
			f.channelWait(b.Stmt) == "" && !f.isShort(b.Stmt) && f.goesRound(b) {
			needy = append(needy, b.Stmt)
		}
	}
	if f.helper {
		needy = f.mainLoop(needy)
	}
	for _, loop := range needy {
		if slices.ContainsFunc(needy, func(inner ast.Stmt) bool { return inner != loop && contains(loop, inner) }) {
			continue
		}
		var fixes []analysis.SuggestedFix
		if at := f.topOf(loopBody(loop)); f.worker != "" && !strings.HasPrefix(f.worker, "_.") && !strings.HasPrefix(f.worker, ".") {
			fixes = []analysis.SuggestedFix{{
				Message:   "Poll at the top of the loop; first check that guarded state is consistent there",
				TextEdits: []analysis.TextEdit{{Pos: at, End: at, NewText: []byte("\n" + f.worker + ".Poll();")}},
			}}
		}
		f.report(loop, fmt.Sprintf("this loop can go round without a safe point, and operations wait for as long as it does; call %s.Poll() in it, where guarded state is consistent", f.written()), fixes...)
	}
}

// topOf returns where a block's first statement would go: after any comment on the line of its brace.
func (f *function) topOf(block *ast.BlockStmt) token.Pos {
	next, file := block.Rbrace, f.Fset.File(block.Lbrace)
	if len(block.List) > 0 {
		next = block.List[0].Pos()
	}
	if line := file.PositionFor(block.Lbrace, false).Line; line < file.PositionFor(next, false).Line {
		return file.LineStart(line+1) - 1
	}
	return block.Lbrace + 1
}

// runsThrough reports whether the worker is running from the loop's first statement or condition.
func (f *function) runsThrough(loop ast.Stmt) bool {
	var first ast.Node
	for _, b := range f.graph.Blocks {
		for _, n := range b.Nodes {
			if contains(loop, n) && (first == nil || n.Pos() < first.Pos()) {
				first = n
			}
		}
	}
	return f.mode == running || first != nil && f.isRunning(first)
}

// goesRound reports whether a path leads from the start of a loop's body back to it, with no safe point.
func (f *function) goesRound(body *cfg.Block) (round bool) {
	loop := body.Stmt
	// A path around an inner loop that polls, or around a poll that comes every so often, is no fault.
	var excused []ast.Node
	visit(loopBody(loop), func(n ast.Node) {
		if test, ok := n.(*ast.IfStmt); ok && f.onlyPolls(test) || loopBody(n) != nil && anyCall(n, f.mayPoll) {
			excused = append(excused, n)
		}
	})
	w := &walk{
		step: func(n ast.Node) bool {
			_, deferred := n.(*ast.DeferStmt)
			return contains(loop, n) && (deferred || !anyCall(n, f.mayPoll)) && !slices.ContainsFunc(excused, func(e ast.Node) bool { return contains(e, n) })
		},
		next: func(b *cfg.Block) []*cfg.Block {
			round = round || slices.Contains(b.Succs, body)
			return slices.DeleteFunc(slices.Clone(b.Succs), func(next *cfg.Block) bool {
				return next.Stmt == loop && (next.Kind == cfg.KindForDone || next.Kind == cfg.KindRangeDone) || next.Stmt != nil && !contains(loop, next.Stmt)
			})
		},
	}
	w.from(body, 0)
	return round
}

// onlyPolls reports whether an if statement is there to poll, as with a counter.
func (f *function) onlyPolls(test *ast.IfStmt) bool {
	return test.Else == nil && slices.ContainsFunc(test.Body.List, func(s ast.Stmt) bool {
		call, ok := s.(*ast.ExprStmt)
		return ok && anyCall(call, func(call *ast.CallExpr) bool { return f.method(call, "Worker") == "Poll" })
	})
}
