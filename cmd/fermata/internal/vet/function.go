package vet

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"

	"golang.org/x/tools/go/ast/edge"
	"golang.org/x/tools/go/ast/inspector"
	"golang.org/x/tools/go/cfg"
	"golang.org/x/tools/go/types/typeutil"
)

// A mode is what a function's worker is doing when the function begins.
type mode uint8

const (
	none mode = iota // there is none, or it is not known to be inside
	running
	blocking // inside, and safe
	critical
)

// A function is a declaration or a literal, with the worker that it has at hand.
type function struct {
	*checker
	cursor inspector.Cursor
	body   *ast.BlockStmt
	name   types.Object // nil for most literals
	graph  *cfg.CFG

	mode    mode
	worker  string       // how to write it; "" if it has no name
	param   types.Object // if it is a parameter
	ofARun  bool         // it ends with this function
	helper  bool         // it is in a field
	entered map[ast.Node]bool
}

// nameOf returns the object that a function is called by, if it has one, and its body.
func (c *checker) nameOf(cur inspector.Cursor) (types.Object, *ast.BlockStmt) {
	if decl, ok := cur.Node().(*ast.FuncDecl); ok {
		return c.info.Defs[decl.Name], decl.Body
	}
	body := cur.Node().(*ast.FuncLit).Body
	if kind, i := cur.ParentEdge(); kind == edge.AssignStmt_Rhs {
		if id, ok := cur.Parent().Node().(*ast.AssignStmt).Lhs[i].(*ast.Ident); ok {
			return c.info.ObjectOf(id), body
		}
	}
	return nil, body
}

// functions returns them outermost first, since a literal takes its mode from what is around it.
func (c *checker) functions() (all []*function) {
	c.callbacks, c.driven = map[types.Object]bool{}, map[types.Object]bool{}
	for cur := range c.root.Preorder((*ast.CallExpr)(nil)) {
		if call := cur.Node().(*ast.CallExpr); oneOf(c.method(call, "Synchronizer"), "Handshake", "HandshakeAll") {
			c.callbacks[c.objectOf(call.Args[len(call.Args)-1])] = true
		}
	}
	delete(c.callbacks, nil)
	byNode := map[ast.Node]*function{}
	for cur := range c.root.Preorder((*ast.FuncDecl)(nil), (*ast.FuncLit)(nil)) {
		if name, body := c.nameOf(cur); body != nil {
			f := &function{checker: c, cursor: cur, name: name, body: body, graph: cfg.New(body, c.mayReturn)}
			f.findEntered()
			all, byNode[cur.Node()] = append(all, f), f
		}
	}
	// A method whose worker is in a field is known to run as it only once something running calls it.
	for known := -1; known != len(c.driven); {
		known = len(c.driven)
		for _, f := range all {
			var outer *function
			for enclosing := range f.cursor.Parent().Enclosing((*ast.FuncDecl)(nil), (*ast.FuncLit)(nil)) {
				outer = byNode[enclosing.Node()]
				break
			}
			f.findWorker(outer)
			f.eachRunning(func(n ast.Node) {
				visitCalls(n, func(call *ast.CallExpr) {
					if fn := typeutil.StaticCallee(c.info, call); fn != nil {
						c.driven[fn.Origin()] = true
					}
				})
			})
		}
	}
	return all
}

func (c *checker) objectOf(e ast.Expr) types.Object {
	switch e := ast.Unparen(e).(type) {
	case *ast.Ident:
		return c.info.ObjectOf(e)
	case *ast.SelectorExpr:
		return c.info.ObjectOf(e.Sel)
	}
	return nil
}

func (c *checker) mayReturn(call *ast.CallExpr) bool {
	name := c.calleeName(call)
	return types.ExprString(call.Fun) != "panic" && !oneOf(name, "os.Exit", "runtime.Goexit", "log.Fatal", "log.Fatalf", "log.Panic", "testing.common.Fatal", "testing.common.Fatalf")
}

// givenTo returns the call that the function is an argument of, or nil.
func (f *function) givenTo() *ast.CallExpr {
	if kind, _ := f.cursor.ParentEdge(); kind == edge.CallExpr_Args {
		return f.cursor.Parent().Node().(*ast.CallExpr)
	}
	return nil
}

func (f *function) signature() *types.Signature {
	if lit, ok := f.cursor.Node().(*ast.FuncLit); ok {
		return f.info.TypeOf(lit).(*types.Signature)
	}
	return f.name.Type().(*types.Signature)
}

func (f *function) findWorker(outer *function) {
	call, sig := f.givenTo(), f.signature()
	if f.callbacks[f.name] || call != nil && oneOf(f.method(call, "Synchronizer"), "Handshake", "HandshakeAll", "StopTheWorld", "AfterQuiesce") {
		return
	}
	params := slices.Collect(sig.Params().Variables())
	if i := slices.IndexFunc(params, func(p *types.Var) bool { return isWorker(p.Type()) }); i >= 0 {
		f.param = params[i]
		if f.param.Name() != "_" {
			f.worker = f.param.Name()
		}
		f.ofARun = call != nil && f.startsWorker(call)
		if f.ofARun || len(f.entered) == 0 && !f.onlyLooksAt(f.param) {
			f.mode = running
		}
		return
	}
	if outer != nil {
		f.inherit(outer, call)
		return
	}
	if sig.Recv() != nil {
		params = append([]*types.Var{sig.Recv()}, params...)
	}
	for _, p := range params {
		polls := anyCall(f.body, func(call *ast.CallExpr) bool { return f.effectsOf(call).Polls })
		if field := workerField(p.Type()); field != "" && len(f.entered) == 0 && (f.driven[f.name] || polls && !f.effects[f.name].Enters) {
			f.mode, f.worker, f.helper = running, p.Name()+"."+field, true
			return
		}
	}
}

func (c *checker) startsWorker(call *ast.CallExpr) bool {
	return oneOf(c.calleeName(call), safepointPath+".Synchronizer.Run",
		runtimePath+".Runtime.Run", runtimePath+".Runtime.Go", runtimePath+".Group.Run", runtimePath+".Group.Go")
}

// inherit gives a literal the worker around it, if it is sure to run as that worker.
func (f *function) inherit(outer *function, call *ast.CallExpr) {
	kind, _ := f.cursor.ParentEdge()
	mode := outer.modeAt(f.body.Pos())
	switch {
	case f.async():
		return
	case call != nil && f.method(call, "Worker") == "Blocking":
		if mode != critical {
			mode = blocking
		}
	case call != nil && f.method(call, "Worker") == "Critical":
		mode = critical
	case kind != edge.CallExpr_Fun && !f.scan(f.body).Polls && !outer.calls(f.name):
		return
	}
	f.mode, f.worker, f.helper = mode, outer.worker, outer.helper
}

// calls reports whether the function calls a local one by name, as a running worker.
func (f *function) calls(local types.Object) (found bool) {
	f.eachRunning(func(n ast.Node) {
		found = found || local != nil && anyCall(n, func(call *ast.CallExpr) bool { return f.objectOf(call.Fun) == local })
	})
	return found
}

// async reports whether the function is a literal that runs on another goroutine.
func (f *function) async() bool {
	if call := f.givenTo(); call != nil {
		return f.startsGoroutine(call)
	}
	kind, _ := f.cursor.Parent().ParentEdge()
	return kind == edge.GoStmt_Call
}

func (c *checker) startsGoroutine(call *ast.CallExpr) bool {
	return oneOf(c.calleeName(call), "sync.WaitGroup.Go", "time.AfterFunc", "context.AfterFunc", "golang.org/x/sync/errgroup.Group.Go",
		runtimePath+".Runtime.Go", runtimePath+".Group.Go", safepointPath+".Synchronizer.AfterQuiesce")
}

// observes reports whether a use of a worker is one that any goroutine may make.
func (c *checker) observes(use inspector.Cursor) bool {
	switch parent := use.Parent().Node().(type) {
	case *ast.SelectorExpr:
		return oneOf(parent.Sel.Name, "Name", "State")
	case *ast.CallExpr:
		return c.method(parent, "Synchronizer") == "Handshake"
	case *ast.IndexExpr, *ast.BinaryExpr:
		return true
	}
	return false
}

func (f *function) uses(within inspector.Cursor, worker types.Object) (uses []inspector.Cursor) {
	for cur := range within.Preorder((*ast.Ident)(nil)) {
		if f.info.Uses[cur.Node().(*ast.Ident)] == worker {
			uses = append(uses, cur)
		}
	}
	return uses
}

// onlyLooksAt reports whether the worker is probably someone else's.
func (f *function) onlyLooksAt(worker types.Object) bool {
	uses := f.uses(f.cursor, worker)
	return len(uses) > 0 && !slices.ContainsFunc(uses, func(use inspector.Cursor) bool { return !f.observes(use) })
}

func (f *function) modeAt(pos token.Pos) mode {
	for n := range f.entered {
		if f.mode == none && n.Pos() <= pos && pos < n.End() {
			return running
		}
	}
	return f.mode
}

func (f *function) isRunning(n ast.Node) bool {
	return f.mode == running || f.mode == none && f.entered[n]
}

// eachRunning calls fn for each statement and condition at which the worker runs.
func (f *function) eachRunning(fn func(ast.Node)) {
	for _, b := range f.graph.Blocks {
		for _, n := range b.Nodes {
			if b.Live && f.isRunning(n) {
				fn(n)
			}
		}
	}
}

// written returns how messages write the worker.
func (f *function) written() string {
	if f.worker == "" {
		return "w"
	}
	return f.worker
}
