package vet

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"slices"

	"golang.org/x/tools/go/types/typeutil"
)

// effects is what calling a function may do. It is the fact that crosses packages.
type effects struct {
	Polls, Enters, Leaves bool
	Waits                 string // what it waits in, if it has no worker to be told about that itself
}

func (*effects) AFact() {}

func (e *effects) String() string { return fmt.Sprintf("%+v", *e) }

func (c *checker) effectsOf(call *ast.CallExpr) (e effects) {
	switch name := c.method(call, "Worker"); name {
	case "Poll", "Blocking", "Sleep", "Lock":
		return effects{Polls: true}
	case "Enter":
		return effects{Enters: true}
	case "Leave", "Close":
		return effects{Leaves: true}
	}
	callee := typeutil.Callee(c.info, call)
	if fn, ok := callee.(*types.Func); ok && fn.Pkg() != nil && fn.Pkg() != c.Pkg {
		c.ImportObjectFact(fn.Origin(), &e)
		return e
	} else if ok {
		callee = fn.Origin()
	}
	return c.effects[callee]
}

// mayPoll reports whether call may reach a safe point. Code that cannot be seen, and that is
// given a worker or a function that polls, gets the benefit of the doubt.
func (c *checker) mayPoll(call *ast.CallExpr) bool {
	if e := c.effectsOf(call); e.Polls || e.Leaves {
		return true
	}
	if c.method(call, "Worker") != "" || c.info.Types[call.Fun].IsType() || c.info.Types[call.Fun].IsBuiltin() {
		return false
	}
	unseen := typeutil.StaticCallee(c.info, call) == nil && c.bodies[typeutil.Callee(c.info, call)] == nil
	if selector, ok := call.Fun.(*ast.SelectorExpr); ok && unseen && selector.Sel.Name == "Poll" {
		return true
	}
	return slices.ContainsFunc(append([]ast.Expr{call.Fun}, call.Args...), func(arg ast.Expr) bool {
		switch arg := ast.Unparen(arg).(type) {
		case *ast.FuncLit:
			return c.scan(arg.Body).Polls
		case *ast.SelectorExpr:
			if isWorker(c.info.TypeOf(arg.X)) && arg.Sel.Name == "Poll" {
				return true
			}
		}
		return unseen && arg != call.Fun && (isWorker(c.info.TypeOf(arg)) || workerField(c.info.TypeOf(arg)) != "")
	})
}

// visit calls fn for what n does when it runs: not for the functions that it only makes or starts.
func visit(n ast.Node, fn func(ast.Node)) {
	ast.Inspect(n, func(n ast.Node) bool {
		switch n.(type) {
		case *ast.FuncLit, *ast.GoStmt, nil:
			return false
		}
		fn(n)
		return true
	})
}

func visitCalls(n ast.Node, fn func(*ast.CallExpr)) {
	visit(n, func(n ast.Node) {
		if call, ok := n.(*ast.CallExpr); ok {
			fn(call)
		}
	})
}

func anyCall(n ast.Node, test func(*ast.CallExpr) bool) (found bool) {
	visitCalls(n, func(call *ast.CallExpr) { found = found || test(call) })
	return found
}

func (c *checker) scan(body *ast.BlockStmt) (e effects) {
	visitCalls(body, func(call *ast.CallExpr) {
		called := c.effectsOf(call)
		if lit, ok := ast.Unparen(call.Fun).(*ast.FuncLit); ok {
			called = c.scan(lit.Body)
		}
		e.Polls, e.Enters, e.Leaves = e.Polls || called.Polls, e.Enters || called.Enters, e.Leaves || called.Leaves
	})
	// Only a wait that is in no branch: most of the others are a library's rare slow path.
	for _, stmt := range body.List {
		e.Waits = cmp.Or(e.Waits, c.channelWait(stmt))
	}
	var branches []ast.Node
	visit(body, func(n ast.Node) {
		switch n := n.(type) {
		case *ast.IfStmt:
			branches = append(branches, n.Body)
			if n.Else != nil {
				branches = append(branches, n.Else)
			}
		case *ast.CaseClause, *ast.CommClause:
			branches = append(branches, n)
		case *ast.CallExpr:
			if e.Waits == "" && !slices.ContainsFunc(branches, func(branch ast.Node) bool { return contains(branch, n) }) {
				e.Waits = c.waitIn(n)
			}
		}
	})
	return e
}

// channelWait names the wait that n itself is, or returns "".
func (c *checker) channelWait(n ast.Node) string {
	switch n := n.(type) {
	case *ast.ExprStmt:
		return c.channelWait(n.X)
	case *ast.AssignStmt:
		return c.channelWait(n.Rhs[0])
	case *ast.ReturnStmt:
		if len(n.Results) > 0 {
			return c.channelWait(n.Results[0])
		}
	case *ast.UnaryExpr:
		if n.Op == token.ARROW {
			return "a channel receive"
		}
	case *ast.SelectStmt:
		if !slices.ContainsFunc(n.Body.List, func(s ast.Stmt) bool { return s.(*ast.CommClause).Comm == nil }) {
			return "a select with no default"
		}
	case *ast.RangeStmt:
		if _, ok := c.info.TypeOf(n.X).Underlying().(*types.Chan); ok {
			return "a range over a channel"
		}
	}
	return ""
}

// findEffects goes over the package's functions until nothing more is learned, and exports what was.
func (c *checker) findEffects() {
	c.bodies, c.effects = map[types.Object]*ast.BlockStmt{}, map[types.Object]effects{}
	var order []types.Object
	for cur := range c.root.Preorder((*ast.FuncDecl)(nil), (*ast.FuncLit)(nil)) {
		if name, body := c.nameOf(cur); name != nil && body != nil {
			c.bodies[name], order = body, append(order, name)
		}
	}
	for changed := true; changed; {
		changed = false
		for _, fn := range order {
			e := c.scan(c.bodies[fn])
			if _, declared := fn.(*types.Func); !declared || takesWorker(fn.Type().(*types.Signature)) {
				e.Waits = ""
			} else if known := c.effects[fn].Waits; known != "" {
				e.Waits = known
			}
			if e != c.effects[fn] {
				c.effects[fn], changed = e, true
			}
		}
	}
	for fn, e := range c.effects {
		if _, declared := fn.(*types.Func); declared {
			c.ExportObjectFact(fn, &e)
		}
	}
}

func takesWorker(sig *types.Signature) bool {
	for param := range sig.Params().Variables() {
		if isWorker(param.Type()) || workerField(param.Type()) != "" {
			return true
		}
	}
	return sig.Recv() != nil && workerField(sig.Recv().Type()) != ""
}
