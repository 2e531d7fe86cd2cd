package vet

import (
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/ast/inspector"
)

func (c *checker) checkEvents() {
	for cur := range c.root.Preorder((*ast.DeferStmt)(nil), (*ast.Ident)(nil)) {
		switch n := cur.Node().(type) {
		case *ast.DeferStmt:
			if oneOf(c.calleeName(n.Call), eventsPath+".Span.End", eventsPath+".Type.Emit") && len(n.Call.Args) == 2 {
				c.checkDeferred(cur, n.Call.Args[1])
			}
		case *ast.Ident:
			if fn, ok := c.info.Uses[n].(*types.Func); ok && oneOf(fn.FullName(), eventsPath+".Define", eventsPath+".Periodic") {
				c.checkFields(n, c.info.Instances[n].TypeArgs.At(0))
			}
		}
	}
}

// checkFields mirrors the rule in package event, for types as the compiler knows them.
func (c *checker) checkFields(at *ast.Ident, t types.Type) {
	const mend = "use a boolean, integer, float, string, time.Duration or time.Time"
	isTime := func(t types.Type) bool { return types.Unalias(t).String() == "time.Time" }
	if _, generic := t.(*types.TypeParam); generic {
		return
	}
	fields, ok := t.Underlying().(*types.Struct)
	if !ok || isTime(t) {
		c.report(at, fmt.Sprintf("%s will panic: %s is not a struct of fields; wrap it in one", at.Name, types.TypeString(t, (*types.Package).Name)))
		return
	}
	for f := range fields.Fields() {
		basic, _ := f.Type().Underlying().(*types.Basic)
		_, generic := f.Type().(*types.TypeParam)
		if f.Name() == "_" || generic || isTime(f.Type()) || basic != nil && basic.Info()&(types.IsBoolean|types.IsInteger|types.IsFloat|types.IsString) != 0 {
			continue
		}
		c.report(at, fmt.Sprintf("%s will panic: field %s has type %s; %s", at.Name, f.Name(), types.TypeString(f.Type(), (*types.Package).Name), mend))
	}
}

// checkDeferred reports fields that are read at a defer statement and set after it.
func (c *checker) checkDeferred(stmt inspector.Cursor, fields ast.Expr) {
	var read []ast.Expr
	ast.Inspect(fields, func(n ast.Node) bool {
		e, _ := n.(ast.Expr)
		if v, ok := c.objectOf(e).(*types.Var); ok && (!v.IsField() || rootOf(e) != e) { // and not a literal's key
			read = append(read, e)
			return false
		}
		return true
	})
	for enclosing := range stmt.Enclosing((*ast.FuncDecl)(nil), (*ast.FuncLit)(nil)) {
		for cur := range enclosing.Preorder() {
			i := slices.IndexFunc(read, func(e ast.Expr) bool { return cur.Node().Pos() >= stmt.Node().End() && c.changes(cur, enclosing, e) })
			if i >= 0 {
				c.report(stmt.Node(), fmt.Sprintf("%s is read at this defer, and its change at line %d is not recorded; defer a function literal that ends the span",
					types.ExprString(read[i]), c.lineOf(cur.Node().Pos()).n))
			}
		}
		return
	}
}

func (c *checker) changes(at, function inspector.Cursor, e ast.Expr) bool {
	root, text := c.objectOf(rootOf(e)), types.ExprString(e)+"."
	touches := func(target ast.Expr) bool {
		other := types.ExprString(target) + "."
		return c.objectOf(rootOf(target)) == root && (strings.HasPrefix(text, other) || strings.HasPrefix(other, text))
	}
	switch n := at.Node().(type) {
	case *ast.AssignStmt:
		return slices.ContainsFunc(n.Lhs, touches)
	case *ast.IncDecStmt:
		return touches(n.X)
	case *ast.UnaryExpr:
		return n.Op == token.AND && touches(n.X)
	case *ast.ReturnStmt:
		for inner := range at.Enclosing((*ast.FuncDecl)(nil), (*ast.FuncLit)(nil)) {
			v, _ := root.(*types.Var)
			return inner == function && len(n.Results) > 0 && v != nil && v.Kind() == types.ResultVar && contains(function.Node(), &ast.Ident{NamePos: v.Pos()})
		}
	}
	return false
}
