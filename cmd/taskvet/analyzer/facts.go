package analyzer

import (
	"go/ast"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/types/typeutil"
)

// The facts say of a function what its callers in other packages cannot see.
type (
	makesNew  struct{} // it returns a task or stream that nothing else has
	mayKeep   struct{} // it may call task.Keep
	mustClose struct{} // it returns an open response from taskhttp, or a task that will
	hidesOpen struct{} // it returns an interface, behind which is an open result that uses its context
)

func (*makesNew) AFact()          {}
func (*mayKeep) AFact()           {}
func (*mustClose) AFact()         {}
func (*hidesOpen) AFact()         {}
func (*makesNew) String() string  { return "makes a new one" }
func (*mayKeep) String() string   { return "may keep" }
func (*mustClose) String() string { return "returns a response" }
func (*hidesOpen) String() string { return "hides an open result" }

type question struct {
	about *types.Func
	fact  string
}

func (c *checker) exportFacts() {
	for obj := range c.defs {
		fn, ok := obj.(*types.Func)
		if _, declared := c.declaration(obj); !ok || !declared || !fn.Exported() {
			continue
		}
		if c.holds(fn, new(makesNew), c.returnsNew) {
			c.pass.ExportObjectFact(fn, new(makesNew))
		}
		if c.holds(fn, new(mayKeep), c.keeps) {
			c.pass.ExportObjectFact(fn, new(mayKeep))
		}
		if c.holds(fn, new(mustClose), c.returnsResponse) {
			c.pass.ExportObjectFact(fn, new(mustClose))
		}
		if c.holds(fn, new(hidesOpen), c.returnsHidden) {
			c.pass.ExportObjectFact(fn, new(hidesOpen))
		}
	}
}

// holds reports whether fact is true of fn. If fn is in this package, it asks test of the declaration.
func (c *checker) holds(fn *types.Func, fact interface {
	analysis.Fact
	String() string
}, test func(decl cursor) bool) bool {
	decl, ok := c.declaration(fn.Origin())
	if !ok {
		return c.pass.ImportObjectFact(fn.Origin(), fact)
	}
	q := question{fn.Origin(), fact.String()}
	if _, asked := c.known[q]; !asked {
		c.known[q] = false // for a recursive call
		c.known[q] = test(decl)
	}
	return c.known[q]
}

const taskType, streamType = "task.Task", "task/stream.Stream"

// lazyKind returns taskType or streamType if t, or the first of several results, is one.
func lazyKind(t types.Type) string {
	if results, ok := t.(*types.Tuple); ok && results.Len() > 0 {
		t = results.At(0).Type()
	}
	if name := typeName(t); name == taskType || name == streamType {
		return name
	}
	return ""
}

// isNew reports whether call returns a task or stream that nothing else has. One from an interface's
// method or a function value is taken to be.
func (c *checker) isNew(call *ast.CallExpr) bool {
	name := c.callee(call)
	if kind := c.info.Types[call.Fun]; lazyKind(c.info.TypeOf(call)) == "" || c.isModifier(call) || kind.IsType() || kind.IsBuiltin() {
		return false
	}
	if fn := typeutil.StaticCallee(c.info, call); fn != nil {
		return c.calls(call, constructors...) || strings.HasPrefix(name, "task/stream.") && ast.IsExported(fn.Name()) ||
			c.holds(fn, new(makesNew), c.returnsNew)
	}
	if fn, ok := c.function(cursorOf(c.root, call.Fun)); ok {
		return c.returnsNew(fn)
	}
	return !slices.ContainsFunc(call.Args, func(arg ast.Expr) bool { // which may be, or be about to be, its owner
		t := c.info.TypeOf(arg)
		return lazyKind(t) != "" || typeName(t) == "task.Scope"
	})
}

// returnsNew reports whether all that fn returns, other than nil, is new.
func (c *checker) returnsNew(fn cursor) (some bool) {
	_, block := partsOf(fn)
	for cur, ret := range nodes[*ast.ReturnStmt](fn.Child(block), false) {
		switch {
		case len(ret.Results) > 0 && c.info.Types[ret.Results[0]].IsNil():
		case len(ret.Results) > 0 && c.isNewValue(cur.Child(ret.Results[0])):
			some = true
		default:
			return false
		}
	}
	return some
}

func (c *checker) isNewValue(cur cursor) bool {
	if call, ok := cur.Node().(*ast.CallExpr); ok {
		if selector, ok := call.Fun.(*ast.SelectorExpr); ok && c.isModifier(call) {
			return c.isNewValue(cur.Child(selector).Child(selector.X))
		}
		return !c.callsFunctionValue(call) && c.isNew(call)
	}
	v, ok := c.object(cur.Node()).(*types.Var)
	if !ok || v.Kind() != types.LocalVar {
		return false
	}
	values := slices.DeleteFunc(slices.Collect(c.valuesOf(v)), func(value cursor) bool { return c.mentions(value, v) })
	return len(values) == 1 && is[*ast.CallExpr](values[0]) && c.isNewValue(values[0]) && !slices.ContainsFunc(c.uses[v], func(use cursor) bool {
		end, _ := c.modified(use)
		return !c.idle(use, v) && !is[*ast.ReturnStmt](end.Parent())
	})
}

// callsFunctionValue reports whether call is of something other than a function or method.
func (c *checker) callsFunctionValue(call *ast.CallExpr) bool {
	_, isFunc := typeutil.Callee(c.info, call).(*types.Func)
	kind := c.info.Types[call.Fun]
	return !isFunc && !kind.IsType() && !kind.IsBuiltin()
}

// keeps reports whether anything from root down may call task.Keep, as a task that it awaits may.
func (c *checker) keeps(root cursor) bool {
	return has(root, func(_ cursor, call *ast.CallExpr) bool {
		fn := typeutil.StaticCallee(c.info, call)
		if fn == nil || fn.Pkg() == nil {
			return false
		}
		if name := c.callee(call); strings.HasPrefix(name, "task.") || strings.HasPrefix(name, "task/") {
			return name == "task.Keep" || name == "task.Scoped" || c.calls(call, slices.Concat(awaits, combinators, maps)...)
		}
		return !strings.HasPrefix(c.callee(call), "safepoint.") && c.holds(fn, new(mayKeep), c.keeps)
	})
}
