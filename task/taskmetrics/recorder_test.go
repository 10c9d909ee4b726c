package taskmetrics

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/metric/noop"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/task"
)

func TestOddTasksLeaveNoEntry(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		r, serial := new(recorder), executor.NewSerial("ui")
		measured := func(ctx context.Context) context.Context {
			ctx, err := r.attach(ctx, noop.Meter{})
			require.NoError(t, err)
			return ctx
		}
		nap := func(ctx context.Context) error { return task.Sleep(ctx, 1) }

		boundTwice := task.NewVoid("bound twice", nap).On(executor.Default()).Timeout(time.Second).On(serial)
		require.NoError(t, task.Join(measured(ctx), boundTwice))

		require.Error(t, task.AllTry(measured(promise.WithHooks(ctx, promise.Hooks{
			Start: func(context.Context, promise.Info) context.Context { panic("an earlier hook") },
		})), task.NewVoid("unreached", nap).On(serial))[0].Err())

		require.NoError(t, task.Join(ctx, task.NewVoid("begun unmeasured", func(ctx context.Context) error {
			task.NewVoid("busy", func(context.Context) error { time.Sleep(time.Millisecond); return nil }).Detach(ctx)
			return nap(measured(ctx))
		}).On(serial)))

		synctest.Wait()
		for id := range r.since.Range {
			assert.Fail(t, "an entry outlives its task", "ID %d", id)
		}
	})
}
