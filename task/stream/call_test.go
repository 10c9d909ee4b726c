package stream_test

import (
	"context"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/stream"
)

func itsContext(ctx context.Context, _ int) (context.Context, error) { return ctx, nil }

func TestACallsContextIsOrdinaryHoweverLateItIsFirstUsed(t *testing.T) {
	type key struct{}
	everywhere(t, func(t *testing.T, ctx context.Context) {
		deadline := time.Now().Add(time.Minute)
		ctx, stop := context.WithDeadlineCause(context.WithValue(ctx, key{}, "value"), deadline, errCause)
		defer stop()

		made, err := drain(ctx, t, stream.Map("m", 2, count(40, nil), itsContext))
		require.NoError(t, err)
		for _, ended := range made {
			<-ended.Done()
			assert.Equal(t, context.Canceled, ended.Err())
			assert.ErrorContains(t, context.Cause(ended), "task.Keep")
			assert.Equal(t, "value", ended.Value(key{}))
			task.Keep(ended)() // too late, and harmless
		}

		var live context.Context
		for live = range stream.Map("m", 2, count(1, nil), itsContext).All(ctx) { //nolint:errcheck // only the items matter here
			got, _ := live.Deadline()
			assert.Equal(t, deadline, got)
			assert.NoError(t, live.Err())
			require.Error(t, task.Sleep(ctx, time.Hour))
			break
		}
		assert.Equal(t, context.DeadlineExceeded, live.Err(), "which came before the end of the loop")
		assert.ErrorIs(t, context.Cause(live), errCause)
	})
}

// A depthProbe answers a look-up of itself with the depth of the stack.
type depthProbe struct{ context.Context }

func (p depthProbe) Value(key any) any {
	if key == (depthProbe{}) {
		return runtime.Callers(0, make([]uintptr, 10_000))
	}
	return p.Context.Value(key)
}

func TestCallsAddNoLayerToAContext(t *testing.T) {
	for name, below := range map[string]func(context.Context, *task.Task[int]) (int, error){
		"nested":      func(ctx context.Context, next *task.Task[int]) (int, error) { return next.Await(ctx) },
		"rescheduled": func(ctx context.Context, next *task.Task[int]) (int, error) { return next.Detach(ctx).Await(ctx) },
	} {
		var lookUpBelow func(ctx context.Context, levels int) (int, error)
		lookUpBelow = func(ctx context.Context, levels int) (int, error) {
			if levels == 0 {
				depth := make(chan int)
				go func() { depth <- ctx.Value(depthProbe{}).(int) }()
				return <-depth, nil
			}
			return below(ctx, task.New("level", func(ctx context.Context) (int, error) {
				depths, err := drain(ctx, t, stream.Map("m", 1, stream.FromSlice([]int{levels - 1}), lookUpBelow))
				return depths[0], err
			}))
		}
		shallow, err := lookUpBelow(depthProbe{t.Context()}, 2)
		require.NoError(t, err)
		deep, err := lookUpBelow(depthProbe{t.Context()}, 100)
		require.NoError(t, err)
		assert.Equal(t, shallow, deep, name)
	}
}
