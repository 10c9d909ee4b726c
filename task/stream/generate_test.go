package stream_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/stream"
)

func TestAValueThatIsYieldedFromInsideATaskStaysKept(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		var release func()
		contexts := stream.Generate("g", func(ctx context.Context, yield func(context.Context) error) error {
			return task.Join(ctx, task.NewVoid("inner", func(ctx context.Context) error {
				release = task.Keep(ctx)
				_ = yield(ctx)
				return nil
			}))
		})
		var kept context.Context
		for first, err := range contexts.All(ctx) {
			require.NoError(t, err)
			kept = first
			break
		}
		assert.NoError(t, kept.Err())
		release()
		assert.Error(t, kept.Err())
	})
}

func TestATaskThatReturnsTheErrorOfYieldReleasesOnlyTheKeepOfAValueThatWasNotDelivered(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		var made []context.Context
		s := stream.Generate("g", func(ctx context.Context, yield func(func()) error) error {
			return stream.ForEach(ctx, count(3, nil), func(ctx context.Context, _ int) error {
				made = append(made, ctx)
				return yield(task.Keep(ctx))
			})
		})
		releases, err := stream.Collect(ctx, s.Take(1))
		require.NoError(t, err)
		require.NoError(t, made[0].Err())
		releases[0]()
		require.Error(t, made[0].Err())
	})
}

func TestAValueThatTheBodyOfGenerateHasDiscardedIsReleasedAfterTheStop(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		var kept context.Context
		s := stream.Generate("g", func(ctx context.Context, yield func(int) error) error {
			return task.Join(ctx,
				task.New("open", func(ctx context.Context) (func(), error) { kept = ctx; return task.Keep(ctx), nil }),
				task.NewVoid("progress", func(ctx context.Context) error { return errors.Join(anHour(ctx), yield(0)) }))
		})
		var released atomic.Bool
		watched := promise.WithHooks(ctx, promise.Hooks{Keep: func(context.Context, promise.Info) func() { return func() { released.Store(true) } }})
		require.NoError(t, loopError(watched, s.Take(1)))
		require.Error(t, kept.Err())
		require.True(t, released.Load())
	})
}
