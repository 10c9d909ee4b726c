// Package release_test checks what a newcomer meets first: the manual, the tutorial, and installing.
package release_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	module = "github.com/cotask/cotask"
	root   = "../../.."
)

// run returns the output of a command that must succeed.
func run(t *testing.T, dir string, env []string, command ...string) string {
	t.Helper()
	out, err := try(t, dir, env, command...)
	require.NoError(t, err, "%s\n%s", command, out)
	return out
}

func try(t *testing.T, dir string, env []string, command ...string) (string, error) {
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...) //nolint:gosec // the tests' own
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), env...)
	out, err := cmd.CombinedOutput()
	return strings.TrimSpace(string(out)), err
}

func read(t *testing.T, name string) string {
	text, err := os.ReadFile(name) //nolint:gosec // in the checkout
	require.NoError(t, err)
	return string(text)
}

func write(t *testing.T, name, text string) string {
	require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o700))
	require.NoError(t, os.WriteFile(name, []byte(text), 0o600))
	return name
}
