package remote_test

import (
	"context"
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/task/remote"
)

func TestBothSidesOfACallHaveTheUsersFunctionAsTheirSource(t *testing.T) {
	inMemory(t, func(t *testing.T, ctx context.Context, c *remote.Cluster) {
		sources := make(chan uintptr, 2)
		ctx = promise.WithHooks(ctx, promise.Hooks{Start: func(ctx context.Context, started promise.Info) context.Context {
			if started.Name == "negate" {
				sources <- started.Body
			}
			return ctx
		}})
		body := func(_ context.Context, n int) (int, error) { return -n, nil }
		negate := remote.Define("negate", body)
		defer serve(t, ctx, c, negate)()

		_, err := negate.Task(c, 1).Await(ctx)
		require.NoError(t, err)
		require.Len(t, sources, 2)
		assert.Equal(t, reflect.ValueOf(body).Pointer(), <-sources, "the caller")
		assert.Equal(t, reflect.ValueOf(body).Pointer(), <-sources, "the worker")
	})
}
