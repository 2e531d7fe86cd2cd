package vet

import (
	"fmt"
	"go/ast"
	"go/types"
	"strings"

	"golang.org/x/tools/go/ast/edge"
	"golang.org/x/tools/go/ast/inspector"
)

// checkCalls reports the waits of a running worker, and operations that would wait for their own requester.
func (f *function) checkCalls() {
	w := f.written()
	f.cursor.Inspect(nil, func(cur inspector.Cursor) bool {
		n := cur.Node()
		switch n.(type) {
		case *ast.FuncLit:
			return cur == f.cursor
		case *ast.GoStmt:
			return false
		case *ast.ExprStmt, *ast.AssignStmt, *ast.ReturnStmt:
			kind, _ := cur.ParentEdge()
			return kind != edge.CommClause_Comm // that is its select's wait
		}
		mode, what := f.modeAt(positionInGraph(n).Pos()), f.channelWait(n)
		if kind, _ := cur.ParentEdge(); kind != edge.CommClause_Comm {
			if send, ok := n.(*ast.SendStmt); ok && !f.isBuffered(send.Chan) {
				what = "a channel send"
			}
		}
		if call, ok := n.(*ast.CallExpr); ok {
			switch operation := f.method(call, "Synchronizer"); {
			case operation == "Quiesce" && (mode == running || mode == blocking):
				f.report(call, "Quiesce from inside a worker waits for that worker, and so times out; call it after leaving, or use AfterQuiesce")
			case oneOf(operation, "StopTheWorld", "Handshake", "HandshakeAll") && mode == running:
				f.report(call, fmt.Sprintf("%s from a running worker can wait for that worker, and so time out; call it inside %s.Blocking", operation, w))
			}
			what = f.waitIn(call)
			if what != "" && f.effectsOf(call).Waits != "" {
				what = fmt.Sprintf("%s, by way of %s,", types.ExprString(call.Fun), what)
			}
		}
		if what != "" && mode == running {
			mend := "put it inside " + w + ".Blocking"
			if strings.HasPrefix(what, "time.Sleep") {
				mend = "use " + w + ".Sleep"
			}
			f.report(n, fmt.Sprintf("%s can block while the worker counts as running, and operations wait for it; %s", what, mend))
		}
		return true
	})
}

// positionInGraph returns a part of n that is in the control-flow graph, which has no compound statement.
func positionInGraph(n ast.Node) ast.Node {
	switch n := n.(type) {
	case *ast.RangeStmt:
		return n.X
	case *ast.SelectStmt:
		for _, clause := range n.Body.List {
			if comm := clause.(*ast.CommClause).Comm; comm != nil {
				return comm
			}
		}
	}
	return n
}

// isBuffered reports whether the package makes the channel with room. A send to one seldom waits.
func (c *checker) isBuffered(channel ast.Expr) bool {
	object := c.objectOf(channel)
	for cur := range c.root.Preorder((*ast.CallExpr)(nil)) {
		if call := cur.Node().(*ast.CallExpr); object == nil || types.ExprString(call.Fun) != "make" || len(call.Args) != 2 || types.ExprString(call.Args[1]) == "0" {
			continue
		}
		var target ast.Expr
		switch kind, i := cur.ParentEdge(); kind {
		case edge.AssignStmt_Rhs:
			target = cur.Parent().Node().(*ast.AssignStmt).Lhs[i]
		case edge.ValueSpec_Values:
			target = cur.Parent().Node().(*ast.ValueSpec).Names[i]
		case edge.KeyValueExpr_Value:
			target = cur.Parent().Node().(*ast.KeyValueExpr).Key
		}
		if target != nil && c.objectOf(target) == object {
			return true
		}
	}
	return false
}
