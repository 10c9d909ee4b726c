package tasksync_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/tasksync"
)

// A builder makes each step after those that it needs.
type builder struct {
	flight tasksync.Flight[string, int]
	needs  func(step string) []string
	runs   testkit.Journal
}

func (b *builder) build(ctx context.Context, step string) (int, error) {
	return b.flight.Do(ctx, "build", step, func(ctx context.Context) (int, error) {
		b.runs.Add(step)
		if err := task.Sleep(ctx, time.Second); err != nil {
			return 0, err
		}
		_, err := task.Map(ctx, "needs", task.NoLimit, b.needs(step), b.build)
		return 0, err
	})
}

func graph(needs map[string][]string) *builder {
	return &builder{needs: func(step string) []string { return needs[step] }}
}

// A bubble fails if a run is left blocked.
func TestARunThatAsksForItsOwnKeyGetsThePath(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		b := graph(map[string][]string{"self": {"self"}, "top": {"leaf", "x"}, "x": {"y"}, "y": {"z"}, "z": {"x"}})
		for step, path := range map[string]string{"self": "self -> self", "top": "x -> y -> z -> x"} {
			_, err := b.build(ctx, step)
			assert.ErrorIs(t, err, tasksync.ErrCycle)
			assert.EqualError(t, err, "tasksync: shared work waits for itself: "+path)
			assert.True(t, task.IsPermanent(err))
		}
	})
}

func TestACycleThatTwoCallersCloseAtOnceIsFound(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		for range 300 {
			b := graph(map[string][]string{"x": {"y"}, "y": {"x"}})
			for _, try := range task.MapTry(ctx, "callers", 2, []string{"x", "y"}, b.build) {
				require.ErrorIs(t, try.Err(), tasksync.ErrCycle)
			}
		}
	})
}

func TestACycleIsFoundAcrossFlightsAndScopes(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		var config tasksync.Lazy[int]
		var secrets tasksync.Flight[int, int]
		var load work
		load = func(ctx context.Context) (int, error) {
			return config.Get(ctx, "config", func(ctx context.Context) (int, error) {
				return 0, task.Scoped(ctx, func(ctx context.Context, s *task.Scope) error {
					return s.Submit(ctx, "member", func(ctx context.Context) error { _, err := secrets.Do(ctx, "secret", 7, load); return err })
				})
			})
		}
		_, err := load(ctx)
		assert.ErrorContains(t, err, ": config -> 7 -> config")
	})
}

func TestADiamondIsNoCycleAndIsSharedEvenPastItsStartersDeadline(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		b := graph(map[string][]string{"top": {"left", "right"}, "left": {"base"}, "right": {"base"}})
		brief, stop := context.WithTimeout(ctx, time.Millisecond)
		defer stop()
		inOrder(func() { _, _ = b.build(brief, "top") }, func() { _, err := b.build(ctx, "top"); assert.NoError(t, err) }).Wait()
		assert.ElementsMatch(t, []string{"top", "left", "right", "base"}, b.runs.Entries())
	})
}

func TestWorkThatARunHasDetachedMayAskForItsKey(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		var f tasksync.Flight[string, int]
		var refresh *task.Future[int]
		_, err := f.Do(ctx, "load", "k", func(ctx context.Context) (int, error) {
			refresh = task.New("refresh", func(ctx context.Context) (int, error) { return f.Do(ctx, "load", "k", counting(0)) }).Detach(ctx)
			return 7, task.Sleep(ctx, time.Second)
		})
		require.NoError(t, err)
		v, err := refresh.Await(ctx)
		require.NoError(t, err)
		assert.Equal(t, 7, v)
	})
}

func TestAChainOfRunsIsNotSearchedAgainForEachLink(t *testing.T) {
	for _, fromTheFront := range []bool{false, true} {
		cost := func(n int) (bytes float64) {
			testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
				var f tasksync.Flight[int, int]
				var callers sync.WaitGroup
				bytes = testkit.Allocated(func() {
					for i := range n {
						delay := map[bool]int{true: 1 + i, false: n - i}[fromTheFront]
						callers.Go(func() {
							_, err := f.Do(ctx, "link", i, func(ctx context.Context) (int, error) {
								time.Sleep(time.Duration(delay))
								if i == n-1 {
									return 0, task.Sleep(ctx, time.Hour)
								}
								return f.Do(ctx, "link", i+1, counting(0))
							})
							assert.NoError(t, err)
						})
					}
					synctest.Wait()
					callers.Wait()
				})
			})
			return bytes
		}
		assert.Less(t, cost(1000)/cost(100), 25.0, fmt.Sprint("from the front: ", fromTheFront))
	}
}

// Each target needs several of the layer below, so most runs are shared.
func TestABuildCostsInProportionToItsEdges(t *testing.T) {
	const layers = 20
	cost := func(width int) (bytes float64) {
		testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
			var memo tasksync.Memo[int, int]
			var build func(context.Context, int) (int, error)
			build = func(ctx context.Context, target int) (int, error) {
				return memo.Do(ctx, "build", target, func(ctx context.Context) (int, error) {
					r := rand.New(rand.NewPCG(1, uint64(target))) //nolint:gosec // it is not negative
					time.Sleep(time.Duration(r.IntN(1000)))
					var needs []int
					for layer := target / width; layer > 0 && len(needs) < 5; {
						needs = append(needs, (layer-1)*width+r.IntN(width))
					}
					_, err := task.Map(ctx, "needs", task.NoLimit, needs, build)
					time.Sleep(time.Second)
					return 0, err
				})
			}
			top := make([]int, width)
			for i := range top {
				top[i] = (layers-1)*width + i
			}
			bytes = testkit.Allocated(func() {
				_, err := task.Map(ctx, "all", task.NoLimit, top, build)
				assert.NoError(t, err)
			})
		})
		return bytes
	}
	assert.Less(t, cost(50)/cost(5), 15.0)
}
