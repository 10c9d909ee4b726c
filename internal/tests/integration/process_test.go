package integration_test

import (
	"bufio"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func freeAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

// A process is a program that the test has started.
type process struct {
	*exec.Cmd
	logged chan []string // the lines after it was ready, once it has closed its standard error
}

// start runs a program until the test ends, and returns once it has logged ready.
func start(t *testing.T, ready string, env []string, program string, args ...string) process {
	cmd := exec.CommandContext(t.Context(), program, args...) //nolint:gosec // built by this test
	cmd.Env = append(os.Environ(), env...)
	return startCommand(t, ready, cmd)
}

func startCommand(t *testing.T, ready string, cmd *exec.Cmd) process {
	log, err := cmd.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	p, lines := process{cmd, make(chan []string, 1)}, bufio.NewScanner(log)
	for !strings.Contains(lines.Text(), ready) {
		require.True(t, lines.Scan(), "%s ended before it was ready", cmd.Path)
		t.Log(lines.Text())
	}
	go func() {
		var logged []string
		for lines.Scan() {
			logged = append(logged, lines.Text())
		}
		p.logged <- logged
	}()
	return p
}

// stop sends a signal, and returns what the process has logged. It must exit with success.
func (p process) stop(t *testing.T, signal os.Signal) []string {
	require.NoError(t, p.Process.Signal(signal))
	logged := <-p.logged
	require.NoError(t, p.Wait(), logged[max(len(logged)-10, 0):])
	return logged
}

func buildGateway(t *testing.T) string {
	program := filepath.Join(t.TempDir(), "gateway")
	runGo(t, "-C", "../../../examples/gateway", "build", "-o", program, ".")
	return program
}

func runGo(t *testing.T, args ...string) string {
	cmd := exec.CommandContext(t.Context(), "go", args...) //nolint:gosec // constants
	cmd.Stderr = t.Output()
	out, err := cmd.Output()
	require.NoError(t, err, "%s", out)
	return strings.TrimSpace(string(out))
}
