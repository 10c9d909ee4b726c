package otel_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/taskmetrics"
)

// collect returns the sum of each series, by instrument and attributes.
func collect(reader sdkmetric.Reader) map[string]float64 {
	var data metricdata.ResourceMetrics
	if err := reader.Collect(context.Background(), &data); err != nil {
		panic(err)
	}
	sums := map[string]float64{}
	for _, scope := range data.ScopeMetrics {
		for _, m := range scope.Metrics {
			key := func(set attribute.Set) string { return m.Name + " " + set.Encoded(attribute.DefaultEncoder()) }
			switch series := m.Data.(type) {
			case metricdata.Sum[int64]:
				for _, p := range series.DataPoints {
					sums[key(p.Attributes)] = float64(p.Value)
				}
			case metricdata.Histogram[float64]:
				for _, p := range series.DataPoints {
					sums[key(p.Attributes)] = p.Sum
				}
			}
		}
	}
	return sums
}

func measure(t *testing.T, test func(*testing.T, context.Context, *sdkmetric.MeterProvider, sdkmetric.Reader)) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		reader := sdkmetric.NewManualReader()
		provider := sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))
		ctx, err := taskmetrics.WithProvider(ctx, provider)
		require.NoError(t, err)
		test(t, ctx, provider, reader)
	})
}

func sleep(ctx context.Context) error { return task.Sleep(ctx, 2*time.Second) }

func TestOutcomesAndDurations(t *testing.T) {
	measure(t, func(t *testing.T, ctx context.Context, _ *sdkmetric.MeterProvider, reader sdkmetric.Reader) {
		task.AllTry(ctx,
			task.NewVoid("a", sleep), task.NewVoid("a", sleep), task.NewVoid("a", sleep).Timeout(time.Second),
			task.NewVoid("b", func(context.Context) error { return errors.New("no") }))
		task.NewVoid("c", func(context.Context) error { panic("bug") }).AwaitTry(ctx)
		over, stop := context.WithCancel(ctx)
		stop()
		task.NewVoid("d", sleep).AwaitTry(over)

		assert.Subset(t, collect(reader), map[string]float64{
			"task.ended task.name=a,task.outcome=ok":                                   2,
			"task.duration task.name=a,task.outcome=ok":                                4,
			"task.duration error.type=timeout,task.name=a,task.outcome=timeout":        1,
			"task.ended error.type=*errors.errorString,task.name=b,task.outcome=error": 1,
			"task.ended error.type=panic,task.name=c,task.outcome=panic":               1,
			"task.ended task.name=d,task.outcome=canceled":                             1,
		})
	})
}

func TestOnlyATasksOwnCancellationCountsAsOne(t *testing.T) {
	measure(t, func(t *testing.T, ctx context.Context, _ *sdkmetric.MeterProvider, reader sdkmetric.Reader) {
		fired := cancel.NewSource()
		fired.Cancel(nil)
		task.AllTry(ctx,
			task.NewVoid("own token", sleep).CancelOn(fired.Token()),
			task.NewVoid("another's", func(context.Context) error { return context.Canceled }))
		_, err := task.Hedge(ctx, time.Hour, task.NewVoid("first", sleep), task.NewVoid("not needed", sleep))
		require.NoError(t, err)

		assert.Subset(t, collect(reader), map[string]float64{
			"task.ended task.name=own token,task.outcome=canceled":                  1,
			"task.ended error.type=canceled,task.name=another's,task.outcome=error": 1,
			"task.ended task.name=not needed,task.outcome=canceled":                 1,
		})
	})
}

func TestAFailureThatOrElseCoversIsCounted(t *testing.T) {
	measure(t, func(t *testing.T, ctx context.Context, _ *sdkmetric.MeterProvider, reader sdkmetric.Reader) {
		for _, limit := range []time.Duration{time.Second, time.Second, time.Hour} {
			task.NewVoid("a", sleep).Timeout(limit).OrElse(func(error) (struct{}, error) { return struct{}{}, nil }).AwaitTry(ctx)
		}
		assert.Subset(t, collect(reader), map[string]float64{
			"task.fallbacks error.type=timeout,task.name=a": 2,
			"task.ended task.name=a,task.outcome=ok":        3,
		})
	})
}

func TestQueues(t *testing.T) {
	measure(t, func(t *testing.T, ctx context.Context, provider *sdkmetric.MeterProvider, reader sdkmetric.Reader) {
		serial, s := executor.NewSerial("ui"), task.NewScope(ctx, func(string, error) {}, task.Limit(2), task.Backlog(9))
		_, err := taskmetrics.ObserveExecutor(provider, serial)
		require.NoError(t, err)
		registration, err := taskmetrics.ObserveScope(provider, "jobs", s)
		require.NoError(t, err)
		for range 5 {
			task.NewVoid("job", func(context.Context) error { time.Sleep(time.Second); return nil }).On(serial).Start(s)
		}
		synctest.Wait()
		assert.Subset(t, collect(reader), map[string]float64{
			"task.executor.depth task.executor.name=ui,task.state=running": 1,
			"task.executor.depth task.executor.name=ui,task.state=queued":  1,
			"task.scope.depth task.scope.name=jobs,task.state=running":     2,
			"task.scope.depth task.scope.name=jobs,task.state=queued":      3,
		})
		require.NoError(t, s.Wait(ctx))
		require.NoError(t, registration.Unregister())
		sums := collect(reader)
		assert.InDelta(t, 0+1+2+3+4, sums["task.queue.duration task.executor.name=ui,task.name=job"], 0)
		assert.NotContains(t, sums, "task.scope.depth task.scope.name=jobs,task.state=queued")
	})
}

func TestASecondProviderReplacesTheFirst(t *testing.T) {
	measure(t, func(t *testing.T, ctx context.Context, _ *sdkmetric.MeterProvider, first sdkmetric.Reader) {
		second := sdkmetric.NewManualReader()
		provider := sdkmetric.NewMeterProvider(sdkmetric.WithReader(second))
		for range 2 {
			var err error
			ctx, err = taskmetrics.WithProvider(ctx, provider)
			require.NoError(t, err)
		}
		require.NoError(t, task.NewVoid("once", func(context.Context) error { return nil }).AwaitTry(ctx).Err())
		assert.Empty(t, collect(first))
		assert.EqualValues(t, 1, collect(second)["task.ended task.name=once,task.outcome=ok"])
	})
}

func TestErrorTypeSeesThroughTheLibrarysWrappers(t *testing.T) {
	measure(t, func(t *testing.T, ctx context.Context, _ *sdkmetric.MeterProvider, reader sdkmetric.Reader) {
		missing := &fs.PathError{Op: "open", Path: "x", Err: fs.ErrNotExist}
		refused := promise.WithHooks(ctx, promise.Hooks{Await: func(ctx context.Context, _ promise.Info, _ promise.Op) (context.Context, error) {
			return ctx, missing
		}})
		fails := func(err error) *task.Task[struct{}] {
			return task.NewVoid("t", func(context.Context) error { return err })
		}
		for _, err := range []error{
			task.Permanent(missing),
			fmt.Errorf("load: %w", task.Permanent(fmt.Errorf("config: %w", missing))),
			fails(nil).AwaitTry(refused).Err(),
			task.Permanent(task.Join(t.Context(), fails(task.Permanent(missing)), fails(&fs.PathError{Err: fs.ErrClosed}))),
		} {
			fails(err).AwaitTry(ctx)
		}
		assert.EqualValues(t, 5, collect(reader)["task.ended error.type=*fs.PathError,task.name=t,task.outcome=error"])
	})
}
