package analyzer

import (
	"go/ast"
	"go/types"
	"slices"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/types/typeutil"
)

// opens reports whether the result of call goes on using a context that the call is given.
//
// A cursor of the user's own may have been filled in advance. So the code that makes it decides,
// and the cursor's methods decide only if that code cannot be seen.
func (c *checker) opens(call *ast.CallExpr) bool {
	made := firstResult(c.info.TypeOf(call))
	if staysOpen(made) {
		return true
	}
	if fn := typeutil.StaticCallee(c.info, call); fn != nil {
		return c.holds(fn, new(hidesOpen), c.returnsHidden)
	}
	return made != nil && types.IsInterface(made) && isCursor(made)
}

// isCursor reports whether t has to be closed, and gives one value after another with no context of its own.
func isCursor(t types.Type) bool {
	next, scan := method(t, "Next"), method(t, "Scan")
	return method(t, "Close") != nil && method(t, "SetDeadline") == nil &&
		(next != nil && !takesContext(next) || scan != nil && scan.Params().Len() == 0)
}

// returnsHidden reports whether fn returns an open result as an interface that does not show it. The result
// may be one that fn opens with its context, or one that it is given.
func (c *checker) returnsHidden(fn cursor) bool {
	signature, block := partsOf(fn)
	if signature.Results.NumFields() == 0 {
		return false
	}
	result := c.info.TypeOf(signature.Results.List[0].Type)
	if !types.IsInterface(result) || typeName(result) == "error" || staysOpen(result) {
		return false
	}
	if b, ok := c.asBody(fn); ok {
		return len(c.openResults(b)) > 0
	}
	for ret := range nodes[*ast.ReturnStmt](fn.Child(block), false) {
		if has(ret, c.storesOpenParameter) {
			return true
		}
	}
	return false
}

func (c *checker) storesOpenParameter(_ cursor, literal *ast.CompositeLit) bool {
	return slices.ContainsFunc(elementsOf(literal), func(e ast.Expr) bool {
		v, ok := c.object(e).(*types.Var)
		return ok && v.Kind() == types.ParamVar && staysOpen(v.Type()) && len(c.uses[v]) == 1
	})
}

// storesContext reports whether literal is a cursor that holds the body's context, in order to read with it later.
func (t *trail) storesContext(cur cursor, literal *ast.CompositeLit) bool {
	made := t.info.TypeOf(literal)
	return (staysOpen(made) || isCursor(made)) &&
		slices.ContainsFunc(elementsOf(literal), func(e ast.Expr) bool { return t.isContext(e) && t.carries(cursorOf(cur, e)) })
}

func elementsOf(literal *ast.CompositeLit) (values []ast.Expr) {
	for _, e := range literal.Elts {
		if field, keyed := e.(*ast.KeyValueExpr); keyed {
			e = field.Value
		}
		values = append(values, e)
	}
	return values
}

// fieldValuesOf returns what is assigned to the fields of v, if v is a cursor.
func (c *checker) fieldValuesOf(v types.Object) (values []cursor) {
	if !staysOpen(v.Type()) && !isCursor(v.Type()) {
		return nil
	}
	for _, use := range c.uses[v] {
		if field := use.Parent(); is[*ast.SelectorExpr](field) && isAssigned(field) {
			values = append(values, assignedValue(field, field.Parent().Node().(*ast.AssignStmt).Rhs))
		}
	}
	return values
}

// implementationKeeps reports whether call is of an interface's method, and a method that
// could be behind it may call task.Keep. That is the natural place, since Close has to release it.
func (c *checker) implementationKeeps(call *ast.CallExpr) bool {
	abstract, ok := typeutil.Callee(c.info, call).(*types.Func)
	if !ok || typeutil.StaticCallee(c.info, call) != nil {
		return false
	}
	keeps := func(obj types.Object) bool {
		fn, ok := obj.(*types.Func)
		return ok && fn.Name() == abstract.Name() && fn.Signature().Recv() != nil && c.holds(fn, new(mayKeep), c.keeps)
	}
	for obj := range c.defs {
		if keeps(obj) {
			return true
		}
	}
	return slices.ContainsFunc(c.pass.AllObjectFacts(), func(f analysis.ObjectFact) bool { return keeps(f.Object) })
}
