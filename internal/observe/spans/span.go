package spans

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/cotask/cotask/internal/failure/errlist"
	"github.com/cotask/cotask/internal/failure/unwind"
	"github.com/cotask/cotask/internal/observe/outcome"
	"github.com/cotask/cotask/internal/observe/semconv"
	"github.com/cotask/cotask/trycontainer"
)

const (
	itemsKey         = attribute.Key("task.map.item_count")
	itemsFailedKey   = attribute.Key("task.map.failed_count")
	itemsCanceledKey = attribute.Key("task.map.canceled_count")
	attemptKey       = attribute.Key("task.attempt.number")
	delayKey         = attribute.Key("task.attempt.delay")

	attemptEvent  = "task.attempt.failed"
	fallbackEvent = "task.fallback"

	maxMessage = 1024
)

// succeeded is shared, as the SDK copies what it is given.
var succeeded = []attribute.KeyValue{outcome.Key.String(string(outcome.OK))}

// A Span is the record of one task. The zero value is none, and its methods do nothing.
type Span struct{ otel trace.Span }

// Exists reports whether the task is traced.
func (s Span) Exists() bool { return s.otel != nil }

// IsCurrent reports whether s exists, and is the span of ctx.
func (s Span) IsCurrent(ctx context.Context) bool {
	return s.Exists() && s.otel.SpanContext().SpanID() == trace.SpanContextFromContext(ctx).SpanID()
}

// IsRecording reports whether s exists, and keeps what it is told.
func (s Span) IsRecording() bool { return s.Exists() && s.otel.IsRecording() }

// SetAttributes adds attributes to s, which must exist.
func (s Span) SetAttributes(attributes ...attribute.KeyValue) { s.otel.SetAttributes(attributes...) }

// SetName renames s.
func (s Span) SetName(name string) {
	if s.Exists() {
		s.otel.SetName(name)
	}
}

// Attempt records a failed attempt that will be retried after delay.
func (s Span) Attempt(number int, err error, delay time.Duration) {
	s.addHandled(attemptEvent, err, attemptKey.Int(number), delayKey.Float64(delay.Seconds()))
}

// Fallback records a failure that OrElse has replaced with another result.
func (s Span) Fallback(err error) { s.addHandled(fallbackEvent, err) }

// addHandled adds an event for a failure that does not end the task.
func (s Span) addHandled(event string, err error, more ...attribute.KeyValue) {
	if s.IsRecording() {
		failure := []attribute.KeyValue{semconv.ErrorTypeKey.String(outcome.HandledType(err)), semconv.ExceptionMessageKey.String(message(err))}
		s.otel.AddEvent(event, trace.WithAttributes(slices.Concat(more, failure)...))
	}
}

// Items records how the items of a Map ended.
func (s Span) Items(total, failed, canceled int) {
	if s.Exists() {
		s.otel.SetAttributes(itemsKey.Int(total), itemsFailedKey.Int(failed), itemsCanceledKey.Int(canceled))
	}
}

// End ends the span, which must exist, of the task with that name and depth.
// The contexts are as for outcome.Of.
func (s Span) End(ctx, own context.Context, name string, depth int, err error) {
	switch {
	case !s.otel.IsRecording():
	case err == nil:
		s.otel.SetAttributes(succeeded...)
	default:
		s.recordFailure(outcome.Of(ctx, own, unwind.Unmark(err)), name, depth, unwind.Unmark(err), unwind.Is(err))
	}
	s.otel.End()
}

func (s Span) recordFailure(kind outcome.Kind, name string, depth int, err error, unwound bool) {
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
	if ok && unwound && len(p.Tasks) == depth && p.Tasks[0] == name {
		s.otel.AddEvent(semconv.ExceptionEventName, trace.WithAttributes(
			semconv.ExceptionTypeKey.String(fmt.Sprintf("%T", p.Value)),
			semconv.ExceptionMessageKey.String(message(err)),
			semconv.ExceptionStacktraceKey.String(string(p.Stack)),
		))
	}
}

// message is err's, short, without a stack, and valid UTF-8 as OTLP requires.
func message(err error) string {
	text := errlist.Brief(outcome.WithoutStack(err))
	if len(text) > maxMessage {
		text = text[:maxMessage] + "…"
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}
