package analyzer

import (
	"go/ast"
	"go/token"
	"go/types"

	"golang.org/x/tools/go/analysis"
)

const neverEqual = "the error of a wait wraps the context's, so this comparison fails: use errors.Is, or cancel.Is"

// checkComparison reports == and != between a wait's error and a context's.
func (c *checker) checkComparison(cur cursor, e *ast.BinaryExpr) {
	if e.Op != token.EQL && e.Op != token.NEQ {
		return
	}
	if c.isContextsError(e.Y) && c.isWaitsError(cur.Child(e.X)) {
		c.report(e, c.useErrorsIs(e), neverEqual)
	} else if c.isContextsError(e.X) && c.isWaitsError(cur.Child(e.Y)) {
		c.report(e, nil, neverEqual)
	}
}

func (c *checker) checkSwitch(cur cursor, s *ast.SwitchStmt) {
	if s.Tag == nil {
		return
	}
	for _, clause := range s.Body.List {
		for _, e := range clause.(*ast.CaseClause).List {
			if c.isContextsError(e) && c.isWaitsError(cur.Child(s.Tag)) {
				c.report(e, nil, neverEqual)
			}
		}
	}
}

func (c *checker) isContextsError(e ast.Expr) bool {
	if selector, ok := e.(*ast.SelectorExpr); ok {
		name := qualified(c.object(selector.Sel))
		return name == "context.Canceled" || name == "context.DeadlineExceeded"
	}
	return c.calls(e, "context.Context.Err", "context.Cause")
}

// isWaitsError reports whether the expression at cur is a wait, or a variable that one was the last to set.
func (c *checker) isWaitsError(cur cursor) bool {
	latest := cur
	for value := range c.valuesOf(c.object(cur.Node())) {
		if value.Node().End() <= cur.Node().Pos() {
			latest = value
		}
	}
	return c.calls(latest.Node(), waits...) || c.calls(latest.Node(), "safepoint.Check")
}

// useErrorsIs fixes a comparison, if package errors is at hand.
func (c *checker) useErrorsIs(e *ast.BinaryExpr) []analysis.SuggestedFix {
	_, found := c.pass.Pkg.Scope().Innermost(e.Pos()).LookupParent("errors", e.Pos())
	if pkg, ok := found.(*types.PkgName); !ok || pkg.Imported().Path() != "errors" {
		return nil
	}
	return []analysis.SuggestedFix{{Message: "Use errors.Is", TextEdits: []analysis.TextEdit{
		{Pos: e.Pos(), NewText: []byte(map[token.Token]string{token.EQL: "errors.Is(", token.NEQ: "!errors.Is("}[e.Op])},
		{Pos: e.X.End(), End: e.Y.Pos(), NewText: []byte(", ")},
		{Pos: e.End(), NewText: []byte(")")},
	}}}
}
