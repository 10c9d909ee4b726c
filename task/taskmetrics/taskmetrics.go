// Package taskmetrics reports OpenTelemetry metrics about tasks: how many have ended, how they
// ended, how long they took and how long they were queued.
//
// # Setting up
//
// Metrics are off until you call [WithProvider]. Only the tasks that run under the context that it
// returns, and their descendants, are measured. cotask uses only the OpenTelemetry API, so the
// program chooses the SDK and the exporter. This code sends metrics to a collector over OTLP/HTTP:
//
//	import (
//		"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
//		sdkmetric "go.opentelemetry.io/otel/sdk/metric"
//	)
//
//	func run(ctx context.Context) error {
//		exporter, err := otlpmetrichttp.New(ctx) // reads OTEL_EXPORTER_OTLP_ENDPOINT
//		if err != nil {
//			return err
//		}
//		reader := sdkmetric.NewPeriodicReader(exporter)
//		provider := sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))
//		defer provider.Shutdown(context.WithoutCancel(ctx)) // sends the last measurements
//
//		ctx, err = taskmetrics.WithProvider(ctx, provider)
//		if err != nil {
//			return err
//		}
//		_, err = task.New("load user", loadUser).Await(ctx) // counted and timed
//		return err
//	}
//
// Task names become attribute values, and each distinct value makes a new time series. So name each
// task after a kind of work, such as "load user", and keep IDs out of the name.
//
// # Instruments
//
// [WithProvider] creates four instruments:
//
//   - task.ended counts tasks by name and outcome, including tasks that never started.
//   - task.duration is a histogram of the time from a task's start to its end.
//   - task.queue.duration is a histogram of the time that a task was queued before it could start.
//   - task.fallbacks counts the failures that [task.Task.OrElse] has replaced with another result.
//
// [ObserveExecutor] and [ObserveScope] report how many tasks are running and how many are queued at
// the moment of each collection.
//
// The units and attributes of all the instruments are listed at
// https://github.com/cotask/cotask/blob/main/docs/tracing.md#metrics.
package taskmetrics

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/observe/outcome"
	"github.com/cotask/cotask/internal/observe/semconv"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/task"
)

const (
	scopeName = "github.com/cotask/cotask/task/taskmetrics"

	scopeKey = attribute.Key("task.scope.name")
	stateKey = attribute.Key("task.state")
)

var buckets = metric.WithExplicitBucketBoundaries(outcome.SecondBuckets...)

func meter(mp metric.MeterProvider) metric.Meter {
	return mp.Meter(scopeName, metric.WithSchemaURL(semconv.SchemaURL))
}

// WithProvider returns a context derived from ctx whose tasks are measured by mp. If ctx already
// has a provider from an earlier call, mp replaces that provider for these tasks, so no task is
// counted twice.
//
// If mp cannot create the instruments, WithProvider returns ctx itself and the error.
func WithProvider(ctx context.Context, mp metric.MeterProvider) (context.Context, error) {
	return new(recorder).attach(ctx, meter(mp))
}

func (r *recorder) attach(ctx context.Context, m metric.Meter) (context.Context, error) {
	errs := make([]error, 4)
	r.ended, errs[0] = m.Int64Counter("task.ended", metric.WithUnit("{task}"),
		metric.WithDescription("The number of tasks that have ended, those that never began included."))
	r.duration, errs[1] = m.Float64Histogram("task.duration", metric.WithUnit("s"), buckets,
		metric.WithDescription("The time from a task's beginning to its end."))
	r.queueDuration, errs[2] = m.Float64Histogram("task.queue.duration", metric.WithUnit("s"), buckets,
		metric.WithDescription("The time that a task waited for an executor or a scope's limit, until it began or was cancelled."))
	r.fallbacks, errs[3] = m.Int64Counter("task.fallbacks", metric.WithUnit("{failure}"),
		metric.WithDescription("The number of failures that OrElse has replaced with another result."))
	if err := errors.Join(errs...); err != nil {
		return ctx, err
	}
	return promise.WithHooks(ctx, promise.Hooks{
		Name: scopeName, Queue: r.queued, Start: r.started, Skip: r.skipped, Fallback: r.fellBack, Finish: r.finished,
	}), nil
}

type recorder struct {
	ended, fallbacks        metric.Int64Counter
	duration, queueDuration metric.Float64Histogram

	// since is when each live task was queued, or else began, by ID. Keeping that in the
	// context would add a layer for each task.
	since sync.Map
}

func (r *recorder) queued(_ context.Context, t promise.Info) {
	if t.Unstarted { // else it has been woken
		r.since.Store(t.ID, time.Now())
	}
}

func (r *recorder) started(ctx context.Context, t promise.Info) context.Context {
	if queued, waited := r.since.Swap(t.ID, time.Now()); waited {
		r.recordWait(ctx, t, queued.(time.Time))
	}
	return ctx
}

func (r *recorder) recordWait(ctx context.Context, t promise.Info, queued time.Time) {
	r.queueDuration.Record(ctx, time.Since(queued).Seconds(), metric.WithAttributes(
		outcome.NameKey.String(t.Name), outcome.ExecutorKey.String(outcome.ExecutorName(t.Executor))))
}

func (r *recorder) skipped(ctx context.Context, t promise.Info, err error) {
	if queued, waited := r.since.LoadAndDelete(t.ID); waited {
		r.recordWait(ctx, t, queued.(time.Time))
	}
	r.ended.Add(ctx, 1, ending(t, outcome.OfUnstarted(ctx, err), err))
}

func (r *recorder) fellBack(ctx context.Context, t promise.Info, err error) {
	r.fallbacks.Add(ctx, 1, metric.WithAttributes(outcome.NameKey.String(t.Name), semconv.ErrorTypeKey.String(outcome.HandledType(err))))
}

func (r *recorder) finished(ctx context.Context, t promise.Info, err error) {
	attributes := ending(t, outcome.Of(ctx, sched.OwnContext(ctx), err), err)
	r.ended.Add(ctx, 1, attributes)
	if began, ok := r.since.LoadAndDelete(t.ID); ok {
		r.duration.Record(ctx, time.Since(began.(time.Time)).Seconds(), attributes)
	}
}

func ending(t promise.Info, kind outcome.Kind, err error) metric.MeasurementOption {
	attributes := append(make([]attribute.KeyValue, 0, 3), outcome.NameKey.String(t.Name), outcome.Key.String(string(kind)))
	if kind != outcome.OK && kind != outcome.Canceled {
		attributes = append(attributes, semconv.ErrorTypeKey.String(outcome.ErrorType(kind, err)))
	}
	return metric.WithAttributeSet(attribute.NewSet(attributes...))
}

// ObserveExecutor makes mp report how many tasks are running on the executor q, and how many are
// queued for it. The instrument is task.executor.depth, and its attribute task.state is "running"
// or "queued".
//
// To stop reporting, call Unregister on the result.
func ObserveExecutor(mp metric.MeterProvider, q *executor.Queue) (metric.Registration, error) {
	return observe(mp, "task.executor.depth", "The number of tasks that hold or wait for a turn of an executor.",
		outcome.ExecutorKey.String(q.String()), q.Stats)
}

// ObserveScope makes mp report how many tasks in the scope s are in flight, and how many are queued
// behind the scope's limit. The instrument is task.scope.depth. Its attribute task.state is
// "running" or "queued", and its attribute task.scope.name is name.
//
// To stop reporting, call Unregister on the result.
func ObserveScope(mp metric.MeterProvider, name string, s *task.Scope) (metric.Registration, error) {
	return observe(mp, "task.scope.depth", "The number of tasks in a scope that are in flight or queued.", scopeKey.String(name), s.Stats)
}

func observe(mp metric.MeterProvider, instrument, description string, which attribute.KeyValue, stats func() executor.Stats) (metric.Registration, error) {
	m := meter(mp)
	depth, err := m.Int64ObservableUpDownCounter(instrument, metric.WithUnit("{task}"), metric.WithDescription(description))
	if err != nil {
		return nil, err
	}
	return m.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		now := stats()
		o.ObserveInt64(depth, int64(now.Running), metric.WithAttributes(which, stateKey.String("running")))
		o.ObserveInt64(depth, int64(now.Queued), metric.WithAttributes(which, stateKey.String("queued")))
		return nil
	}, depth)
}
