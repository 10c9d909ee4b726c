package release_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/maypok86/otter/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/tasksync"
)

type userCache struct {
	find  func(context.Context, string) (User, error)
	users *otter.Cache[string, User]
	loads tasksync.Flight[string, User]
}

func newUserCache(find func(context.Context, string) (User, error)) *userCache {
	c := &userCache{find: find}
	c.users = otter.Must(&otter.Options[string, User]{MaximumSize: 10_000, ExpiryCalculator: otter.ExpiryWriting[string, User](time.Minute)})
	c.loads.Linger = time.Second
	return c
}

func (c *userCache) get(ctx context.Context, id string) (User, error) {
	if user, ok := c.users.GetIfPresent(id); ok {
		return user, nil
	}
	return c.loads.Do(ctx, "load user", id, func(ctx context.Context) (User, error) {
		ctx, release := context.WithTimeout(ctx, 5*time.Second) // the shared call has no deadline of its own
		defer release()
		return c.users.Get(ctx, id, otter.LoaderFunc[string, User](c.find))
	})
}

// forget drops a user from the cache. Call it after a write to the database.
func (c *userCache) forget(id string) {
	c.users.Invalidate(id)
	c.loads.Forget(id)
}

// close waits for the loads in progress. Call it before closing the database.
func (c *userCache) close(ctx context.Context) error {
	defer c.users.StopAllGoroutines()
	return c.loads.Wait(ctx)
}

// A User here is the version of its row.
type User = int64

func TestTheCacheRecipeIsTheCodeThatIsTested(t *testing.T) {
	_, section, _ := strings.Cut(read(t, root+"/docs/recipes.md"), "## A cache")
	assert.Contains(t, read(t, "cache_recipe_test.go"), goBlock.FindStringSubmatch(section)[1])
}

// A slowTable takes 1.5 s to give the version that it had when it was asked.
type slowTable struct {
	version, reads atomic.Int64
	down           atomic.Bool
}

var errDown = errors.New("the database is down")

func (s *slowTable) find(ctx context.Context, _ string) (User, error) {
	s.reads.Add(1)
	version := s.version.Load()
	if s.down.Load() {
		return 0, errDown
	}
	return version, task.Sleep(ctx, 1500*time.Millisecond)
}

func withCache(t *testing.T, test func(t *testing.T, c *userCache, table *slowTable)) {
	synctest.Test(t, func(t *testing.T) {
		table := new(slowTable)
		c := newUserCache(table.find)
		test(t, c, table)
		require.NoError(t, c.close(t.Context()))
	})
}

func TestTheCacheLoadsOnceUntilAnEntryExpiresAndKeepsNoFailure(t *testing.T) {
	withCache(t, func(t *testing.T, c *userCache, table *slowTable) {
		table.down.Store(true)
		_, err := c.get(t.Context(), "ada")
		require.ErrorIs(t, err, errDown)
		table.down.Store(false)
		for _, step := range []struct {
			pause time.Duration
			reads int64
		}{{0, 2}, {50 * time.Second, 2}, {20 * time.Second, 3}} {
			time.Sleep(step.pause)
			_, err := task.Map(t.Context(), "get", task.NoLimit, []string{"ada", "ada", "ada"}, c.get)
			require.NoError(t, err)
			assert.Equal(t, step.reads, table.reads.Load())
		}
	})
}

func TestTheCacheFillsThoughItsCallerHasGivenUp(t *testing.T) {
	withCache(t, func(t *testing.T, c *userCache, table *slowTable) {
		ctx, release := context.WithTimeout(t.Context(), time.Second)
		defer release()
		_, err := c.get(ctx, "ada")
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.NoError(t, c.loads.Wait(t.Context()))
		_, err = c.get(ctx, "ada")
		require.NoError(t, err)
		assert.EqualValues(t, 1, table.reads.Load())
	})
}

func TestALoadThatAWriteHasOvertakenIsNotCached(t *testing.T) {
	withCache(t, func(t *testing.T, c *userCache, table *slowTable) {
		go func() { _, _ = c.get(t.Context(), "ada") }()
		time.Sleep(time.Second)
		table.version.Add(1)
		c.forget("ada")
		for range 2 {
			version, err := c.get(t.Context(), "ada")
			require.NoError(t, err)
			assert.EqualValues(t, 1, version)
		}
	})
}
