package analyzer

import (
	"go/ast"
	"go/types"
	"slices"
)

// checkKeep reports a body whose result will be cut off when its context ends.
func (c *checker) checkKeep(b body) {
	derived := c.ownedBy(b, slices.Concat(combinators, maps, starts)...) ||
		slices.ContainsFunc(b.modifiers, func(m *ast.CallExpr) bool { return c.calls(m, "task.Task.Timeout", "task.Task.CancelOn") })
	if !derived || b.signature.Results.NumFields() < 2 {
		return
	}
	for _, open := range c.openResults(b) {
		name := types.TypeString(firstResult(c.info.TypeOf(open)), (*types.Package).Name)
		c.report(open, nil, "the %s that this body returns is cut off when its context ends: call task.Keep", name)
	}
}

// openResults returns the expressions that use b's context to make an open value, which b returns without Keep.
func (c *checker) openResults(b body) (opens []ast.Expr) {
	if b.ctx == nil || c.keeps(b.block) || c.mentionsHead(b) || slices.ContainsFunc(c.uses[b.ctx], c.escapes) {
		return nil
	}
	for cur, ret := range nodes[*ast.ReturnStmt](b.block, false) {
		var open ast.Expr
		t := &trail{checker: c, body: b, seen: map[types.Object]bool{}}
		if len(ret.Results) > 0 {
			open = t.opened(cur.Child(ret.Results[0]))
		} else {
			open = t.openedIn(c.object(b.signature.Results.List[0].Names[0]))
		}
		if open != nil {
			opens = append(opens, open)
		}
	}
	return opens
}

func firstResult(t types.Type) types.Type {
	if results, ok := t.(*types.Tuple); ok && results.Len() > 0 {
		return results.At(0).Type()
	}
	return t
}

// escapes reports whether a context is given to a function value that makes no open result,
// and so may be there to call Keep.
func (c *checker) escapes(use cursor) bool {
	call, ok := use.Parent().Node().(*ast.CallExpr)
	return ok && c.callsFunctionValue(call) && !c.opens(call)
}

// A trail follows a body's result back to its context.
type trail struct {
	*checker
	body body
	seen map[types.Object]bool
}

// opened returns the expression that used the body's context to make the open value at cur, or one in it.
func (t *trail) opened(cur cursor) ast.Expr {
	switch e := cur.Node().(type) {
	case *ast.Ident:
		return t.openedIn(t.object(e))
	case *ast.UnaryExpr:
		return t.opened(cur.Child(e.X))
	case *ast.TypeAssertExpr:
		return t.opened(cur.Child(e.X))
	case *ast.KeyValueExpr:
		return t.opened(cur.Child(e.Value))
	case *ast.SelectorExpr:
		if staysOpen(t.info.TypeOf(e)) {
			return t.opened(cur.Child(e.X))
		}
	case *ast.CompositeLit:
		for _, element := range e.Elts {
			if open := t.opened(cur.Child(element)); open != nil {
				return open
			}
		}
		if t.storesContext(cur, e) {
			return e
		}
	case *ast.CallExpr:
		if t.info.Types[e.Fun].IsType() {
			return t.opened(cur.Child(e.Args[0]))
		}
		if t.opens(e) && t.carries(cur) && !t.implementationKeeps(e) {
			return e
		}
	}
	return nil
}

func (t *trail) openedIn(v types.Object) ast.Expr {
	if v == nil || t.seen[v] || slices.ContainsFunc(t.uses[v], t.consumes) {
		return nil
	}
	t.seen[v] = true
	for _, value := range slices.AppendSeq(t.fieldValuesOf(v), t.valuesOf(v)) {
		if open := t.opened(value); open != nil {
			return open
		}
	}
	return nil
}

// consumes reports whether a use of a value closes it or touches its Body, on every way through the body.
func (t *trail) consumes(use cursor) bool {
	selector, ok := use.Parent().Node().(*ast.SelectorExpr)
	if !ok || selector.Sel.Name != "Body" && selector.Sel.Name != "Close" {
		return false
	}
	if isDeferred(use) {
		return true
	}
	statement, ok := statementOf(use)
	return ok && statement.Parent() == t.body.block && !is[*ast.ReturnStmt](statement)
}

// carries reports whether the expression at cur has the cancellation of the body's context.
func (t *trail) carries(cur cursor) bool {
	switch e := cur.Node().(type) {
	case *ast.Ident:
		v := t.object(e)
		if v == nil || t.seen[v] {
			return v == t.body.ctx
		}
		t.seen[v] = true
		values := slices.Collect(t.valuesOf(v))
		cut := slices.ContainsFunc(values, func(value cursor) bool { return t.calls(value.Node(), "context.WithoutCancel", "context.Background") })
		carried := !cut && (v == t.body.ctx || slices.ContainsFunc(values, t.carries))
		delete(t.seen, v)
		return carried
	case *ast.CallExpr:
		made := firstResult(t.info.TypeOf(e))
		if t.calls(e, "context.WithoutCancel", "safepoint.Shield") ||
			typeName(made) != "context.Context" && method(made, "Context") == nil && !t.opens(e) {
			return false
		}
		return slices.ContainsFunc(e.Args, func(arg ast.Expr) bool { return t.carries(cur.Child(arg)) })
	}
	return false
}

// staysOpen reports whether t has the shape of a result that is read later, under the context that it
// was made with: it reads with no context of its own. A connection or a file has deadlines instead.
func staysOpen(t types.Type) bool {
	if t == nil || method(t, "SetDeadline") != nil {
		return false
	}
	if field, _, _ := types.LookupFieldOrMethod(t, true, nil, "Body"); field != nil && method(field.Type(), "Read") != nil {
		return method(field.Type(), "Close") != nil && method(t, "Context") == nil // and so is no request
	}
	fallible := func(name string) bool {
		m := method(t, name)
		return m != nil && returnsError(m) && !takesContext(m)
	}
	next, scan := method(t, "Next"), method(t, "Scan")
	return fallible("Recv") || fallible("RecvMsg") || fallible("Commit") || fallible("Read") && method(t, "Close") != nil ||
		fallible("Scan") && scan.Variadic() || next != nil && next.Params().Len() == 0 && (fallible("Next") || fallible("Err"))
}

func returnsError(fn *types.Signature) bool {
	return fn.Results().Len() > 0 && typeName(fn.Results().At(fn.Results().Len()-1).Type()) == "error"
}

func takesContext(fn *types.Signature) bool {
	return fn.Params().Len() > 0 && typeName(fn.Params().At(0).Type()) == "context.Context"
}

func method(t types.Type, name string) *types.Signature {
	if t == nil {
		return nil
	}
	if _, several := t.(*types.Tuple); several {
		return nil
	}
	found, _, _ := types.LookupFieldOrMethod(t, true, nil, name)
	if fn, ok := found.(*types.Func); ok {
		return fn.Signature()
	}
	return nil
}

// mentionsHead reports whether b may make a HEAD request, which has no body to lose.
func (c *checker) mentionsHead(b body) bool {
	return has(b.block, func(_ cursor, e ast.Expr) bool {
		value := c.info.Types[e].Value
		return value != nil && value.String() == `"HEAD"`
	})
}
