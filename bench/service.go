package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/failsafe-go/failsafe-go/circuitbreaker"
	"github.com/failsafe-go/failsafe-go/ratelimiter"
	"github.com/failsafe-go/failsafe-go/retrypolicy"
	"github.com/failsafe-go/failsafe-go/timeout"
	"github.com/graph-gophers/dataloader/v7"
	"github.com/sony/gobreaker/v2"
	"github.com/vikstrous/dataloadgen"
	"golang.org/x/time/rate"

	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/policy"
	"github.com/cotask/cotask/task/tasksync"
)

// serviceRows are the policies and the Batcher, beside the libraries that they replace.
func serviceRows() []row {
	return []row{protectedRow(), batchRow(10), batchRow(100), batchRow(1000)}
}

// protectedRow's rate limit is real, and never reached.
func protectedRow() row {
	const perSecond = 1 << 30
	breaker := policy.Breaker(gobreaker.NewTwoStepCircuitBreaker[int](gobreaker.Settings{}))
	pace := policy.RateLimit(rate.NewLimiter(perSecond, perSecond))
	ours := func(ctx context.Context) {
		v, err := taskOf(client, 1).Timeout(callTimeout).Through(breaker).Through(pace).Retry(task.RetryPolicy{MaxAttempts: attempts}).Await(ctx)
		check(v, 1, err)
	}
	theirs := withFailsafe(retrypolicy.NewBuilder[int]().WithMaxAttempts(attempts).Build(), ratelimiter.NewBursty[int](perSecond, time.Second),
		circuitbreaker.NewWithDefaults[int](), timeout.New[int](callTimeout))
	return row{"a client call with retry, timeout, breaker and rate limit", serving(ours), []peer{{"failsafe-go", serving(theirs), 1.1}}}
}

const batchDelay = time.Millisecond

// batchRow has four batches' worth of callers, each of which has a context of its own and looks up
// one new key after another. No side has a cache. Neither peer lets a cancelled caller leave.
func batchRow(size int) row {
	fetch := func(_ context.Context, keys []int) (map[int]int, error) {
		values := make(map[int]int, len(keys))
		for _, key := range keys {
			values[key] = key
		}
		return values, nil
	}
	lookingUp := func(newLoader func() job) workload {
		return func(ctx context.Context, times int) {
			load := newLoader()
			var callers sync.WaitGroup
			for caller := range 4 * size {
				callers.Go(func() {
					ctx, stop := context.WithCancel(ctx)
					defer stop()
					for key := caller; key < times*size; key += 4 * size {
						v, err := load(ctx, key)
						check(v, key, err)
					}
				})
			}
			callers.Wait()
		}
	}
	return row{fmt.Sprintf("a batch of %d look-ups", size), lookingUp(func() job { return tasksync.NewBatcher("fetch", size, batchDelay, fetch).Get }), []peer{
		{"dataloadgen", lookingUp(func() job {
			return dataloadgen.NewMappedLoader(fetch, dataloadgen.WithBatchCapacity(size), dataloadgen.WithWait(batchDelay), dataloadgen.WithoutCache()).Load
		}), 0.6},
		{"graph-gophers/dataloader", lookingUp(func() job { return newDataloader(size, fetch) }), 1},
	}}
}

func newDataloader(size int, fetch func(context.Context, []int) (map[int]int, error)) job {
	loader := dataloader.NewBatchedLoader(func(ctx context.Context, keys []int) []*dataloader.Result[int] {
		values, err := fetch(ctx, keys)
		results := make([]*dataloader.Result[int], len(keys))
		for i, key := range keys {
			results[i] = &dataloader.Result[int]{Data: values[key], Error: err}
		}
		return results
	}, dataloader.WithBatchCapacity[int, int](size), dataloader.WithWait[int, int](batchDelay), dataloader.WithCache(new(dataloader.NoCache[int, int])))
	return func(ctx context.Context, key int) (int, error) { return loader.Load(ctx, key)() }
}
