package testkit

import (
	"context"
	"encoding/binary"
	"slices"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/cotask/cotask/task/tracing"
)

// Spans is a tracer provider that records what cotask tells the OpenTelemetry API. It stands in for
// the SDK, which a module that users import must not require, since that would upgrade their own.
// The modules under internal/tests use the real SDK. The zero value is ready to use.
type Spans struct {
	noop.TracerProvider

	forgets bool // ended spans are not kept
	open    atomic.Int64

	mu    sync.Mutex
	ended []*Span
}

// RecordSpans returns a context whose tasks are traced, and the record of their spans.
func RecordSpans(ctx context.Context) (context.Context, *Spans) {
	spans := new(Spans)
	return tracing.WithProvider(ctx, spans), spans
}

// Traced returns a context whose tasks are traced. Their spans are not kept.
func Traced(ctx context.Context) context.Context {
	return tracing.WithProvider(ctx, &Spans{forgets: true})
}

// Tracer implements trace.TracerProvider.
func (r *Spans) Tracer(string, ...trace.TracerOption) trace.Tracer { return tracer{spans: r} }

// Open returns the number of spans that have started and not ended.
func (r *Spans) Open() int { return int(r.open.Load()) }

// Ended returns the spans that have ended, in that order.
func (r *Spans) Ended() []*Span {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.ended)
}

// Reset forgets the spans that have ended.
func (r *Spans) Reset() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ended = nil
}

type tracer struct {
	noop.Tracer
	spans *Spans
}

var lastID atomic.Uint64

func (t tracer) Start(ctx context.Context, name string, opts ...trace.SpanStartOption) (context.Context, trace.Span) {
	config := trace.NewSpanStartConfig(opts...)
	s := &Span{Name: name, Kind: trace.ValidateSpanKind(config.SpanKind()), Links: config.Links(), spans: t.spans}
	if !config.NewRoot() {
		s.Parent = trace.SpanContextFromContext(ctx)
	}
	ids := trace.SpanContextConfig{TraceID: s.Parent.TraceID(), TraceFlags: trace.FlagsSampled}
	binary.BigEndian.PutUint64(ids.SpanID[:], lastID.Add(1))
	if !ids.TraceID.IsValid() {
		copy(ids.TraceID[:], ids.SpanID[:])
	}
	s.context = trace.NewSpanContext(ids)
	t.spans.open.Add(1)
	return trace.ContextWithSpan(ctx, s), s
}

// A Span is the record of one span. Its fields stop changing when it ends.
type Span struct {
	noop.Span

	Name        string
	Kind        trace.SpanKind
	Parent      trace.SpanContext
	Links       []trace.Link
	Attributes  []attribute.KeyValue
	Events      []SpanEvent
	Code        codes.Code
	Description string

	context trace.SpanContext
	spans   *Spans
	mu      sync.Mutex
	ended   atomic.Bool
}

// A SpanEvent is an event on a Span.
type SpanEvent struct {
	Name       string
	Attributes []attribute.KeyValue
}

// Attribute returns the last value that was set for key, or nil.
func (s *Span) Attribute(key attribute.Key) any {
	for _, a := range slices.Backward(s.Attributes) {
		if a.Key == key {
			return a.Value.AsInterface()
		}
	}
	return nil
}

// change calls fn unless s has ended.
func (s *Span) change(fn func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.IsRecording() {
		fn()
	}
}

// SpanContext implements trace.Span.
func (s *Span) SpanContext() trace.SpanContext { return s.context }

// IsRecording implements trace.Span.
func (s *Span) IsRecording() bool { return !s.ended.Load() }

// SetName implements trace.Span.
func (s *Span) SetName(name string) { s.change(func() { s.Name = name }) }

// SetStatus implements trace.Span.
func (s *Span) SetStatus(code codes.Code, description string) {
	s.change(func() { s.Code, s.Description = code, description })
}

// SetAttributes implements trace.Span.
func (s *Span) SetAttributes(attributes ...attribute.KeyValue) {
	s.change(func() { s.Attributes = append(s.Attributes, attributes...) })
}

// AddLink implements trace.Span.
func (s *Span) AddLink(link trace.Link) { s.change(func() { s.Links = append(s.Links, link) }) }

// AddEvent implements trace.Span.
func (s *Span) AddEvent(name string, opts ...trace.EventOption) {
	config := trace.NewEventConfig(opts...)
	s.change(func() { s.Events = append(s.Events, SpanEvent{name, config.Attributes()}) })
}

// End implements trace.Span.
func (s *Span) End(...trace.SpanEndOption) {
	s.change(func() {
		s.ended.Store(true)
		s.spans.open.Add(-1)
		if !s.spans.forgets {
			s.spans.mu.Lock()
			defer s.spans.mu.Unlock()
			s.spans.ended = append(s.spans.ended, s)
		}
	})
}
