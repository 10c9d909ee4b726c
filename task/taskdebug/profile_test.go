package taskdebug_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"runtime/pprof"
	"runtime/trace"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/taskdebug"
)

func goroutines(t *testing.T) string {
	var profile strings.Builder
	require.NoError(t, pprof.Lookup("goroutine").WriteTo(&profile, 1))
	return profile.String()
}

func TestBlockedTasksHaveTheirSubmittersLabels(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		s := task.NewScope(taskdebug.Profile(r.ctx), func(string, error) {})
		for _, tenant := range []string{"a", "b"} {
			ctx := pprof.WithLabels(taskdebug.Profile(r.ctx), pprof.Labels("tenant", tenant))
			require.NoError(t, s.Submit(ctx, "load "+tenant, sleep))
		}
		r.after(0)
		profile := goroutines(t)
		assert.Regexp(t, `{"task":"load a", "task.slot":"\d+", "tenant":"a"}`, profile)
		assert.Regexp(t, `{"task":"load b", "task.slot":"\d+", "tenant":"b"}`, profile)
		r.scope.Go("join", func(ctx context.Context) error { return s.Wait(ctx) })
		r.after(0)
	})
}

func TestLabelsAreRestoredAfterAnAwait(t *testing.T) {
	watched, _ := taskdebug.Watch(t.Context())
	both, _ := taskdebug.Watch(taskdebug.Profile(t.Context()))
	for _, outer := range []context.Context{watched, taskdebug.Profile(t.Context()), taskdebug.Profile(watched), both} {
		_, err := task.NewVoid("outer", func(context.Context) error {
			_, err := task.NewVoid("inner", func(context.Context) error {
				assert.Equal(t, outer != watched, strings.Contains(goroutines(t), `"task":"inner"`))
				return nil
			}).On(executor.NewSerial("ui")).Await(outer) //taskvet:ignore labels go by the goroutine
			assert.NotContains(t, goroutines(t), `"task":"inner"`)
			assert.Equal(t, outer != watched, strings.Contains(goroutines(t), `"task":"outer"`))
			return err
		}).Await(outer)
		require.NoError(t, err)
		assert.NotContains(t, goroutines(t), `"task`)
	}
}

func TestTasksAreInTheExecutionTrace(t *testing.T) {
	var recorded bytes.Buffer
	if trace.Start(&recorded) != nil {
		t.Skip("a trace is being taken already")
	}
	_, err := task.NewVoid("a traced task", func(context.Context) error { return nil }).Await(taskdebug.Profile(t.Context()))
	trace.Stop()
	require.NoError(t, err)
	assert.True(t, bytes.Contains(recorded.Bytes(), []byte("a traced task")))
}

func TestLogHandler(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		var out bytes.Buffer
		logger := slog.New(taskdebug.LogHandler(slog.NewTextHandler(&out, nil))).With("k", "v")
		logger.InfoContext(r.ctx, "outside")
		assert.NotContains(t, out.String(), "task")

		r.scope.Go("load\nuser", func(ctx context.Context) error {
			logger.InfoContext(ctx, "inside")
			return sleep(ctx)
		})
		id := find(t, r.after(0), "load\nuser").ID
		assert.Contains(t, out.String(), fmt.Sprintf(`msg=inside k=v task.name="load\nuser" task.id=%d`, id))
	})
}
