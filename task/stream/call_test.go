package stream_test

import (
	"context"
	"fmt"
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

		made, err := drain(t, stream.Map(ctx, "m", 2, count(40, nil), itsContext))
		require.NoError(t, err)
		for _, ended := range made {
			<-ended.Done()
			assert.Equal(t, context.Canceled, ended.Err())
			assert.ErrorContains(t, context.Cause(ended), "task.Keep")
			assert.Equal(t, "value", ended.Value(key{}))
			assert.Equal(t, `call of task("m")`, fmt.Sprint(ended))
			task.Keep(ended)() // too late, and harmless
		}

		var live context.Context
		for live = range stream.Map(ctx, "m", 2, count(1, nil), itsContext) { //nolint:errcheck // only the items matter here
			got, _ := live.Deadline()
			assert.Equal(t, deadline, got)
			assert.NoError(t, live.Err())
			require.Error(t, task.Sleep(ctx, time.Hour))
			assert.Equal(t, context.DeadlineExceeded, live.Err())
			break
		}
		assert.Equal(t, context.DeadlineExceeded, live.Err(), "it does not change")
		assert.ErrorIs(t, context.Cause(live), errCause)
	})
}

func TestACallThatOnlyChecksItsContextAllocatesNextToNothing(t *testing.T) {
	const items = 10_000
	allocs := testing.AllocsPerRun(1, func() {
		for _, err := range stream.Map(t.Context(), "m", 8, count(items, nil), func(ctx context.Context, i int) (int, error) { return i, ctx.Err() }) {
			if err != nil {
				t.Fatal(err)
			}
		}
	})
	assert.Less(t, allocs/items, 0.1)
}
