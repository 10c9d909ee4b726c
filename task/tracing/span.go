package tracing

import (
	"context"
	"fmt"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/errlist"
	"github.com/cotask/cotask/internal/errtree"
	"github.com/cotask/cotask/internal/outcome"
	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/trycontainer"
)

const (
	itemsKey         = attribute.Key("task.map.item_count")
	itemsFailedKey   = attribute.Key("task.map.failed_count")
	itemsCanceledKey = attribute.Key("task.map.canceled_count")
	attemptKey       = attribute.Key("task.attempt.number")
	delayKey         = attribute.Key("task.attempt.delay")

	attemptEvent = "task.attempt.failed"

	maxMessage = 1024
)

// succeeded is shared, as the SDK copies what it is given.
var succeeded = []attribute.KeyValue{outcome.Key.String(string(outcome.OK))}

type span struct{ otel trace.Span }

func start(ctx context.Context, tracer trace.Tracer, t promise.Info, opts ...trace.SpanStartOption) (context.Context, promise.Span) {
	ctx, s := tracer.Start(ctx, t.Name, opts...)
	if t.Executor != executor.Default() && s.IsRecording() {
		s.SetAttributes(outcome.ExecutorKey.String(outcome.ExecutorName(t.Executor)))
	}
	return ctx, &span{s}
}

func (s *span) Attempt(number int, err error, delay time.Duration) {
	if s.otel.IsRecording() {
		s.otel.AddEvent(attemptEvent, trace.WithAttributes(
			attemptKey.Int(number),
			delayKey.Float64(delay.Seconds()),
			semconv.ErrorTypeKey.String(outcome.AttemptType(err)),
			semconv.ExceptionMessage(message(err)),
		))
	}
}

func (s *span) Items(total, failed, canceled int) {
	s.otel.SetAttributes(itemsKey.Int(total), itemsFailedKey.Int(failed), itemsCanceledKey.Int(canceled))
}

func (s *span) End(ctx context.Context, t promise.Info, o promise.Outcome) {
	if err := o.Err(); err == nil {
		s.otel.SetAttributes(succeeded...)
	} else if s.otel.IsRecording() {
		s.recordFailure(ctx, t, err, o.Unwound())
	}
	s.otel.End()
}

func (s *span) recordFailure(ctx context.Context, t promise.Info, err error, unwound bool) {
	kind := outcome.Of(ctx, err)
	if kind == outcome.Panic && !unwound {
		kind = outcome.Error // the body handled a panic, and returned it
	}
	s.otel.SetAttributes(outcome.Key.String(string(kind)))
	if kind == outcome.Canceled {
		return
	}
	s.otel.SetAttributes(semconv.ErrorTypeKey.String(outcome.ErrorType(kind, err)))
	s.otel.SetStatus(codes.Error, message(err))

	// A panic passes through every ancestor, and only the first gets the stack.
	p, ok := err.(*trycontainer.PanicError)
	if ok && unwound && len(p.Tasks) == t.Depth && p.Tasks[0] == t.Name {
		s.otel.AddEvent(semconv.ExceptionEventName, trace.WithAttributes(
			semconv.ExceptionType(fmt.Sprintf("%T", p.Value)),
			semconv.ExceptionMessage(message(err)),
			semconv.ExceptionStacktrace(string(p.Stack)),
		))
	}
}

// message is err's, short, without a stack, and valid UTF-8 as OTLP requires.
func message(err error) string {
	var text string
	if p, ok := err.(*trycontainer.PanicError); ok && p != nil {
		text = "panic: " + errtree.Sprint(p.Value)
	} else {
		text = errlist.Brief(err)
	}
	if len(text) > maxMessage {
		text = text[:maxMessage] + "…"
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}
