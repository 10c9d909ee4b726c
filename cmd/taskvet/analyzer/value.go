package analyzer

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"
)

// checkValue reports a call of a task's Value that is reached whether or not the task has failed.
func (c *checker) checkValue(cur cursor, call *ast.CallExpr) {
	selector, ok := call.Fun.(*ast.SelectorExpr)
	if !ok || !c.calls(call, "task.Task.Value") {
		return
	}
	v := c.holderOf(selector.X)
	if v == nil || c.hasFallback(v) {
		return
	}
	for _, use := range c.uses[v] {
		wait, ok := c.waitFor(use)
		if ok && wait.Node().End() < call.Pos() && alwaysBefore(wait, cur) && !c.mayBeChecked(wait, cur, v) {
			c.report(call, nil, "Value panics if the task has failed, and the error of %s does not stop this call: return that error first, or use Result",
				c.shortName(wait.Node()))
		}
	}
}

// holderOf returns the variable that e names, or the slice that e is an element of.
func (c *checker) holderOf(e ast.Expr) types.Object {
	if element, ok := e.(*ast.IndexExpr); ok {
		return c.object(element.X)
	}
	if def, ok := c.defs[c.object(e)]; ok {
		if loop, ok := def.Parent().Node().(*ast.RangeStmt); ok && !slices.ContainsFunc(c.uses[c.object(e)], isAssigned) {
			return c.object(loop.X)
		}
	}
	return c.object(e)
}

// hasFallback reports whether v is in a statement with OrElse, which may leave no error to check.
func (c *checker) hasFallback(v types.Object) bool {
	def, ok := c.defs[v]
	return ok && slices.ContainsFunc(append([]cursor{def}, c.uses[v]...), func(name cursor) bool {
		for !is[ast.Stmt](name) && !is[ast.Spec](name) && !is[*ast.Field](name) {
			name = name.Parent()
		}
		return c.callsWithin(name, "task.Task.OrElse")
	})
}

// waitFor returns the call whose error tells whether the task has failed, if use gives the task an owner.
func (c *checker) waitFor(use cursor) (cursor, bool) {
	end, _ := c.modified(use)
	owner := c.ownerOf(end)
	if owner == nil {
		return use, false
	}
	wait := cursorOf(c.root, owner)
	if c.calls(owner, waits...) && !c.calls(owner, starts...) {
		return wait, true
	}
	if futures := c.uses[c.declaredBy(wait)]; len(futures) == 1 {
		await, ok := receiverOf(futures[0])
		return await, ok && c.calls(await.Node(), "task.Future.Await", "task.Future.AwaitTry")
	}
	scoped := enclosingFunc(wait).Parent()
	return scoped, dropped(wait) && c.calls(scoped.Node(), "task.Scoped")
}

// mayBeChecked reports whether anything between wait and value may learn how the task in v has ended.
func (c *checker) mayBeChecked(wait, value cursor, v types.Object) bool {
	var results []types.Object
	if assign, ok := wait.Parent().Node().(*ast.AssignStmt); ok {
		for _, target := range assign.Lhs {
			if _, isName := target.(*ast.Ident); !isName {
				return true
			}
			results = append(results, c.object(target))
		}
	} else if !dropped(wait) {
		return true
	}
	fn := enclosingFunc(wait)
	return has(fn, func(use cursor, id *ast.Ident) bool {
		obj := c.info.Uses[id]
		if obj == nil || id.Pos() > value.Node().Pos() {
			return false
		}
		isResult := slices.Contains(results, obj)
		if id.Pos() < wait.Node().End() {
			return isResult && !isAssigned(use) && enclosingFunc(use) != fn // a closure may check it later
		}
		return isResult && !c.onlyLogged(use) || obj == v && isAssigned(use) || c.mayInspect(use) || c.setInClosure(obj, fn)
	})
}

// mayInspect reports whether use asks a task for its Result, or gives tasks to a function that may.
// Any task will do, because those of one group succeed or fail together.
func (c *checker) mayInspect(use cursor) bool {
	if is[*ast.IndexExpr](use.Parent()) {
		use = use.Parent()
	}
	if call, ok := receiverOf(use); ok {
		return c.calls(call.Node(), "task.Task.Result", "task.Future.Result")
	}
	t := c.info.TypeOf(use.Node().(ast.Expr))
	if slice, ok := t.(*types.Slice); ok {
		t = slice.Elem()
	}
	return typeName(t) == taskType && is[*ast.CallExpr](use.Parent()) && !c.calls(use.Parent().Node(), "len")
}

// setInClosure reports whether a function other than fn assigns to v, as a body does to say how it has ended.
func (c *checker) setInClosure(v types.Object, fn cursor) bool {
	return slices.ContainsFunc(c.uses[v], func(use cursor) bool { return isAssigned(use) && enclosingFunc(use) != fn })
}

// onlyLogged reports whether a use of an error prints it, or tests it only in order to print something.
func (c *checker) onlyLogged(use cursor) bool {
	if typeName(c.info.TypeOf(use.Node().(ast.Expr))) != "error" {
		return false
	}
	if test, ok := use.Parent().Node().(*ast.BinaryExpr); ok && test.Op == token.NEQ {
		branch, ok := use.Parent().Parent().Node().(*ast.IfStmt)
		return ok && branch.Else == nil && !slices.ContainsFunc(branch.Body.List, func(s ast.Stmt) bool { return !c.logs(s) })
	}
	statement, ok := statementOf(use)
	return ok && c.logs(statement.Node())
}

// logs reports whether statement does no more than print, log or send an error page.
func (c *checker) logs(statement ast.Node) bool {
	s, ok := statement.(*ast.ExprStmt)
	return ok && c.callsPrefix(s.X, "log.", "log/slog.", "fmt.Print", "fmt.Fprint", "net/http.Error") && c.mayReturn(s.X.(*ast.CallExpr))
}
