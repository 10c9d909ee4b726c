package stream_test

import (
	"cmp"
	"context"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/codes"
	"go.uber.org/multierr"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/safepoint"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/stream"
)

func TestAStreamIsLazyAndHasOneOwner(t *testing.T) {
	forEveryStage(t, func(t *testing.T, ctx context.Context, through stage) {
		var read atomic.Int64
		s := through(count(50, &read), ignore)
		all := s.All(ctx)
		require.NoError(t, task.Sleep(ctx, time.Hour))
		assert.Zero(t, read.Load())
		got, err := drain(ctx, t, stream.From(all))
		require.NoError(t, err)
		assert.Equal(t, upTo(50), got)
		assert.Panics(t, func() { _ = loopError(ctx, s) })
	})
}

func TestAnErrorPanicOrGoexitComesAfterTheItemsBeforeIt(t *testing.T) {
	for want, end := range testkit.BadEndings(errBoom) {
		forEveryStage(t, func(t *testing.T, ctx context.Context, through stage) {
			var got []int
			loop := task.NewVoid("loop", func(ctx context.Context) error {
				source := stream.Generate("source", func(_ context.Context, yield func(int) error) error { return cmp.Or(yield(1), end()) })
				for i, err := range through(source, ignore).All(ctx) {
					if err != nil {
						return err
					}
					got = append(got, i)
				}
				return nil
			})
			result := task.AllTry(ctx, loop)[0]
			assert.Equal(t, []int{1}, got)
			assert.ErrorContains(t, result.Err(), want)
			assert.Equal(t, want != "boom", result.Unwound())
		})
	}
}

func TestLeavingTheLoopCancelsAndJoinsEveryStageUpstream(t *testing.T) {
	for how, leave := range map[string]func(){"break": func() {}, "panic": func() { panic("mine") }, "Goexit": runtime.Goexit} {
		t.Run(how, func(t *testing.T) {
			forEveryStage(t, func(t *testing.T, ctx context.Context, through stage) {
				var unwound atomic.Bool
				start := time.Now()
				result := task.AllTry(ctx, task.NewVoid("loop", func(ctx context.Context) error {
					defer func() { assert.True(t, unwound.Load()) }()
					source := stalling(1, func() error { unwound.Store(true); return nil })
					for range through(through(source, ignore), ignore).All(ctx) { //nolint:errcheck // only the items matter here
						require.NoError(t, task.Sleep(ctx, time.Second))
						leave()
						break
					}
					return nil
				}))[0]
				assert.Equal(t, 2*time.Second, time.Since(start))
				assert.Equal(t, how == "panic", testkit.PanicValue(result) == "mine")
			})
		})
	}
}

func TestLeavingTheLoopReachesAnIdleChannelOrPipe(t *testing.T) {
	forEveryStage(t, func(t *testing.T, ctx context.Context, through stage) {
		ch := make(chan int, 1)
		ch <- 1
		w, piped := stream.Pipe[int](ctx, 1)
		require.NoError(t, w.Send(ctx, 1))
		rare := stream.Filter(stream.FromSeq(func(yield func(int) bool) {
			for i := 0; yield(i); i++ {
				_ = task.Sleep(ctx, time.Second)
			}
		}), func(i int) bool { return i == 0 })
		for _, source := range []ints{stream.FromChan(ch), piped, rare} {
			for range through(source, ignore).All(ctx) { //nolint:errcheck // only the items matter here
				require.NoError(t, task.Sleep(ctx, time.Second))
				break
			}
		}
		assert.Same(t, stream.ErrClosed, w.Send(ctx, 2))
	})
}

func TestAnErrorWhileUnwindingIsNotLost(t *testing.T) {
	forEveryStage(t, func(t *testing.T, ctx context.Context, through stage) {
		logs := testkit.Logs(t)
		failingLate := func() ints { return through(stalling(1, func() error { return errOther }), ignore) }
		err := stream.ForEach(ctx, failingLate(), func(context.Context, int) error { return errBoom })
		assert.Equal(t, []error{errBoom, errOther}, multierr.Errors(err))
		assert.Empty(t, logs.Entries())

		for range failingLate().All(ctx) { //nolint:errcheck // only the items matter here
			break
		}
		require.Len(t, logs.Entries(), 1)
		assert.Contains(t, logs.String(), "error=other")

		s := through(stalling(1, func() error { panic("boom") }), ignore)
		assert.Panics(t, func() {
			for range s.All(ctx) { //nolint:errcheck // only the items matter here
				break
			}
		})
	})
}

func TestEveryValueIsDeliveredOrDiscarded(t *testing.T) {
	forEveryStage(t, func(t *testing.T, ctx context.Context, through stage) {
		for stopAfter := range 6 {
			var read, accounted atomic.Int64
			discard := func(int) { accounted.Add(1) }
			for i := range through(through(count(-1, &read).OnDiscard(discard), discard), discard).All(ctx) { //nolint:errcheck // only the items matter here
				accounted.Add(1)
				require.NoError(t, task.Sleep(ctx, time.Duration(stopAfter%2)))
				if i == stopAfter {
					break
				}
			}
			assert.Equal(t, read.Load(), accounted.Load())
			assert.Less(t, read.Load(), int64(stopAfter+14), "read-ahead is bounded")
		}
	})
}

func TestACancelledStreamNeverLooksComplete(t *testing.T) {
	sources := map[string]func(context.Context) ints{
		"FromSlice": func(context.Context) ints { return stream.FromSlice(upTo(100)) },
		"FromChan": func(ctx context.Context) ints {
			ch := make(chan int)
			context.AfterFunc(ctx, func() { close(ch) })
			return stream.FromChan(ch)
		},
		"Generate that returns nil": func(context.Context) ints {
			return stream.Generate("g", func(ctx context.Context, _ func(int) error) error { _ = task.Sleep(ctx, time.Hour); return nil })
		},
		"Pipe": func(ctx context.Context) ints {
			w, s := stream.Pipe[int](ctx, 0)
			context.AfterFunc(ctx, func() { w.Close(nil) })
			return s
		},
		"Completed": func(context.Context) ints { return stream.Completed(task.New("t", promise.New[int]().Await)) },
	}
	for name, through := range stages {
		sources[name] = func(ctx context.Context) ints {
			return through(stream.FromSeq(func(func(int) bool) { _ = task.Sleep(ctx, time.Hour) }), ignore)
		}
	}
	for name, source := range sources {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(t *testing.T, ctx context.Context) {
				for _, delay := range []time.Duration{0, 1500 * time.Millisecond} {
					ctx, stop := context.WithTimeoutCause(ctx, delay, errCause)
					var last error
					for _, last = range source(ctx).All(ctx) {
						_ = task.Sleep(ctx, time.Second)
					}
					assert.ErrorIs(t, last, errCause)
					assert.True(t, cancel.Is(ctx, last), "%v", last)
					stop()
				}
			})
		})
	}
}

func TestCollectReturnsWhatCameBeforeTheCancellation(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		short, stop := context.WithTimeout(ctx, time.Minute)
		defer stop()
		got, err := stream.Collect(short, stalling(2, func() error { return nil }))
		assert.Equal(t, []int{0, 1}, got)
		assert.Equal(t, context.DeadlineExceeded, err)
	})
}

func TestSpansAreForStagesAndNotForValues(t *testing.T) {
	forEveryStage(t, func(t *testing.T, ctx context.Context, through stage) {
		ctx, spans := testkit.RecordSpans(ctx)
		_, err := drain(ctx, t, through(stream.Concat(count(100, nil), failing(errBoom)), ignore))
		assert.Same(t, errBoom, err)
		assert.Zero(t, spans.Open())
		assert.LessOrEqual(t, len(spans.Ended()), 3)
		assert.Equal(t, codes.Error, spans.Ended()[len(spans.Ended())-1].Code)
	})
}

func TestAPipeIsNoSpanAndCompletedIsOneAboveItsTasks(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		ctx, spans := testkit.RecordSpans(ctx)
		w, piped := stream.Pipe[int](ctx, 1)
		require.NoError(t, w.Send(ctx, 1))
		w.Close(nil)
		require.NoError(t, loopError(ctx, piped))
		assert.Zero(t, spans.Open()+len(spans.Ended()))

		one := func(context.Context) (int, error) { return 1, nil }
		require.NoError(t, loopError(ctx, stream.Completed(task.New("a", one), task.New("b", one))))
		ended := spans.Ended()
		require.Len(t, ended, 3)
		assert.Equal(t, "stream.Completed", ended[2].Name)
		for _, span := range ended[:2] {
			assert.Equal(t, ended[2].SpanContext(), span.Parent)
		}
	})
}

func TestMisusePanicsNameTheCall(t *testing.T) {
	owned := count(1, nil)
	stream.Concat(owned)
	for want, misuse := range map[string]func(){
		`Map for "m" with limit 0; for none, use task.NoLimit`:        func() { stream.Map("m", 0, count(1, nil), same) },
		`MapUnordered of a nil or zero Stream`:                        func() { stream.MapUnordered("m", 1, nil, same) },
		`Merge of a nil or zero Stream`:                               func() { stream.Merge(new(stream.Stream[int])) },
		`FlatMap for "m" with a nil function`:                         func() { stream.FlatMap[int, int]("m", 1, count(1, nil), nil) },
		`Batch with size -1 and maxWait 0s`:                           func() { stream.Batch(task.NoLimit, 0, count(1, nil)) },
		`Generate for "g" with a nil body`:                            func() { stream.Generate[int]("g", nil) },
		`Completed of a nil task`:                                     func() { stream.Completed[int](nil) },
		`MapByKey for "m" with a nil key function`:                    func() { stream.MapByKey[int, int]("m", 1, count(1, nil), nil, same) },
		`OnDone with a nil function`:                                  func() { count(1, nil).OnDone(nil) },
		`IdleTimeout(0s, -1s) with a negative duration`:               func() { count(1, nil).IdleTimeout(0, -time.Second) },
		`Tee with a nil sink`:                                         func() { _ = stream.Tee(t.Context(), 1, count(1, nil), nil) },
		`Collect of stream "stream.From", which already has an owner`: func() { _, _ = stream.Collect(t.Context(), owned) },
		`Take of stream "stream.From", which already has an owner`:    func() { owned.Take(1) },
	} {
		assert.PanicsWithValue(t, "stream: "+want, misuse)
	}
}

func TestABacklogCannotDefeatAStreamsTimeout(t *testing.T) {
	for name, through := range stages {
		testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
			serial, start := executor.NewSerial("serial"), time.Now()
			backlog := task.NewScope(ctx, func(string, error) {})
			task.NewVoid("loop", func(ctx context.Context) error {
				for range through(stream.Concat(count(1, nil), stream.FromChan[int](nil)), ignore).All(ctx) { //nolint:errcheck // only the items matter here
					for range 4000 {
						backlog.Go("t", func(context.Context) error { time.Sleep(time.Millisecond); return nil })
					}
				}
				return nil
			}).Timeout(50 * time.Millisecond).On(serial).AwaitTry(ctx)
			assert.Less(t, time.Since(start), 60*time.Millisecond, name)
			require.NoError(t, backlog.Wait(ctx))
		})
	}
}

func TestAStreamThatIsReadForOneItemIsNoPartOfThePipeline(t *testing.T) {
	within := map[string]func(ctx context.Context, fn func(context.Context)) error{
		"ForEach": func(ctx context.Context, fn func(context.Context)) error {
			return stream.ForEach(ctx, count(1, nil), func(ctx context.Context, _ int) error { fn(ctx); return nil })
		},
		"Generate": func(ctx context.Context, fn func(context.Context)) error {
			_, err := stream.Collect(ctx, stream.Generate("g", func(ctx context.Context, _ func(int) error) error { fn(ctx); return nil }))
			return err
		},
	}
	for name, run := range within {
		everywhere(t, func(t *testing.T, ctx context.Context) {
			logs := testkit.Logs(t)
			assert.NoError(t, run(ctx, func(ctx context.Context) {
				for range stalling(1, func() error { return errOther }).All(ctx) { //nolint:errcheck // only the items matter here
					break
				}
			}), name)
			assert.Len(t, logs.Entries(), 1, name)

			short, stop := context.WithTimeout(ctx, time.Second)
			defer stop()
			assert.Error(t, run(short, func(ctx context.Context) {
				shielded, lower := safepoint.Shield(ctx, time.Hour)
				defer lower()
				require.NoError(t, task.Sleep(shielded, time.Minute))
				_, err := stream.Collect(shielded, stream.Map("m", 1, count(3, nil), same))
				assert.NoError(t, err, name)
			}))
		})
	}
}

func TestAWaitGoesOnUnderTheContextThatAHookReturns(t *testing.T) {
	for _, impatient := range []promise.Op{stream.OpNext, stream.OpOffer} {
		everywhere(t, func(t *testing.T, ctx context.Context) {
			hooked := promise.WithHooks(ctx, promise.Hooks{Await: func(ctx context.Context, _ promise.Info, op promise.Op) (context.Context, error) {
				if op != impatient {
					return ctx, nil
				}
				ctx, stop := context.WithTimeoutCause(ctx, time.Minute, errCause)
				t.Cleanup(stop)
				return ctx, nil
			}})
			var last error
			for _, last = range stream.Generate("g", func(ctx context.Context, yield func(int) error) error {
				if err := yield(1); err != nil {
					return err
				}
				return anHour(ctx)
			}).All(hooked) {
				if last == nil && impatient == stream.OpOffer {
					require.NoError(t, task.Sleep(ctx, 2*time.Minute))
				}
			}
			assert.ErrorIs(t, last, errCause, impatient)
		})
	}
}

func TestAHookCanAddValuesToAWaitButNotKeepItFromStopping(t *testing.T) {
	type key struct{}
	for _, derive := range []func(context.Context) context.Context{context.WithoutCancel, func(ctx context.Context) context.Context { return ctx }} {
		forEveryStage(t, func(t *testing.T, ctx context.Context, through stage) {
			logs := testkit.Logs(t)
			var parked atomic.Int64
			hooked := promise.WithHooks(ctx, promise.Hooks{
				Await: func(ctx context.Context, _ promise.Info, op promise.Op) (context.Context, error) {
					return context.WithValue(derive(ctx), key{}, op), nil
				},
				Suspend: func(ctx context.Context, _ promise.Info, op promise.Op) {
					if op == stream.OpNext || op == stream.OpOffer {
						parked.Add(1)
						assert.Equal(t, op, ctx.Value(key{}))
					}
				},
			})
			for range through(count(-1, nil), ignore).All(hooked) { //nolint:errcheck // only the items matter here
				require.NoError(t, task.Sleep(ctx, time.Second))
				break
			}
			assert.Positive(t, parked.Load())
			assert.Empty(t, logs.Entries())
		})
	}
}
