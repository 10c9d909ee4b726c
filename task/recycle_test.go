package task_test

import (
	"context"
	"math/rand/v2"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/trycontainer"
)

// Combinators recycle their state only outside a synctest bubble, so this test runs in real time.
func TestACombinatorLeavesNothingForTheNext(t *testing.T) {
	testkit.Logs(t)
	exits := func() intTask {
		return task.New("exits", func(context.Context) (int, error) { runtime.Goexit(); return 0, nil })
	}
	fails := func() intTask { return task.New("fails", func(context.Context) (int, error) { return 0, errBoom }) }
	stalls := func() intTask {
		return task.New("stalls", func(ctx context.Context) (int, error) { <-ctx.Done(); return 0, ctx.Err() })
	}
	ctx := t.Context()
	calls := []func(){
		func() { assert.Same(t, trycontainer.ErrGoexit, task.AllTry(ctx, value(1), exits())[1].Err()) },
		func() { assert.Same(t, errBoom, errOf(task.All(ctx, stalls(), fails(), stalls()))) },
		func() {
			assert.Equal(t, trycontainer.Of([]int{1, 2, 3}, nil), trycontainer.Of(task.All(ctx, value(1), value(2), value(3))))
		},
		func() {
			assert.Equal(t, trycontainer.Of(2, nil), trycontainer.Of(task.Race(ctx, stalls(), value(2), stalls())))
		},
		func() {
			assert.Equal(t, trycontainer.Of([]int{4, 4}, nil), trycontainer.Of(task.Quorum(ctx, 2, value(4), fails(), value(4))))
		},
		func() {
			assert.Equal(t, trycontainer.Of(5, nil), trycontainer.Of(task.Hedge(ctx, time.Nanosecond, stalls(), value(5))))
		},
		func() {
			assert.Equal(t, trycontainer.Of(6, nil), trycontainer.Of(task.Hedge(ctx, time.Hour, value(6), value(7))))
		},
		func() {
			assert.Equal(t, trycontainer.Of(8, nil), trycontainer.Of(task.Hedge(ctx, time.Hour, fails(), value(8))))
		},
	}
	var callers sync.WaitGroup
	for seed := range uint64(4) {
		callers.Go(func() {
			random := rand.New(rand.NewPCG(seed, 0))
			for range 3000 {
				calls[random.IntN(len(calls))]()
			}
		})
	}
	callers.Wait()
}
