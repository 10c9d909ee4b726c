package stream_test

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/safepoint"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/stream"
	"github.com/cotask/cotask/trycontainer"
)

type openFiles = *stream.Stream[*file]

// passers are the stages that pass values on. Each closes the first files that it gets, and leaves.
var passers = map[string]func(ctx context.Context, t *testing.T, in openFiles){
	"nothing": func(ctx context.Context, t *testing.T, in openFiles) { first(ctx, t, in).Close() },
	"Merge":   func(ctx context.Context, t *testing.T, in openFiles) { first(ctx, t, stream.Merge(in)).Close() },
	"ReadAhead": func(ctx context.Context, t *testing.T, in openFiles) {
		first(ctx, t, stream.Concat(in).ReadAhead(5)).Close()
	},
	"Take": func(ctx context.Context, t *testing.T, in openFiles) { first(ctx, t, in.Take(1)).Close() },
	"Filter": func(ctx context.Context, t *testing.T, in openFiles) {
		seen := 0
		first(ctx, t, stream.Filter(in, func(*file) bool { seen++; return seen > 3 })).Close()
	},
	"Batch": func(ctx context.Context, t *testing.T, in openFiles) {
		for _, f := range first(ctx, t, stream.Batch(10, 0, in)) {
			f.Close()
		}
	},
	"Zip": func(ctx context.Context, t *testing.T, in openFiles) {
		first(ctx, t, stream.Zip(count(2, nil), in)).Second.Close()
	},
	"FlatMap": func(ctx context.Context, t *testing.T, in openFiles) {
		first(ctx, t, stream.FlatMap("f", 1, count(1, nil), func(context.Context, int) (openFiles, error) { return in, nil })).Close()
	},
	"Tee": func(ctx context.Context, t *testing.T, in openFiles) {
		require.NoError(t, stream.Tee(ctx, 4, in,
			func(ctx context.Context, in openFiles) error { first(ctx, t, in).Close(); return nil },
			func(ctx context.Context, in openFiles) error { first(ctx, t, in); return nil }))
	},
}

// first lets s run ahead as far as it can, and breaks at its first value.
func first[T any](ctx context.Context, t *testing.T, s *stream.Stream[T]) (value T) {
	for value, err := range s.All(ctx) {
		require.NoError(t, cmp.Or(err, task.Sleep(ctx, time.Second)))
		return value
	}
	t.Error("the stream is empty")
	return value
}

func TestOnDiscardUndoAndKeepTravelWithAValue(t *testing.T) {
	for name, use := range passers {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(t *testing.T, ctx context.Context) {
				var fs files
				use(ctx, t, stream.Map("open", 4, count(100, nil), fs.Open).OnDiscard((*file).Close))
				assert.Zero(t, fs.open.Load(), "OnDiscard")

				var mu sync.Mutex
				contexts, undone := map[context.Context]func(){}, map[context.Context]bool{}
				use(ctx, t, stream.Map("open", 4, count(100, nil), func(own context.Context, i int) (*file, error) {
					f, _ := fs.Open(own, i)
					mu.Lock()
					defer mu.Unlock()
					contexts[own] = task.Keep(own)
					task.Undo(own, 0, func(context.Context) error {
						mu.Lock()
						defer mu.Unlock()
						undone[own] = true
						f.Close()
						return nil
					})
					return f, nil
				}))
				assert.Zero(t, fs.open.Load(), "Undo")
				for own, release := range contexts {
					assert.Equal(t, undone[own], own.Err() != nil, "a Keep is released if its value is discarded, and only then")
					release()
				}
			})
		})
	}
}

func TestACallsCleanupsRunWhenItReturns(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		var leases testkit.Gauge
		var discarded []int
		lease := func(ctx context.Context, err error) {
			leases.Enter()
			task.Defer(ctx, time.Minute, func(ctx context.Context) error { defer leases.Leave(); return cmp.Or(task.Sleep(ctx, 1), err) })
		}
		err := stream.ForEach(ctx, stream.Map("m", 1, count(-1, nil), func(ctx context.Context, i int) (int, error) {
			lease(ctx, map[int]error{9: errBoom}[i])
			return i, nil
		}).OnDiscard(func(i int) { discarded = append(discarded, i) }), func(ctx context.Context, _ int) error {
			lease(ctx, nil)
			return nil
		})
		assert.Same(t, errBoom, err)
		assert.Equal(t, []int{9}, discarded)
		assert.LessOrEqual(t, leases.Peak(), 2)
	})
}

func TestAKeptValueOfGenerateOutlivesTheLoopIfItWasDelivered(t *testing.T) {
	type response struct {
		ctx     context.Context
		release func()
	}
	for _, readAhead := range []int{0, 3} {
		everywhere(t, func(t *testing.T, ctx context.Context) {
			get := func(ctx context.Context) (response, error) { return response{ctx, task.Keep(ctx)}, nil }
			found := first(ctx, t, stream.Generate("pages", func(ctx context.Context, yield func(response) error) (err error) {
				for err == nil {
					r, _ := task.New("get", get).Await(ctx)
					err = yield(r)
				}
				return err
			}).ReadAhead(readAhead))
			require.NoError(t, found.ctx.Err())
			found.release()
			assert.Error(t, found.ctx.Err(), "the Keeps of the other values have been released")
		})
	}
}

// neverReaders end without reading in, given a context that is cancelled.
var neverReaders = map[string]func(ctx, over context.Context, in ints) error{
	"Collect": func(_, over context.Context, in ints) error { _, err := stream.Collect(over, in); return err },
	"Concat": func(ctx, _ context.Context, in ints) error {
		return loopError(ctx, stream.Concat(failing(errBoom), in))
	},
	"Take": func(ctx, _ context.Context, in ints) error {
		return cmp.Or(loopError(ctx, stream.Batch(2, 0, in).Take(0)), errBoom)
	},
	"Tee": func(ctx, _ context.Context, in ints) error { return cmp.Or(stream.Tee(ctx, 1, in), errBoom) },
	"FlatMap": func(ctx, _ context.Context, in ints) error {
		return loopError(ctx, stream.FlatMap("f", 1, count(1, nil), func(context.Context, int) (ints, error) { return in, errBoom }))
	},
	"a chain": func(_, over context.Context, in ints) error {
		kept := stream.Filter(stream.Merge(in), func(int) bool { return true })
		return loopError(over, stream.Zip(count(1, nil), stream.Batch(2, 0, stream.MapUnordered("m", 2, kept, same))))
	},
}

func TestAStreamThatNeverRunsReleasesWhatItHolds(t *testing.T) {
	for name, read := range neverReaders {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(t *testing.T, ctx context.Context) {
				over, stop := context.WithCancel(ctx)
				stop()
				var discarded []int
				w, piped := stream.Pipe[int](ctx, 2)
				require.NoError(t, w.Send(ctx, 7))
				require.Error(t, read(ctx, over, piped.OnDiscard(func(i int) { discarded = append(discarded, i) })))
				assert.Equal(t, []int{7}, discarded)
				assert.Same(t, stream.ErrClosed, w.Send(ctx, 8))

				unstarted := task.New("t", func(context.Context) (int, error) { return 1, nil })
				require.Error(t, read(ctx, over, stream.Completed(unstarted)))
				assert.ErrorIs(t, unstarted.Result().Err(), task.ErrNotStarted)

				require.Error(t, read(ctx, over, stream.FromSeq(func(func(int) bool) { t.Error("started") })))
			})
		})
	}
}

func TestAPipeEndsWithItsOwnContextWhoeverHasItsStream(t *testing.T) {
	for name, use := range map[string]func(context.Context, openFiles){
		"nobody":      func(context.Context, openFiles) {},
		"an iterator": func(ctx context.Context, s openFiles) { _ = loopError(ctx, stream.From(s.All(ctx))) },
	} {
		testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
			var fs files
			own, stop := context.WithCancel(ctx)
			w, s := stream.Pipe[*file](own, 1)
			f, _ := fs.Open(ctx, 0)
			require.NoError(t, w.Send(ctx, f))
			s.OnDiscard((*file).Close)
			time.AfterFunc(time.Second, func() { stop(); use(own, s) })
			assert.Same(t, stream.ErrClosed, w.Send(ctx, nil), name)
			synctest.Wait()
			assert.Zero(t, fs.open.Load(), name)
		})
	}
}

func TestAPipesClosingIsReportedIfNothingElseExplainsIt(t *testing.T) {
	w, s := stream.Pipe[int](t.Context(), 0)
	err := task.Join(t.Context(),
		task.NewVoid("reader", func(ctx context.Context) error { return loopError(ctx, s.Take(0)) }),
		task.NewVoid("writer", func(ctx context.Context) error { return w.Send(ctx, 1) }))
	assert.Same(t, stream.ErrClosed, err)
}

func TestNoErrorOrPanicIsLostWhileAStreamUnwinds(t *testing.T) {
	panicking := func(i int) { panic(fmt.Sprint("discarding ", i)) }
	for name, c := range map[string]struct {
		run  func(context.Context)
		want []string
	}{
		"ForEach's error and a call's panic": {func(ctx context.Context) {
			values := stream.Map("m", 2, count(2, nil), func(_ context.Context, i int) (int, error) { return 1 / (1 - i), nil })
			_ = stream.ForEach(ctx, values, func(ctx context.Context, _ int) error { return cmp.Or(task.Sleep(ctx, 1), errBoom) })
		}, []string{"boom", "divide by zero"}},
		"the loop's panic and OnDiscard's": {func(ctx context.Context) {
			for range stream.Map("m", 3, count(2, nil), same).OnDiscard(panicking).All(ctx) { //nolint:errcheck // only the items matter here
				_ = task.Sleep(ctx, 1)
				panic("the first bug")
			}
		}, []string{"the first bug", "discarding 1"}},
		"two of OnDiscard's": {func(ctx context.Context) {
			first(ctx, t, stream.Map("m", 3, count(3, nil), same).OnDiscard(panicking))
		}, []string{"discarding 1", "discarding 2"}},
		"Filter's and OnDiscard's": {func(ctx context.Context) {
			_ = loopError(ctx, stream.Filter(count(1, nil).OnDiscard(panicking), func(int) bool { panic("in keep") }))
		}, []string{"in keep", "discarding 0"}},
	} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(t *testing.T, ctx context.Context) {
				logs := testkit.Logs(t)
				ending := trycontainer.Catch(func() (int, error) { c.run(ctx); return 0, nil })
				require.True(t, ending.Panicked())
				for _, want := range c.want {
					assert.Contains(t, ending.Err().Error()+logs.String(), want)
				}
			})
		})
	}
}

func TestBreakReachesASourceBehindIterPull(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		source := stream.Concat(count(1, nil), stream.FromChan[int](nil))
		assert.Zero(t, first(ctx, t, stream.Generate("pulled", func(ctx context.Context, yield func(int) error) (err error) {
			next, stop := iter.Pull2(source.All(ctx))
			defer stop()
			for err == nil {
				var i int
				if i, err, _ = next(); err == nil {
					err = yield(i)
				}
			}
			return err
		}).ReadAhead(2)))
	})
}

func TestStoppingAStreamDoesNotPierceAShieldInItsIterator(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		var flushed []int
		first(ctx, t, stream.Map("m", 2, stream.FromSeq(func(yield func(int) bool) {
			for yield(0) { // until it is stopped
			}
			shielded, lower := safepoint.Shield(ctx, time.Minute)
			defer lower()
			flushed, _ = stream.Collect(shielded, stream.Map("flush", 1, count(3, nil), same))
		}), same))
		assert.Equal(t, upTo(3), flushed)
	})
}

func TestAJobThatIsRescheduledFromGenerateStaysFlat(t *testing.T) {
	before, grew := testkit.LiveHeap(), make(chan int64)
	var schedule func(ctx context.Context, left int)
	schedule = func(ctx context.Context, left int) {
		task.NewVoid("poll", func(ctx context.Context) error {
			return loopError(ctx, stream.Generate("pages", func(ctx context.Context, _ func(int) error) error {
				if left == 0 {
					grew <- testkit.LiveHeap() - before
				} else {
					schedule(ctx, left-1)
				}
				return nil
			}))
		}).Detach(ctx)
	}
	schedule(t.Context(), 2000)
	assert.Less(t, <-grew, int64(500_000))
}

func TestAMemberThatWaitsOnAnotherThroughAStreamLendsItsPlace(t *testing.T) {
	forEveryStage(t, func(t *testing.T, ctx context.Context, through stage) {
		require.NoError(t, task.Scoped(ctx, func(_ context.Context, s *task.Scope) error {
			s.Go("reader", func(ctx context.Context) error {
				return loopError(ctx, through(stream.Map("m", 2, count(3, nil), func(ctx context.Context, i int) (int, error) {
					return task.New("dep", func(context.Context) (int, error) { return i, nil }).Start(s).Await(ctx)
				}), ignore))
			})
			return nil
		}, task.Limit(1)))
	})
}

func TestAnUndoInGenerateBelongsToTheNextValue(t *testing.T) {
	for name, use := range passers {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(t *testing.T, ctx context.Context) {
				var fs files
				use(ctx, t, stream.Generate("open", func(ctx context.Context, yield func(*file) error) (err error) {
					for err == nil {
						f, _ := fs.Open(ctx, 0)
						task.Undo(ctx, 0, func(context.Context) error { f.Close(); return nil })
						task.Defer(ctx, 0, func(context.Context) error { return nil })
						err = yield(f)
					}
					return err
				}))
				assert.Zero(t, fs.open.Load())
			})
		})
	}
}

func TestAKeepCannotHangAGenerateThatWaitsForItsContext(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		start := time.Now()
		first(ctx, t, stream.Generate("g", func(ctx context.Context, yield func(func()) error) error {
			return cmp.Or(yield(task.Keep(ctx)), anHour(ctx))
		}))()
		assert.Equal(t, 2*time.Second, time.Since(start))
	})
}

func TestAPipeThatEndsBeforeItIsReadLosesNothing(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		own, end := context.WithCancel(ctx)
		w, piped := stream.Pipe[int](own, 1)
		require.NoError(t, w.Send(ctx, 7))
		var discarded atomic.Int64
		stop := cancel.NewSource()
		merged := stream.Merge(piped).OnDiscard(func(i int) { time.Sleep(time.Minute); discarded.Add(int64(i)) }).Until(stop.Token())
		end()
		stop.Cancel(nil)
		require.NoError(t, task.Sleep(ctx, time.Second))
		assert.ErrorIs(t, loopError(ctx, merged), context.Canceled)
		assert.EqualValues(t, 7, discarded.Load())
	})
}

func TestAFlatMapCallsContextEndsWithIt(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		var calls []context.Context
		assert.Same(t, errBoom, loopError(ctx, stream.FlatMap("f", 1, count(2, nil), func(ctx context.Context, i int) (ints, error) {
			calls = append(calls, ctx)
			if i == 0 {
				return count(1, nil), nil
			}
			assert.Error(t, calls[0].Err())
			_ = task.Keep(ctx)
			return nil, errBoom
		})))
		assert.Error(t, calls[1].Err())
	})
}
