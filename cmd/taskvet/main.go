// Taskvet reports mistakes in the use of cotask that the compiler cannot see.
//
//	taskvet [-fix] ./...
//	go vet -vettool=$(which taskvet) ./...
//
// It reports only what it is sure of, and so it misses some. A comment that starts with
// //taskvet:ignore silences its own line. The checks are listed in docs/taskvet.md.
package main

import (
	"go/ast"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/analysis/passes/inspect"
	"golang.org/x/tools/go/analysis/singlechecker"
)

var analyzer = &analysis.Analyzer{
	Name:     "taskvet",
	Doc:      "report forgotten tasks, and other misuse of cotask",
	Requires: []*analysis.Analyzer{inspect.Analyzer},
	Run:      run,
}

func main() { singlechecker.Main(analyzer) }

func run(pass *analysis.Pass) (any, error) {
	c := newChecker(pass)
	for cur, call := range nodes[*ast.CallExpr](c.root, true) {
		c.checkResult(cur, call)
		if c.makesTask(call) {
			c.checkOwners(cur)
		}
		if b, ok := c.bodyOf(cur, call); ok {
			c.checkOuterContext(b)
			c.checkKeep(b)
			c.checkTurn(b)
			c.checkThread(b)
		}
	}
	return nil, nil
}
