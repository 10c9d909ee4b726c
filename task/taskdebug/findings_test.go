package taskdebug_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/taskdebug"
	"github.com/cotask/cotask/task/tasksync"
)

func only(t *testing.T, s *taskdebug.Snapshot, kind taskdebug.Kind) taskdebug.Finding {
	t.Helper()
	require.Len(t, s.Findings, 1, "%s", s)
	require.Equal(t, kind, s.Findings[0].Kind)
	assert.Regexp(t, `^taskdebug/\w+_test.go:\d+$`, s.Findings[0].At)
	assert.NotEmpty(t, s.Findings[0].Stack)
	return s.Findings[0]
}

func lockBoth(first, second *tasksync.Mutex) func(context.Context) error {
	return func(ctx context.Context) error {
		for _, mu := range []*tasksync.Mutex{first, second} {
			if err := mu.Lock(ctx); err != nil {
				return err
			}
			defer mu.Unlock()
			if err := task.Sleep(ctx, time.Millisecond); err != nil {
				return err
			}
		}
		return nil
	}
}

func TestCycleOfLocks(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		var a, b tasksync.Mutex
		r.scope.Go("debit", lockBoth(&a, &b))
		r.scope.Go("credit", lockBoth(&b, &a))
		assert.Regexp(t, `^task "credit" #\w{6} waits in lock at taskdebug/findings_test.go:\d+ for "debit" #\w{6}, which waits in lock at \S+ for "credit" #\w{6}$`,
			only(t, r.after(time.Second), taskdebug.Cycle).Message)
	})
}

func TestCycleThroughAChild(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		var a, b tasksync.Mutex
		r.scope.Go("parent", func(ctx context.Context) error {
			require.NoError(t, a.Lock(ctx))
			defer a.Unlock()
			return task.Join(ctx, task.NewVoid("innocent", sleep), task.NewVoid("child", lockBoth(&b, &a)))
		})
		message := only(t, r.after(time.Second), taskdebug.Cycle).Message
		assert.Contains(t, message, `for "child"`)
		assert.Contains(t, message, `for "parent"`)
		assert.NotContains(t, message, "innocent")
	})
}

func TestLongWaitsAreNoFinding(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		var mu tasksync.Mutex
		for range 3 {
			task.NewVoid("locker", func(ctx context.Context) error {
				if err := mu.Lock(ctx); err != nil {
					return err
				}
				defer mu.Unlock()
				return sleep(ctx)
			}).On(executor.NewSerial("ui")).Start(r.scope)
		}
		r.scope.Go("in I/O", r.ignoreContext)
		assert.Empty(t, r.after(time.Hour).Findings)
	})
}

func TestTaskThatBlocksASerialExecutorIsNamed(t *testing.T) {
	for name, hog := range map[string]func(*rig) func(context.Context) error{
		"in its body": func(r *rig) func(context.Context) error { return r.ignoreContext },
		"beside a goroutine of its own that waits unwatched": func(r *rig) func(context.Context) error {
			return func(ctx context.Context) error {
				p := promise.New[int]()
				defer p.Resolve(0)
				go p.AwaitTry(r.t.Context())
				return r.ignoreContext(ctx)
			}
		},
		"in an item of a Map": func(r *rig) func(context.Context) error {
			return func(ctx context.Context) error {
				_, err := task.Map(ctx, "hog", 3, []int{0, 1, 2}, func(ctx context.Context, i int) (int, error) {
					if i == 1 {
						return 0, r.ignoreContext(ctx)
					}
					return 0, sleep(ctx)
				})
				return err
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			watch(t, func(t *testing.T, r *rig) {
				serial := executor.NewSerial("ui")
				task.NewVoid("hog", hog(r)).On(serial).Start(r.scope)
				assert.Empty(t, r.after(time.Millisecond).Findings)
				task.NewVoid("victim", sleep).On(serial).Start(r.scope)

				f := only(t, r.after(2*time.Second), taskdebug.HeldTurn)
				assert.Equal(t, "hog", f.Task)
				assert.Contains(t, f.Message, `executor "ui" for 2s`)
				assert.Contains(t, f.Stack, "ignoreContext")
			})
		})
	}
}

func TestIgnoredCancellationNamesTheOwner(t *testing.T) {
	for name, owner := range map[string]func(deaf *task.Task[struct{}]) *task.Task[struct{}]{
		"the owner's timeout": func(deaf *task.Task[struct{}]) *task.Task[struct{}] {
			return task.NewVoid("owner", await(deaf)).Timeout(time.Second)
		},
		"its own": func(deaf *task.Task[struct{}]) *task.Task[struct{}] {
			return task.NewVoid("owner", await(deaf.Timeout(time.Second)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			watch(t, func(t *testing.T, r *rig) {
				owner(task.NewVoid("deaf", r.ignoreContext)).Start(r.scope)
				assert.Empty(t, r.after(5*time.Second).Findings)
				f := only(t, r.after(2*time.Second), taskdebug.IgnoredCancellation)
				assert.Equal(t, "deaf", f.Task)
				assert.Contains(t, f.Message, "6s after it was cancelled")
				assert.Contains(t, f.Message, `holds up "owner"`)
			})
		})
	}
}

func TestARunningTaskIsNotExcusedByACancelledChild(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		r.scope.Go("owner", await(task.NewVoid("deaf parent", func(ctx context.Context) error {
			return task.Scoped(ctx, func(ctx context.Context, s *task.Scope) error {
				s.Go("deaf child", r.ignoreContext)
				return r.ignoreContext(ctx)
			})
		}).Timeout(time.Second)))

		var blamed []string
		for _, f := range r.after(time.Minute).Findings {
			assert.Equal(t, taskdebug.IgnoredCancellation, f.Kind)
			blamed = append(blamed, f.Task)
		}
		assert.ElementsMatch(t, []string{"deaf parent", "deaf child"}, blamed)
	})
}

func TestUnreleasedKeep(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		releases, err := task.Map(r.ctx, "open", 2, make([]int, 2), func(ctx context.Context, _ int) (func(), error) {
			return task.New("open", func(ctx context.Context) (func(), error) { return task.Keep(ctx), nil }).Await(ctx)
		})
		require.NoError(t, err)
		f := only(t, r.after(2*time.Minute), taskdebug.UnreleasedKeep)
		assert.Equal(t, 2, f.Count)
		assert.Contains(t, f.At, "findings_test.go:")
		for _, release := range releases {
			release()
			release()
		}
		assert.Empty(t, r.after(0).Findings)
	})
}

func TestLimitsCanBeChanged(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		ctx, strict := taskdebug.Limits{Keep: time.Second}.Watch(r.ctx)
		release, err := task.New("open", func(ctx context.Context) (func(), error) { return task.Keep(ctx), nil }).Await(ctx)
		require.NoError(t, err)
		defer release()
		assert.Empty(t, r.after(2*time.Second).Findings)
		only(t, strict.Snapshot(), taskdebug.UnreleasedKeep)
	})
}

func TestCycleThroughAJoinOrAScope(t *testing.T) {
	for name, wait := range map[string]func(context.Context, *task.Task[struct{}]) error{
		"join": func(ctx context.Context, child *task.Task[struct{}]) error {
			return task.Join(ctx, child.On(executor.NewSerial("ui")))
		},
		"scope": func(ctx context.Context, child *task.Task[struct{}]) error {
			return task.Scoped(ctx, func(_ context.Context, s *task.Scope) error { child.Start(s); return nil })
		},
	} {
		t.Run(name, func(t *testing.T) {
			watch(t, func(t *testing.T, r *rig) {
				var a, b tasksync.Mutex
				r.scope.Go("parent", func(ctx context.Context) error {
					require.NoError(t, a.Lock(ctx))
					defer a.Unlock()
					return wait(ctx, task.NewVoid("child", lockBoth(&b, &a)))
				})
				assert.Regexp(t, "waits in "+name+` at \S+ for "child"`, only(t, r.after(time.Second), taskdebug.Cycle).Message)
			})
		})
	}
}

func TestAChildThatIsNotWaitedForYetMakesNoCycle(t *testing.T) {
	for name, wait := range map[string]func(context.Context) error{
		"await": func(ctx context.Context) error { _, err := task.NewVoid("load", sleep).Await(ctx); return err },
		"join":  await(task.NewVoid("load", sleep).On(executor.NewSerial("ui"))),
		"inner scope": func(ctx context.Context) error {
			return task.Scoped(ctx, func(_ context.Context, s *task.Scope) error { s.Go("load", sleep); return nil })
		},
	} {
		t.Run(name, func(t *testing.T) {
			watch(t, func(t *testing.T, r *rig) {
				var a, b tasksync.Mutex
				r.scope.Go("owner", func(ctx context.Context) error {
					return task.Scoped(ctx, func(ctx context.Context, s *task.Scope) error {
						require.NoError(t, a.Lock(ctx))
						defer a.Unlock()
						s.Go("member", lockBoth(&b, &a))
						return wait(ctx)
					})
				})
				assert.Empty(t, r.after(time.Second).Findings)
			})
		})
	}
}

func TestARetrysDelayIsNoIgnoredCancellation(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		task.NewVoid("fetch", sleep).Timeout(time.Second).Retry(task.RetryPolicy{MaxAttempts: 2, InitialDelay: time.Minute}).Start(r.scope)
		assert.Empty(t, r.after(10*time.Second).Findings)
	})
}

func TestAnAbandonableBodyThatHoldsATurnIsNamed(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		task.NewVoid("hog", r.ignoreContext).On(executor.NewSerial("ui")).Abandon().Start(r.scope)
		assert.Contains(t, only(t, r.after(2*time.Second), taskdebug.HeldTurn).Stack, "ignoreContext")
	})
}
