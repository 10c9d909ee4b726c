package main

import (
	"go/ast"
	"go/types"
	"slices"

	"golang.org/x/tools/go/types/typeutil"
)

var (
	constructors = []string{"task.New", "task.NewVoid", "task/taskhttp.Request", "task/taskhttp.RequestOK"}
	combinators  = []string{"task.Join", "task.All", "task.AllTry", "task.Race", "task.Any", "task.Quorum", "task.Hedge", "task/stream.Completed", "task/stream.CompletedTry"}
	awaits       = []string{"task.Task.Await", "task.Task.AwaitTry"}
	owningCalls  = slices.Concat(awaits, []string{"task.Task.Start", "task.Task.Detach"})
)

// makesTask reports whether call returns a task that has no owner: it is a constructor,
// or a function of this package that ends in one and returns nowhere else.
func (c *checker) makesTask(call *ast.CallExpr) bool {
	fn := typeutil.StaticCallee(c.info, call)
	decl, found := c.declaration(fn)
	if !found || c.calls(call, constructors...) {
		return c.calls(call, constructors...)
	}
	returns := 0
	for range nodes[*ast.ReturnStmt](decl, false) {
		returns++
	}
	for cur, inner := range nodes[*ast.CallExpr](decl, false) {
		if c.calls(inner, constructors...) && returns == 1 && fn.Signature().Results().Len() == 1 {
			if end, _ := c.modified(cur); is[*ast.ReturnStmt](end.Parent()) {
				return true
			}
		}
	}
	return false
}

// modified follows a task through the modifiers that are called on it.
func (c *checker) modified(cur cursor) (end cursor, modifiers []*ast.CallExpr) {
	for {
		next, ok := receiverOf(cur)
		if !ok || !c.calls(next.Node(), "task.Task.Timeout", "task.Task.CancelOn", "task.Task.On", "task.Task.Retry",
			"task.Task.OrElse", "task.Task.Finally", "task.Task.OnDiscard", "task.Task.Abandon") {
			return cur, modifiers
		}
		cur, modifiers = next, append(modifiers, next.Node().(*ast.CallExpr))
	}
}

// ownerOf returns the call that takes ownership of the expression cur, or nil.
func (c *checker) ownerOf(cur cursor) *ast.CallExpr {
	if call, ok := receiverOf(cur); ok && c.calls(call.Node(), owningCalls...) {
		return call.Node().(*ast.CallExpr)
	}
	if c.calls(cur.Parent().Node(), combinators...) {
		return cur.Parent().Node().(*ast.CallExpr)
	}
	return nil
}

// checkOwners reports a new task that gets no owner, or two.
func (c *checker) checkOwners(made cursor) {
	const forgotten = "this task never runs: await it, start it or hand it on"
	end, _ := c.modified(made)
	v := c.declaredBy(end)
	if dropped(end) || v != nil && !slices.ContainsFunc(c.uses[v], func(use cursor) bool { return !c.idle(use, v) }) {
		c.report(made.Node(), nil, forgotten)
		return
	}
	var owned []cursor
	for _, use := range c.uses[v] {
		if _, taken := use.Parent().Node().(*ast.UnaryExpr); taken || isAssigned(use) {
			return // v may be another task by the second use
		}
		if end, _ := c.modified(use); c.ownerOf(end) != nil {
			owned = append(owned, use)
		}
	}
	for i, use := range owned {
		if repeats(use, v) || slices.ContainsFunc(owned[:i], func(first cursor) bool { return alwaysBefore(first, use) }) {
			c.report(use.Node(), nil, "%s gets a second owner, which panics: make a new task, or read its Result", v.Name())
		}
	}
}

// idle reports whether a use of v does no more than modify it or look at it.
func (c *checker) idle(use cursor, v types.Object) bool {
	end, _ := c.modified(use)
	call, isReceiver := receiverOf(end)
	return dropped(end) || isAssigned(use) || c.object(assignedTo(end)) == v ||
		isReceiver && c.calls(call.Node(), "task.Task.Value", "task.Task.Result")
}

func isAssigned(use cursor) bool {
	assign, ok := use.Parent().Node().(*ast.AssignStmt)
	return ok && slices.Contains(assign.Lhs, use.Node().(ast.Expr))
}

// statementOf returns the statement of a block that cannot run without evaluating cur.
func statementOf(cur cursor) (cursor, bool) {
	for ; !is[*ast.BlockStmt](cur.Parent()); cur = cur.Parent() {
		switch parent := cur.Parent().Node().(type) {
		case *ast.SelectorExpr, *ast.CallExpr, *ast.AssignStmt, *ast.ExprStmt, *ast.ReturnStmt:
		case *ast.IfStmt:
			if parent.Init != cur.Node() {
				return cur, false
			}
		default:
			return cur, false
		}
	}
	return cur, true
}

func alwaysBefore(first, second cursor) bool {
	statement, ok := statementOf(first)
	return ok && statement.Parent().Contains(second) && enclosingFunc(first) == enclosingFunc(second)
}

// repeats reports whether use is on every round of a loop that can go round, with v outside it.
func repeats(use cursor, v types.Object) bool {
	statement, ok := statementOf(use)
	if !ok {
		return false
	}
	block := statement.Parent()
	last, _ := block.LastChild()
	loop := block.Parent()
	return (is[*ast.ForStmt](loop) || is[*ast.RangeStmt](loop)) && v.Pos() < loop.Node().Pos() &&
		!is[*ast.ReturnStmt](last) && !is[*ast.BranchStmt](last)
}
