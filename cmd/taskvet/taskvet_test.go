package main

import (
	"testing"

	"golang.org/x/tools/go/analysis/analysistest"
)

// The cases are compiled against the real library.
func TestCases(t *testing.T) {
	analysistest.RunWithSuggestedFixes(t, analysistest.TestData(), analyzer, "./...")
}
