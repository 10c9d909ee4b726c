package analyzer

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strings"
)

var (
	handOffs = []string{"task.Scope.Submit", "task.Scope.TrySubmit", "task.Task.Submit", "task.Task.TrySubmit", "task.Task.Detach"}

	// derivations are the calls whose result ends when their first argument does. A user's own may cut that tie.
	derivations = []string{
		"context.WithValue", "context.WithCancel", "context.WithCancelCause", "context.WithTimeout", "context.WithTimeoutCause",
		"context.WithDeadline", "context.WithDeadlineCause", "go.opentelemetry.io/otel/trace.Tracer.Start",
		"net/http.NewRequestWithContext", "net/http.Request.WithContext", "net/http.Request.Clone",
	}

	// indifferent are the beginnings of the names of calls that work as well with a context that has ended.
	indifferent = []string{
		"context.Context.Value", "context.Context.Deadline", "log/slog.", "go.opentelemetry.io/",
		"task.Task.Detach", "task.Task.TrySubmit", "task.Scope.TrySubmit",
	}
)

// checkRequestContext reports a body that outlives an HTTP handler, and depends on the context of its request.
func (c *checker) checkRequestContext(b body) {
	if !c.ownedBy(b, handOffs...) {
		return
	}
	for cur, call := range nodes[*ast.CallExpr](b.block, true) {
		for _, e := range c.cancelledBy(call) {
			r := c.requestBehind(cursorOf(cur, e), map[types.Object]bool{})
			if r != nil && !b.fn.Contains(c.defs[r]) && c.outlives(b.owner, r) {
				c.report(e, nil, "this body uses %s.Context(), which is cancelled when the handler returns: use the body's own context", r.Name())
				return
			}
		}
	}
}

// checkOutgoing is checkRequestContext for a task of taskhttp, which its request's context cancels.
func (c *checker) checkOutgoing(cur cursor, call *ast.CallExpr) {
	if !c.calls(call, requests...) {
		return
	}
	_, owner := c.follow(cur, 0)
	if owner == nil || !c.calls(owner, handOffs...) {
		return
	}
	for _, e := range c.cancelledBy(call) {
		if r := c.requestBehind(cur.Child(e), map[types.Object]bool{}); r != nil && c.outlives(owner, r) {
			c.report(e, nil, "this request has %s.Context(), which is cancelled when the handler returns: make it with http.NewRequest", r.Name())
		}
	}
}

// cancelledBy returns the contexts and outgoing requests whose cancellation makes call fail.
func (c *checker) cancelledBy(call *ast.CallExpr) []ast.Expr {
	if c.calls(call, "net/http.Client.Do") || c.calls(call, requests...) {
		request := call.Args[len(call.Args)-1]
		if v, ok := c.object(request).(*types.Var); ok && v.Kind() == types.ParamVar {
			return nil // it is an outgoing one, and its context is the caller's choice
		}
		return []ast.Expr{request}
	}
	if c.callsPrefix(call, indifferent...) || c.readsValue(call) || c.isLoggerCall(call) || typeName(firstResult(c.info.TypeOf(call))) == "context.Context" {
		return nil
	}
	operands := slices.Clone(call.Args)
	if selector, ok := call.Fun.(*ast.SelectorExpr); ok {
		operands = append(operands, selector.X)
	}
	return slices.DeleteFunc(operands, func(e ast.Expr) bool { return !c.isContext(e) })
}

// isLoggerCall reports whether call looks like that of a logger, which only reads values from its context.
func (c *checker) isLoggerCall(call *ast.CallExpr) bool {
	name := c.shortName(call)
	return slices.ContainsFunc([]string{"Debug", "Info", "Warn", "Error", "Log"}, func(level string) bool { return strings.HasPrefix(name, level) }) &&
		c.info.Types[call].IsVoid()
}

// readsValue reports whether call looks like a look-up in its context: by its name, as in userFrom(ctx),
// or because it takes nothing else and cannot fail.
func (c *checker) readsValue(call *ast.CallExpr) bool {
	fn, ok := c.info.TypeOf(call.Fun).(*types.Signature)
	if !ok || !takesContext(fn) || fn.Results().Len() == 0 || fn.Results().Len() == 1 && returnsError(fn) {
		return false
	}
	name := c.shortName(call)
	return strings.Contains(name, "FromContext") || len(call.Args) == 1 && (strings.Contains(name, "From") || !returnsError(fn))
}

// requestBehind returns the parameter whose request's context is sure to cancel the context or request at cur, or nil.
func (c *checker) requestBehind(cur cursor, seen map[types.Object]bool) types.Object {
	switch e := cur.Node().(type) {
	case *ast.CallExpr:
		if selector, ok := e.Fun.(*ast.SelectorExpr); ok && c.calls(e, "net/http.Request.Context") {
			return c.requestBehind(cursorOf(cur, selector.X), seen)
		}
		if c.calls(e, derivations...) {
			return c.requestBehind(cur.Child(e.Args[0]), seen)
		}
	case *ast.Ident:
		v, ok := c.object(e).(*types.Var)
		if !ok || v.Kind() == types.PackageVar {
			return nil
		}
		if seen[v] {
			return v
		}
		seen[v] = true
		defer delete(seen, v)
		var r types.Object
		if v.Kind() == types.ParamVar && typeName(v.Type()) == "net/http.Request" {
			r = v
		}
		for value := range c.valuesOf(v) {
			behind := c.requestBehind(value, seen)
			if behind == nil {
				return nil
			}
			if behind != v { // which it is in ctx = context.WithValue(ctx, k, x)
				r = behind
			}
		}
		return r
	}
	return nil
}

// outlives reports whether nothing in sight makes the handler of r wait for the work that handOff starts.
func (c *checker) outlives(handOff *ast.CallExpr, r types.Object) bool {
	cur := cursorOf(c.root, handOff)
	handler := enclosingFunc(c.defs[r])
	if !handler.Contains(cur) {
		handler = enclosingFunc(cur) // r belongs to a function that returns the task
	}
	_, block := partsOf(handler)
	if block == nil {
		return false
	}
	scope := handOff.Fun
	if c.callsPrefix(handOff, "task.Task.") {
		if _, stored := assignedTo(cur).(*ast.IndexExpr); !dropped(cur) && !stored {
			return false // whoever gets the future may await it
		}
		scope = handOff.Args[len(handOff.Args)-1]
	}
	isLocal := func(_ cursor, id *ast.Ident) bool {
		def, ok := c.defs[c.object(id)]
		return ok && encloses(block, def.Node())
	}
	if !c.calls(handOff, "task.Task.Detach") && has(cursorOf(cur, scope), isLocal) {
		return false // the scope may be the handler's own
	}
	return !c.waitsAfter(handler, cur) && !slices.ContainsFunc(c.callsOf(handler), func(call cursor) bool {
		caller := enclosingFunc(call)
		return c.calls(caller.Parent().Node(), "task.Scoped") || c.waitsAfter(caller, call)
	})
}

// waitsAfter reports whether fn waits for something once it has passed cur.
func (c *checker) waitsAfter(fn, cur cursor) bool {
	isHandOff := c.calls(cur.Node(), handOffs...)
	return has(fn, func(at cursor, n ast.Node) bool {
		if isHandOff && cur.Contains(at) {
			return false // a wait inside the background work does not hold up fn
		}
		if loop, ok := n.(*ast.ForStmt); ok && loop.Post == nil && loop.End() > cur.Node().Pos() {
			return true // it may serve a stream or a WebSocket for as long as the request lasts
		}
		if n.Pos() < cur.Node().End() && !isDeferred(at) {
			return false
		}
		switch n := n.(type) {
		case *ast.UnaryExpr:
			return n.Op == token.ARROW
		case *ast.RangeStmt:
			return c.blocksOnChannel(at)
		}
		return c.shortName(n) == "Wait" ||
			c.callsPrefix(n, "task.Recv", "task.Future.Await", "promise.Promise.Await", "task/tasksync.Queue.Get", "task/stream.", "io.Copy")
	})
}
