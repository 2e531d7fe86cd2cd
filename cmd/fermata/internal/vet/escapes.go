package vet

import (
	"fmt"
	"go/ast"
	"go/types"

	"golang.org/x/tools/go/ast/edge"
	"golang.org/x/tools/go/ast/inspector"
)

// checkEscapes reports a worker that reaches another goroutine while it is inside, or outlives its Run.
func (f *function) checkEscapes() {
	worker := f.param
	for cur := range f.cursor.Preorder((*ast.CallExpr)(nil)) {
		if call := cur.Node().(*ast.CallExpr); worker == nil && len(f.entered) > 0 && f.method(call, "Worker") == "Enter" {
			worker = f.objectOf(ast.Unparen(call.Fun).(*ast.SelectorExpr).X)
		}
	}
	if worker == nil {
		return
	}
	for _, use := range f.uses(f.cursor, worker) {
		switch {
		case f.observes(use):
		case f.modeAt(use.Node().Pos()) != none && f.inAnotherGoroutine(use):
			f.report(use.Node(), fmt.Sprintf("%[1]s is used from another goroutine, whose safe points would speak for this one; pass it %[1]s.Context(), and give it a Run of its own", worker.Name()))
		case f.ofARun && f.isKept(use):
			f.report(use.Node(), fmt.Sprintf("%s is kept past its Run, after which it is another Run's; keep what you need of it, or use Register for a worker that lasts", worker.Name()))
		}
	}
}

func (f *function) inAnotherGoroutine(use inspector.Cursor) bool {
	for cur := use; cur != f.cursor; cur = cur.Parent() {
		parent := cur.Parent()
		call, _ := parent.Node().(*ast.CallExpr)
		if call == nil {
			continue
		}
		_, isLiteral := cur.Node().(*ast.FuncLit)
		if kind, _ := parent.ParentEdge(); kind == edge.GoStmt_Call {
			// Arguments are evaluated where they stand, so only the worker itself goes along.
			if isLiteral || cur == use || cur == use.Parent() && cur.Node() == call.Fun {
				return f.ofARun || !f.entersIn(call)
			}
		} else if isLiteral && f.startsGoroutine(call) {
			return f.ofARun || !f.scan(cur.Node().(*ast.FuncLit).Body).Enters
		}
	}
	return false
}

// entersIn reports whether a new goroutine enters the worker, which was then handed over to it.
func (f *function) entersIn(call *ast.CallExpr) bool {
	if lit, ok := call.Fun.(*ast.FuncLit); ok {
		return f.scan(lit.Body).Enters
	}
	return f.effectsOf(call).Enters
}

// isKept reports whether a use sends the worker away, or stores it where it outlives the function.
func (f *function) isKept(use inspector.Cursor) bool {
	if call, ok := use.Parent().Node().(*ast.CallExpr); ok && types.ExprString(call.Fun) == "append" {
		use = use.Parent()
	}
	switch kind, i := use.ParentEdge(); kind {
	case edge.SendStmt_Value:
		return true
	case edge.AssignStmt_Rhs:
		target := use.Parent().Node().(*ast.AssignStmt).Lhs[i]
		// Lending it to a struct for the length of the Run is common, and taking it back shows that.
		if _, isField := target.(*ast.SelectorExpr); isField && f.assignments(types.ExprString(target)) > 1 {
			return false
		}
		root := f.objectOf(rootOf(target))
		return root != nil && root.Name() != "_" && (root.Pos() < f.cursor.Node().Pos() || root.Pos() >= f.body.End())
	}
	return false
}

func (f *function) assignments(target string) (n int) {
	for cur := range f.cursor.Preorder((*ast.AssignStmt)(nil)) {
		for _, lhs := range cur.Node().(*ast.AssignStmt).Lhs {
			if types.ExprString(lhs) == target {
				n++
			}
		}
	}
	return n
}

// rootOf returns x for x.f[i].g.
func rootOf(e ast.Expr) ast.Expr {
	for {
		switch part := ast.Unparen(e).(type) {
		case *ast.SelectorExpr:
			e = part.X
		case *ast.IndexExpr:
			e = part.X
		case *ast.StarExpr:
			e = part.X
		default:
			return e
		}
	}
}
