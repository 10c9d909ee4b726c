package tasktest_test

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/safepoint"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/stream"
	"github.com/cotask/cotask/task/tasksync"
	"github.com/cotask/cotask/task/tasktest"
	"github.com/cotask/cotask/trycontainer"
)

// These tests turn the tool on the library itself.

// thoroughly runs fn under many schedules, and cancels each at every safe point.
// It also checks that the library leaves nothing to chance.
func thoroughly(t *testing.T, fn scenario) {
	t.Helper()
	for name, bind := range map[string]func() executor.Executor{"default": executor.Default, "serial": func() executor.Executor { return executor.NewSerial("serial") }} {
		t.Run(name, func(t *testing.T) {
			logs := testkit.Logs(t)
			defer func() { assert.Empty(t, logs.Entries()) }()
			bound := func(t *testing.T, ctx context.Context) {
				void("bound", func(ctx context.Context) error { fn(t, ctx); return nil }).On(bind()).AwaitTry(ctx).ValueOr(struct{}{})
			}
			tasktest.Explore(t, bound, tasktest.Runs(60), tasktest.MustRepeat())
			tasktest.CancelEverywhere(t, bound, tasktest.Runs(4), tasktest.MustRepeat())
		})
	}
}

// onlyCancelled checks that err is want, or else the cancellation of ctx.
func onlyCancelled(t *testing.T, ctx context.Context, want, err error) {
	t.Helper()
	if !cancel.Is(ctx, err) {
		assert.Equal(t, want, err)
	}
}

// A books counts the values of tasks.
type books struct{ made, discarded, ended atomic.Int64 }

func (b *books) task(err error) *task.Task[int] {
	return task.New("t", func(ctx context.Context) (int, error) {
		if err := cmp.Or(safepoint.Yield(ctx), err, task.Sleep(ctx, time.Second)); err != nil {
			return 0, err
		}
		b.made.Add(1)
		return 1, nil
	}).OnDiscard(func(int) { b.discarded.Add(1) }).Finally(func(trycontainer.Try[int]) { b.ended.Add(1) })
}

func TestCombinators(t *testing.T) {
	type tasks = []*task.Task[int]
	one := func(v int, err error) ([]int, error) { return []int{v}[:v], err }
	for name, c := range map[string]struct {
		combine func(context.Context, tasks) ([]int, error)
		want    error
	}{
		"All":    {func(ctx context.Context, ts tasks) ([]int, error) { return task.All(ctx, ts...) }, errBoom},
		"Any":    {func(ctx context.Context, ts tasks) ([]int, error) { return one(task.Any(ctx, ts...)) }, nil},
		"Hedge":  {func(ctx context.Context, ts tasks) ([]int, error) { return one(task.Hedge(ctx, time.Second, ts...)) }, nil},
		"Quorum": {func(ctx context.Context, ts tasks) ([]int, error) { return task.Quorum(ctx, 2, ts...) }, nil},
		"Completed": {func(ctx context.Context, ts tasks) ([]int, error) {
			return stream.Collect(ctx, stream.Completed(ts...))
		}, errBoom},
	} {
		t.Run(name, func(t *testing.T) {
			thoroughly(t, func(t *testing.T, ctx context.Context) {
				var b books
				values, err := c.combine(ctx, tasks{b.task(errBoom), b.task(nil).Timeout(time.Hour), b.task(nil).On(executor.NewSerial("other"))})
				if ctx.Err() == nil || err != errBoom {
					onlyCancelled(t, ctx, c.want, err)
				}
				assert.EqualValues(t, 3, b.ended.Load())
				assert.EqualValues(t, len(values), b.made.Load()-b.discarded.Load())
			})
		})
	}
}

// The schedules in which a spare is late have one goroutine run several tasks, as production does.
func TestTheCrewOfAWideNestedGroupInAMember(t *testing.T) {
	thoroughly(t, func(t *testing.T, ctx context.Context) {
		var ran atomic.Int64
		leaf := func(context.Context) error { ran.Add(1); return nil }
		err := task.Scoped(ctx, func(_ context.Context, s *task.Scope) error {
			s.Go("member", func(ctx context.Context) error {
				tasks := []*task.Task[struct{}]{
					void("nests", func(ctx context.Context) error { return task.Join(ctx, void("leaf", leaf), void("leaf", leaf)) }),
					void("exits", func(context.Context) error { runtime.Goexit(); return nil }),
					void("lends", func(ctx context.Context) error { _, err := void("leaf", leaf).Start(s).Await(ctx); return err }),
				}
				for range 4 {
					tasks = append(tasks, void("leaf", leaf))
				}
				for _, result := range task.AllTry(ctx, tasks...) {
					if result.Err() != trycontainer.ErrGoexit {
						onlyCancelled(t, ctx, nil, result.Err())
					}
				}
				return ctx.Err()
			})
			return nil
		}, task.Limit(1))
		onlyCancelled(t, ctx, nil, err)
		assert.True(t, ctx.Err() != nil || ran.Load() == 7)
	})
}

func TestScopes(t *testing.T) {
	thoroughly(t, func(t *testing.T, ctx context.Context) {
		var ran atomic.Int64
		leaf := func(ctx context.Context) error { ran.Add(1); return safepoint.Check(ctx) }
		err := task.Scoped(ctx, func(ctx context.Context, s *task.Scope) error {
			s.Go("submits", func(ctx context.Context) error { return s.Submit(ctx, "leaf", leaf) })
			s.Go("awaits", func(ctx context.Context) error { _, err := void("leaf", leaf).Start(s).Await(ctx); return err })
			void("stopped", safepoint.Yield).Start(s).Cancel(nil)
			return s.Submit(ctx, "leaf", leaf)
		}, task.Limit(1))
		onlyCancelled(t, ctx, nil, err)
		assert.True(t, err != nil || ran.Load() == 3)
	})
}

func TestLocksAndQueues(t *testing.T) {
	thoroughly(t, func(t *testing.T, ctx context.Context) {
		permits, q := tasksync.NewSemaphore(2), tasksync.NewQueue[int](1)
		var held, put, got atomic.Int64
		use := func(n int64) task.Joinable {
			return void("user", func(ctx context.Context) error {
				if err := permits.Acquire(ctx, n); err != nil {
					return err
				}
				defer permits.Release(n)
				assert.LessOrEqual(t, held.Add(n), int64(2))
				defer held.Add(-n)
				err := q.Put(ctx, 1)
				put.Add(map[bool]int64{true: 1}[err == nil])
				return err
			})
		}
		onlyCancelled(t, ctx, nil, task.Join(ctx, use(1), use(2), use(1), void("getter", func(ctx context.Context) (err error) {
			for i := 0; i < 2 && err == nil; i++ {
				var item int
				item, err = q.Get(ctx)
				got.Add(int64(item))
			}
			return err
		})))
		assert.True(t, permits.TryAcquire(2))
		assert.EqualValues(t, q.Len(), put.Load()-got.Load())
	})
}

func TestFlights(t *testing.T) {
	thoroughly(t, func(t *testing.T, ctx context.Context) {
		var f tasksync.Flight[int, int]
		do := func(ctx context.Context) error {
			_, err := f.Do(ctx, "shared", 0, func(ctx context.Context) (int, error) { return 1, safepoint.Yield(ctx) })
			return err
		}
		results := task.AllTry(context.WithoutCancel(ctx), void("leaves", do).CancelOn(cancel.FromContext(ctx)), void("stays", do))
		assert.NoError(t, results[1].Err(), "it inherits nobody's cancellation")
	})
}

func TestStreams(t *testing.T) {
	type ints = *stream.Stream[int]
	yielding := func(ctx context.Context, i int) (int, error) { _ = safepoint.Yield(ctx); return i, nil }
	for name, through := range map[string]func(in ints, discard func(int)) ints{
		"Map and Merge": func(in ints, discard func(int)) ints {
			return stream.Merge(stream.Map("map", 2, in, yielding).OnDiscard(discard))
		},
		"Batch and FlatMap": func(in ints, discard func(int)) ints {
			return stream.FlatMap("flatten", 1, stream.Batch(2, time.Second, in), func(_ context.Context, batch []int) (ints, error) {
				return stream.FromSlice(batch).OnDiscard(discard), nil
			})
		},
		"Zip and Take": func(in ints, discard func(int)) ints {
			first := func(_ context.Context, p stream.Pair[int, bool]) (int, error) { return p.First, nil }
			return stream.Map("first", 1, stream.Zip(in, stream.FromSlice(make([]bool, 9))).Take(2), first).OnDiscard(discard)
		},
	} {
		t.Run(name, func(t *testing.T) {
			thoroughly(t, func(t *testing.T, ctx context.Context) {
				var made, accounted atomic.Int64
				discard := func(int) { accounted.Add(1) }
				source := stream.Generate("source", func(_ context.Context, yield func(int) error) (err error) {
					for i := 0; err == nil; i++ {
						made.Add(1)
						err = yield(i)
					}
					return err
				}).OnDiscard(discard)
				next := 0
				for i, err := range through(source, discard).All(ctx) {
					onlyCancelled(t, ctx, nil, err)
					if err != nil {
						break
					}
					assert.Equal(t, next, i)
					accounted.Add(1)
					if i == 1 {
						break
					}
					next++
				}
				assert.Equal(t, made.Load(), accounted.Load())
			})
		})
	}
}

func TestAPipesWriterAddsNoFailureToItsReaders(t *testing.T) {
	for _, want := range []error{nil, errBoom} {
		thoroughly(t, func(t *testing.T, ctx context.Context) {
			err := task.Scoped(ctx, func(ctx context.Context, s *task.Scope) (err error) {
				w, values := stream.Pipe[int](ctx, 1)
				s.Go("reader", func(ctx context.Context) error {
					return stream.ForEach(ctx, values, func(context.Context, int) error { return want })
				})
				for i := 0; i < 3 && err == nil; i++ {
					err = w.Send(ctx, i)
				}
				w.Close(err)
				return err
			})
			onlyCancelled(t, ctx, want, err)
		})
	}
}

// everything uses each part of the library that has timers or callbacks of its own, and
// tells the order in which its bodies ran.
func everything(tell func(trace string)) scenario {
	return func(_ *testing.T, ctx context.Context) {
		var order testkit.Journal
		serial := executor.NewSerial("serial")
		sleeper := func(name string, d time.Duration, err error) *task.Task[struct{}] {
			return void(name, func(ctx context.Context) error {
				order.Add(name)
				defer order.Add(name)
				return cmp.Or(task.Sleep(ctx, d), err)
			}).Finally(func(r trycontainer.Try[struct{}]) { order.Add(fmt.Sprint(name, "=", r.Err() == nil)) })
		}
		task.AllTry(ctx,
			sleeper("tie", time.Second, nil).Timeout(time.Second).On(serial),
			sleeper("retry", 0, errBoom).On(serial).Retry(task.RetryPolicy{MaxAttempts: 3, InitialDelay: time.Second}),
			sleeper("abandon", time.Hour, nil).Abandon().Timeout(time.Second),
			void("hedge", func(ctx context.Context) error {
				_, err := task.Hedge(ctx, time.Second, sleeper("h1", time.Second, nil), sleeper("h2", 0, nil), sleeper("h3", 0, nil))
				return err
			}),
			void("map", func(ctx context.Context) error {
				_, err := task.Map(ctx, "items", 2, []string{"i1", "i2", "i3"}, func(ctx context.Context, name string) (struct{}, error) {
					order.Add(name)
					return sleeper(name, 0, map[string]error{"i2": errBoom}[name]).Await(ctx)
				})
				return err
			}),
			void("scope", func(ctx context.Context) error {
				return task.Scoped(ctx, func(_ context.Context, s *task.Scope) error {
					for _, name := range []string{"m1", "m2", "m3", "m4"} {
						sleeper(name, 0, errBoom).Start(s)
					}
					return nil
				}, task.Limit(3))
			}).On(serial))
		tell("trace: " + order.String())
	}
}

func TestEverythingAtOnce(t *testing.T) {
	tasktest.Explore(t, everything(func(string) {}), tasktest.Runs(100), tasktest.MustRepeat())
	tasktest.CancelEverywhere(t, everything(func(string) {}), tasktest.Runs(2), tasktest.MustRepeat())
}
