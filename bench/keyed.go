package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/policy"
	"github.com/cotask/cotask/task/stream"
)

// keyedLimit is both the limit of MapByKey and the number of the peer's shards.
const keyedLimit = 16

func keyedRows() (rows []row) {
	for _, keys := range []int{8, 100_000} {
		rows = append(rows, byKeyRow("a client call", keys, client), byKeyRow("trivial", keys, trivial(0)),
			perKeyRow("a client call", keys, client), perKeyRow("trivial", keys, trivial(0)))
	}
	return rows
}

func waitingKeyedRows() (rows []row) {
	for _, keys := range []int{8, 100_000} {
		rows = append(rows, byKeyRow("sleeps 1 ms", keys, sleeping(0)))
	}
	return rows
}

// keyOf scatters the numbers over that many keys, so that a key sometimes comes several times in a row.
func keyOf(i, keys int) int {
	var scatter rand.PCG
	scatter.Seed(uint64(i), 1)                  //nolint:gosec // never negative
	return int(scatter.Uint64() % uint64(keys)) //nolint:gosec // the same
}

func byKeyRow(how string, keys int, fn job) row {
	key := func(i int) int { return keyOf(i, keys) }
	ours := func(ctx context.Context, items int) {
		consume, count := inOrder()
		for v, err := range stream.MapByKey("items", keyedLimit, stream.FromSeq(naturals(items)), key, fn).All(ctx) {
			consume(v, err)
		}
		check(*count, items, nil)
	}
	return row{fmt.Sprintf("`MapByKey`, %s, %d keys", how, keys), ours, []peer{{"channels sharded by hand", sharding(key, fn), 0}}}
}

// sharding is the usual code, with a goroutine and a channel for each shard. It does less than MapByKey:
// its results come in any order, and a failure would stop nothing.
func sharding(key func(int) int, fn job) workload {
	type result struct {
		value int
		err   error
	}
	return func(ctx context.Context, items int) {
		var shards [keyedLimit]chan int
		var workers sync.WaitGroup
		results := make(chan result, keyedLimit)
		for s := range shards {
			shards[s] = make(chan int, 64)
			workers.Go(func() {
				for i := range shards[s] {
					value, err := fn(ctx, i)
					results <- result{value, err}
				}
			})
		}
		go func() {
			for i := range items {
				shards[key(i)%keyedLimit] <- i
			}
			for _, shard := range shards {
				close(shard)
			}
			workers.Wait()
			close(results)
		}()
		total := 0
		for r := range results {
			must(r.err)
			total += r.value
		}
		check(total, items*(items-1)/2, nil)
	}
}

// perKeyRow gives each tenant a rate limit that is never reached. The peer's map never forgets a key.
func perKeyRow(how string, keys int, fn job) row {
	newPolicy := func(string) task.Policy { return policy.RateLimit(rate.NewLimiter(1<<30, 1<<30)) }
	calling := func(newLookUp func() func(string) task.Policy) workload {
		type tenants struct {
			names    []string
			policyOf func(string) task.Policy
		}
		known := fixture(func() (all tenants, release func()) {
			all.policyOf = newLookUp()
			for key := range keys {
				all.names = append(all.names, "tenant-"+strconv.Itoa(key))
				must(all.policyOf(all.names[key])(context.Background(), func(context.Context) error { return nil }))
			}
			return all, func() {}
		})
		return func(ctx context.Context, times int) {
			all := known()
			serving(func(ctx context.Context) {
				v, err := taskOf(fn, 1).Through(all.policyOf(all.names[rand.IntN(keys)])).Await(ctx)
				check(v, 1, err)
			})(ctx, times)
		}
	}
	ours := calling(func() func(string) task.Policy { return policy.PerKey(time.Hour, newPolicy).For })
	theirs := calling(func() func(string) task.Policy {
		var mu sync.Mutex
		policies := make(map[string]task.Policy)
		return func(tenant string) task.Policy {
			mu.Lock()
			defer mu.Unlock()
			p, ok := policies[tenant]
			if !ok {
				p = newPolicy(tenant)
				policies[tenant] = p
			}
			return p
		}
	})
	return row{fmt.Sprintf("`PerKey`, %s, %d keys", how, keys), ours, []peer{{"a map with a mutex", theirs, 0}}}
}
