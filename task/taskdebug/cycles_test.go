package taskdebug_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/errgroup"
	"github.com/cotask/cotask/task/policy"
	"github.com/cotask/cotask/task/taskdebug"
	"github.com/cotask/cotask/task/tasksync"
)

type (
	body = func(context.Context) error
	void = *task.Task[struct{}]

	// A holder takes something, runs a body, and gives it back.
	holder func(inner body) body
)

func holding(take body, give func()) holder {
	return func(inner body) body {
		return func(ctx context.Context) error {
			if err := take(ctx); err != nil {
				return err
			}
			defer give()
			if err := task.Sleep(ctx, time.Millisecond); err != nil {
				return err
			}
			return inner(ctx)
		}
	}
}

func reading(mu *tasksync.RWMutex) holder { return holding(mu.RLock, mu.RUnlock) }
func writing(mu *tasksync.RWMutex) holder { return holding(mu.Lock, mu.Unlock) }

func permits(s *tasksync.Semaphore, n int64) holder {
	return holding(acquiring(s, n), func() { s.Release(n) })
}

func acquiring(s *tasksync.Semaphore, n int64) body {
	return func(ctx context.Context) error { return s.Acquire(ctx, n) }
}

// inChild is how a program gives a wait a timeout of its own.
func inChild(take body) body {
	return func(ctx context.Context) error { return await(task.NewVoid("take", take).Timeout(time.Minute))(ctx) }
}

func nothing(context.Context) error { return nil }

func pause(d time.Duration) body {
	return func(ctx context.Context) error { return task.Sleep(ctx, d) }
}

func TestACycleThatMayEndIsShownOnceItHasLastedASecond(t *testing.T) {
	race := func(stuck, rival void) void {
		return task.NewVoid("race", func(ctx context.Context) error { _, err := task.Race(ctx, stuck, rival); return err })
	}
	both := func(one, other void) void {
		return task.NewVoid("both", func(ctx context.Context) error { return task.Join(ctx, one, other) })
	}
	for name, c := range map[string]struct {
		wrap     func(one, other void) void
		deadline time.Duration
		says     string
	}{
		"a request's timeout": {func(one, other void) void { return both(one, other).Timeout(5 * time.Second) },
			5 * time.Second, "; a deadline will end it in 3.99s, at 2000-01-01 00:00:05 UTC$"},
		"the earlier of two": {func(one, other void) void { return both(one.Timeout(time.Hour), other.Timeout(3*time.Second)) },
			3 * time.Second, "will end it in 1.99s"},
		"a rival that has yet to win": {func(one, other void) void { return both(race(one, task.NewVoid("rival", sleep)), other) },
			0, `for "one" #\w+$`},
	} {
		t.Run(name, func(t *testing.T) {
			watch(t, func(t *testing.T, r *rig) {
				var a, b tasksync.Mutex
				began := time.Now()
				c.wrap(task.NewVoid("one", lockBoth(&a, &b)), task.NewVoid("other", lockBoth(&b, &a))).Start(r.scope)
				assert.Empty(t, r.after(time.Second).Findings)
				f := only(t, r.after(10*time.Millisecond), taskdebug.Cycle)
				assert.Regexp(t, c.says, f.Message)
				assert.Equal(t, began.Add(time.Millisecond), f.Since)
				if c.deadline > 0 {
					assert.Equal(t, began.Add(c.deadline), f.Deadline)
				}
			})
		})
	}
}

// Once the queues have built up, a request gets its first lock just before its deadline, so no one
// cycle lasts a second.
func TestACycleThatKeepsComingBackStaysOnThePage(t *testing.T) {
	for locks, requests := range map[string]func() []body{
		"mutexes": func() []body {
			var a, b tasksync.Mutex
			return []body{lockBoth(&a, &b), lockBoth(&b, &a)}
		},
		"a pool": func() []body {
			pool := tasksync.NewSemaphore(2)
			return slices.Repeat([]body{permits(pool, 1)(permits(pool, 1)(nothing))}, 2)
		},
		"a read lock": func() []body {
			var mu tasksync.RWMutex
			return []body{reading(&mu)(writing(&mu)(nothing))}
		},
	} {
		for ending, start := range map[string]func(*rig, void){
			"deadline": func(r *rig, request void) { request.Timeout(5 * time.Second).Start(r.scope) },
			"client leaves": func(r *rig, request void) {
				future := request.Start(r.scope)
				time.AfterFunc(5*time.Second, func() { future.Cancel(nil) })
			},
		} {
			t.Run(locks+"/"+ending, func(t *testing.T) {
				watch(t, func(t *testing.T, r *rig) {
					bodies := requests()
					for round := range 70 { // the first requests give up in round 45
						for i, request := range bodies {
							start(r, task.NewVoid("request "+word(i), request))
						}
						if s := r.after(100 * time.Millisecond); round > 20 {
							require.NotEmpty(t, s.Findings, "round %d", round)
							require.Equal(t, taskdebug.Cycle, s.Findings[0].Kind)
						}
						time.Sleep(10 * time.Millisecond)
					}
				})
			})
		}
	}
}

func TestAMutexThatIsHandedOnIsNoCycleOnceThatHasBeenSeen(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		var mu tasksync.Mutex
		r.scope.Go("loop", func(ctx context.Context) error {
			for mu.Lock(ctx) == nil {
				time.AfterFunc(3*time.Second, mu.Unlock)
			}
			return nil
		})
		assert.Empty(t, r.after(5*time.Second).Findings)
	})
}

func TestNoDeadlineEndsTheWaitOfACondForItsLock(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		var a, b tasksync.Mutex
		cond := tasksync.NewCond(&a)
		task.NewVoid("one", holding(b.Lock, b.Unlock)(holding(a.Lock, a.Unlock)(cond.Wait))).Timeout(5 * time.Second).Start(r.scope)
		time.Sleep(10 * time.Millisecond)
		r.scope.Go("other", holding(a.Lock, a.Unlock)(func(ctx context.Context) error { cond.Signal(); return b.Lock(ctx) }))
		assert.Zero(t, only(t, r.after(2*time.Second), taskdebug.Cycle).Deadline)
	})
}

func TestCyclesThroughReadLocksAndSemaphores(t *testing.T) {
	for name, c := range map[string]struct {
		start func(s *task.Scope)
		says  string
	}{
		"readers that each want to write the other": {func(s *task.Scope) {
			var a, b tasksync.RWMutex
			s.Go("one", reading(&a)(writing(&b)(nothing)))
			s.Go("other", reading(&b)(writing(&a)(nothing)))
			s.Go("innocent", reading(&a)(sleep))
		}, `^task "one" #\w+ waits in lock at \S+ for "other" #\w+, which waits in lock at \S+ for "one" #\w+$`},
		"writers that each want to read the other": {func(s *task.Scope) {
			var a, b tasksync.RWMutex
			s.Go("one", writing(&a)(reading(&b)(nothing)))
			s.Go("other", writing(&b)(reading(&a)(nothing)))
		}, `^task "one" #\w+ waits in rlock at \S+ for "other"`},
		"a reader that wants to write": {func(s *task.Scope) {
			var mu tasksync.RWMutex
			s.Go("upgrade", reading(&mu)(writing(&mu)(nothing)))
		}, `^task "upgrade" #\w+ waits in lock at \S+ for "upgrade"`},
		"a reader that reads again behind a writer": {func(s *task.Scope) {
			var mu tasksync.RWMutex
			s.Go("twice", reading(&mu)(reading(&mu)(nothing)))
			time.Sleep(time.Microsecond)
			s.Go("writer", writing(&mu)(nothing))
		}, `^task "twice" #\w+ waits in rlock at \S+, behind a writer that waits for "twice"`},
		"a reader that wants to write, and has a child that is not stuck": {func(s *task.Scope) {
			var mu tasksync.RWMutex
			s.Go("upgrade", func(ctx context.Context) error {
				return task.Scoped(ctx, func(ctx context.Context, s *task.Scope) error {
					s.Go("heartbeat", sleep)
					return reading(&mu)(writing(&mu)(nothing))(ctx)
				})
			})
		}, `for "upgrade"`},
		"TryRLock": {func(s *task.Scope) {
			var mu tasksync.RWMutex
			s.Go("upgrade", holding(func(context.Context) error { mu.TryRLock(); return nil }, mu.RUnlock)(writing(&mu)(nothing)))
		}, `for "upgrade"`},
		"two semaphores in opposite orders": {func(s *task.Scope) {
			a, b := tasksync.NewSemaphore(3), tasksync.NewSemaphore(1)
			s.Go("one", permits(a, 2)(permits(b, 1)(nothing)))
			s.Go("other", permits(b, 1)(permits(a, 2)(nothing)))
		}, `^task "one" #\w+ waits in acquire at \S+ for "other" #\w+, which waits in acquire at \S+ for "one"`},
		"a pool whose holders all want a second permit": {func(s *task.Scope) {
			pool := tasksync.NewSemaphore(4)
			for range 4 {
				s.Go("query", permits(pool, 1)(permits(pool, 1)(nothing)))
			}
		}, `waits in acquire at \S+ for "query" #\w+ \(one of 4 holders that are stuck\)$`},
		"a holder whose child wants a permit": {func(s *task.Scope) {
			pool := tasksync.NewSemaphore(1)
			s.Go("parent", permits(pool, 1)(await(task.NewVoid("child", permits(pool, 1)(nothing)))))
		}, `^task "child" #\w+ waits in acquire at \S+ for "parent"`},
		"a task that acquires twice": {func(s *task.Scope) {
			pool := tasksync.NewSemaphore(1)
			s.Go("twice", func(ctx context.Context) error {
				_ = pool.Acquire(ctx, 1)
				return pool.Acquire(ctx, 1)
			})
		}, `for "twice"`},
		"a task that acquires twice, once the semaphore has been in use": {func(s *task.Scope) {
			pool := tasksync.NewSemaphore(1)
			s.Go("earlier", holding(inChild(acquiring(pool, 1)), func() { pool.Release(1) })(nothing))
			time.Sleep(2 * time.Millisecond)
			s.Go("twice", permits(pool, 1)(permits(pool, 1)(nothing)))
		}, `for "twice"`},
		"a bulkhead inside itself": {func(s *task.Scope) {
			bulkhead := policy.NewBulkhead(1, task.NoLimit)
			task.NewVoid("outer", await(task.NewVoid("inner", nothing).Through(bulkhead))).Through(bulkhead).Start(s)
		}, `^task "inner" #\w+ waits in acquire at \S+ for "outer"`},
		"a bulkhead inside itself, after results that were kept": {func(s *task.Scope) {
			bulkhead := policy.NewBulkhead(1, task.NoLimit)
			task.NewVoid("earlier", func(ctx context.Context) error {
				time.AfterFunc(time.Millisecond, task.Keep(ctx))
				return nil
			}).Through(bulkhead).Start(s)
			time.Sleep(2 * time.Millisecond)
			task.NewVoid("outer", await(task.NewVoid("inner", nothing).Through(bulkhead))).Through(bulkhead).Start(s)
		}, `^task "inner" #\w+ waits in acquire at \S+ for "outer"`},
		"items of one Map": {func(s *task.Scope) {
			var locks [2]tasksync.RWMutex
			s.Go("owner", func(ctx context.Context) error {
				_, err := task.Map(ctx, "item", 2, []int{0, 1}, func(ctx context.Context, i int) (int, error) {
					return 0, reading(&locks[i])(writing(&locks[1-i])(nothing))(ctx)
				})
				return err
			})
		}, `waits in lock at \S+ for "item"`},
	} {
		t.Run(name, func(t *testing.T) {
			watch(t, func(t *testing.T, r *rig) {
				c.start(r.scope)
				assert.Regexp(t, c.says, only(t, r.after(1100*time.Millisecond), taskdebug.Cycle).Message)
			})
		})
	}
}

func TestWaitsThatAreGoingToEndAreNoCycle(t *testing.T) {
	inItems := func(item body) body {
		return func(ctx context.Context) error {
			_, err := task.Map(ctx, "item", 4, make([]int, 8), func(ctx context.Context, _ int) (int, error) { return 0, item(ctx) })
			return err
		}
	}
	slow := pause(3 * time.Second)
	slowChild := func(ctx context.Context) error { _, err := task.NewVoid("child", slow).Await(ctx); return err }
	dispatch := func(pool *tasksync.Semaphore, start func(work func())) body {
		return func(ctx context.Context) error {
			for range 6 {
				if err := pool.Acquire(ctx, 1); err != nil {
					return err
				}
				start(func() { time.Sleep(3 * time.Second); pool.Release(1) })
			}
			return permits(pool, 2)(nothing)(ctx)
		}
	}
	for name, start := range map[string]func(s *task.Scope){
		"another holder is going to release": func(s *task.Scope) {
			pool := tasksync.NewSemaphore(2)
			s.Go("twice", permits(pool, 1)(permits(pool, 1)(nothing)))
			s.Go("slow", permits(pool, 1)(slow))
		},
		"a holder that is not watched is going to release": func(s *task.Scope) {
			pool := tasksync.NewSemaphore(3)
			pool.TryAcquire(1)
			time.AfterFunc(5*time.Second, func() { pool.Release(1) })
			s.Go("twice", permits(pool, 1)(permits(pool, 1)(nothing)))
			s.Go("twice", permits(pool, 1)(permits(pool, 1)(nothing)))
		},
		"a loop leaves its permits to goroutines": func(s *task.Scope) {
			s.Go("loop", dispatch(tasksync.NewSemaphore(2), func(work func()) { go work() }))
		},
		"several loops each get one permit": func(s *task.Scope) {
			pool := tasksync.NewSemaphore(2)
			for range 2 {
				s.Go("loop", dispatch(pool, func(work func()) { go work(); time.Sleep(time.Millisecond) }))
			}
		},
		"a loop comes after an ordinary use": func(s *task.Scope) {
			pool := tasksync.NewSemaphore(2)
			s.Go("once", permits(pool, 1)(nothing))
			time.Sleep(time.Second)
			s.Go("loop", dispatch(pool, func(work func()) { go work() }))
		},
		"a loop comes after an ordinary use of a semaphore of one": func(s *task.Scope) {
			pool := tasksync.NewSemaphore(1)
			s.Go("once", permits(pool, 1)(nothing))
			time.Sleep(time.Second)
			s.Go("loop", func(ctx context.Context) error {
				for range 3 {
					_ = pool.Acquire(ctx, 1)
					time.AfterFunc(3*time.Second, func() { pool.Release(1) })
				}
				return nil
			})
		},
		"a loop acquires in two calls": func(s *task.Scope) {
			pool := tasksync.NewSemaphore(4)
			release := func() { pool.Release(1) }
			s.Go("loop", func(ctx context.Context) error {
				for range 3 {
					_ = pool.Acquire(ctx, 1)
					time.AfterFunc(3*time.Second, release)
					_ = pool.Acquire(ctx, 1)
					time.AfterFunc(3*time.Second, release)
				}
				return nil
			})
		},
		"a bulkhead's results are released by goroutines": func(s *task.Scope) {
			bulkhead := policy.NewBulkhead(1, task.NoLimit)
			s.Go("loop", func(ctx context.Context) error {
				for range 3 {
					release, _ := task.New("get", func(ctx context.Context) (func(), error) { return task.Keep(ctx), nil }).Through(bulkhead).Await(ctx)
					time.AfterFunc(3*time.Second, release)
				}
				return nil
			})
		},
		"a loop gives each Acquire a timeout": func(s *task.Scope) {
			pool := tasksync.NewSemaphore(1)
			s.Go("loop", func(ctx context.Context) error {
				for range 3 {
					_ = inChild(acquiring(pool, 1))(ctx)
					time.AfterFunc(3*time.Second, func() { pool.Release(1) })
				}
				return nil
			})
		},
		"a task waits for its one goroutine by taking the whole semaphore": func(s *task.Scope) {
			pool := tasksync.NewSemaphore(4)
			s.Go("loop", func(ctx context.Context) error {
				_ = pool.Acquire(ctx, 1)
				time.AfterFunc(3*time.Second, func() { pool.Release(1) })
				return pool.Acquire(ctx, 4)
			})
		},
		"short tasks leave their permits to goroutines": func(s *task.Scope) {
			pool := tasksync.NewSemaphore(2)
			submit := func(ctx context.Context) error {
				defer time.AfterFunc(3*time.Second, func() { pool.Release(1) })
				return pool.Acquire(ctx, 1)
			}
			s.Go("owner", func(ctx context.Context) error {
				return task.Scoped(ctx, func(_ context.Context, s *task.Scope) error {
					for range 4 {
						s.Go("submit", submit)
					}
					return nil
				})
			})
		},
		"items lock through a child": func(s *task.Scope) {
			var mu tasksync.Mutex
			s.Go("owner", inItems(holding(inChild(mu.Lock), mu.Unlock)(slow)))
		},
		"items acquire through a child": func(s *task.Scope) {
			pool := tasksync.NewSemaphore(2)
			s.Go("owner", inItems(holding(inChild(acquiring(pool, 1)), func() { pool.Release(1) })(slow)))
		},
		"functions of an errgroup lock through a child": func(s *task.Scope) {
			var mu tasksync.Mutex
			s.Go("owner", func(ctx context.Context) error {
				g, ctx := errgroup.WithContext(ctx)
				g.Go(func() error { return holding(inChild(mu.Lock), mu.Unlock)(slow)(ctx) })
				time.Sleep(time.Millisecond)
				return errors.Join(holding(mu.Lock, mu.Unlock)(slow)(ctx), g.Wait())
			})
		},
		"two loops leave their permits to children": func(s *task.Scope) {
			pool := tasksync.NewSemaphore(8)
			for range 2 {
				s.Go("loop", func(ctx context.Context) error {
					return task.Scoped(ctx, func(ctx context.Context, s *task.Scope) error {
						return dispatch(pool, func(work func()) {
							s.Go("work", func(context.Context) error { work(); return nil })
							time.Sleep(time.Millisecond)
						})(ctx)
					})
				})
			}
		},
		"items share a semaphore": func(s *task.Scope) {
			pool := tasksync.NewSemaphore(1)
			s.Go("owner", inItems(permits(pool, 1)(slow)))
		},
		"items share a lock": func(s *task.Scope) {
			var mu tasksync.RWMutex
			s.Go("owner", inItems(writing(&mu)(slow)))
		},
		"items share a lock, and await a child under it": func(s *task.Scope) {
			var mu tasksync.RWMutex
			s.Go("owner", inItems(writing(&mu)(slowChild)))
		},
		"a plain goroutine has the lock under its task's context": func(s *task.Scope) {
			var mu tasksync.RWMutex
			s.Go("owner", func(ctx context.Context) error {
				go func() { _ = writing(&mu)(slow)(ctx) }()
				time.Sleep(time.Millisecond)
				return writing(&mu)(nothing)(ctx)
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			watch(t, func(t *testing.T, r *rig) {
				start(r.scope)
				for range 30 {
					s := r.after(1100 * time.Millisecond)
					require.Empty(t, s.Findings)
					require.Empty(t, s.PastFindings)
				}
				assert.Empty(t, r.after(0).Tasks, "the waits have ended")
			})
		})
	}
}
