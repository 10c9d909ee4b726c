package wrong

import (
	"context"
	"time"

	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/remote"
)

func remoteCalls(ctx context.Context, cluster *remote.Cluster) {
	nap := remote.Define("nap", func(_ context.Context, d time.Duration) (int, error) {
		return 0, task.Sleep(ctx, d) // want "uses the outer ctx"
	})
	nap.Task(cluster, time.Second) // want "task never runs"
}
