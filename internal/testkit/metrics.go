package testkit

import (
	"context"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/embedded"
	"go.opentelemetry.io/otel/metric/noop"
)

// Metrics is a meter provider that adds up what its counters and histograms are told. Like Spans,
// it stands in for the SDK. The zero value is ready to use.
type Metrics struct {
	noop.MeterProvider
	mu   sync.Mutex
	sums map[string]float64
}

// Meter implements metric.MeterProvider.
func (m *Metrics) Meter(string, ...metric.MeterOption) metric.Meter { return meter{metrics: m} }

// Totals returns the sums, rounded down. Each key is an instrument's name, a space and a task's name.
func (m *Metrics) Totals() map[string]int {
	m.mu.Lock()
	defer m.mu.Unlock()
	totals := map[string]int{}
	for key, sum := range m.sums {
		totals[key] = int(sum)
	}
	return totals
}

func (m *Metrics) add(instrument string, value float64, attributes attribute.Set) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.sums == nil {
		m.sums = map[string]float64{}
	}
	taskName, _ := attributes.Value("task.name")
	m.sums[instrument+" "+taskName.AsString()] += value
}

type meter struct {
	noop.Meter
	metrics *Metrics
}

func (m meter) Int64Counter(name string, _ ...metric.Int64CounterOption) (metric.Int64Counter, error) {
	return counter{name: name, metrics: m.metrics}, nil
}

func (m meter) Int64UpDownCounter(name string, _ ...metric.Int64UpDownCounterOption) (metric.Int64UpDownCounter, error) {
	return counter{name: name, metrics: m.metrics}, nil
}

func (m meter) Float64Histogram(name string, _ ...metric.Float64HistogramOption) (metric.Float64Histogram, error) {
	return histogram{name: name, metrics: m.metrics}, nil
}

type counter struct {
	embedded.Int64Counter
	noop.Int64UpDownCounter
	name    string
	metrics *Metrics
}

func (c counter) Add(_ context.Context, n int64, opts ...metric.AddOption) {
	c.metrics.add(c.name, float64(n), metric.NewAddConfig(opts).Attributes())
}

type histogram struct {
	noop.Float64Histogram
	name    string
	metrics *Metrics
}

func (h histogram) Record(_ context.Context, value float64, opts ...metric.RecordOption) {
	h.metrics.add(h.name, value, metric.NewRecordConfig(opts).Attributes())
}
