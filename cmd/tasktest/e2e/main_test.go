// Package e2e tests the tasktest command as its users run it. It is a module of its own so that go test
// ./... in the root does not have to compile a second standard library.
package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// bin has the command, as the only tasktest on the PATH.
var bin string

func TestMain(m *testing.M) {
	var err error
	if bin, err = os.MkdirTemp("", "tasktest"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(bin)
	if out, err := exec.Command("go", "build", "-C", "..", "-o", bin, ".").CombinedOutput(); err != nil { //nolint:gosec // this command
		panic(string(out))
	}
	m.Run()
}

// A module is a directory under testdata.
type module string

const (
	explored  module = "explored"  // uses package tasktest
	unchanged module = "unchanged" // knows nothing of cotask
)

func (m module) command(t testing.TB, line string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), "sh", "-c", line) //nolint:gosec // the tests' own
	cmd.Dir, cmd.Env = filepath.Join("testdata", string(m)), append(os.Environ(), "PATH="+bin+string(filepath.ListSeparator)+os.Getenv("PATH"))
	return cmd
}

// expect runs a line in the module, and checks whether it passes and what it prints.
func (m module) expect(t testing.TB, line string, passes bool, patterns ...string) string {
	t.Helper()
	out, err := m.command(t, line).CombinedOutput()
	require.Equal(t, passes, err == nil, "%s:\n%s", line, out)
	for _, pattern := range patterns {
		assert.Regexp(t, pattern, string(out), line)
	}
	return string(out)
}

var replayCommand = regexp.MustCompile(`tasktest .*-tasktest.replay=.*`)

// expectFailure is expect for a line that fails, and whose replay says the same.
func (m module) expectFailure(t *testing.T, line string, patterns ...string) string {
	t.Helper()
	report := m.expect(t, line, false, patterns...)
	assert.NotContains(t, report, "not deterministic")
	assert.NotContains(t, report, "Chance is involved")
	replay := m.expect(t, replayCommand.FindString(report), false, append(patterns, "the replay failed")...)
	assert.NotContains(t, replay, "steps differ")
	return report
}
