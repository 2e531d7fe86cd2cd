package vet

import (
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/cfg"
)

// A walk follows every path from one place in a function.
type walk struct {
	step func(ast.Node) (goOn bool)
	next func(*cfg.Block) []*cfg.Block // nil is all successors
	seen map[*cfg.Block]bool
}

func (w *walk) from(b *cfg.Block, index int) {
	for _, n := range b.Nodes[index:] {
		if !w.step(n) {
			return
		}
	}
	next := b.Succs
	if w.next != nil {
		next = w.next(b)
	}
	for _, b := range next {
		if w.seen == nil {
			w.seen = map[*cfg.Block]bool{}
		}
		if !w.seen[b] {
			w.seen[b] = true
			w.from(b, 0)
		}
	}
}

// eachCall calls fn for each call that is made where it stands, and not deferred.
func (f *function) eachCall(fn func(call *ast.CallExpr, b *cfg.Block, index int)) {
	for _, b := range f.graph.Blocks {
		for i, n := range b.Nodes {
			if _, deferred := n.(*ast.DeferStmt); b.Live && !deferred {
				visitCalls(n, func(call *ast.CallExpr) { fn(call, b, i) })
			}
		}
	}
}

func (f *function) leaves(n ast.Node) bool {
	return anyCall(n, func(call *ast.CallExpr) bool {
		if lit, ok := call.Fun.(*ast.FuncLit); ok {
			return f.scan(lit.Body).Leaves
		}
		e := f.effectsOf(call)
		return e.Leaves && !e.Enters
	})
}

// afterEnter walks the paths on which an Enter has succeeded, until step returns false.
func (f *function) afterEnter(enter *ast.CallExpr, b *cfg.Block, index int, step func(ast.Node) bool) {
	var result types.Object
	if assign, ok := b.Nodes[index].(*ast.AssignStmt); ok {
		result = f.objectOf(assign.Lhs[0])
	}
	w := &walk{step: func(n ast.Node) bool {
		if assign, ok := n.(*ast.AssignStmt); ok && f.objectOf(assign.Lhs[len(assign.Lhs)-1]) == result {
			result = nil // it is another call's error from here on
		}
		return step(n)
	}}
	w.next = func(b *cfg.Block) []*cfg.Block {
		if len(b.Succs) == 2 && len(b.Nodes) > 0 {
			test, _ := b.Nodes[len(b.Nodes)-1].(*ast.BinaryExpr)
			if test != nil && types.ExprString(test.Y) == "nil" && (test.X == enter || result != nil && f.objectOf(test.X) == result) {
				return b.Succs[map[token.Token]int{token.EQL: 0, token.NEQ: 1}[test.Op]:][:1]
			}
		}
		return b.Succs
	}
	w.from(b, index+1)
}

// findEntered finds the statements that lie between an Enter and its Leave.
func (f *function) findEntered() {
	f.entered = map[ast.Node]bool{}
	f.eachCall(func(call *ast.CallExpr, b *cfg.Block, index int) {
		if f.method(call, "Worker") != "Enter" {
			return
		}
		f.worker = receiver(call)
		f.afterEnter(call, b, index, func(n ast.Node) bool {
			if _, deferred := n.(*ast.DeferStmt); !deferred && f.leaves(n) {
				return false
			}
			f.entered[n] = true
			return true
		})
	})
}

func (f *function) checkEnters() {
	f.eachCall(func(call *ast.CallExpr, b *cfg.Block, index int) {
		if _, returned := b.Nodes[index].(*ast.ReturnStmt); returned || f.method(call, "Worker") != "Enter" {
			return
		}
		if anyCall(b.Nodes[index], func(outer *ast.CallExpr) bool { return slices.Contains(outer.Args, ast.Expr(call)) }) {
			return // what becomes of its error is not known
		}
		// One that returns the worker, or enters a field's and never leaves, does that for its caller.
		returnsIt := slices.ContainsFunc(slices.Collect(f.signature().Results().Variables()), func(v *types.Var) bool { return isWorker(v.Type()) })
		if returnsIt || strings.Contains(receiver(call), ".") && !f.scan(f.body).Leaves {
			return
		}
		closed := false
		visit(f.body, func(n ast.Node) {
			if d, ok := n.(*ast.DeferStmt); ok && d.Pos() < call.Pos() && f.leaves(d) {
				closed = true
			}
		})
		mend := fmt.Sprintf("so operations will wait for this worker until they time out; put defer %s.Leave() after it", receiver(call))
		f.afterEnter(call, b, index, func(n ast.Node) bool {
			if f.leaves(n) {
				return false
			}
			if _, returns := n.(*ast.ReturnStmt); returns && !closed {
				f.report(call, fmt.Sprintf("Enter has no Leave on the path that returns at line %d, %s", f.lineOf(n.Pos()).n, mend))
			} else if n == b.Nodes[index] {
				f.report(call, "Enter has no Leave on a path back to it, "+mend)
			}
			return true
		})
	})
}

func (f *function) checkMutexes() {
	f.eachCall(func(lock *ast.CallExpr, b *cfg.Block, index int) {
		name, mutex := f.calleeName(lock), receiver(lock)
		if f.mode == critical || f.mode == blocking || !oneOf(name, "sync.Mutex.Lock", "sync.RWMutex.Lock", "sync.RWMutex.RLock", "sync.Locker.Lock") {
			return
		}
		locker := mutex
		if strings.HasSuffix(name, "RLock") {
			locker += ".RLocker()"
		} else if _, isStruct := f.info.TypeOf(ast.Unparen(lock.Fun).(*ast.SelectorExpr).X).Underlying().(*types.Struct); isStruct {
			locker = "&" + mutex
		}
		w := &walk{step: func(n ast.Node) bool {
			if _, deferred := n.(*ast.DeferStmt); deferred {
				return true
			}
			if anyCall(n, func(call *ast.CallExpr) bool {
				return receiver(call) == mutex && strings.HasSuffix(f.calleeName(call), "Unlock")
			}) {
				return false
			}
			return !anyCall(n, func(call *ast.CallExpr) bool {
				polls := f.effectsOf(call).Polls
				if polls {
					f.report(call, fmt.Sprintf("safe point while %s is locked (line %d): a stop can hold this worker here, and then times out on those that wait for the mutex; take it with %s.Lock(%s)",
						mutex, f.lineOf(lock.Pos()).n, f.written(), locker))
				}
				return polls
			})
		}}
		w.from(b, index+1)
	})
}
