package taskdebug_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/taskdebug"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A rig runs tasks under a Monitor until the test ends.
type rig struct {
	*taskdebug.Monitor
	t     *testing.T
	ctx   context.Context
	scope *task.Scope
	stuck chan struct{} // for bodies that ignore their context
}

func watch(t *testing.T, test func(t *testing.T, r *rig)) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		ctx, stop := context.WithCancel(ctx)
		r := &rig{t: t, stuck: make(chan struct{})}
		r.ctx, r.Monitor = taskdebug.Watch(ctx)
		r.scope = task.NewScope(r.ctx, func(string, error) {})
		defer func() {
			stop()
			close(r.stuck)
			_ = r.scope.Wait(context.WithoutCancel(ctx))
			assert.Empty(t, r.after(0).Tasks, "records outlive their tasks")
		}()
		test(t, r)
	})
}

func (r *rig) ignoreContext(context.Context) error { <-r.stuck; return nil }

func (r *rig) after(d time.Duration) *taskdebug.Snapshot {
	time.Sleep(d)
	synctest.Wait()
	return r.Snapshot()
}

func sleep(ctx context.Context) error { return task.Sleep(ctx, 1000*time.Hour) }

func await(t *task.Task[struct{}]) func(context.Context) error {
	return func(ctx context.Context) error { return task.Join(ctx, t) }
}

func find(t *testing.T, s *taskdebug.Snapshot, name string) taskdebug.Task {
	t.Helper()
	for _, live := range s.Tasks {
		if live.Name == name && !live.Branch {
			return live
		}
	}
	require.Failf(t, "no such task", "%q in\n%s", name, s)
	return taskdebug.Task{}
}

func TestSnapshotAccountsForEachTasksTime(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		serial := executor.NewSerial("ui")
		task.NewVoid("first", func(context.Context) error {
			time.Sleep(300 * time.Millisecond)
			return nil
		}).On(serial).Start(r.scope)
		synctest.Wait()
		r.scope.Go("parent", await(task.NewVoid("second", func(ctx context.Context) error {
			time.Sleep(200 * time.Millisecond)
			return sleep(ctx)
		}).On(serial).Timeout(time.Hour)))

		s := r.after(100 * time.Millisecond)
		assert.Equal(t, taskdebug.Running, find(t, s, "first").State)
		assert.Equal(t, taskdebug.Queued, find(t, s, "second").State)
		assert.Equal(t, []taskdebug.Executor{{Name: "ui", Running: 1, Queued: 1}}, s.Executors)

		s = r.after(900 * time.Millisecond)
		second, parent := find(t, s, "second"), find(t, s, "parent")
		assert.Len(t, s.Tasks, 2)
		assert.Equal(t, parent.ID, second.ParentID)
		assert.Equal(t, taskdebug.Parked, parent.State)
		assert.Equal(t, promise.OpSleep, second.Op)
		assert.Equal(t, "ui", second.Executor)
		assert.Contains(t, second.Defined, "taskdebug/monitor_test.go:")
		assert.Equal(t,
			[]time.Duration{time.Second, 300 * time.Millisecond, 200 * time.Millisecond, 500 * time.Millisecond},
			[]time.Duration{second.Age, second.TimeQueued, second.TimeRunning, second.TimeParked})
		assert.WithinDuration(t, time.Now().Add(time.Hour), second.Deadline, time.Second)
		assert.Empty(t, s.Findings)
	})
}

func TestSnapshotHasTheCauseAndTheTrace(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		ctx, spans := testkit.RecordSpans(r.ctx)
		ctx, span := spans.Tracer("test").Start(ctx, "request")
		defer span.End()
		r.scope.Go("caller", func(context.Context) error {
			ctx, stop := context.WithCancelCause(ctx)
			defer stop(nil)
			time.AfterFunc(time.Second, func() { stop(errors.New("client left")) })
			return await(task.NewVoid("deaf", r.ignoreContext))(ctx)
		})
		deaf := find(t, r.after(3*time.Second), "deaf")
		assert.Contains(t, deaf.Cause, "client left")
		assert.Equal(t, 2*time.Second, deaf.CancelledFor)
		assert.Equal(t, span.SpanContext().TraceID().String(), deaf.TraceID)
	})
}

func TestMembersBehindALimitAreQueuedUntilWithdrawn(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		s := task.NewScope(r.ctx, func(string, error) {}, task.Limit(1), task.Backlog(5))
		require.NoError(t, s.TrySubmit(r.ctx, "ahead", sleep))
		require.NoError(t, s.TrySubmit(r.ctx, "behind", sleep))
		behind := find(t, r.after(time.Minute), "behind")
		assert.Equal(t, taskdebug.Queued, behind.State)
		assert.Equal(t, time.Minute, behind.TimeQueued)

		over, stop := context.WithCancel(r.ctx)
		stop()
		_ = s.Wait(over)
		assert.Empty(t, r.after(0).Tasks)
	})
}

func TestSnapshotsOfABusyProgram(t *testing.T) {
	ctx, monitor := taskdebug.Watch(t.Context())
	pool := executor.NewParallel("pool", 2)
	var branch func(depth int) *task.Task[struct{}]
	branch = func(depth int) *task.Task[struct{}] {
		return task.NewVoid("node", func(ctx context.Context) error {
			if depth == 0 {
				_, err := task.Map(ctx, "leaves", 2, make([]int, 4), func(ctx context.Context, _ int) (int, error) {
					return 0, task.Sleep(ctx, 0)
				})
				return err
			}
			return task.Join(ctx, branch(depth-1).On(pool), branch(depth-1).Timeout(time.Hour))
		})
	}
	busy := branch(9).Detach(ctx)
	for running := true; running; {
		select {
		case <-busy.Done():
			running = false
		default:
		}
		for _, f := range monitor.Snapshot().Findings {
			assert.NotEqual(t, taskdebug.Cycle, f.Kind, f.Message)
		}
	}
	_, err := busy.Await(ctx)
	require.NoError(t, err)
	assert.Empty(t, monitor.Snapshot().Tasks)
}

// The rig checks that nothing is left.
func TestOddTasksLeaveNoRecord(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		serial := executor.NewSerial("ui")
		nap := func(ctx context.Context) error { return task.Sleep(ctx, 1) }
		r.scope.Go("outer", func(ctx context.Context) error {
			_, err := task.NewVoid("bound twice", nap).On(executor.Default()).Timeout(time.Second).On(serial).Await(ctx)
			return err
		})

		ctx, late := taskdebug.Watch(promise.WithHooks(t.Context(), promise.Hooks{
			Start: func(context.Context, promise.Info) context.Context { panic("an earlier hook") },
		}))
		require.Error(t, task.AllTry(ctx, task.NewVoid("unreached", nap).On(serial))[0].Err())
		assert.Empty(t, late.Snapshot().Tasks)

		_, err := task.NewVoid("host", func(ctx context.Context) error {
			task.NewVoid("busy", func(context.Context) error { time.Sleep(time.Millisecond); return nil }).Detach(ctx)
			ctx, late = taskdebug.Watch(ctx)
			return nap(ctx)
		}).On(serial).Await(t.Context())
		require.NoError(t, err)
		r.after(time.Second)
		assert.Empty(t, late.Snapshot().Tasks)
	})
}
