package task_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/metric/noop"
	"go.uber.org/multierr"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/taskmetrics"
)

// groups run bodies together, under the names "0", "1" and so on.
var groups = map[string]func(context.Context, ...func(context.Context) error) error{
	"All": func(ctx context.Context, bodies ...func(context.Context) error) error {
		return errOf(task.All(ctx, numberedTasks(bodies)...))
	},
	"Quorum": func(ctx context.Context, bodies ...func(context.Context) error) error {
		return errOf(task.Quorum(ctx, len(bodies), numberedTasks(bodies)...))
	},
	"Scoped": func(ctx context.Context, bodies ...func(context.Context) error) error {
		return task.Scoped(ctx, func(_ context.Context, s *task.Scope) error {
			for i, body := range bodies {
				s.Go(fmt.Sprint(i), body)
			}
			return nil
		})
	},
	"Map": func(ctx context.Context, bodies ...func(context.Context) error) error {
		return errOf(task.Map(ctx, "m", task.NoLimit, bodies, func(ctx context.Context, body func(context.Context) error) (int, error) {
			return 0, body(ctx)
		}))
	},
}

func numberedTasks(bodies []func(context.Context) error) (tasks []voidTask) {
	for i, body := range bodies {
		tasks = append(tasks, task.NewVoid(fmt.Sprint(i), body))
	}
	return tasks
}

// onceCancelled returns a body that waits for its cancellation, and then for d.
func onceCancelled(d time.Duration, result func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		_ = forever(ctx)
		_ = task.Sleep(context.WithoutCancel(ctx), d)
		return result(ctx)
	}
}

func returning(err error) func(context.Context) error {
	return func(context.Context) error { return err }
}

func TestOfOnlyEchoesTheFirstThatSaysWhatWasTooSlowIsReported(t *testing.T) {
	get := func(path string) func(context.Context) error {
		return func(ctx context.Context) error { return &url.Error{Op: "Get", URL: path, Err: ctx.Err()} }
	}
	for name, run := range groups {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(t *testing.T, ctx context.Context) {
				err := run(cancelledAfter(ctx, t, time.Second), nothing, forever, onceCancelled(2, get("/second")), onceCancelled(1, get("/first")))
				assertCancelled(t, err)
				assert.EqualError(t, err, `Get "/first": context canceled (context canceled: the cause)`)
				assert.ErrorAs(t, err, new(*url.Error))
				assert.Len(t, multierr.Errors(err), 1)
			})
		})
	}
}

func TestAMarkedEchoIsOneToGroupsRetryAndOrElse(t *testing.T) {
	marked := onceCancelled(0, func(ctx context.Context) error { return cancel.Echo(ctx, errOther) })
	everywhere(t, func(t *testing.T, ctx context.Context) {
		for name, run := range groups {
			assert.Same(t, errBoom, run(ctx, marked, sleeping(1, errBoom)), name)
		}
		elapsed := stopwatch()
		_, err := task.NewVoid("t", marked).Retry(task.RetryPolicy{MaxAttempts: 9, RetryIf: func(error) bool { panic("asked") }}).
			OrElse(func(error) (struct{}, error) { panic("asked") }).Await(cancelledAfter(ctx, t, time.Second))
		assertCancelled(t, err)
		assert.ErrorIs(t, err, errOther)
		assert.Equal(t, time.Second, elapsed())
	})
}

// A lateTimer is a context whose deadline has passed, and whose timer has yet to fire.
type lateTimer struct{ context.Context }

func (lateTimer) Deadline() (time.Time, bool) { return time.Now(), true }

func TestADeadlineHasPassedBeforeItsTimerFires(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		dial := returning(&net.OpError{Op: "dial", Err: os.ErrDeadlineExceeded})
		for name, run := range groups {
			assert.Same(t, errBoom, run(lateTimer{ctx}, dial, sleeping(1, errBoom)), name)
			err := run(lateTimer{ctx}, dial, nothing)
			assert.ErrorIs(t, err, context.DeadlineExceeded, name)
			assert.ErrorContains(t, err, "dial", name)
		}
		for range 100 { // the body's timer and the task's are due together
			_, err := stubborn(time.Second, 0, errBoom).Timeout(time.Second).Await(ctx)
			require.ErrorIs(t, err, context.DeadlineExceeded)
		}
	})
}

func TestOnceATimeoutHasFiredAnyErrorIsATimeoutThatNamesTheTask(t *testing.T) {
	const timedOut = `task "t" timed out after 1s`
	for want, body := range map[string]func(context.Context) error{
		"context deadline exceeded: " + timedOut:                                  context.Context.Err,
		timedOut + ": query: context deadline exceeded":                           func(ctx context.Context) error { return fmt.Errorf("query: %w", ctx.Err()) },
		"query: context deadline exceeded: " + timedOut:                           func(ctx context.Context) error { return fmt.Errorf("query: %w", cancel.Err(ctx)) },
		`Get "/": context deadline exceeded: ` + timedOut:                         func(ctx context.Context) error { return &url.Error{Op: "Get", URL: "/", Err: context.Cause(ctx)} },
		timedOut + ": boom":                                                       returning(errBoom),
		`task "t": boom; task "t": other; context deadline exceeded: ` + timedOut: func(ctx context.Context) error { task.Defer(ctx, 0, returning(errOther)); return errBoom },
	} {
		everywhere(t, func(t *testing.T, ctx context.Context) {
			var returned error
			_, err := task.NewVoid("t", onceCancelled(0, func(ctx context.Context) error { returned = body(ctx); return returned })).Timeout(time.Second).Await(ctx)
			assert.EqualError(t, err, want)
			assert.ErrorIs(t, err, context.DeadlineExceeded)
			assert.ErrorIs(t, err, returned)
			assert.Implements(t, new(net.Error), err)
			assert.True(t, os.IsTimeout(err))
			assert.False(t, cancel.Is(lateTimer{ctx}, err), "it is no echo of another deadline")
		})
	}
}

func TestACombinedErrorNamesTheTaskOfEachMember(t *testing.T) {
	var one, alike error = rows{1, 2}, rows{8, 9}
	for name, run := range groups {
		everywhere(t, func(t *testing.T, ctx context.Context) {
			err := run(ctx, sleeping(1, one), onceCancelled(1, returning(alike)), onceCancelled(2, returning(one)))
			want := `task "0": 2 rows rejected; task "1": 2 rows rejected`
			if name == "Map" {
				want = `task "m", item 0: 2 rows rejected; task "m", item 1: 2 rows rejected`
			}
			assert.EqualError(t, err, want)
			assert.Equal(t, []error{one, alike}, multierr.Errors(err))
		})
	}
}

// rows cannot be compared, and two of one length print alike.
type rows []int

func (r rows) Error() string { return fmt.Sprint(len(r), " rows rejected") }

// Every method of a hostile error panics, with a value that cannot be printed either.
type hostile struct{}

func (h hostile) Error() string             { panic(h) }
func (h hostile) Unwrap() error             { panic(h) }
func (h hostile) Is(error) bool             { panic(h) }
func (h hostile) As(any) bool               { panic(h) }
func (h hostile) Timeout() bool             { panic(h) }
func (h hostile) Temporary() bool           { panic(h) }
func (h hostile) RetryAfter() time.Duration { panic(h) }
func (h hostile) ErrorType() string         { panic(h) }
func (h hostile) GRPCStatus() *int          { panic(h) }
func (h hostile) Format(fmt.State, rune)    { panic(h) }

type wrapsItself struct{}

func (wrapsItself) Error() string   { return "wraps itself" }
func (w wrapsItself) Unwrap() error { return w }

type joinsItself struct{}

func (joinsItself) Error() string     { return "joins itself" }
func (j joinsItself) Unwrap() []error { return []error{j, j} }

// A trustingHandler calls Error, and unlike slog's own does not recover.
type trustingHandler struct {
	slog.Handler
	logs *testkit.Journal
}

func (h trustingHandler) Handle(_ context.Context, r slog.Record) error {
	for attr := range r.Attrs {
		if err, ok := attr.Value.Any().(error); ok {
			h.logs.Add(err.Error())
		}
	}
	return nil
}

func TestNoMethodOfAnErrorEndsTheProcessOrLosesTheFailure(t *testing.T) {
	errs := []error{(*net.OpError)(nil), hostile{}, fmt.Errorf("get: %w", rows{1})}
	if !testing.Short() { // each look at one of these goes to the limit of depth
		errs = append(errs, wrapsItself{}, joinsItself{})
	}
	for _, bad := range errs {
		t.Run(fmt.Sprintf("%T", bad), func(t *testing.T) {
			logs := testkit.Logs(t)
			slog.SetDefault(slog.New(trustingHandler{slog.Default().Handler(), logs}))
			testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
				ctx, err := taskmetrics.WithProvider(testkit.Traced(ctx), noop.NewMeterProvider())
				require.NoError(t, err)
				fails, late := returning(bad), onceCancelled(0, returning(bad))
				for name, run := range groups {
					assert.True(t, run(ctx, fails, onceCancelled(0, func(ctx context.Context) error { _ = cancel.Err(ctx).Error(); return ctx.Err() })) == bad, name)
					err := run(ctx, sleeping(1, errBoom), late)
					assert.True(t, multierr.Errors(err)[1] == bad, name)
					assert.Contains(t, fmt.Sprintf("%+v", err), "boom", name)
				}
				assert.True(t, errOf(task.NewVoid("t", fails).Retry(task.RetryPolicy{MaxAttempts: 2}).Await(ctx)) == bad)
				_, err = task.NewVoid("t", late).Timeout(1).Retry(task.RetryPolicy{MaxAttempts: 2}).Await(ctx)
				assert.True(t, errors.Unwrap(err) == bad)
				assert.Contains(t, err.Error(), "timed out")
				assert.True(t, task.IsPermanent(errors.Join(errBoom, task.Permanent(bad))))

				s := task.NewScope(ctx, nil)
				s.Go("late", late)
				s.Cancel(bad)
				assert.True(t, s.Wait(ctx) == bad)
				task.NewVoid("detached", fails).Detach(ctx)
				synctest.Wait()
				assert.Len(t, logs.Entries(), 2)
				assert.True(t, raised(func() { _ = task.Join(ctx, panics(1, bad), bare("sibling")) }) == bad)
			})
		})
	}
}
