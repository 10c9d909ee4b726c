package main

import (
	"go/ast"
	"slices"

	"golang.org/x/tools/go/analysis"
)

// checkResult reports a call that is of no use without its result.
func (c *checker) checkResult(cur cursor, call *ast.CallExpr) {
	switch name := c.callee(call); name {
	case "safepoint.Check", "safepoint.Yield":
		if is[*ast.ExprStmt](cur.Parent()) {
			c.report(call, c.returnTheError(cur), "the error of %s is ignored, so a cancelled task goes on", name)
		}
	case "task/stream.Map", "task/stream.MapUnordered", "task/stream.FlatMap", "task/stream.Generate", "task/stream.Completed",
		"task/stream.CompletedTry", "task/stream.Batch", "task/stream.Merge", "task/stream.Concat", "task/stream.Filter", "task/stream.Zip",
		"task/stream.Stream.All":
		if dropped(c.modifiedStream(cur)) {
			c.report(call, nil, "this stream never runs: range over its All")
		}
	case "task.Keep":
		if dropped(cur) || is[*ast.DeferStmt](cur.Parent()) {
			c.report(call, nil, "the result of task.Keep is ignored, so it is never released")
		}
	case "task.NewScope":
		v := c.declaredBy(cur)
		if dropped(cur) || v != nil && !slices.ContainsFunc(c.uses[v], c.mayWait) {
			c.report(call, nil, "this scope is never waited for, so its members may be cut off unreported: call Wait")
		}
	}
}

// modifiedStream follows a stream through the methods that return it.
func (c *checker) modifiedStream(cur cursor) cursor {
	next, ok := receiverOf(cur)
	if ok && c.calls(next.Node(), "task/stream.Stream.OnDiscard", "task/stream.Stream.ReadAhead", "task/stream.Stream.Take", "task/stream.Stream.Until") {
		return c.modifiedStream(next)
	}
	return cur
}

func (c *checker) mayWait(use cursor) bool {
	if call, ok := receiverOf(use); ok {
		return c.calls(call.Node(), "task.Scope.Wait")
	}
	return !c.calls(use.Parent().Node(), "task.Task.Start")
}

// returnTheError fixes a call that is a statement, in a function that returns only an error.
func (c *checker) returnTheError(call cursor) []analysis.SuggestedFix {
	signature, _ := partsOf(enclosingFunc(call))
	if !is[*ast.BlockStmt](call.Parent().Parent()) || signature.Results.NumFields() != 1 ||
		typeName(c.info.TypeOf(signature.Results.List[0].Type)) != "error" {
		return nil
	}
	return []analysis.SuggestedFix{{Message: "Return the error", TextEdits: []analysis.TextEdit{
		{Pos: call.Node().Pos(), NewText: []byte("if err := ")},
		{Pos: call.Node().End(), NewText: []byte("; err != nil {\nreturn err\n}")},
	}}}
}
