package analyzer

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/types/typeutil"
)

// checkResponse reports a response from taskhttp that nothing closes, or a return that skips the Close.
func (c *checker) checkResponse(cur cursor, call *ast.CallExpr) {
	if !c.sendsRequest(cur, call) {
		return
	}
	f := c.fateOf(cur)
	if f.runs && len(f.handed) == 0 && len(f.returned) == 0 {
		if len(f.reads) > 0 || !c.inTest(call) { // a test drops the response of a request that is meant to fail
			c.report(call, nil, "the response to this request is never closed, so its connection leaks: take the response, and defer its Body.Close")
		}
		return
	}
	c.checkEarlyReturns(cur, f)
}

// checkEarlyReturns reports a return that comes after a read of the response, and before anything that may close it.
// The read shows that there is a response, which saves working out what was done about the error.
func (c *checker) checkEarlyReturns(cur cursor, f *fate) {
	mayClose := slices.Concat(f.handed, f.returned, f.checked)
	for _, read := range f.reads {
		if read.Node().Pos() < cur.Node().End() || !alwaysBefore(cur, read) {
			continue // the variable may hold another response
		}
		reached := reachedAfter(read)
		for at, ret := range nodes[*ast.ReturnStmt](reached, false) {
			if at.Parent() != reached && isAlternative(read) {
				continue // the code may have tested again which side of the || was true
			}
			if ret.End() > read.Node().Pos() && !slices.ContainsFunc(mayClose, func(use cursor) bool { return use.Node().Pos() < ret.End() }) {
				c.report(ret, nil, "this return leaves the response open, so its connection leaks: defer its Body.Close right after checking the error")
			}
		}
	}
}

// isAlternative reports whether cur is an operand of ||, as in err != nil || resp.StatusCode != 200.
func isAlternative(cur cursor) bool {
	for ; is[ast.Expr](cur); cur = cur.Parent() {
		if binary, ok := cur.Node().(*ast.BinaryExpr); ok && binary.Op == token.LOR {
			return true
		}
	}
	return false
}

func (c *checker) inTest(n ast.Node) bool { return strings.HasSuffix(c.line(n).Filename, "_test.go") }

// reachedAfter returns the statements in which a response is known to exist once it has been read at cur.
func reachedAfter(cur cursor) cursor {
	conditional := false
	for ; !is[*ast.BlockStmt](cur) && !is[*ast.CaseClause](cur) && !is[*ast.CommClause](cur); cur = cur.Parent() {
		switch n := cur.Node().(type) {
		case *ast.BinaryExpr:
			conditional = conditional || n.Op == token.LAND || n.Op == token.LOR
		case *ast.IfStmt:
			if conditional || is[*ast.IfStmt](cur.Parent()) {
				return cur.Child(n.Body)
			}
		case ast.Stmt:
			if conditional {
				return cur
			}
		}
	}
	return cur
}

// sendsRequest reports whether call returns an open response from taskhttp, or a task that will.
func (c *checker) sendsRequest(cur cursor, call *ast.CallExpr) bool {
	if c.calls(call, "task.New", "task.Map", "task.MapTry") {
		b, ok := c.bodyOf(cur, call)
		if !ok {
			return false
		}
		if decl, named := b.fn.Node().(*ast.FuncDecl); named {
			return c.holds(c.object(decl.Name).(*types.Func), new(mustClose), c.returnsResponse)
		}
		return cur.Contains(b.fn) && c.returnsResponse(b.fn) // a literal in a variable may be its own task's body
	}
	fn := typeutil.StaticCallee(c.info, call)
	return c.calls(call, requests...) || fn != nil && c.holds(fn, new(mustClose), c.returnsResponse)
}

// returnsResponse reports whether fn leaves it to its caller to close a response from taskhttp.
func (c *checker) returnsResponse(fn cursor) bool {
	_, block := partsOf(fn)
	for cur, call := range nodes[*ast.CallExpr](fn.Child(block), false) {
		if !c.sendsRequest(cur, call) {
			continue
		}
		f := c.fateOf(cur)
		if len(f.handed) == 0 && slices.ContainsFunc(f.returned, func(use cursor) bool { return enclosingFunc(use) == fn }) {
			return true
		}
	}
	return false
}
