package analyzer_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/tools/go/analysis/analysistest"

	"github.com/cotask/cotask/cmd/taskvet/analyzer"
)

// The cases are compiled against the real library, pgx and gRPC.
func TestCases(t *testing.T) {
	analysistest.RunWithSuggestedFixes(t, analysistest.TestData(), analyzer.Analyzer, "./...")
}

// TestCases shows that the golden files are what the fixes give.
func TestEveryFixCompiles(t *testing.T) {
	golden, _ := filepath.Glob(analysistest.TestData() + "/*/*.golden")
	if len(golden) == 0 {
		t.Fatal("there are no golden files")
	}
	fixed := map[string]string{}
	for _, name := range golden {
		fixed[strings.TrimSuffix(name, ".golden")] = name
	}
	text, _ := json.Marshal(map[string]map[string]string{"Replace": fixed})
	overlay := filepath.Join(t.TempDir(), "overlay.json")
	if err := os.WriteFile(overlay, text, 0o600); err != nil {
		t.Fatal(err)
	}
	build := exec.CommandContext(t.Context(), "go", "-C", "testdata", "build", "-overlay", overlay, "./...") //nolint:gosec // the test's own
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}
