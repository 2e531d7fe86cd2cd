package vet

import (
	"go/ast"
	"go/constant"
	"go/token"
	"go/types"
)

// smallBound is the most rounds that a loop, or a nest of them, may have and need no poll.
// At a few nanoseconds each, that is well within an attempt's patience.
const smallBound = 1 << 16

// callCost is how many plain rounds one that makes calls counts as.
const callCost = 64

const unbounded = smallBound + 1

// isShort reports whether a loop is sure to end soon.
func (f *function) isShort(loop ast.Stmt) bool { return f.cost(loop) <= smallBound }

// cost estimates a loop's rounds, times those of its costliest inner loop that is bounded too.
func (f *function) cost(loop ast.Stmt) int64 {
	each := int64(1)
	visit(loopBody(loop), func(n ast.Node) {
		if call, ok := n.(*ast.CallExpr); ok && !f.info.Types[call.Fun].IsType() && !f.info.Types[call.Fun].IsBuiltin() {
			each = max(each, callCost)
		} else if loopBody(n) != nil {
			if inner := f.cost(n.(ast.Stmt)); inner <= smallBound {
				each = max(each, inner)
			}
		}
	})
	return f.rounds(loop) * each
}

func (f *function) rounds(loop ast.Stmt) int64 {
	if r, ok := loop.(*ast.RangeStmt); ok {
		return f.most(r.X, 0)
	}
	s := loop.(*ast.ForStmt)
	return f.roundsWhile(s, s.Cond)
}

func (f *function) roundsWhile(loop *ast.ForStmt, cond ast.Expr) int64 {
	test, _ := ast.Unparen(cond).(*ast.BinaryExpr)
	if test == nil {
		return unbounded
	}
	if test.Op == token.LAND {
		return min(f.roundsWhile(loop, test.X), f.roundsWhile(loop, test.Y))
	}
	counter := types.ExprString(test.X)
	switch step := stepOf(loop, counter); {
	case step == token.SHR_ASSIGN || step == token.SHL_ASSIGN || step == token.QUO_ASSIGN || step == token.MUL_ASSIGN:
		return 64
	case (step == token.INC || step == token.ADD_ASSIGN) && (test.Op == token.LSS || test.Op == token.LEQ):
		return f.most(test.Y, 0)
	case (step == token.DEC || step == token.SUB_ASSIGN) && (test.Op == token.GTR || test.Op == token.GEQ):
		if init, ok := loop.Init.(*ast.AssignStmt); ok && types.ExprString(init.Lhs[0]) == counter {
			return f.most(init.Rhs[0], 0)
		}
		return f.most(test.X, 0)
	}
	return unbounded
}

// stepOf returns how every round of a loop changes counter, or ILLEGAL if that is not plain.
func stepOf(loop *ast.ForStmt, counter string) token.Token {
	for _, s := range append([]ast.Stmt{loop.Post}, loop.Body.List...) {
		switch s := s.(type) {
		case *ast.IncDecStmt:
			if types.ExprString(s.X) == counter {
				return s.Tok
			}
		case *ast.AssignStmt:
			if types.ExprString(s.Lhs[0]) == counter {
				return s.Tok
			}
		}
	}
	return token.ILLEGAL
}

// most returns a bound on a number, or on a collection's length.
func (f *function) most(e ast.Expr, depth int) int64 {
	tv := f.info.Types[e]
	if tv.Value != nil {
		if tv.Value.Kind() == constant.String {
			return int64(len(constant.StringVal(tv.Value)))
		}
		if n, exact := constant.Int64Val(constant.ToInt(tv.Value)); exact {
			return min(max(n, 0), unbounded)
		}
	}
	if tv.Type == nil || depth > 8 {
		return unbounded
	}
	bound := mostOfType(tv.Type)
	most := func(e ast.Expr) int64 { return min(bound, f.most(e, depth+1)) }
	switch e := ast.Unparen(e).(type) {
	case *ast.CompositeLit:
		return min(bound, int64(len(e.Elts)))
	case *ast.SliceExpr:
		if e.High != nil {
			return min(most(e.High), most(e.X))
		}
		return most(e.X)
	case *ast.BinaryExpr:
		switch e.Op {
		case token.SUB, token.QUO, token.SHR:
			return most(e.X)
		case token.REM, token.AND:
			return most(e.Y)
		case token.ADD:
			return min(most(e.X)+most(e.Y), unbounded)
		}
	case *ast.CallExpr:
		switch name := types.ExprString(e.Fun); {
		case name == "min":
			for _, arg := range e.Args {
				bound = most(arg)
			}
		case name == "make" && len(e.Args) > 1:
			return most(e.Args[1])
		case len(e.Args) == 1 && (name == "len" || f.info.Types[e.Fun].IsType()):
			return most(e.Args[0])
		case oneOf(f.calleeName(e), "runtime.NumCPU", "runtime.GOMAXPROCS"):
			return 256
		}
	case *ast.Ident, *ast.SelectorExpr:
		if value := f.soleValue(f.objectOf(e)); value != nil {
			return most(value)
		}
	}
	return bound
}

func mostOfType(t types.Type) int64 {
	if p, ok := t.Underlying().(*types.Pointer); ok {
		t = p.Elem()
	}
	switch t := t.Underlying().(type) {
	case *types.Array:
		return min(t.Len(), unbounded)
	case *types.Basic:
		if t.Kind() == types.Uint8 || t.Kind() == types.Int8 {
			return 256
		}
	}
	return unbounded
}

// soleValue returns the one value that the package ever gives a variable or an unexported field, or nil.
func (c *checker) soleValue(v types.Object) ast.Expr {
	if c.values == nil {
		c.findValues()
	}
	if v, ok := v.(*types.Var); !ok || v.Exported() || v.Kind() == types.ParamVar || v.Kind() == types.RecvVar || len(c.values[v]) != 1 {
		return nil
	}
	return c.values[v][0]
}

// findValues lists what is stored in each variable, with nil for what cannot be told.
func (c *checker) findValues() {
	c.values = map[types.Object][]ast.Expr{}
	store := func(target, value ast.Expr) {
		if v := c.objectOf(target); v != nil {
			c.values[v] = append(c.values[v], value)
		}
	}
	for cur := range c.root.Preorder() {
		switch n := cur.Node().(type) {
		case *ast.AssignStmt:
			for i, target := range n.Lhs {
				if index, ok := target.(*ast.IndexExpr); ok && isMap(c.info.TypeOf(index.X)) {
					store(index.X, nil)
				} else if len(n.Lhs) == len(n.Rhs) && (n.Tok == token.DEFINE || n.Tok == token.ASSIGN) {
					store(target, n.Rhs[i])
				} else {
					store(target, nil)
				}
			}
		case *ast.ValueSpec:
			for i := 0; i < len(n.Names) && len(n.Names) == len(n.Values); i++ {
				store(n.Names[i], n.Values[i])
			}
		case *ast.KeyValueExpr:
			store(n.Key, n.Value)
		case *ast.IncDecStmt:
			store(n.X, nil)
		case *ast.UnaryExpr:
			if n.Op == token.AND {
				store(n.X, nil)
			}
		}
	}
}

func isMap(t types.Type) bool {
	_, ok := t.Underlying().(*types.Map)
	return ok
}
