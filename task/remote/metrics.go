package remote

import (
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/cotask/cotask/internal/observe/outcome"
)

// metrics has the instruments of a Cluster, which docs/remote.md lists.
type metrics struct {
	queueTime           metric.Float64Histogram
	running             metric.Int64UpDownCounter
	reruns, lostWorkers metric.Int64Counter
}

func newMetrics(mp metric.MeterProvider) (*metrics, error) {
	var m metrics
	var errs [4]error
	meter := mp.Meter("github.com/cotask/cotask/task/remote")
	m.queueTime, errs[0] = meter.Float64Histogram("task.remote.queue.duration", metric.WithUnit("s"),
		metric.WithExplicitBucketBoundaries(outcome.SecondBuckets...),
		metric.WithDescription("The time that a remote call waited until a worker took it, or until it was cancelled."))
	m.running, errs[1] = meter.Int64UpDownCounter("task.remote.running", metric.WithUnit("{task}"),
		metric.WithDescription("The number of bodies that the workers of this process are running."))
	m.reruns, errs[2] = meter.Int64Counter("task.remote.reruns", metric.WithUnit("{task}"),
		metric.WithDescription("The number of times that an idempotent call was queued again because its worker was lost."))
	m.lostWorkers, errs[3] = meter.Int64Counter("task.remote.workers.lost", metric.WithUnit("{worker}"),
		metric.WithDescription("The number of times that this process lost a worker which was running its calls."))
	return &m, errors.Join(errs[:]...)
}

// A label is the attribute that names a definition, in the forms that the instruments take. Keeping the
// slices saves an allocation at each measurement.
type label struct {
	add    []metric.AddOption
	record []metric.RecordOption
}

func labelOf(name string) label {
	option := metric.WithAttributeSet(attribute.NewSet(outcome.NameKey.String(name)))
	return label{[]metric.AddOption{option}, []metric.RecordOption{option}}
}
