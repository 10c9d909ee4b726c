// Taskvet reports mistakes in the use of cotask that the compiler cannot see. Examples are a task
// that is made but never run, an ignored error from task.Join, and a task's function that uses the
// wrong context.
//
// Usage:
//
//	taskvet [-fix] [packages]
//
// The -fix flag corrects the mistakes that have an automatic fix. Taskvet can also run under go vet:
//
//	go vet -vettool="$(which taskvet)" ./...
//
// Taskvet reports only code that it is sure is wrong, so it misses some mistakes. To silence a
// report, end the line with a comment that starts with //taskvet:ignore, followed by your reason.
//
// For the list of checks, and for use with golangci-lint, see
// https://github.com/cotask/cotask/blob/main/docs/taskvet.md.
package main

import (
	"golang.org/x/tools/go/analysis/singlechecker"

	"github.com/cotask/cotask/cmd/taskvet/analyzer"
)

func main() { singlechecker.Main(analyzer.Analyzer) }
