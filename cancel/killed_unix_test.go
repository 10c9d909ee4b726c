//go:build unix

package cancel_test

import (
	"context"
	"fmt"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/cancel"
)

func TestACommandThatWasKilledIsAnEchoAndOneThatFailedIsNot(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	sleep := exec.CommandContext(ctx, "sleep", "3600")
	require.NoError(t, sleep.Start())
	stop()
	killed := fmt.Errorf("compile: %w", sleep.Wait())
	assert.True(t, cancel.Is(ctx, killed))
	assert.False(t, cancel.Is(t.Context(), killed))

	for script, isEcho := range map[string]bool{"kill -TERM $$": true, "kill -USR1 $$": false, "exit 1": false} {
		err := exec.CommandContext(t.Context(), "sh", "-c", script).Run() //nolint:gosec // the test's own
		require.Error(t, err)
		assert.Equal(t, isEcho, cancel.Is(ctx, err), script)
	}
}
