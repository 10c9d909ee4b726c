// Taskvet reports mistakes in the use of cotask that the compiler cannot see.
//
//	taskvet [-fix] ./...
//	go vet -vettool=$(which taskvet) ./...
//
// It reports only what it is sure of, and so it misses some. A comment that starts with
// //taskvet:ignore silences its own line. The checks are listed in docs/taskvet.md.
package main

import (
	"golang.org/x/tools/go/analysis/singlechecker"

	"github.com/cotask/cotask/cmd/taskvet/analyzer"
)

func main() { singlechecker.Main(analyzer.Analyzer) }
