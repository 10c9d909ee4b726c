package otel_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/executor"
	internalspans "github.com/cotask/cotask/internal/observe/spans"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/safepoint"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/stream"
	"github.com/cotask/cotask/task/tracing"
)

var errBoom = errors.New("boom")

type recorder struct{ *tracetest.SpanRecorder }

func record(ctx context.Context) (context.Context, recorder) {
	r := recorder{tracetest.NewSpanRecorder()}
	return tracing.WithProvider(ctx, sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(r))), r
}

func (r recorder) named(t *testing.T, name string) sdktrace.ReadOnlySpan {
	t.Helper()
	i := slices.IndexFunc(r.Ended(), func(s sdktrace.ReadOnlySpan) bool { return s.Name() == name })
	require.GreaterOrEqual(t, i, 0, "no span named %q has ended", name)
	return r.Ended()[i]
}

func attributes(kvs []attribute.KeyValue) map[string]string {
	m := map[string]string{}
	for _, kv := range kvs {
		m[string(kv.Key)] = fmt.Sprint(kv.Value.AsInterface())
	}
	return m
}

func sleeper(name string, d time.Duration, err error) *task.Task[struct{}] {
	return task.NewVoid(name, func(ctx context.Context) error { return cmp.Or(task.Sleep(ctx, d), err) })
}

func joining(name string, tasks ...task.Joinable) *task.Task[struct{}] {
	return task.NewVoid(name, func(ctx context.Context) error { return task.Join(ctx, tasks...) })
}

func TestASpanIsAChildOfTheSpanInItsOwnersContext(t *testing.T) {
	ctx, spans := record(t.Context())
	_, err := task.NewVoid("parent", func(ctx context.Context) error {
		ctx, own := trace.SpanFromContext(ctx).TracerProvider().Tracer("user").Start(ctx, "user's")
		defer own.End()
		return task.Join(ctx, sleeper("child", 0, nil).On(executor.NewSerial("db")).Timeout(time.Hour))
	}).Await(ctx)
	require.NoError(t, err)

	parent, own, child := spans.named(t, "parent"), spans.named(t, "user's"), spans.named(t, "child")
	assert.Equal(t, parent.SpanContext(), own.Parent())
	assert.Equal(t, own.SpanContext(), child.Parent())
	assert.Equal(t, map[string]string{"task.outcome": "ok", "task.executor.name": "db"}, attributes(child.Attributes()))
	assert.Equal(t, codes.Unset, child.Status().Code)
}

func TestOnlyTheFailedChildAndItsParentHaveErrorStatus(t *testing.T) {
	testkit.OnEachExecutor(t, func(t *testing.T, ctx context.Context, e executor.Executor) {
		ctx, spans := record(ctx)
		joining("parent", sleeper("fails", time.Second, errBoom),
			sleeper("a", time.Hour, nil), sleeper("b", time.Hour, nil), sleeper("c", time.Hour, nil)).On(e).AwaitTry(ctx)

		assert.Len(t, spans.Started(), 5)
		assert.Len(t, spans.Ended(), 5, "when a join returns, every span has ended")
		for _, s := range spans.Ended() {
			attrs := attributes(s.Attributes())
			if len(s.Name()) == 1 {
				assert.Equal(t, sdktrace.Status{}, s.Status())
				assert.Equal(t, "canceled", attrs["task.outcome"])
				assert.NotContains(t, attrs, "error.type")
			} else {
				assert.Equal(t, sdktrace.Status{Code: codes.Error, Description: "boom"}, s.Status())
				assert.Equal(t, "*errors.errorString", attrs["error.type"])
			}
		}
	})
}

func TestOutcomes(t *testing.T) {
	fired := cancel.NewSource()
	fired.Cancel(errBoom)
	silent := cancel.NewSource()
	silent.Cancel(context.DeadlineExceeded)
	for name, c := range map[string]struct {
		task               *task.Task[struct{}]
		outcome, errorType string
	}{
		"own timeout":       {sleeper("t", time.Hour, nil).Timeout(time.Second), "timeout", "timeout"},
		"parent's deadline": {sleeper("t", time.Hour, nil), "timeout", "timeout"},
		"own token":         {sleeper("t", time.Hour, nil).CancelOn(fired.Token()), "canceled", ""},
		"grace ran out": {task.NewVoid("t", func(ctx context.Context) error {
			task.Defer(ctx, 0, func(ctx context.Context) error { return task.Sleep(ctx, time.Hour) })
			return nil
		}).CancelOn(fired.Token()), "timeout", "timeout"},
		"token for a silence": {sleeper("t", time.Hour, nil).CancelOn(silent.Token()), "timeout", "timeout"},
		"child's token":       {joining("t", sleeper("child", time.Hour, nil).CancelOn(fired.Token())), "error", "canceled"},
		"another's echo":      {sleeper("t", 0, fmt.Errorf("read rows: %w", context.Canceled)), "error", "canceled"},
		"closed pipe":         {sleeper("t", 0, stream.ErrClosed), "error", "canceled"},
		"error and echo":      {sleeper("t", 0, errors.Join(context.Canceled, &fs.PathError{Err: errBoom})), "error", "*errors.joinError"},
		"wrapped error":       {sleeper("t", 0, fmt.Errorf("open: %w", &fs.PathError{Err: errBoom})), "error", "*fs.PathError"},
		"panic":               {task.NewVoid("t", func(context.Context) error { panic(context.Canceled) }), "panic", "panic"},
		"Goexit":              {task.NewVoid("t", func(context.Context) error { runtime.Goexit(); return nil }), "panic", "panic"},
	} {
		t.Run(name, func(t *testing.T) {
			testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
				ctx, spans := record(ctx)
				ctx, stop := context.WithTimeout(ctx, time.Minute)
				defer stop()
				task.AllTry(ctx, c.task)
				s := spans.named(t, "t")
				assert.Equal(t, c.outcome, attributes(s.Attributes())["task.outcome"])
				assert.Equal(t, c.errorType, attributes(s.Attributes())["error.type"])
				assert.Equal(t, c.errorType != "", s.Status().Code == codes.Error)
			})
		})
	}
}

func TestAStackIsRecordedOnce(t *testing.T) {
	ctx, spans := record(t.Context())
	joining("t", joining("t", task.NewVoid("t", func(context.Context) error { panic("boom\xff") }))).AwaitTry(ctx)
	require.Len(t, spans.Ended(), 3)
	for i, s := range spans.Ended() {
		assert.Equal(t, "panic: boom\uFFFD", s.Status().Description)
		if i > 0 {
			assert.Empty(t, s.Events())
			continue
		}
		require.Len(t, s.Events(), 1)
		assert.Contains(t, attributes(s.Events()[0].Attributes)["exception.stacktrace"], "tracing_test.go")
	}
}

func TestAMapIsOneSpanWithCounts(t *testing.T) {
	ctx, spans := record(t.Context())
	_, err := task.Map(ctx, "resize", 1, []error{nil, nil, errBoom, nil, nil, nil}, func(_ context.Context, err error) (int, error) { return 0, err })
	require.Error(t, err)
	require.Len(t, spans.Ended(), 1)
	assert.Subset(t, attributes(spans.named(t, "resize").Attributes()),
		map[string]string{"task.map.item_count": "6", "task.map.failed_count": "1", "task.map.canceled_count": "3"})
}

func TestFailedAttemptsAreEvents(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		ctx, spans := record(ctx)
		errs := []error{errBoom, io.EOF, nil}
		_, err := task.NewVoid("flaky", func(context.Context) (err error) { err, errs = errs[0], errs[1:]; return err }).
			Retry(task.RetryPolicy{MaxAttempts: 3}).Await(ctx)
		require.NoError(t, err)

		s := spans.named(t, "flaky")
		assert.Equal(t, codes.Unset, s.Status().Code)
		require.Len(t, s.Events(), 2)
		assert.Equal(t, "task.attempt.failed", s.Events()[1].Name)
		assert.Subset(t, attributes(s.Events()[1].Attributes), map[string]string{"task.attempt.number": "2", "exception.message": "EOF"})
	})
}

func TestAFailureThatOrElseCoversIsAnEvent(t *testing.T) {
	for name, c := range map[string]struct {
		fallback error
		events   int
	}{"a value": {nil, 1}, "another error": {io.EOF, 1}, "passed on": {fmt.Errorf("load: %w", errBoom), 0}} {
		ctx, spans := record(t.Context())
		sleeper("t", 0, errBoom).OrElse(func(error) (struct{}, error) { return struct{}{}, c.fallback }).AwaitTry(ctx)
		s := spans.named(t, "t")
		assert.Equal(t, c.fallback != nil, s.Status().Code == codes.Error, name)
		require.Len(t, s.Events(), c.events, name)
		for _, event := range s.Events() {
			assert.Equal(t, "task.fallback", event.Name)
			assert.Equal(t, map[string]string{"error.type": "*errors.errorString", "exception.message": "boom"}, attributes(event.Attributes))
		}
	}
}

func TestWorkHandedOffIsANewRootWithALinkAndTheBaggage(t *testing.T) {
	ctx, spans := record(t.Context())
	scope := task.NewScope(t.Context(), nil)
	bag, err := baggage.Parse("tenant=acme")
	require.NoError(t, err)
	job := func(ctx context.Context) error {
		assert.Equal(t, "acme", baggage.FromContext(ctx).Member("tenant").Value())
		return nil
	}
	_, err = task.NewVoid("request", func(ctx context.Context) error {
		<-task.NewVoid("detached", job).Detach(ctx).Done()
		return scope.Submit(ctx, "submitted", func(ctx context.Context) error { return scope.Submit(ctx, "follow-up", job) })
	}).Await(baggage.ContextWithBaggage(ctx, bag))
	require.NoError(t, errors.Join(err, scope.Wait(t.Context())))

	request := spans.named(t, "request").SpanContext()
	for _, name := range []string{"detached", "submitted"} {
		s := spans.named(t, name)
		assert.False(t, s.Parent().IsValid())
		assert.NotEqual(t, request.TraceID(), s.SpanContext().TraceID())
		assert.Equal(t, []sdktrace.Link{{SpanContext: request}}, s.Links())
	}
	assert.Equal(t, spans.named(t, "submitted").SpanContext(), spans.named(t, "follow-up").Parent(), "submitted from inside")
}

func TestScopedHasNoSpanAndItsMembersAreChildren(t *testing.T) {
	ctx, spans := record(t.Context())
	_, err := task.NewVoid("parent", func(ctx context.Context) error {
		return task.Scoped(ctx, func(ctx context.Context, s *task.Scope) error {
			s.Go("gone", safepoint.Check)
			return s.Submit(ctx, "submitted", safepoint.Check)
		})
	}).Await(ctx)
	require.NoError(t, err)
	assert.Len(t, spans.Ended(), 3)
	for _, name := range []string{"gone", "submitted"} {
		assert.Equal(t, spans.named(t, "parent").SpanContext(), spans.named(t, name).Parent())
	}
}

func TestTheNearestSettingWins(t *testing.T) {
	ctx, outer := record(t.Context())
	var inner recorder
	_, err := task.NewVoid("traced", func(ctx context.Context) error {
		return task.Join(tracing.Disable(ctx), task.NewVoid("untraced", func(ctx context.Context) error {
			ctx, inner = record(ctx)
			return task.Join(ctx, sleeper("traced again", 0, nil))
		}))
	}).Await(ctx)
	require.NoError(t, err)
	require.Len(t, outer.Ended(), 1)
	require.Len(t, inner.Ended(), 1)
	assert.Equal(t, outer.Ended()[0].SpanContext(), inner.Ended()[0].Parent())
}

func TestTheGlobalProviderIsUsedWheneverItIsInstalled(t *testing.T) {
	defer otel.SetTracerProvider(otel.GetTracerProvider())
	assert.Nil(t, internalspans.Global(), "the placeholder is recognised")
	for range 2 {
		spans := tracetest.NewSpanRecorder()
		otel.SetTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)))
		require.NoError(t, task.Join(t.Context(), sleeper("on", 0, nil)))
		require.NoError(t, task.Join(tracing.Disable(t.Context()), sleeper("off", 0, nil)))
		require.Len(t, spans.Ended(), 1)
		assert.Equal(t, "on", spans.Ended()[0].Name())
	}
}
