package remote_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/remote"
	"github.com/cotask/cotask/task/service"
	"github.com/cotask/cotask/task/tasktest"
)

func sleeping(opts ...remote.Option) *remote.Definition[time.Duration, int] {
	return remote.Define("sleep", func(ctx context.Context, d time.Duration) (int, error) { return 7, task.Sleep(ctx, d) }, opts...)
}

func TestAWorkerPartDrainsWithinItsGrace(t *testing.T) {
	const grace = 20 * time.Second
	for _, body := range []time.Duration{grace / 2, time.Hour} {
		inMemory(t, func(t *testing.T, ctx context.Context, c *remote.Cluster) {
			d := sleeping()
			running, stop := context.WithCancel(ctx)
			var call *task.Future[int]
			start := time.Now()
			err := service.Run(running, c.Worker("worker", d), service.Part{Name: "next", Run: func(context.Context, func()) error {
				call = d.Task(c, body).Detach(ctx)
				time.AfterFunc(time.Millisecond, stop) // too soon for a name that was not declared yet
				return nil
			}})
			_, callErr := call.Await(ctx)
			assert.InDelta(t, min(body, grace), time.Since(start), float64(time.Millisecond))
			if body < grace {
				assert.NoError(t, err)
				assert.NoError(t, callErr)
			} else {
				assert.ErrorIs(t, err, context.DeadlineExceeded)
				assert.ErrorIs(t, callErr, remote.ErrWorkerLost)
			}
		})
	}
}

func TestAnIdempotentCallThatOutlastsAGraceGoesToAnotherWorker(t *testing.T) {
	inMemory(t, func(t *testing.T, ctx context.Context, c *remote.Cluster) {
		d := sleeping(remote.Idempotent())
		call := d.Task(c, time.Hour).Detach(ctx)
		assert.Error(t, service.Run(testkit.CancelledAfter(ctx, t, time.Second, nil), c.Worker("worker", d)))
		defer serve(t, ctx, c, d)()
		assert.NoError(t, call.AwaitTry(ctx).Err())
	})
}

func TestALostWorkerIsNoticedAfterALeaseOfFakeTime(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		c, d := remote.InMemory(remote.Lease(time.Minute)), sleeping(remote.Limit(1))
		doomed, lose := remote.Losable(ctx)
		served := make(chan error)
		go func() { served <- c.Serve(doomed, d) }()
		running := d.Task(c, 24*time.Hour).Detach(ctx)
		time.Sleep(time.Hour)
		queued := d.Task(c, 0).Detach(ctx)
		synctest.Wait()

		lose()
		start := time.Now()
		require.NoError(t, <-served)
		require.NoError(t, c.Serve(doomed, d), "it is lost at once")
		defer serve(t, ctx, c, d)()
		assert.NoError(t, queued.AwaitTry(ctx).Err())
		assert.Zero(t, time.Since(start))
		assert.ErrorIs(t, running.AwaitTry(ctx).Err(), remote.ErrWorkerLost)
		assert.InDelta(t, time.Minute, time.Since(start), float64(time.Second))
	})
}

func TestAWorkerCanBeLostAtAnyMomentUnderTasktest(t *testing.T) {
	testkit.Logs(t)
	tasktest.Explore(t, func(t *testing.T, ctx context.Context) {
		c, d := remote.InMemory(), sleeping(remote.Idempotent())
		doomed, lose := remote.Losable(ctx)
		defer serve(t, doomed, c, d)()
		defer serve(t, ctx, c, d)()
		_, err := task.All(ctx, d.Task(c, 0), d.Task(c, time.Second), task.New("lose", func(ctx context.Context) (int, error) {
			defer lose()
			return d.Task(c, 0).Await(ctx)
		}))
		assert.NoError(t, err)
	}, tasktest.Runs(100))
}

func TestMetricsCountQueueTimeBodiesRerunsAndLostWorkers(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		metrics := new(testkit.Metrics)
		c, d := remote.InMemory(remote.MeterProvider(metrics)), sleeping(remote.Idempotent())
		serve(t, ctx, c, d)()
		calls := []*task.Future[int]{d.Task(c, time.Minute).Detach(ctx), d.Task(c, time.Minute).Detach(ctx)}
		time.Sleep(time.Second)
		doomed, lose := remote.Losable(ctx)
		defer serve(t, doomed, c, d)()
		time.Sleep(time.Second)
		assert.Equal(t, map[string]int{"task.remote.queue.duration sleep": 2, "task.remote.running sleep": 2}, metrics.Totals())

		lose()
		defer serve(t, ctx, c, d)()
		for _, call := range calls {
			require.NoError(t, call.AwaitTry(ctx).Err())
		}
		assert.Equal(t, map[string]int{
			"task.remote.queue.duration sleep": 2, "task.remote.running sleep": 0, "task.remote.reruns sleep": 2, "task.remote.workers.lost ": 1,
		}, metrics.Totals())
	})
}

func TestATimeoutIsToldOnce(t *testing.T) {
	inMemory(t, func(t *testing.T, ctx context.Context, c *remote.Cluster) {
		d := sleeping()
		defer serve(t, ctx, c, d)()
		_, err := d.Task(c, time.Hour).Timeout(time.Second).Await(ctx)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, 1, strings.Count(err.Error(), "timed out after 1s"), err)
	})
}
