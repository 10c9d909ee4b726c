package task_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/multierr"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/tasktest"
	"github.com/cotask/cotask/trycontainer"
)

func TestKeepGoingCancelsNobodyAndReturnsEveryFailure(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		start := time.Now()
		err := task.Scoped(ctx, func(_ context.Context, s *task.Scope) error {
			s.Go("a", sleeping(time.Second, errBoom))
			s.Go("b", sleeping(time.Second, errOther))
			s.Go("c", sleeping(time.Second, nil))
			return errCause
		}, task.KeepGoing(), task.Limit(1))
		assert.Equal(t, []error{errCause, errBoom, errOther}, multierr.Errors(err))
		assert.Equal(t, 3*time.Second, time.Since(start))
	})
}

func TestAPanicCancelsTheRestDespiteKeepGoing(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		start := time.Now()
		assert.Equal(t, "bug", testkit.PanicValue(testkit.Ending(func() error {
			return task.Scoped(ctx, func(ctx context.Context, s *task.Scope) error {
				panics(time.Second, "bug").Start(s)
				return forever(ctx)
			}, task.KeepGoing())
		})))
		assert.Equal(t, time.Second, time.Since(start))
	})
}

func TestSetLimitAdmitsAtOnceAndInterruptsNobody(t *testing.T) {
	testkit.WatchedOrNot(t, func(t *testing.T, ctx context.Context) {
		s := task.NewScope(ctx, nil, task.Limit(0))
		s.SetLimit(1)
		for range 10 {
			s.Go("member", sleeping(time.Minute, nil))
		}
		expect := func(running, queued int) {
			t.Helper()
			synctest.Wait()
			assert.Equal(t, executor.Stats{Running: running, Queued: queued}, s.Stats())
		}
		s.SetLimit(4)
		expect(4, 6)
		s.SetLimit(2)
		expect(4, 6)
		time.Sleep(time.Minute)
		expect(2, 4)
		go func() { assert.NoError(t, s.Submit(ctx, "late", sleeping(time.Minute, nil))) }()
		expect(2, 4)
		s.SetLimit(task.NoLimit)
		expect(7, 0)
		assert.PanicsWithValue(t, "task: Scope.SetLimit(0); for no limit, use task.NoLimit", func() { s.SetLimit(0) })
		assert.NoError(t, s.Wait(ctx))

		unlimited := task.NewScope(ctx, nil)
		assert.Panics(t, func() { unlimited.SetLimit(1) })
		assert.NoError(t, unlimited.Wait(ctx))
	})
}

func TestALoweredLimitLetsACancelledLenderGoOn(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		start := time.Now()
		assert.NoError(t, task.Scoped(ctx, func(_ context.Context, s *task.Scope) error {
			s.Go("busy", forever)
			s.Go("lender", func(ctx context.Context) error {
				ctx, stop := context.WithTimeout(ctx, time.Minute)
				defer stop()
				_, _ = task.NewVoid("borrower", forever).Start(s).Await(ctx)
				s.Cancel(nil)
				return nil
			})
			time.Sleep(time.Second)
			s.SetLimit(1)
			return nil
		}, task.Limit(2)))
		assert.Equal(t, time.Minute, time.Since(start))
	})
}

func TestASubmittedTaskKeepsItsModifiersAndOutlivesItsCaller(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		var reported []error
		s := task.NewScope(ctx, func(_ string, err error) { reported = append(reported, err) }, task.Limit(2))
		request, leave := context.WithCancel(ctx)
		attempts := 0
		retried, err := failingFor(2, &attempts).Retry(task.RetryPolicy{MaxAttempts: 3}).Submit(request, s)
		require.NoError(t, err)
		leave()
		stopped, err := after(time.Hour, 1, nil).TrySubmit(request, s)
		require.NoError(t, err)

		finals := 0
		refused := value(1).Finally(func(trycontainer.Try[int]) { finals++ })
		_, err = refused.TrySubmit(ctx, s)
		assert.Equal(t, task.ErrScopeFull, err)
		assert.ErrorIs(t, refused.Result().Err(), task.ErrNotStarted)
		_, err = value(1).Finally(func(trycontainer.Try[int]) { finals++ }).Submit(request, s)
		assert.ErrorIs(t, err, context.Canceled)
		assert.Equal(t, 2, finals)
		assert.Panics(t, func() { _, _ = refused.Submit(ctx, s) })

		stopped.Cancel(nil)
		_, err = retried.Await(ctx)
		assert.NoError(t, err)
		_, err = after(time.Hour, 1, nil).Timeout(time.Second).Submit(ctx, s)
		require.NoError(t, err)
		require.NoError(t, s.Wait(ctx))
		assert.ErrorIs(t, stopped.Result().Err(), context.Canceled)
		require.Len(t, reported, 1)
		assert.ErrorIs(t, reported[0], context.DeadlineExceeded)
		_, err = value(1).Submit(ctx, s)
		assert.ErrorIs(t, err, task.ErrScopeClosed)
		assert.Equal(t, "bug", raised(func() { _, _ = value(1).Finally(func(trycontainer.Try[int]) { panic("bug") }).Submit(ctx, s) }))
	})
}

func TestSubmittedTasksUnderAChangingLimitAreSettledOnce(t *testing.T) {
	scenario := func(t *testing.T, ctx context.Context) {
		var offered, settled atomic.Int32
		var inFlight testkit.Gauge
		err := task.Scoped(ctx, func(ctx context.Context, s *task.Scope) error {
			s.Go("tuner", func(ctx context.Context) error {
				s.SetLimit(2)
				defer s.SetLimit(1)
				return task.Sleep(ctx, time.Second)
			})
			for range 3 {
				offered.Add(1)
				if _, err := task.NewVoid("job", func(ctx context.Context) error {
					inFlight.Enter()
					defer inFlight.Leave()
					return errors.Join(task.Sleep(ctx, time.Second), errBoom)
				}).Finally(func(trycontainer.Try[struct{}]) { settled.Add(1) }).Submit(ctx, s); err != nil {
					return err
				}
			}
			return nil
		}, task.Limit(1), task.Backlog(1), task.KeepGoing())
		assert.Error(t, err)
		assert.Equal(t, offered.Load(), settled.Load())
		assert.LessOrEqual(t, inFlight.Peak(), 2)
	}
	tasktest.Explore(t, scenario, tasktest.Runs(200))
	tasktest.CancelEverywhere(t, scenario, tasktest.Runs(10))
}

func TestNewTraceMakesARootWithALinkAndKeepsTheBinding(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		serial := executor.NewSerial("serial")
		ctx, recorder := testkit.RecordSpans(ctx)
		_, err := task.NewVoid("loop", func(ctx context.Context) error {
			_, detached := task.NewVoid("detached", nothing).NewTrace().Detach(ctx).Await(ctx)
			return errors.Join(detached, task.Join(ctx, task.NewVoid("round", func(ctx context.Context) error {
				assert.Len(t, task.Stack(ctx), 2)
				assert.Equal(t, serial, task.CurrentExecutor(ctx))
				_, err := value(1).Await(ctx)
				return err
			}).On(serial).NewTrace().SpanKind(trace.SpanKindConsumer)))
		}).Await(ctx)
		require.NoError(t, err)
		spans := map[string]*testkit.Span{}
		for _, s := range recorder.Ended() {
			spans[s.Name] = s
		}
		for _, name := range []string{"round", "detached"} {
			assert.False(t, spans[name].Parent.IsValid())
			require.Len(t, spans[name].Links, 1)
			assert.Equal(t, spans["loop"].SpanContext(), spans[name].Links[0].SpanContext)
		}
		assert.Equal(t, spans["round"].SpanContext(), spans["value"].Parent)
		assert.Equal(t, trace.SpanKindConsumer, spans["round"].Kind)
		assert.Equal(t, trace.SpanKindInternal, spans["value"].Kind)
	})
}
