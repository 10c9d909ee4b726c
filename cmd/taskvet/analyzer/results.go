package analyzer

import (
	"go/ast"
	"slices"

	"golang.org/x/tools/go/analysis"
)

// fallible are the calls whose error is all that tells of work which failed, or never ran.
var fallible = []string{
	"task.Scope.Submit", "task.Scope.TrySubmit", "task.Task.Submit", "task.Task.TrySubmit", "task.Scoped",
	"task.Join", "task.All", "task.Race", "task.Any", "task.Quorum", "task.Hedge", "task.Map", "task.MapTry", "task/policy.Hedge",
	"task/stream.ForEach", "task/stream.Collect", "task/stream.Tee",
}

// checkResult reports a call that is of no use without its result.
func (c *checker) checkResult(cur cursor, call *ast.CallExpr) {
	isStatement := is[*ast.ExprStmt](cur.Parent()) || is[*ast.GoStmt](cur.Parent()) || is[*ast.DeferStmt](cur.Parent())
	switch name := c.callee(call); {
	case isStatement && (name == "safepoint.Check" || name == "safepoint.Yield"):
		c.report(call, c.returnTheError(cur), "the error of %s is ignored, so a cancelled task goes on", name)
	case isStatement && slices.Contains(fallible, name):
		c.report(call, c.returnTheError(cur), "the error of %s is ignored, so work may fail or never run unnoticed", c.shortName(call))
	case name == "task/stream.Stream.All":
		c.checkLoop(cur)
	case name == "task.Keep" && (dropped(cur) || isStatement):
		c.report(call, nil, "the result of task.Keep is ignored, so it is never released")
	case name == "task.NewScope":
		c.checkWaited(cur)
	}
}

// checkLoop is for a call of a stream's All.
func (c *checker) checkLoop(all cursor) {
	if dropped(all) {
		c.report(all.Node(), nil, "this stream never runs: range over its All")
	}
	for _, seq := range append([]cursor{all}, c.uses[c.declaredBy(all)]...) {
		loop, ok := seq.Parent().Node().(*ast.RangeStmt)
		if !ok || loop.X != seq.Node() {
			continue
		}
		if loop.Value == nil || isBlank(loop.Value) {
			c.report(loop.X, nil, "this loop drops the stream's error, and takes a zero value for it: range with v, err")
		}
	}
}

// checkRetryPolicy reports a literal that lacks MaxAttempts, and is used as it is.
func (c *checker) checkRetryPolicy(cur cursor, literal *ast.CompositeLit) {
	sets := func(e ast.Expr) bool {
		field, keyed := e.(*ast.KeyValueExpr)
		return !keyed || field.Key.(*ast.Ident).Name == "MaxAttempts"
	}
	if typeName(c.info.TypeOf(literal)) != "task.RetryPolicy" || slices.ContainsFunc(literal.Elts, sets) {
		return
	}
	isUsed := func(cur cursor) bool {
		field, _ := cur.Parent().Node().(*ast.KeyValueExpr)
		return c.calls(cur.Parent().Node(), "task.Task.Retry") ||
			field != nil && len(literal.Elts) > 0 && typeName(c.info.TypeOf(cur.Parent().Parent().Node().(ast.Expr))) == "task/service.Part"
	}
	v := c.object(assignedTo(cur))
	_, isOurs := c.defs[v]
	uses := c.uses[v]
	if isUsed(cur) || isOurs && !v.Exported() && len(uses) > 0 && !slices.ContainsFunc(uses, func(use cursor) bool { return !isUsed(use) }) {
		c.report(literal, nil, "this RetryPolicy has no MaxAttempts, and so panics when it is used")
	}
}

// returnTheError fixes a call that is a statement, in a function that returns only an error.
func (c *checker) returnTheError(call cursor) []analysis.SuggestedFix {
	signature, _ := partsOf(enclosingFunc(call))
	if !is[*ast.ExprStmt](call.Parent()) || !is[*ast.BlockStmt](call.Parent().Parent()) ||
		typeName(c.info.TypeOf(call.Node().(ast.Expr))) != "error" || signature.Results.NumFields() != 1 ||
		typeName(c.info.TypeOf(signature.Results.List[0].Type)) != "error" {
		return nil
	}
	return []analysis.SuggestedFix{{Message: "Return the error", TextEdits: []analysis.TextEdit{
		{Pos: call.Node().Pos(), NewText: []byte("if err := ")},
		{Pos: call.Node().End(), NewText: []byte("; err != nil {\nreturn err\n}")},
	}}}
}
