package tasksync_test

import (
	"context"
	"errors"
	"math"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/tasksync"
	"github.com/cotask/cotask/task/tasktest"
)

// A project builds each target after those that it needs, and counts what runs.
type project struct {
	needs map[string][]string
	memo  tasksync.Memo[string, int]

	mu             sync.Mutex
	running, built map[string]int
	overlaps       int
}

func newProject(needs map[string][]string) *project {
	return &project{needs: needs, running: map[string]int{}, built: map[string]int{}}
}

func diamond() *project {
	return newProject(map[string][]string{"app": {"left", "right"}, "left": {"base"}, "right": {"base"}})
}

func (g *project) count(counts map[string]int, target string, n int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	counts[target] += n
	if counts[target] > 1 {
		g.overlaps++
	}
}

func (g *project) build(ctx context.Context, target string) (int, error) {
	return g.memo.Do(ctx, "build", target, func(ctx context.Context) (size int, err error) {
		g.count(g.running, target, 1)
		defer g.count(g.running, target, -1)
		sizes, err := task.Map(ctx, "needs", task.NoLimit, g.needs[target], g.build)
		if err == nil {
			err = task.Sleep(ctx, time.Second)
		}
		if err != nil {
			_ = task.Sleep(context.WithoutCancel(ctx), time.Second) // it takes a while to stop
			return 0, err
		}
		g.count(g.built, target, 1)
		for _, s := range sizes {
			size += s
		}
		return size + 1, nil
	})
}

func TestAMemoBuildsEachTargetOnceUnderALimit(t *testing.T) {
	testkit.OnEachExecutor(t, func(t *testing.T, ctx context.Context, e executor.Executor) {
		g := diamond()
		require.NoError(t, task.Scoped(ctx, func(_ context.Context, s *task.Scope) error {
			for target, want := range map[string]int{"app": 5, "left": 2, "base": 1} {
				task.NewVoid("goal", func(ctx context.Context) error {
					size, err := g.build(ctx, target)
					assert.Equal(t, want, size)
					return err
				}).On(e).Start(s)
			}
			return nil
		}, task.Limit(1)))
		assert.Equal(t, map[string]int{"app": 1, "left": 1, "right": 1, "base": 1}, g.built)
	})
}

func TestAMemoRemembersFailuresAndPanics(t *testing.T) {
	for text, ending := range testkit.BadEndings(errors.New("broken")) {
		testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
			var memo tasksync.Memo[int, int]
			runs := 0
			ctx, stop := context.WithCancel(ctx)
			defer stop()
			for range 2 {
				assert.ErrorContains(t, testkit.Ending(func() error {
					_, err := memo.Do(ctx, "t", 1, func(context.Context) (int, error) { runs++; return 0, ending() })
					return err
				}).Err(), text)
				stop()
			}
			assert.Equal(t, 1, runs)
		})
	}
}

func TestAMemosLastCallerWaitsAndGetsWhatIsNoEcho(t *testing.T) {
	broken := errors.New("broken")
	for _, late := range []error{nil, broken} {
		testkit.WatchedOrNot(t, func(t *testing.T, ctx context.Context) {
			var memo tasksync.Memo[int, int]
			runs, start, logs := 0, time.Now(), testkit.Logs(t)
			stubborn := func(context.Context) (int, error) { runs++; time.Sleep(time.Minute); return runs, late }
			brief, stop := context.WithTimeout(ctx, time.Second)
			defer stop()
			_, err := memo.Do(brief, "t", 1, stubborn)
			assert.Equal(t, late, err)
			assert.Equal(t, time.Minute, time.Since(start))
			v, _ := memo.Do(ctx, "t", 1, stubborn)
			assert.Equal(t, map[error]int{nil: 1, broken: 2}[late], v)
			assert.Empty(t, logs.String())
		})
	}
}

func TestAMemoFindsACycleUnderEverySchedule(t *testing.T) {
	tasktest.Explore(t, func(t *testing.T, ctx context.Context) {
		g := newProject(map[string][]string{"a": {"b"}, "b": {"c"}, "c": {"a"}})
		for _, result := range task.MapTry(ctx, "goals", 2, []string{"a", "c"}, g.build) {
			assert.ErrorIs(t, result.Err(), tasksync.ErrCycle)
		}
	}, tasktest.Runs(200))
}

func TestAMemosRunsNeverOverlapAndEndBeforeTheirCallers(t *testing.T) {
	scenario := func(t *testing.T, ctx context.Context) {
		g := diamond()
		var sizes [2]int
		caller := func(i int, own context.Context, after time.Duration) *task.Task[struct{}] {
			return task.NewVoid("caller", func(context.Context) error {
				_ = task.Sleep(own, after)
				sizes[i], _ = g.build(own, "app")
				return nil
			})
		}
		lasting := context.WithoutCancel(ctx)
		require.NoError(t, task.Join(lasting, caller(0, ctx, 0), caller(1, lasting, 1500*time.Millisecond)))
		assert.Equal(t, 5, sizes[1], "another's cancellation is not this caller's")
		assert.Zero(t, g.overlaps)
		assert.Equal(t, map[string]int{"app": 0, "left": 0, "right": 0, "base": 0}, g.running)
	}
	tasktest.Explore(t, scenario, tasktest.Runs(100))
	tasktest.CancelEverywhere(t, scenario, tasktest.Runs(10))
}

func TestKeysThatAreNotEqualToThemselvesHarmNothing(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		var memo tasksync.Memo[any, int]
		var locks tasksync.KeyMutex[any]
		one := func(context.Context) (int, error) { return 1, nil }
		batcher := tasksync.NewBatcher("t", 1, 0, func(context.Context, []any) (map[any]int, error) { return map[any]int{1: 1}, nil })
		assert.Panics(t, func() { _, _ = memo.Do(ctx, "t", []int{}, one) })
		assert.Panics(t, func() { _, _ = batcher.Get(ctx, []int{}) })
		assert.Panics(t, func() { _ = locks.Lock(ctx, []int{}) })
		assert.Panics(t, func() { _ = locks.Lock(ctx, math.NaN()) })
		_, err := batcher.Get(ctx, math.NaN())
		assert.ErrorIs(t, err, tasksync.ErrMissing)
		_, err = memo.Do(ctx, "t", math.NaN(), one)
		assert.NoError(t, err)
		_, err = batcher.Get(ctx, 1)
		assert.NoError(t, err)
		assert.True(t, locks.TryLock(1))
	})
}
