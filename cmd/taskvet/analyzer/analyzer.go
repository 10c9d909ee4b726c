// Package analyzer has taskvet's checks, for any driver of go/analysis, such as golangci-lint or gopls.
//
// It reports only what it is sure of, and so it misses some. A comment that starts with
// //taskvet:ignore silences its own line. The checks are listed in docs/taskvet.md.
package analyzer

import (
	"go/ast"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/analysis/passes/inspect"
)

// Analyzer reports mistakes in the use of cotask that the compiler cannot see.
var Analyzer = &analysis.Analyzer{
	Name:      "taskvet",
	Doc:       "report forgotten tasks, and other misuse of cotask",
	Requires:  []*analysis.Analyzer{inspect.Analyzer},
	FactTypes: []analysis.Fact{new(makesNew), new(mayKeep), new(mustClose), new(hidesOpen)},
	Run:       run,
}

func run(pass *analysis.Pass) (any, error) {
	if !usesCotask(pass.Pkg, map[*types.Package]bool{}) {
		return nil, nil
	}
	c := newChecker(pass)
	c.exportFacts()
	for cur, n := range nodes[ast.Node](c.root, true) {
		switch n := n.(type) {
		case *ast.CallExpr:
			c.checkCall(cur, n)
		case *ast.CompositeLit:
			c.checkRetryPolicy(cur, n)
		case *ast.BinaryExpr:
			c.checkComparison(cur, n)
		case *ast.SwitchStmt:
			c.checkSwitch(cur, n)
		}
	}
	return nil, nil
}

func (c *checker) checkCall(cur cursor, call *ast.CallExpr) {
	c.checkResult(cur, call)
	c.checkResponse(cur, call)
	c.checkValue(cur, call)
	c.checkOutgoing(cur, call)
	if c.isNew(call) {
		c.checkOwners(cur, lazyKind(c.info.TypeOf(call)))
	}
	if b, ok := c.bodyOf(cur, call); ok {
		if !c.checkOuterContext(b) { // one report is enough, and that one has a fix
			c.checkRequestContext(b)
		}
		c.checkKeep(b)
		c.checkTurn(b)
		c.checkThread(b)
		c.checkDefers(b)
	}
}

func usesCotask(pkg *types.Package, seen map[*types.Package]bool) bool {
	if seen[pkg] {
		return false
	}
	seen[pkg] = true
	return strings.HasPrefix(pkg.Path(), module) || slices.ContainsFunc(pkg.Imports(), func(p *types.Package) bool { return usesCotask(p, seen) })
}
