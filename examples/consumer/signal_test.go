//go:build unix

package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/task/remote/embedded"
)

func TestSIGTERMDrains(t *testing.T) {
	f := newFixture(t, 1, embedded.Listen(":0"))
	f.publish(2 * backlog)
	total := interrupt(t, syscall.SIGTERM, "-url", f.server.URL(), "-produce=false")

	f.settle()
	acknowledged := f.acknowledged()
	require.Len(t, acknowledged, total.written)
	assert.EqualValues(t, total.written, acknowledged[len(acknowledged)-1], "a message was left out")
}

func TestItRunsWithNoSetUp(t *testing.T) {
	assert.Positive(t, interrupt(t, syscall.SIGINT).written)
}

// interrupt runs the program as a child, and signals it after its first batch. The child must exit
// cleanly. interrupt returns the total that it printed last.
func interrupt(t *testing.T, signal os.Signal, args ...string) tally {
	self, err := os.Executable()
	require.NoError(t, err)
	// The timeout only turns a hang into a failure.
	ctx, cancel := context.WithTimeout(t.Context(), ackWait/2)
	defer cancel()
	cmd := exec.CommandContext(ctx, self, args...) //nolint:gosec // It runs this test binary.
	cmd.Env = append(os.Environ(), childVariable+"=1")
	cmd.Stderr = os.Stderr
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())

	var last string
	signalled := false
	lines := bufio.NewScanner(stdout)
	for lines.Scan() {
		last = lines.Text()
		if !signalled && strings.HasPrefix(last, "batch of") {
			assert.NoError(t, cmd.Process.Signal(signal))
			signalled = true
		}
	}
	require.NoError(t, cmd.Wait())
	require.NoError(t, lines.Err())

	var total tally
	_, err = fmt.Sscanf(last, "in all: %d written (%d as rejected), %d repeats skipped", &total.written, &total.rejected, &total.repeats)
	require.NoError(t, err, "the last line is %q", last)
	return total
}
