package tasksync_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task/tasksync"
)

func TestADrainedQueueGivesItsMemoryBack(t *testing.T) {
	var q tasksync.Queue[[128]byte]
	before := testkit.LiveHeap()
	for range 50_000 {
		require.NoError(t, q.TryPut([128]byte{}))
	}
	for q.Len() > 1 {
		_, _ = q.TryGet()
	}
	assert.Less(t, testkit.LiveHeap()-before, int64(100_000))
	assert.Equal(t, 1, q.Len())
}
