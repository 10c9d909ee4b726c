package task_test

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/multierr"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/tasksync"
)

// counting is a root context that counts how often it is asked anything, and an
// error that counts how often it is examined. With the bytes allocated, they
// measure work without a clock.
type counting struct {
	context.Context
	asked *atomic.Int64
}

func (c counting) Err() error                  { c.asked.Add(1); return c.Context.Err() }
func (c counting) Deadline() (time.Time, bool) { c.asked.Add(1); return c.Context.Deadline() }
func (c counting) Value(key any) any           { c.asked.Add(1); return c.Context.Value(key) }

type countingError struct {
	id    int
	asked *atomic.Int64
}

func (e countingError) Error() string { e.asked.Add(1); return "counted" }
func (e countingError) Unwrap() error { e.asked.Add(1); return nil }

// spent is a budget that refuses every retry, so that a tree is walked once.
type spent struct{}

func (spent) Earn()        {}
func (spent) Spend() error { return errOther }

func TestTenTimesTheSizeIsAboutTenTimesTheWork(t *testing.T) {
	type workload struct {
		size int
		run  func(t *testing.T, ctx context.Context, n int, failure func(int) error)
	}
	for name, w := range map[string]workload{
		"Quorum": {100_000, func(t *testing.T, ctx context.Context, n int, failure func(int) error) {
			tasks := make([]intTask, n)
			for i := range tasks {
				tasks[i] = value(i)
				if i%2 == 0 {
					tasks[i] = stubborn(0, 0, failure(i))
				}
			}
			values, err := task.Quorum(ctx, n/2, tasks...)
			require.NoError(t, err)
			assert.Len(t, values, n/2)
		}},
		"failing members": {100_000, func(t *testing.T, ctx context.Context, n int, failure func(int) error) {
			assert.Len(t, multierr.Errors(task.Scoped(ctx, func(_ context.Context, s *task.Scope) error {
				for i := range n {
					s.Go("t", func(context.Context) error { return failure(i) })
				}
				return nil
			})), n)
		}},
		"nested Scoped with Submit": {100, func(t *testing.T, ctx context.Context, n int, failure func(int) error) {
			var nest func(ctx context.Context, depth int) error
			nest = func(ctx context.Context, depth int) error {
				if depth == n {
					return failure(0)
				}
				return task.Scoped(ctx, func(ctx context.Context, s *task.Scope) error {
					return s.Submit(ctx, "t", func(ctx context.Context) error { return nest(ctx, depth+1) })
				}, task.Limit(1))
			}
			assert.Equal(t, failure(0), nest(testkit.Traced(ctx), 0))
		}},
		"MapTry with failing items and cleanups": {2000, func(t *testing.T, ctx context.Context, n int, failure func(int) error) {
			tries := task.MapTry(ctx, "m", 1, upTo(n), func(ctx context.Context, i int) (int, error) {
				task.Defer(ctx, 0, func(context.Context) error { return failure(n + i) })
				return 0, failure(i)
			})
			assert.ErrorIs(t, tries[n-1].Err(), failure(2*n-1))
		}},
		"Keep, Timeout and Join at each level under a token": {2000, func(t *testing.T, ctx context.Context, n int, _ func(int) error) {
			var nest func(depth int) voidTask
			nest = func(depth int) voidTask {
				return task.NewVoid("level", func(ctx context.Context) error {
					defer task.Keep(ctx)()
					if depth == n {
						return nil
					}
					return task.Join(ctx, nest(depth+1).Timeout(time.Hour))
				})
			}
			assert.NoError(t, errOf(nest(1).CancelOn(cancel.FromContext(ctx)).Await(ctx)))
		}},
		"WithValue and Join at each level": {2500, func(t *testing.T, ctx context.Context, n int, _ func(int) error) {
			assert.NoError(t, nested(ctx, n, func(ctx context.Context, below voidTask) error { return task.Join(context.WithValue(ctx, t, 1), below) }))
		}},
		"a brief Keep and a Timeout at each level": {1000, func(t *testing.T, ctx context.Context, n int, _ func(int) error) {
			assert.NoError(t, nested(ctx, n, func(ctx context.Context, below voidTask) error {
				task.Keep(ctx)()
				return errOf(below.Timeout(time.Hour).Await(ctx))
			}))
		}},
		"CancelOn a context at each level": {3000, func(t *testing.T, ctx context.Context, n int, _ func(int) error) {
			token := cancel.FromContext(ctx)
			assert.NoError(t, nested(ctx, n, func(ctx context.Context, below voidTask) error { return errOf(below.CancelOn(token).Await(ctx)) }))
		}},
		"each level fails before those below": {1000, func(t *testing.T, ctx context.Context, n int, failure func(int) error) {
			depth := 0
			assert.Len(t, multierr.Errors(nested(ctx, n, func(ctx context.Context, below voidTask) error {
				depth++
				return task.Join(ctx, stubborn(0, 0, failure(depth)), task.NewVoid("rest", func(ctx context.Context) error {
					<-ctx.Done()
					return errOf(below.Await(context.WithoutCancel(ctx)))
				}))
			})), n)
		}},
		"a Future under a limit at each level": {2000, func(t *testing.T, ctx context.Context, n int, _ func(int) error) {
			assert.NoError(t, nested(ctx, n, func(ctx context.Context, below voidTask) error {
				return task.Scoped(ctx, func(ctx context.Context, s *task.Scope) error { return errOf(below.Start(s).Await(ctx)) }, task.Limit(1))
			}))
		}},
		"a brief Keep at each level": {5000, func(t *testing.T, ctx context.Context, n int, _ func(int) error) {
			var nest func(depth int) voidTask
			nest = func(depth int) voidTask {
				return task.NewVoid("level", func(ctx context.Context) error {
					task.Keep(ctx)()
					if depth == n {
						return nil
					}
					return errOf(nest(depth + 1).Await(ctx))
				})
			}
			assert.NoError(t, errOf(nest(1).Await(ctx)))
		}},
		"failing Undos of a cancelled task": {3000, func(t *testing.T, ctx context.Context, n int, failure func(int) error) {
			ctx, stop := context.WithCancel(ctx)
			defer stop()
			assert.Len(t, multierr.Errors(errOf(task.NewVoid("create", func(ctx context.Context) error {
				for i := range n {
					task.Undo(ctx, time.Second, returning(failure(i)))
				}
				stop()
				return ctx.Err()
			}).Await(ctx))), n+1)
		}},
		"a failing cleanup at each cancelled level": {3000, func(t *testing.T, ctx context.Context, n int, failure func(int) error) {
			ctx, stop := context.WithCancel(ctx)
			defer stop()
			depth := 0
			assert.Len(t, multierr.Errors(nested(ctx, n, func(ctx context.Context, below voidTask) error {
				depth++
				task.Defer(ctx, time.Second, returning(failure(depth)))
				if depth == n {
					stop()
				}
				return errOf(below.Timeout(time.Hour).Await(ctx))
			})), n+1)
		}},
		"a retried failure at each level": {2000, func(t *testing.T, ctx context.Context, n int, failure func(int) error) {
			var level func(ctx context.Context, depth int) error
			level = func(ctx context.Context, depth int) error {
				if depth == n {
					return failure(depth)
				}
				next := task.NewVoid("next", func(ctx context.Context) error { return level(ctx, depth+1) })
				policy := task.RetryPolicy{MaxAttempts: 2, Budget: spent{}}
				return errOf(task.Any(ctx, next.Retry(policy), task.NewVoid("own", returning(failure(depth)))))
			}
			assert.ErrorIs(t, level(ctx, 0), failure(n))
		}},
		"a chain of shared work under a limit": {3000, func(t *testing.T, ctx context.Context, n int, _ func(int) error) {
			var memo tasksync.Memo[int, struct{}]
			assert.NoError(t, task.Scoped(ctx, func(_ context.Context, s *task.Scope) error {
				var build func(ctx context.Context, key int) error
				build = func(ctx context.Context, key int) error {
					return errOf(memo.Do(ctx, "build", key, func(ctx context.Context) (_ struct{}, err error) {
						if key < n {
							err = build(ctx, key+1)
						}
						return struct{}{}, cmp.Or(err, awaitNew(s)(ctx))
					}))
				}
				s.Go("root", func(ctx context.Context) error { return build(ctx, 0) })
				return nil
			}, task.Limit(1)))
		}},
		"a failing cleanup at each traced level": {10_000, func(t *testing.T, ctx context.Context, n int, failure func(int) error) {
			var nest func(depth int) voidTask
			nest = func(depth int) voidTask {
				return task.NewVoid("level", func(ctx context.Context) error {
					task.Defer(ctx, time.Second, func(context.Context) error { return failure(depth) })
					if depth == n {
						return nil
					}
					return errOf(nest(depth + 1).Await(ctx))
				})
			}
			assert.Len(t, multierr.Errors(errOf(nest(1).Await(testkit.Traced(ctx)))), n)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			measure := func(n int) (bytes, questions float64) {
				var asked atomic.Int64
				bytes = testkit.Allocated(func() {
					w.run(t, counting{t.Context(), &asked}, n, func(id int) error { return countingError{id, &asked} })
				})
				return bytes, float64(asked.Load())
			}
			if testing.Short() {
				w.size = max(w.size/10, 100)
			}
			smallBytes, smallQuestions := measure(w.size / 10)
			bytes, questions := measure(w.size)
			assert.Less(t, bytes/smallBytes, 25.0)
			assert.Less(t, questions/smallQuestions, 25.0)
		})
	}
}

// depthProbe records how deep the call stack is when a look-up reaches the root.
type depthProbe struct {
	context.Context
	frames *int
}

func (p depthProbe) Value(key any) any {
	if key == any(p.frames) {
		*p.frames = runtime.Callers(0, make([]uintptr, 1000))
	}
	return p.Context.Value(key)
}

func TestAJobThatReschedulesItselfStaysFlat(t *testing.T) {
	for _, how := range []string{"Detach", "Submit"} {
		for _, isTraced := range []bool{false, true} {
			t.Run(fmt.Sprint(how, " traced=", isTraced), func(t *testing.T) {
				var frames int
				var ctx context.Context = depthProbe{t.Context(), &frames}
				if isTraced {
					ctx = testkit.Traced(ctx)
				}
				s, finished := task.NewScope(ctx, nil), make(chan struct{})
				var heaps []int64
				var depths []int
				var job func(generation int) func(context.Context) error
				job = func(generation int) func(context.Context) error {
					return func(ctx context.Context) error {
						if generation%5000 == 10 {
							ctx.Value(&frames)
							heaps, depths = append(heaps, testkit.LiveHeap()), append(depths, frames)
						}
						if generation == 5010 {
							close(finished)
							return nil
						}
						// From under as many of the library's layers as can be had.
						return task.Join(ctx, task.NewVoid("child", func(ctx context.Context) error {
							task.Defer(ctx, time.Hour, func(ctx context.Context) error {
								ctx, release := cancel.Merge(ctx)
								defer release()
								if how == "Submit" {
									return s.Submit(ctx, "job", job(generation+1))
								}
								task.NewVoid("job", job(generation+1)).Detach(ctx)
								return nil
							})
							return nil
						}).Timeout(time.Hour))
					}
				}
				s.Go("job", job(0))
				<-finished
				require.NoError(t, s.Wait(t.Context()))
				assert.Less(t, heaps[1]-heaps[0], int64(200_000))
				assert.Equal(t, depths[0], depths[1])
			})
		}
	}
}

// nested awaits n levels of tasks, each of which is given the next.
func nested(ctx context.Context, n int, level func(ctx context.Context, below voidTask) error) error {
	var at func(depth int) voidTask
	at = func(depth int) voidTask {
		return task.NewVoid("level", func(ctx context.Context) error {
			if depth == n {
				return nil
			}
			return level(ctx, at(depth+1))
		})
	}
	return errOf(at(0).Await(ctx))
}
