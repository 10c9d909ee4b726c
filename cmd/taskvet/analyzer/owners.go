package analyzer

import (
	"go/ast"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/ast/edge"
)

var (
	requests     = []string{"task/taskhttp.Request", "task/taskhttp.RequestOK"}
	constructors = slices.Concat(requests, []string{"task.New", "task.NewVoid", "task/remote.Definition.Task"})
	combinators  = []string{"task.Join", "task.All", "task.AllTry", "task.Race", "task.Any", "task.Quorum", "task.Hedge", "task/policy.Hedge", "task/stream.Completed", "task/stream.CompletedTry"}
	awaits       = []string{"task.Task.Await", "task.Task.AwaitTry"}
	starts       = []string{"task.Task.Start", "task.Task.Submit", "task.Task.TrySubmit"}
	owningCalls  = slices.Concat(awaits, starts, []string{"task.Task.Detach", "task/stream.Stream.All"})
)

// modified follows a task or stream through the modifiers that are called on it.
func (c *checker) modified(cur cursor) (end cursor, modifiers []*ast.CallExpr) {
	for {
		next, ok := receiverOf(cur)
		if !ok || !c.isModifier(next.Node().(*ast.CallExpr)) {
			return cur, modifiers
		}
		cur, modifiers = next, append(modifiers, next.Node().(*ast.CallExpr))
	}
}

// isModifier reports whether call is of a method of a task or stream that returns the same.
func (c *checker) isModifier(call *ast.CallExpr) bool {
	kind := lazyKind(c.info.TypeOf(call))
	return kind != "" && strings.HasPrefix(c.callee(call), kind+".")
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

// checkOwners reports a new task or stream that gets no owner, or two, or whose value is read too soon.
func (c *checker) checkOwners(made cursor, kind string) {
	end, _ := c.modified(made)
	v := c.declaredBy(end)
	first := slices.IndexFunc(c.uses[v], func(use cursor) bool { return !c.idle(use, v) })
	if _, several := c.info.TypeOf(end.Node().(ast.Expr)).(*types.Tuple); several && v == nil && !is[*ast.ExprStmt](end.Parent()) {
		return // it may be made only for its error
	}
	if dropped(end) || v != nil && first < 0 || c.isValueOf(end) {
		c.report(made.Node(), nil, "%s", map[string]string{
			taskType: "this task never runs: await it, start it or hand it on", streamType: "this stream never runs: range over its All",
		}[kind])
		return
	}
	for _, use := range c.uses[v][:max(first, 0)] {
		if c.isValueOf(use) && runsOnceAfter(use, made) && !slices.ContainsFunc(c.uses[v], isAssigned) {
			c.report(use.Node(), nil, "%s has no owner yet, so Value panics: await or join it first", v.Name())
		}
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
			c.report(use.Node(), nil, "%s gets a second owner, which panics: make a new one, or keep its result", v.Name())
		}
	}
}

func (c *checker) isValueOf(cur cursor) bool {
	call, isReceiver := receiverOf(cur)
	return isReceiver && c.calls(call.Node(), "task.Task.Value")
}

// runsOnceAfter reports whether no loop or function literal is around use, and not around made.
func runsOnceAfter(use, made cursor) bool {
	for around := range use.Enclosing((*ast.ForStmt)(nil), (*ast.RangeStmt)(nil), (*ast.FuncLit)(nil)) {
		return around.Contains(made)
	}
	return true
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
	for ; !isInBody(cur); cur = cur.Parent() {
		switch parent := cur.Parent().Node().(type) {
		case *ast.SelectorExpr, *ast.CallExpr, *ast.AssignStmt, *ast.ExprStmt, *ast.ReturnStmt, *ast.ValueSpec, *ast.GenDecl, *ast.DeclStmt:
		case *ast.RangeStmt:
			if parent.X != cur.Node() {
				return cur, false
			}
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

// isInBody reports whether cur is one of the statements of a block or of a case.
func isInBody(cur cursor) bool {
	kind, _ := cur.ParentEdge()
	return kind == edge.BlockStmt_List || kind == edge.CaseClause_Body || kind == edge.CommClause_Body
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
