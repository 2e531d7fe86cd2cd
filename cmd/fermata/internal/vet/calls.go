package vet

import (
	"go/ast"
	"go/types"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/tools/go/types/typeutil"
)

// calleeName returns "path.Func" or "path.Type.Method", or "" for a call of a value.
func (c *checker) calleeName(call *ast.CallExpr) string {
	fn, ok := typeutil.Callee(c.info, call).(*types.Func)
	if !ok || fn.Pkg() == nil {
		return ""
	}
	if recv := fn.Signature().Recv(); recv != nil {
		return typeName(recv.Type()) + "." + fn.Name()
	}
	return fn.Pkg().Path() + "." + fn.Name()
}

// typeName returns "path.Name" for a named type or a pointer to one, and else "".
func typeName(t types.Type) string {
	if p, ok := types.Unalias(t).(*types.Pointer); ok {
		t = p.Elem()
	}
	if named, ok := types.Unalias(t).(*types.Named); ok && named.Obj().Pkg() != nil {
		return named.Obj().Pkg().Path() + "." + named.Obj().Name()
	}
	return ""
}

func isWorker(t types.Type) bool { return t != nil && typeName(t) == safepointPath+".Worker" }

// workerField returns the name of a struct's field that is a worker, or "".
func workerField(t types.Type) string {
	if t == nil {
		return ""
	}
	if p, ok := t.Underlying().(*types.Pointer); ok {
		t = p.Elem()
	}
	if s, ok := t.Underlying().(*types.Struct); ok {
		for f := range s.Fields() {
			if isWorker(f.Type()) {
				return f.Name()
			}
		}
	}
	return ""
}

// method returns the name of the method that call calls on a type of package safepoint, or "".
func (c *checker) method(call *ast.CallExpr, of string) string {
	if name, ok := strings.CutPrefix(c.calleeName(call), safepointPath+"."+of+"."); ok {
		return name
	}
	return ""
}

func receiver(call *ast.CallExpr) string {
	if selector, ok := ast.Unparen(call.Fun).(*ast.SelectorExpr); ok {
		return types.ExprString(selector.X)
	}
	return ""
}

func oneOf(s string, list ...string) bool { return slices.Contains(list, s) }

// waits matches the calls that wait for time, the network, a disk or another goroutine. It leaves
// out logging and closing: they can block too, but seldom do, and are everywhere.
var waits = regexp.MustCompile(`^(` + strings.Join([]string{
	`time\.Sleep`,
	`sync\.(WaitGroup|Cond)\.Wait`,
	`golang\.org/x/sync/(errgroup\.Group\.Wait|semaphore\.Weighted\.Acquire)`,
	`os\.(Open|OpenFile|Create|CreateTemp|ReadFile|WriteFile|ReadDir|Mkdir|MkdirAll|MkdirTemp|Remove|RemoveAll|Rename|Truncate|Process\.Wait)`,
	`os\.File\.(Read|ReadAt|ReadDir|ReadFrom|Write|WriteAt|WriteString|WriteTo|Sync|Truncate)`,
	`path/filepath\.(Walk|WalkDir|Glob)`,
	`os/exec\.Cmd\.(Run|Wait|Output|CombinedOutput)`,
	`net\.(\w+\.)?(Dial|Lookup|Accept)\w*`,
	`net\.\w*[cC]onn\.(Read|Write)\w*`,
	`crypto/tls\.(Dial\w*|Conn\.(Read|Write|Handshake\w*))`,
	`net/http\.((Client\.)?(Do|Get|Head|Post|PostForm)|(Server\.)?(ListenAndServe\w*|Serve|ServeTLS|Shutdown)|ResponseWriter\.Write)`,
	`database/sql\.(DB|Conn|Tx|Stmt)\.(Query|Exec|Ping|Prepare|Begin|Commit)\w*`,
	regexp.QuoteMeta(runtimePath) + `\.(Task\.Wait|Runtime\.Close)`,
	regexp.QuoteMeta(eventsPath) + `\.Subscription\.(Flush|Close)`,
}, "|") + `)$`)

// copies matches the calls that wait if what they are given does.
var copies = regexp.MustCompile(`^(io\.(Copy\w*|ReadAll|ReadFull|ReadAtLeast|WriteString)|fmt\.F(print|scan)\w*|encoding/binary\.(Read|Write))$`)

// waitIn returns the name of the waiting call that call is or leads to, or "".
func (c *checker) waitIn(call *ast.CallExpr) string {
	name := c.calleeName(call)
	short := name[strings.LastIndexByte(name, '/')+1:]
	switch {
	case isConsole(receiver(call)):
		return ""
	case waits.MatchString(name):
		return short
	case copies.MatchString(name):
		if slices.ContainsFunc(call.Args[:min(len(call.Args), 2)], c.isSlowStream) {
			return short
		}
		return ""
	}
	return c.effectsOf(call).Waits
}

func isConsole(expr string) bool { return expr == "os.Stdout" || expr == "os.Stderr" }

func (c *checker) isSlowStream(e ast.Expr) bool {
	if selector, ok := e.(*ast.SelectorExpr); ok && selector.Sel.Name == "Body" {
		if owner := c.info.TypeOf(selector.X); owner != nil && strings.HasPrefix(typeName(owner), "net/http.") {
			return true
		}
	}
	name := typeName(c.info.TypeOf(e))
	return name == "os.File" && !isConsole(types.ExprString(e)) || name == "net/http.ResponseWriter" || strings.HasPrefix(name, "net.") && strings.HasSuffix(name, "Conn")
}
