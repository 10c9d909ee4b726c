package tasksync_test

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/trace"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/tasksync"
	"github.com/cotask/cotask/trycontainer"
)

type work = func(context.Context) (int, error)

// counting returns work that takes d, and whose value is the number of its run.
func counting(d time.Duration) work {
	var runs atomic.Int64
	return func(ctx context.Context) (int, error) {
		run := int(runs.Add(1))
		return run, task.Sleep(ctx, d)
	}
}

func TestCallersShareOneRunForEachKey(t *testing.T) {
	testkit.OnEachExecutor(t, func(t *testing.T, ctx context.Context, e executor.Executor) {
		var f tasksync.Flight[string, int]
		fn := counting(time.Second)
		got, err := task.New("callers", func(ctx context.Context) ([]int, error) {
			return task.Map(ctx, "m", task.NoLimit, []string{"a", "a", "b", "a"}, func(ctx context.Context, key string) (int, error) {
				return f.Do(ctx, "load", key, fn)
			})
		}).On(e).Await(ctx)
		require.NoError(t, err)
		assert.Equal(t, []int{got[0], got[0], 3 - got[0], got[0]}, got)
		assert.Equal(t, trycontainer.Of(3, nil), trycontainer.Of(f.Do(ctx, "load", "a", fn)), "nothing is remembered")
	})
}

func TestTheStarterCanLeaveWithoutHarmingTheOthers(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		var f tasksync.Flight[string, int]
		fn, start := counting(time.Minute), time.Now()
		short, stop := context.WithTimeout(ctx, time.Second)
		defer stop()
		inOrder(func() {
			_, err := f.Do(short, "load", "k", fn)
			assert.ErrorIs(t, err, context.DeadlineExceeded)
			assert.Equal(t, time.Second, time.Since(start))
		}, func() {
			assert.Equal(t, trycontainer.Of(1, nil), trycontainer.Of(f.Do(ctx, "load", "k", fn)))
		}).Wait()
	})
}

func TestANewcomerDoesNotInheritACancellationAndALateResultIsNotLost(t *testing.T) {
	for _, late := range []error{nil, errBoom, context.Canceled} {
		testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
			logs := testkit.Logs(t)
			var discarded atomic.Int64
			f := tasksync.Flight[string, int]{OnDiscard: func(v int) { discarded.Add(int64(v)) }}
			short, stop := context.WithTimeout(ctx, time.Second)
			defer stop()
			_, err := f.Do(short, "slow to stop", "k", func(ctx context.Context) (int, error) {
				<-ctx.Done()
				time.Sleep(time.Minute)
				return 7, late
			})
			require.Error(t, err)

			// The second run spans the end of the first, which must not unlist it.
			fn := counting(time.Hour)
			get := func() { assert.Equal(t, trycontainer.Of(1, nil), trycontainer.Of(f.Do(ctx, "load", "k", fn))) }
			inOrder(get, func() { time.Sleep(2 * time.Minute); get() }).Wait()
			assert.Equal(t, late == nil, discarded.Load() == 7)
			assert.Equal(t, late == errBoom, len(logs.Entries()) == 1)
		})
	}
}

func TestEveryCallerLearnsOfAFailureAndTheNextRunsAfresh(t *testing.T) {
	for want, end := range testkit.BadEndings(errBoom) {
		testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
			var l tasksync.Lazy[int]
			get := func() {
				ending := testkit.Ending(func() error {
					_, err := l.Get(ctx, "load", func(context.Context) (int, error) { time.Sleep(time.Second); return 0, end() })
					return err
				})
				assert.ErrorContains(t, ending.Err(), want)
				assert.Equal(t, want != "boom", ending.Unwound())
			}
			inOrder(get, get, get).Wait()

			fn := counting(time.Second)
			assert.Equal(t, trycontainer.Of(1, nil), trycontainer.Of(l.Get(ctx, "load", fn)))
			cancelled, stop := context.WithCancel(ctx)
			stop()
			assert.Equal(t, trycontainer.Of(1, nil), trycontainer.Of(l.Get(cancelled, "load", fn)), "a success is kept")
		})
	}
}

func TestALazyHasOnlyEverOneValue(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		var discarded atomic.Int64
		l := tasksync.Lazy[int]{OnDiscard: func(v int) { discarded.Add(int64(v)) }}
		stubborn := func(v int) work { return func(context.Context) (int, error) { time.Sleep(time.Minute); return v, nil } }
		short, stop := context.WithTimeout(ctx, time.Second)
		defer stop()
		_, err := l.Get(short, "load", stubborn(1))
		require.Error(t, err)
		assert.Equal(t, trycontainer.Of(1, nil), trycontainer.Of(l.Get(ctx, "load", stubborn(2))))
		synctest.Wait()
		assert.EqualValues(t, 2, discarded.Load())
	})
}

func TestForgetStartsANewRunAndLeavesTheOldToItsCallers(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		var f tasksync.Flight[string, int]
		fn := counting(time.Second)
		expect := func(want int) func() {
			return func() { assert.Equal(t, trycontainer.Of(want, nil), trycontainer.Of(f.Do(ctx, "load", "k", fn))) }
		}
		inOrder(expect(1), func() { f.Forget("k") }, expect(2), expect(2)).Wait()
	})
}

func TestAKeyThatCannotBeHashedPanicsAndLeavesTheFlightUsable(t *testing.T) {
	var f tasksync.Flight[any, int]
	assert.Panics(t, func() { _, _ = f.Do(t.Context(), "load", []int{1}, counting(0)) })
	assert.Equal(t, trycontainer.Of(1, nil), trycontainer.Of(f.Do(t.Context(), "load", math.NaN(), counting(0))))
}

func TestARunIsAChildOfItsStartersSpanAndTheOthersLinkToIt(t *testing.T) {
	type share = func(context.Context) (int, error)
	for name, newShare := range map[string]func() share{
		"Flight": func() share {
			f := new(tasksync.Flight[string, int])
			return func(ctx context.Context) (int, error) { return f.Do(ctx, "shared", "k", counting(time.Second)) }
		},
		"Memo": func() share {
			m := new(tasksync.Memo[string, int])
			return func(ctx context.Context) (int, error) { return m.Do(ctx, "shared", "k", counting(time.Second)) }
		},
		"Batcher": func() share {
			b := tasksync.NewBatcher("shared", 9, time.Second, func(context.Context, []string) (map[string]int, error) { return map[string]int{"k": 1}, nil })
			return func(ctx context.Context) (int, error) { return b.Get(ctx, "k") }
		},
	} {
		testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
			do := newShare()
			ctx, recorder := testkit.RecordSpans(ctx)
			inOrder(func() { task.New("starter", do).AwaitTry(ctx) }, func() { task.New("other", do).AwaitTry(ctx) }).Wait()

			spans := map[string]*testkit.Span{}
			for _, s := range recorder.Ended() {
				spans[s.Name] = s
			}
			require.Len(t, spans, 3, name)
			assert.Equal(t, spans["starter"].SpanContext(), spans["shared"].Parent, name)
			assert.Empty(t, spans["starter"].Links, name)
			assert.Equal(t, []trace.Link{{SpanContext: spans["shared"].SpanContext()}}, spans["other"].Links, name)
		})
	}
}

func TestCallersOnDifferentExecutorsShareARunUntilTheLastLeaves(t *testing.T) {
	for _, order := range [][2]int{{0, 1}, {1, 0}} {
		for _, secondWaits := range []time.Duration{2 * time.Second, time.Hour} {
			testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
				executors := []executor.Executor{executor.Default(), executor.NewSerial("serial")}
				var f tasksync.Flight[string, int]
				var ran time.Duration
				start := time.Now()
				fn := func(ctx context.Context) (int, error) {
					defer func() { ran += time.Since(start) }()
					return 7, task.Sleep(ctx, time.Minute)
				}
				caller := func(on int, patience time.Duration) func() {
					return func() {
						v, err := task.New("caller", func(ctx context.Context) (int, error) { return f.Do(ctx, "load", "k", fn) }).
							On(executors[on]).Timeout(patience).Await(ctx)
						assert.Equal(t, patience > time.Minute, err == nil && v == 7)
					}
				}
				inOrder(caller(order[0], time.Second), caller(order[1], secondWaits)).Wait()
				synctest.Wait()
				assert.Equal(t, min(secondWaits, time.Minute), ran)
			})
		}
	}
}

func TestAValueThatComesAsItsCallerIsCancelledIsDeliveredOrDiscardedOnce(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		var accounted atomic.Int64
		f := tasksync.Flight[int, int]{OnDiscard: func(int) { accounted.Add(1) }}
		for i := range 500 {
			ctx, stop := context.WithCancel(ctx)
			if _, err := f.Do(ctx, "load", i, func(context.Context) (int, error) { stop(); return i, nil }); err == nil {
				accounted.Add(1)
			}
		}
		synctest.Wait()
		assert.EqualValues(t, 500, accounted.Load())
	})
}

func TestAKeyKeepsItsRunWhileOthersComeAndGo(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		var f tasksync.Flight[string, int]
		quick, slow := counting(time.Second), counting(time.Hour)
		expect := func(after time.Duration, key string, fn work, want int) func() {
			return func() {
				time.Sleep(after)
				assert.Equal(t, trycontainer.Of(want, nil), trycontainer.Of(f.Do(ctx, "load", key, fn)), key)
			}
		}
		inOrder(
			expect(0, "quick", quick, 1), expect(0, "slow", slow, 1),
			expect(time.Minute, "slow", slow, 1), expect(2*time.Minute, "quick", quick, 2),
			expect(3*time.Minute, "slower", counting(9*time.Hour), 1),
			func() { time.Sleep(4 * time.Minute); f.Forget("slow") }, expect(5*time.Minute, "slow", slow, 2),
			expect(time.Hour+time.Minute, "slow", slow, 2), // the forgotten run has ended meanwhile
		).Wait()
	})
}

func TestARunThatCouldNotBeStartedLeavesItsKeyUsable(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		testkit.Logs(t)
		var f tasksync.Flight[string, int]
		e := new(testkit.Brittle)
		starter := task.New("starter", func(ctx context.Context) (int, error) {
			e.Break()
			return f.Do(ctx, "load", "k", counting(0))
		}).On(e).AwaitTry(ctx)
		assert.ErrorContains(t, starter.Err(), "broken")
		assert.Equal(t, trycontainer.Of(1, nil), trycontainer.Of(f.Do(ctx, "load", "k", counting(0))))
	})
}

func TestARunHasItsStartersValuesAndExecutorButNoDeadline(t *testing.T) {
	type key struct{}
	testkit.OnEachExecutor(t, func(t *testing.T, ctx context.Context, e executor.Executor) {
		var f tasksync.Flight[string, int]
		got, err := task.New("starter", func(ctx context.Context) (int, error) {
			return f.Do(context.WithValue(ctx, key{}, 7), "load", "k", func(ctx context.Context) (int, error) {
				_, hasDeadline := ctx.Deadline()
				assert.False(t, hasDeadline)
				assert.Equal(t, e, task.CurrentExecutor(ctx))
				return ctx.Value(key{}).(int), nil
			})
		}).Timeout(time.Minute).On(e).Await(ctx)
		require.NoError(t, err)
		assert.Equal(t, 7, got)
	})
}

func TestACallerWhoseExecutorPanicsStillGetsTheResult(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		testkit.Logs(t)
		var f tasksync.Flight[int, int]
		e, got := new(testkit.Brittle), 0
		time.AfterFunc(time.Millisecond, e.Break)
		caller := task.NewVoid("caller", func(ctx context.Context) (err error) {
			got, err = f.Do(ctx, "load", 0, func(context.Context) (int, error) { time.Sleep(time.Second); return 7, nil })
			return err
		}).On(e).AwaitTry(ctx)
		assert.Equal(t, "broken", testkit.PanicValue(caller))
		assert.Equal(t, 7, got)
	})
}

func TestAStalledRunDoesNotPoisonItsKey(t *testing.T) {
	for _, nested := range []bool{false, true} {
		testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
			var outer, inner tasksync.Flight[string, int]
			var runs atomic.Int64
			load := func(ctx context.Context) (int, error) {
				if runs.Add(1) == 1 {
					return 1, task.Sleep(ctx, time.Hour)
				}
				return 2, nil
			}
			stalls := load
			if nested {
				load = func(ctx context.Context) (int, error) { return inner.Do(ctx, "inner", "k", stalls) }
			}
			caller := func(at, patience time.Duration, want int) func() {
				return func() {
					time.Sleep(at)
					ctx, stop := context.WithTimeout(ctx, patience)
					defer stop()
					got, _ := outer.Do(ctx, "outer", "k", load)
					assert.Equal(t, want, got, "the caller at %v", at)
				}
			}
			inOrder(caller(0, 10*time.Second, 0), caller(9*time.Second, 2*time.Hour, 1), caller(10*time.Second, time.Second, 2)).Wait()
		})
	}
}

func TestABackendThatIsSlowerThanItsCallersDeadlinesAnswersInTheEnd(t *testing.T) {
	const deadline = 100 * time.Millisecond
	for _, nested := range []bool{false, true} {
		for takes, mostRuns := range map[time.Duration]int64{250 * time.Millisecond: 3, 3 * time.Second: 7, 30 * time.Second: 10} {
			testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
				var outer, inner tasksync.Flight[string, int]
				var runs atomic.Int64
				var answered atomic.Bool
				load := func(ctx context.Context) (int, error) { runs.Add(1); return 1, task.Sleep(ctx, takes) }
				if nested {
					slow := load
					load = func(ctx context.Context) (int, error) { return inner.Do(ctx, "inner", "k", slow) }
				}
				var callers sync.WaitGroup
				for start := time.Now(); !answered.Load(); time.Sleep(deadline * 7 / 10) {
					require.Less(t, time.Since(start), 4*takes)
					callers.Go(func() {
						ctx, stop := context.WithTimeout(ctx, deadline)
						defer stop()
						if _, err := outer.Do(ctx, "outer", "k", load); err == nil {
							answered.Store(true)
						}
					})
				}
				callers.Wait()
				assert.LessOrEqual(t, runs.Load(), mostRuns, takes)
			})
		}
	}
}

func TestProbesDoNotStarveASlowRun(t *testing.T) {
	const takes = time.Minute
	for _, gap := range []time.Duration{100 * time.Millisecond, 450 * time.Millisecond, 900 * time.Millisecond} {
		testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
			var f tasksync.Flight[string, int]
			var answered atomic.Bool
			var callers sync.WaitGroup
			defer callers.Wait()
			for start := time.Now(); !answered.Load(); time.Sleep(gap) {
				require.Less(t, time.Since(start), 4*takes, gap)
				callers.Go(func() {
					ctx, stop := context.WithTimeout(ctx, time.Second)
					defer stop()
					if _, err := f.Do(ctx, "load", "k", counting(takes)); err == nil {
						answered.Store(true)
					}
				})
			}
		})
	}
}

func TestAFlightRecoversSoonAfterALongOutage(t *testing.T) {
	const outage = 5 * time.Minute
	for _, nested := range []bool{false, true} {
		testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
			var outer, inner tasksync.Flight[string, int]
			var lastFailure atomic.Int64
			start := time.Now()
			load := func(ctx context.Context) (int, error) {
				if time.Since(start) < outage { // the call is swallowed for good
					return 0, task.Sleep(ctx, 1000*time.Hour)
				}
				return 1, nil
			}
			if nested {
				backend := load
				load = func(ctx context.Context) (int, error) { return inner.Do(ctx, "inner", "k", backend) }
			}
			var callers sync.WaitGroup
			for ; time.Since(start) < 3*outage; time.Sleep(300 * time.Millisecond) {
				callers.Go(func() {
					ctx, stop := context.WithTimeout(ctx, time.Second)
					defer stop()
					if _, err := outer.Do(ctx, "outer", "k", load); err != nil {
						lastFailure.Store(int64(time.Since(start)))
					}
				})
			}
			callers.Wait()
			assert.Less(t, time.Duration(lastFailure.Load()), outage+25*time.Second, "nested: %v", nested)
		})
	}
}

func TestARunsUndoIsForAValueThatNobodyGets(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		var events testkit.Journal
		f := tasksync.Flight[int, int]{OnDiscard: func(v int) { events.Add(fmt.Sprint("discard", v)) }}
		for v, patience := range []time.Duration{time.Hour, time.Second} {
			_, _ = task.New("caller", func(ctx context.Context) (int, error) {
				return f.Do(ctx, "open", 0, func(ctx context.Context) (int, error) {
					task.Undo(ctx, time.Second, func(context.Context) error { events.Add(fmt.Sprint("undo", v)); return nil })
					time.Sleep(time.Minute)
					return v, nil
				})
			}).Timeout(patience).Await(ctx)
		}
		time.Sleep(time.Hour)
		assert.Equal(t, "discard1 undo1", events.String())
	})
}

func TestMembersThatWaitOnARunLendTheirPlacesToTheMemberThatItWaitsOn(t *testing.T) {
	for _, limit := range []int{1, 3} {
		testkit.OnEachExecutor(t, func(t *testing.T, ctx context.Context, e executor.Executor) {
			var outer, inner tasksync.Flight[int, int]
			var working testkit.Gauge
			work := func(ctx context.Context) (int, error) {
				working.Enter()
				defer working.Leave()
				return 1, task.Sleep(ctx, time.Second)
			}
			_, err := task.NewVoid("build", func(ctx context.Context) error {
				return task.Scoped(ctx, func(_ context.Context, s *task.Scope) error {
					compile := func(ctx context.Context) (int, error) {
						if _, err := task.New("compile", work).Start(s).Await(ctx); err != nil {
							return 0, err
						}
						return task.New("link", work).Start(s).Await(ctx)
					}
					for i := range 10 {
						s.Go("step", func(ctx context.Context) error {
							_, err := outer.Do(ctx, "package", i%2, func(ctx context.Context) (int, error) { return inner.Do(ctx, "dependency", 0, compile) })
							if err == nil {
								_, err = work(ctx)
							}
							return err
						})
					}
					return nil
				}, task.Limit(limit))
			}).Timeout(time.Hour).On(e).Await(ctx)
			require.NoError(t, err)
			assert.LessOrEqual(t, working.Peak(), limit)
		})
	}
}

func TestAMemberThatWaitsOnARunAtWorkKeepsItsPlace(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		var f tasksync.Flight[int, int]
		start := time.Now()
		require.NoError(t, task.Scoped(ctx, func(_ context.Context, s *task.Scope) error {
			for key := range 6 {
				s.Go("step", func(ctx context.Context) error { _, err := f.Do(ctx, "load", key, counting(time.Second)); return err })
			}
			return nil
		}, task.Limit(2)))
		assert.Equal(t, 3*time.Second, time.Since(start))
	})
}

func TestAScopeThatARunHasMadeDoesNotInheritItsStartersDeadline(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		var pool tasksync.Lazy[*task.Scope]
		request, stop := context.WithTimeout(ctx, time.Second)
		defer stop()
		s, _ := pool.Get(request, "pool", func(ctx context.Context) (*task.Scope, error) {
			return task.NewScope(context.WithoutCancel(ctx), nil), nil
		})
		time.Sleep(time.Hour)
		var f tasksync.Flight[int, int]
		var runs atomic.Int64
		do := func(ctx context.Context) error {
			_, err := f.Do(ctx, "fetch", 0, func(ctx context.Context) (int, error) { runs.Add(1); return 0, task.Sleep(ctx, time.Minute) })
			return err
		}
		require.NoError(t, s.Submit(ctx, "job", do))
		synctest.Wait()
		require.NoError(t, cmp.Or(do(ctx), s.Wait(ctx)))
		assert.EqualValues(t, 1, runs.Load(), "neither caller has a deadline")
	})
}

func TestAScopeThatARunHasMadeMayAskForItsResult(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		var pool tasksync.Lazy[*task.Scope]
		var open func(context.Context) (*task.Scope, error)
		open = func(ctx context.Context) (*task.Scope, error) {
			s := task.NewScope(context.WithoutCancel(ctx), func(_ string, err error) { t.Error(err) })
			s.Go("refresher", func(ctx context.Context) error { _, err := pool.Get(ctx, "pool", open); return err })
			return s, task.Sleep(ctx, time.Second)
		}
		s, _ := pool.Get(ctx, "pool", open)
		require.NoError(t, s.Wait(ctx))
	})
}
