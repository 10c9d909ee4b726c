package task_test

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/tasksync"
)

// A workshop counts the bodies that are at work.
type workshop struct{ testkit.Gauge }

func (w *workshop) work(ctx context.Context) error {
	w.Enter()
	defer w.Leave()
	return task.Sleep(context.WithoutCancel(ctx), time.Second)
}

type waitFn = func(context.Context) error

// waysToWait are the ways in which a member can have another goroutine, or itself, wait for it.
var waysToWait = map[string]func(ctx context.Context, wait waitFn) error{
	"Await": func(ctx context.Context, wait waitFn) error { return errOf(task.NewVoid("t", wait).Await(ctx)) },
	"Abandon": func(ctx context.Context, wait waitFn) error {
		return errOf(task.NewVoid("t", wait).Abandon().Await(ctx))
	},
	"Join": func(ctx context.Context, wait waitFn) error {
		return task.Join(ctx, task.NewVoid("t", wait), task.NewVoid("t", wait), task.NewVoid("t", nothing))
	},
	"AllTry": func(ctx context.Context, wait waitFn) error {
		return task.AllTry(ctx, task.NewVoid("t", wait))[0].Err()
	},
	"Hedge": func(ctx context.Context, wait waitFn) error {
		return errOf(task.Hedge(ctx, time.Millisecond, task.NewVoid("t", wait), task.NewVoid("t", wait)))
	},
	"Map": func(ctx context.Context, wait waitFn) error {
		return errOf(task.Map(ctx, "m", 2, upTo(3), func(ctx context.Context, _ int) (int, error) { return 0, wait(ctx) }))
	},
	"a Future in Scoped": func(ctx context.Context, wait waitFn) error {
		return task.Scoped(ctx, func(ctx context.Context, s *task.Scope) error {
			return errOf(task.NewVoid("t", wait).Start(s).Await(ctx))
		})
	},
	"Submit under another limit": func(ctx context.Context, wait waitFn) error {
		return task.Scoped(ctx, func(ctx context.Context, s *task.Scope) error {
			return cmp.Or(s.Submit(ctx, "t", wait), s.Submit(ctx, "t", wait))
		}, task.Limit(1))
	},
}

func TestTheLimitHoldsAndNothingHangsHoweverAMemberWaits(t *testing.T) {
	for outerName, outer := range waysToWait {
		for innerName, inner := range waysToWait {
			t.Run(outerName+"/"+innerName, func(t *testing.T) {
				everywhere(t, func(t *testing.T, ctx context.Context) {
					var w workshop
					require.NoError(t, task.Scoped(ctx, func(_ context.Context, s *task.Scope) error {
						for range 4 {
							s.Go("step", func(ctx context.Context) error {
								dep := task.NewVoid("dep", w.work).Start(s)
								wait := func(ctx context.Context) error { return errOf(dep.Await(context.WithoutCancel(ctx))) }
								return cmp.Or(outer(ctx, func(ctx context.Context) error { return inner(ctx, wait) }), w.work(ctx))
							})
						}
						return nil
					}, task.Limit(2)))
					if strings.Contains(t.Name(), "Hedge") { // whose loser is a lender that is cancelled
						assert.LessOrEqual(t, w.Peak(), 3)
					} else {
						assert.Equal(t, 2, w.Peak())
					}
				})
			})
		}
	}
}

func TestAMemberThatWaitsAndWorksAtOnceKeepsItsSlotUntilTheWorkIsDone(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		var w workshop
		require.NoError(t, task.Scoped(ctx, func(_ context.Context, s *task.Scope) error {
			for range 20 {
				s.Go("step", func(ctx context.Context) error {
					return task.Join(ctx, task.New("wait", task.NewVoid("dep", w.work).Start(s).Await), task.NewVoid("own work", w.work))
				})
			}
			return nil
		}, task.Limit(2)))
		assert.Equal(t, 2, w.Peak())
	})
}

func TestAGoroutineOfAMembersOwnCannotHangItsScope(t *testing.T) {
	for name, way := range waysToWait {
		t.Run(name, func(t *testing.T) {
			testkit.WatchedOrNot(t, func(t *testing.T, ctx context.Context) {
				var w workshop
				require.NoError(t, task.Scoped(ctx, func(_ context.Context, s *task.Scope) error {
					for range 4 {
						s.Go("step", func(ctx context.Context) error {
							dep, ended := task.NewVoid("dep", w.work).Start(s), make(chan error)
							go func() { ended <- way(ctx, func(ctx context.Context) error { return errOf(dep.Await(ctx)) }) }()
							return <-ended
						})
					}
					return nil
				}, task.Limit(2)))
				assert.LessOrEqual(t, w.Peak(), 2)
			})
		})
	}
}

func TestLendersThatRunOutOfTimeShareOneSlotAboveTheLimit(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		var w workshop
		require.NoError(t, task.Scoped(ctx, func(_ context.Context, s *task.Scope) error {
			dep := task.NewVoid("dep", sleeping(time.Hour, nil)).Start(s)
			for range 20 {
				s.Go("step", func(ctx context.Context) error {
					assert.ErrorIs(t, errOf(task.New("wait", dep.Await).Timeout(time.Minute).Await(ctx)), context.DeadlineExceeded)
					return w.work(ctx)
				})
			}
			return nil
		}, task.Limit(2)))
		assert.Equal(t, 2, w.Peak(), "and dep is the third")
	})
}

func TestGoAlwaysRunsItsFunctionAndWithinTheLimit(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		var w workshop
		var cancelled atomic.Int64
		var started *task.Future[struct{}]
		err := task.Scoped(ctx, func(_ context.Context, s *task.Scope) error {
			s.Go("fails", sleeping(time.Millisecond, errBoom))
			for range 9 {
				s.Go("work", func(ctx context.Context) error {
					if ctx.Err() != nil {
						cancelled.Add(1)
					}
					return w.work(ctx)
				})
			}
			started = task.NewVoid("withdrawn", w.work).Start(s)
			return nil
		}, task.Limit(2))
		assert.Same(t, errBoom, err)
		assert.EqualValues(t, 8, cancelled.Load())
		assert.Equal(t, 2, w.Peak())
		assert.ErrorIs(t, started.Result().Err(), task.ErrNotStarted)
	})
}

func TestASlowOnErrorPushesBack(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		var unheard testkit.Gauge
		s := task.NewScope(ctx, func(string, error) { unheard.Leave(); time.Sleep(time.Second) }, task.Limit(4), task.Backlog(4))
		for range 100 {
			require.NoError(t, s.Submit(ctx, "job", func(context.Context) error { unheard.Enter(); return errBoom }))
		}
		require.NoError(t, task.Sleep(ctx, 1))
		assert.Equal(t, executor.Stats{Running: 4, Queued: 4}, s.Stats())
		require.NoError(t, s.Wait(ctx))
		assert.LessOrEqual(t, unheard.Peak(), 5, "one for each slot, and one whose call is beginning")
	})
}

func TestOnErrorCanWaitForASlotWhileFailuresHoldThemAll(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		var w workshop
		var retried atomic.Int64
		var s *task.Scope
		retry := func(ctx context.Context) error { retried.Add(1); return w.work(ctx) }
		s = task.NewScope(ctx, func(name string, _ error) {
			time.Sleep(time.Second)
			if name == "submit" {
				assert.NoError(t, s.Submit(ctx, "retry", retry))
			} else {
				assert.NoError(t, errOf(task.NewVoid("retry", retry).Start(s).Await(ctx)))
			}
		}, task.Limit(1))
		for _, name := range []string{"submit", "await", "submit", "await"} {
			s.Go(name, sleeping(0, errBoom))
		}
		require.NoError(t, cmp.Or(task.Sleep(ctx, time.Hour), s.Wait(ctx)))
		assert.EqualValues(t, 4, retried.Load())
		assert.LessOrEqual(t, w.Peak(), 2, "what onError waits for may start above the limit")
	})
}

// noHang fails if body's Scoped needs a deadline, on fake time, to end.
func noHang(t *testing.T, limit int, body func(s *task.Scope)) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		ctx, stop := context.WithTimeout(ctx, 100*time.Hour)
		defer stop()
		assert.NoError(t, task.Scoped(ctx, func(_ context.Context, s *task.Scope) error { body(s); return nil }, task.Limit(limit)), "it hung")
	})
}

func awaitNew(s *task.Scope) waitFn { return memberOf(s, nothing) }

func TestAnInnerMemberThatWaitsForItsSlotLetsTheOuterOneLend(t *testing.T) {
	noHang(t, 1, func(s *task.Scope) {
		s.Go("M", func(ctx context.Context) error {
			return task.Scoped(ctx, func(_ context.Context, inner *task.Scope) error {
				inner.Go("N1", func(ctx context.Context) error { return inner.Submit(ctx, "N2", awaitNew(s)) })
				return nil
			}, task.Limit(1))
		})
	})
}

func TestEveryCallerOfARunWaitsOnTheMemberThatItDoes(t *testing.T) {
	for _, callers := range []int{1, 2} {
		t.Run(fmt.Sprint(callers), func(t *testing.T) {
			var f tasksync.Flight[int, struct{}]
			noHang(t, 1, func(s *task.Scope) {
				s.Go("M", func(ctx context.Context) error {
					return task.Scoped(ctx, func(_ context.Context, inner *task.Scope) error {
						x := task.NewVoid("X", awaitNew(s)).Start(inner)
						for range callers {
							inner.Go("caller", func(ctx context.Context) error { return errOf(f.Do(ctx, "run", 0, x.Await)) })
						}
						return nil
					})
				})
			})
		})
	}
}

func TestAGoroutineOfARunsOwnCannotHangItsCallersScope(t *testing.T) {
	for _, n := range []int{1, 2} {
		t.Run(fmt.Sprint(n), func(t *testing.T) {
			var f tasksync.Flight[int, int]
			noHang(t, n, func(s *task.Scope) {
				for range n {
					s.Go("caller", func(ctx context.Context) error {
						return errOf(f.Do(ctx, "run", 0, func(ctx context.Context) (int, error) {
							time.Sleep(time.Second)
							ended := make(chan error)
							go func() { ended <- awaitNew(s)(ctx) }() // as errgroup does
							return 0, <-ended
						}))
					})
				}
			})
		})
	}
}

func TestARunWorksInTheNextCallersSlotOnceTheFirstHasLeft(t *testing.T) {
	var f tasksync.Flight[int, int]
	var w workshop
	noHang(t, 2, func(s *task.Scope) {
		dep := task.NewVoid("dep", sleeping(time.Hour, nil)).Start(s)
		do := func(key int) voidTask {
			return task.NewVoid("do", func(ctx context.Context) error {
				return errOf(f.Do(ctx, "run", key, func(ctx context.Context) (int, error) {
					return 0, cmp.Or(errOf(dep.Await(ctx)), w.work(ctx))
				}))
			})
		}
		for key := range 20 {
			s.Go("impatient", func(ctx context.Context) error { do(key).Timeout(time.Minute).AwaitTry(ctx); return nil })
			s.Go("patient", func(ctx context.Context) error { return errOf(do(key).Await(ctx)) })
		}
	})
	assert.LessOrEqual(t, w.Peak(), 3)
}

func TestAWaitOnAnotherScopeKeepsTheSlotWhateverCameBefore(t *testing.T) {
	for _, how := range []string{"plain", "Join", "Abandon"} {
		t.Run(how, func(t *testing.T) {
			testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
				var blocked atomic.Int64
				down := task.NewScope(ctx, nil, task.Limit(1))
				down.Go("slow", sleeping(time.Hour, nil))
				up := task.NewScope(ctx, nil, task.Limit(1))
				for range 20 {
					push := func(ctx context.Context) error { blocked.Add(1); return down.Submit(ctx, "item", nothing) }
					both := func(ctx context.Context) error { return cmp.Or(awaitNew(up)(ctx), push(ctx)) }
					up.Go("stage", func(ctx context.Context) error {
						switch how {
						case "Join":
							return task.Join(ctx, task.NewVoid("push", push), task.NewVoid("dep", awaitNew(up)))
						case "Abandon":
							return errOf(task.NewVoid("both", both).Abandon().Await(ctx))
						}
						return both(ctx)
					})
				}
				time.Sleep(time.Minute)
				assert.EqualValues(t, 1, blocked.Load(), "members that wait only in Submit on another scope")
				require.NoError(t, cmp.Or(up.Wait(ctx), down.Wait(ctx)))
			})
		})
	}
}

func TestAGoroutineOfAMembersOwnThatSubmitsDoesNotRaiseTheLimit(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		var w workshop
		var wg sync.WaitGroup
		s := task.NewScope(ctx, nil, task.Limit(2))
		for range 100 {
			s.Go("member", func(ctx context.Context) error {
				time.Sleep(time.Millisecond)
				wg.Go(func() { _ = s.Submit(ctx, "follow-up", nothing) })
				return w.work(ctx)
			})
		}
		require.NoError(t, s.Wait(ctx))
		wg.Wait()
		assert.Equal(t, 2, w.Peak())
	})
}

func TestACallerThatIdlesForARunGivesItsSlotToTheRun(t *testing.T) {
	var f tasksync.Flight[int, int]
	other := func(ctx context.Context) (int, error) {
		s := task.NewScope(context.Background(), nil)
		return 0, cmp.Or(memberOf(s, sleeping(time.Second, nil))(ctx), s.Wait(ctx))
	}
	fetch := func(ctx context.Context) error { return errOf(f.Do(ctx, "fetch", 0, other)) }
	noHang(t, 1, func(s *task.Scope) {
		s.Go("first caller", func(ctx context.Context) error {
			second := task.NewVoid("second caller", fetch).Start(s)
			return task.Join(ctx, task.NewVoid("fetch", fetch), task.New("wait", second.Await))
		})
	})
}

func TestAMemberDoesNotLendWhileAPartOfItIsWaking(t *testing.T) {
	noHang(t, 1, func(s *task.Scope) {
		var mu tasksync.Mutex
		locked := func(fn waitFn) waitFn {
			return func(ctx context.Context) error {
				if err := mu.Lock(ctx); err != nil {
					return err
				}
				defer mu.Unlock()
				return fn(ctx)
			}
		}
		s.Go("member", func(ctx context.Context) error {
			borrower := task.NewVoid("borrower", locked(nothing)).Start(s)
			return task.Scoped(ctx, func(ctx context.Context, inner *task.Scope) error {
				inner.Go("wait", func(ctx context.Context) error { return errOf(borrower.Await(ctx)) })
				return locked(memberOf(inner, sleeping(time.Second, nil)))(ctx)
			})
		})
	})
}

func TestRunsWhoseFirstCallersLeaveStillWaitForASlot(t *testing.T) {
	var f tasksync.Flight[int, int]
	var w workshop
	noHang(t, 2, func(s *task.Scope) {
		first := task.NewVoid("first", sleeping(time.Second, nil)).Start(s)
		run := func(ctx context.Context) (int, error) {
			return 0, cmp.Or(errOf(first.Await(ctx)), w.work(ctx), w.work(ctx))
		}
		for key := range 20 {
			call := func(ctx context.Context) error { return errOf(f.Do(ctx, "run", key, run)) }
			s.Go("impatient", func(ctx context.Context) error {
				task.NewVoid("call", call).Timeout(1500 * time.Millisecond).AwaitTry(ctx)
				return nil
			})
			s.Go("patient", call)
		}
	})
	assert.LessOrEqual(t, w.Peak(), 3)
}

func TestALenderRegainsItsSlotAheadOfTheQueue(t *testing.T) {
	for _, name := range []string{"Await", "Abandon", "AllTry", "a Future in Scoped"} {
		t.Run(name, func(t *testing.T) {
			noHang(t, 1, func(s *task.Scope) {
				elapsed := stopwatch()
				s.Go("lender", func(ctx context.Context) error {
					time.Sleep(time.Second)
					defer func() { assert.Less(t, elapsed(), time.Hour) }()
					return waysToWait[name](ctx, memberOf(s, sleeping(time.Second, nil)))
				})
				s.Go("queued", sleeping(time.Hour, nil))
			})
		})
	}
}

func TestABorrowerThatSubmitsWithAnOuterContextDoesNotHang(t *testing.T) {
	noHang(t, 1, func(s *task.Scope) {
		s.Go("member", func(ctx context.Context) error {
			submit := func(context.Context) error { return s.Submit(context.Background(), "more", nothing) }
			ended := make(chan error)
			go func() { ended <- memberOf(s, submit)(ctx) }()
			return <-ended
		})
		time.Sleep(time.Second) // an outsider can only submit while the scope is open
	})
}

func TestWhatAnUnseenWaiterWaitsForStartsAtOnceAndNothingElseDoes(t *testing.T) {
	var f tasksync.Flight[int, struct{}]
	for name, unseen := range map[string]func(context.Context, waitFn) error{
		"a run": func(ctx context.Context, wait waitFn) error {
			return errOf(f.Do(ctx, "run", 0, func(ctx context.Context) (struct{}, error) { return struct{}{}, wait(ctx) }))
		},
		"a goroutine": func(ctx context.Context, wait waitFn) error {
			return testkit.Ending(func() error { return wait(ctx) }).Err()
		},
	} {
		t.Run(name, func(t *testing.T) {
			var order testkit.Journal
			note := func(name string, then waitFn) waitFn {
				return func(ctx context.Context) error { order.Add(name); return then(ctx) }
			}
			noHang(t, 1, func(s *task.Scope) {
				s.Go("holder", func(ctx context.Context) error {
					s.Go("queued", note("queued", nothing))
					awaited := note("awaited", memberOf(s, note("its own", sleeping(time.Second, nil))))
					submit := func(ctx context.Context) error { return s.Submit(ctx, "t", note("submitted", nothing)) }
					return cmp.Or(unseen(ctx, memberOf(s, awaited)), unseen(ctx, submit), task.Sleep(ctx, time.Second), note("holder", nothing)(ctx))
				})
			})
			assert.Equal(t, "awaited its own submitted holder queued", order.String())
		})
	}
}

func TestALimitHoldsAgainstTheRunThatHasMadeItsScope(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		var f tasksync.Flight[int, int]
		var w workshop
		require.NoError(t, errOf(f.Do(ctx, "run", 0, func(ctx context.Context) (int, error) {
			return 0, task.Scoped(ctx, func(ctx context.Context, s *task.Scope) (err error) {
				for range 10 {
					err = cmp.Or(err, s.Submit(ctx, "t", w.work))
				}
				return err
			}, task.Limit(2))
		})))
		assert.Equal(t, 2, w.Peak())
	})
}

func TestARunMaySubmitForAsLongAsOneOfItsCallersMay(t *testing.T) {
	everywhere(t, func(t *testing.T, outside context.Context) {
		var outer, inner tasksync.Memo[string, struct{}]
		s := task.NewScope(outside, nil, task.Limit(4))
		submitLate := func(key string) waitFn {
			return func(ctx context.Context) error {
				return errOf(outer.Do(ctx, "outer", key, func(ctx context.Context) (struct{}, error) {
					return inner.Do(ctx, "inner", key, func(ctx context.Context) (struct{}, error) {
						return struct{}{}, cmp.Or(task.Sleep(ctx, time.Minute), s.Submit(ctx, "more", nothing))
					})
				}))
			}
		}
		refused := task.NewVoid("outsider", submitLate("alone")).Detach(outside)
		joined := task.NewVoid("outsider", submitLate("shared")).Detach(outside)
		require.NoError(t, task.Sleep(outside, time.Second))
		own, second := task.NewVoid("first", submitLate("own")).Start(s), task.NewVoid("second", submitLate("shared")).Start(s)
		s.Go("holds it open", sleeping(time.Hour, nil))
		testkit.Logs(t)
		require.NoError(t, s.Wait(outside))
		assert.NoError(t, cmp.Or(own.Result().Err(), second.Result().Err(), joined.Result().Err()))
		assert.ErrorIs(t, refused.Result().Err(), task.ErrScopeClosed)
	})
}

func TestOnErrorIsExemptOnlyFromTheLimitOfItsOwnScope(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		var w workshop
		deadLetters := task.NewScope(ctx, nil, task.Limit(1))
		supervisor := task.NewScope(ctx, func(string, error) {
			var pool *task.Scope
			pool = task.NewScope(ctx, func(string, error) {
				time.Sleep(time.Second) // by now the next failure holds the slot
				assert.NoError(t, pool.Submit(ctx, "retry", nothing))
				for range 5 {
					assert.NoError(t, deadLetters.Submit(ctx, "letter", w.work))
				}
			}, task.Limit(1))
			pool.Go("a", returning(errBoom))
			pool.Go("b", returning(errBoom))
			assert.NoError(t, cmp.Or(task.Sleep(ctx, time.Hour), pool.Wait(ctx)))
		})
		supervisor.Go("pool", returning(errBoom))
		require.NoError(t, cmp.Or(supervisor.Wait(ctx), deadLetters.Wait(ctx)))
		assert.Equal(t, 1, w.Peak())
	})
}

func TestAMemberThatFailsIsNeverCountedTwice(t *testing.T) {
	var s *task.Scope
	s = task.NewScope(t.Context(), func(string, error) { assert.LessOrEqual(t, s.Stats().Running, 1) }, task.Limit(1))
	for range 2000 {
		require.NoError(t, s.Submit(t.Context(), "t", returning(errBoom)))
		require.LessOrEqual(t, s.Stats().Running, 1)
	}
	require.NoError(t, s.Wait(t.Context()))
	assert.Zero(t, s.Stats())
}

func TestASubmitWhoseTokenHasFiredGetsNoSlot(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		for range 100 {
			token, fire := context.WithCancel(ctx)
			merged, release := cancel.Merge(ctx, cancel.FromContext(token))
			below, stop := context.WithCancel(merged)
			s := task.NewScope(ctx, nil, task.Limit(1))
			s.Go("holder", func(context.Context) error { time.Sleep(time.Second); fire(); return nil })
			assert.Error(t, s.Submit(below, "late", nothing))
			require.NoError(t, s.Wait(ctx))
			stop()
			release()
		}
	})
}

func TestOnErrorCanSubmitToAFullScopeWhoseMembersWaitForItsOwn(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		ctx, stop := context.WithTimeout(ctx, 100*time.Hour)
		defer stop()
		var retried atomic.Int64
		upstream := task.NewScope(ctx, nil, task.Limit(1))
		downstream := task.NewScope(ctx, func(string, error) {
			time.Sleep(time.Second)
			assert.NoError(t, upstream.Submit(ctx, "retry", func(context.Context) error { retried.Add(1); return nil }))
		}, task.Limit(1))
		feed := task.NewVoid("feed", func(ctx context.Context) (err error) {
			for range 10 {
				err = cmp.Or(err, downstream.Submit(ctx, "doomed", sleeping(0, errBoom)))
			}
			return err
		}).Start(upstream)
		require.NoError(t, cmp.Or(errOf(feed.Await(ctx)), downstream.Wait(ctx), upstream.Wait(ctx)))
		assert.EqualValues(t, 10, retried.Load())
	})
}

func TestOnErrorOfAMembersScopeCanSubmitToTheScopeOfThatMember(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		ctx, stop := context.WithTimeout(ctx, 100*time.Hour)
		defer stop()
		assert.NoError(t, task.Scoped(ctx, func(bodyCtx context.Context, outer *task.Scope) error {
			outer.Go("M", func(ctx context.Context) error {
				inner := task.NewScope(ctx, func(string, error) { assert.NoError(t, outer.Submit(bodyCtx, "report", nothing)) })
				inner.Go("doomed", sleeping(0, errBoom))
				return inner.Wait(ctx)
			})
			return nil
		}, task.Limit(1)))
	})
}

func TestOnErrorKeepsToTheLimitOfAScopeThatIsAtWork(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		var w workshop
		deadLetters := task.NewScope(ctx, nil, task.Limit(2))
		s := task.NewScope(ctx, func(string, error) { assert.NoError(t, deadLetters.Submit(ctx, "store", w.work)) })
		for range 10 {
			s.Go("doomed", sleeping(0, errBoom))
		}
		require.NoError(t, cmp.Or(s.Wait(ctx), deadLetters.Wait(ctx)))
		assert.EqualValues(t, 2, w.Peak())
	})
}

func TestAWaitForAnInnerMemberIsAWaitForTheMemberAroundIt(t *testing.T) {
	var f tasksync.Flight[int, struct{}]
	for waiter, wait := range map[string]func(context.Context, *task.Future[struct{}]) error{
		"a member": func(ctx context.Context, inner *task.Future[struct{}]) error { return errOf(inner.Await(ctx)) },
		"a run": func(ctx context.Context, inner *task.Future[struct{}]) error {
			return errOf(f.Do(ctx, "run", 0, inner.Await))
		},
	} {
		for _, innerLimit := range []int{task.NoLimit, 1} {
			t.Run(fmt.Sprint(waiter, "/", innerLimit), func(t *testing.T) {
				noHang(t, 1, func(s *task.Scope) {
					s.Go("M", func(ctx context.Context) error {
						return task.Scoped(ctx, func(ctx context.Context, inner *task.Scope) error {
							return errOf(task.NewVoid("borrower", func(ctx context.Context) error {
								return wait(ctx, task.NewVoid("inner member", awaitNew(s)).Start(inner))
							}).Start(s).Await(ctx))
						}, task.Limit(innerLimit))
					})
				})
			})
		}
	}
}

func TestTheMemberAroundAnInnerScopeIsExemptOnlyWhileARunWaits(t *testing.T) {
	var w workshop
	noHang(t, 2, func(outer *task.Scope) {
		outer.Go("producer", func(ctx context.Context) error {
			err := task.Scoped(ctx, func(ctx context.Context, inner *task.Scope) error {
				var f tasksync.Flight[int, struct{}]
				return errOf(f.Do(ctx, "run", 0, task.NewVoid("config", sleeping(time.Second, nil)).Start(inner).Await))
			}, task.Limit(4))
			for range 10 {
				err = cmp.Or(err, outer.Submit(ctx, "job", w.work))
			}
			return err
		})
	})
	assert.EqualValues(t, 2, w.Peak())
}

func TestALimitHoldsAgainstTheOnErrorThatHasMadeItsScope(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		var w workshop
		var f tasksync.Flight[int, struct{}]
		notify := func(ctx context.Context, own *task.Scope) (err error) {
			for i := range 10 {
				err = cmp.Or(err, own.Submit(ctx, "notify", func(ctx context.Context) error {
					return errOf(f.Do(ctx, "call", i, task.NewVoid("work", w.work).Await))
				}))
			}
			return err
		}
		s := task.NewScope(ctx, func(string, error) { assert.NoError(t, task.Scoped(ctx, notify, task.Limit(2))) })
		s.Go("doomed", sleeping(0, errBoom))
		require.NoError(t, s.Wait(ctx))
		assert.EqualValues(t, 2, w.Peak())
	})
}

func TestAGoroutineOfAMembersLastCleanupCanSubmit(t *testing.T) {
	noHang(t, 1, func(s *task.Scope) {
		task.NewVoid("M", nothing).Through(func(ctx context.Context, call func(context.Context) error) error {
			defer task.Defer(ctx, 0, func(ctx context.Context) error { // after the attempt, so it runs at the task's end
				submitted := make(chan error)
				go func() { submitted <- s.Submit(ctx, "next", nothing) }()
				return <-submitted
			})
			return call(ctx)
		}).Start(s)
	})
}

func TestAnExemptionThatIsPassedOnEndsWithTheWaitThatPassedItOn(t *testing.T) {
	var w workshop
	noHang(t, 2, func(s *task.Scope) {
		producer := task.NewVoid("producer", func(ctx context.Context) error {
			err := task.Sleep(ctx, time.Minute)
			for range 10 {
				err = cmp.Or(err, s.Submit(ctx, "job", w.work))
			}
			return err
		}).Start(s)
		impatient := task.NewVoid("impatient", func(ctx context.Context) error {
			task.New("wait", producer.Await).Timeout(time.Second).AwaitTry(ctx)
			return nil
		}).Start(s)
		var f tasksync.Flight[int, struct{}]
		assert.NoError(t, errOf(f.Do(context.Background(), "run", 0, impatient.Await)))
	})
	assert.EqualValues(t, 2, w.Peak())
}

func TestOnErrorCanSubmitToAnInnerScopeWhoseOuterMemberHasLentItsSlot(t *testing.T) {
	noHang(t, 1, func(outer *task.Scope) {
		outer.Go("M", func(ctx context.Context) error {
			return task.Scoped(ctx, func(ctx context.Context, inner *task.Scope) error {
				retry := sync.OnceFunc(func() { assert.NoError(t, inner.Submit(ctx, "retry", nothing)) })
				borrow := func(ctx context.Context) (err error) {
					time.Sleep(time.Second)
					other := task.NewScope(ctx, func(string, error) { retry() }, task.Limit(1))
					for range 4 {
						err = cmp.Or(err, other.Submit(ctx, "doomed", sleeping(0, errBoom)))
					}
					return cmp.Or(err, other.Wait(ctx))
				}
				inner.Go("inner member", func(ctx context.Context) error { return outer.Submit(ctx, "borrower", borrow) })
				return nil
			}, task.Limit(1))
		})
	})
}
