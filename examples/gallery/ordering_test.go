package gallery

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/tasksync"
)

// Bugs of ordering. None is a data race, so the race detector says nothing.

// Two increments read the same value.
func lostUpdate(t *testing.T, ctx context.Context, fixed bool) {
	var counter row
	var mu tasksync.Mutex
	increment := func(ctx context.Context) error {
		if fixed {
			defer lock(ctx, &mu)()
		}
		return counter.set(ctx, counter.get(ctx)+1)
	}
	require.NoError(t, concurrently(ctx, increment, increment))
	assert.EqualValues(t, 2, counter.Load())
}

// Both buyers see the last seat, since the lock is dropped between the check and the sale.
func checkThenAct(t *testing.T, ctx context.Context, fixed bool) {
	var mu tasksync.Mutex
	seats := 1
	buy := func(ctx context.Context) error {
		unlock := lock(ctx, &mu)
		available := seats > 0
		if !fixed {
			unlock()
			unlock = lock(ctx, &mu)
		}
		defer unlock()
		if available {
			seats--
		}
		return nil
	}
	require.NoError(t, concurrently(ctx, buy, buy))
	assert.Zero(t, seats)
}

// Two transfers take the same locks in opposite orders.
func lockOrder(t *testing.T, ctx context.Context, fixed bool) {
	var accounts [2]tasksync.Mutex
	transfer := func(from, to int) *task.Task[struct{}] {
		return task.NewVoid(fmt.Sprint("transfer ", from, " to ", to), func(ctx context.Context) error {
			if fixed {
				from, to = min(from, to), max(from, to)
			}
			defer lock(ctx, &accounts[from])()
			defer lock(ctx, &accounts[to])()
			return nil
		})
	}
	assert.NoError(t, task.Join(ctx, transfer(0, 1), transfer(1, 0)))
}

// The signal falls between the check and the wait, since the check is outside the lock.
func lostWakeUp(t *testing.T, ctx context.Context, fixed bool) {
	var ready atomic.Bool
	changed := tasksync.NewCond(new(tasksync.Mutex))
	assert.NoError(t, concurrently(ctx, func(ctx context.Context) error {
		mustWait := !ready.Load()
		defer lock(ctx, changed.L)()
		if fixed {
			mustWait = !ready.Load()
		}
		if mustWait {
			return changed.Wait(ctx)
		}
		return nil
	}, func(ctx context.Context) error {
		defer lock(ctx, changed.L)()
		ready.Store(true)
		changed.Signal()
		return nil
	}))
}

// A woken consumer does not look again, and another has taken the item.
func stolenWakeUp(t *testing.T, ctx context.Context, fixed bool) {
	items, changed := 0, tasksync.NewCond(new(tasksync.Mutex))
	take := func(ctx context.Context) (err error) {
		defer lock(ctx, changed.L)()
		for items == 0 && err == nil {
			err = changed.Wait(ctx)
			if !fixed {
				break
			}
		}
		items--
		assert.GreaterOrEqual(t, items, 0)
		return err
	}
	put := func(ctx context.Context) error {
		defer lock(ctx, changed.L)()
		items++
		changed.Signal()
		return nil
	}
	assert.NoError(t, concurrently(ctx, put, put, take, take))
}

// A reader takes its lock again, behind a writer that waits for it.
func recursiveReadLock(t *testing.T, ctx context.Context, fixed bool) {
	var mu tasksync.RWMutex
	read := func(ctx context.Context, then func() error) error {
		if err := mu.RLock(ctx); err != nil {
			return err
		}
		defer mu.RUnlock()
		return then()
	}
	lookUp := func() error { return nil }
	assert.NoError(t, concurrently(ctx, func(ctx context.Context) error {
		if fixed {
			return read(ctx, lookUp)
		}
		return read(ctx, func() error { return read(ctx, lookUp) })
	}, func(ctx context.Context) error {
		defer lock(ctx, &mu)()
		return nil
	}))
}

// A reader fills the cache with what it read before a writer emptied it.
func staleCacheFill(t *testing.T, ctx context.Context, fixed bool) {
	var database, cache row // the cache is empty at 0
	var mu tasksync.Mutex
	database.Store(1)
	guarded := func(step func(context.Context) error) func(context.Context) error {
		return func(ctx context.Context) error {
			if fixed {
				defer lock(ctx, &mu)()
			}
			return step(ctx)
		}
	}
	require.NoError(t, concurrently(ctx,
		guarded(func(ctx context.Context) error { return cache.set(ctx, database.get(ctx)) }),
		guarded(func(ctx context.Context) error { return errors.Join(database.set(ctx, 2), cache.set(ctx, 0)) })))
	assert.Contains(t, []int64{0, 2}, cache.Load())
}

// A service says that it is ready before the last of many steps of its start-up.
func readyTooSoon(t *testing.T, ctx context.Context, fixed bool) {
	var ready tasksync.Event
	var loaded row
	assert.NoError(t, concurrently(ctx, func(ctx context.Context) (err error) {
		defer ready.Set()
		for table := range int64(10) {
			if table == 9 && !fixed {
				ready.Set()
			}
			err = errors.Join(err, loaded.set(ctx, table+1))
		}
		return err
	}, func(ctx context.Context) error {
		err := ready.Wait(ctx)
		assert.EqualValues(t, 10, loaded.get(ctx))
		return err
	}))
}
