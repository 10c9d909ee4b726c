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
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.uber.org/multierr"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/safepoint"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/stream"
	"github.com/cotask/cotask/task/tracing"
)

func TestAStreamIsLazyAndCanBeRangedOverAgain(t *testing.T) {
	forEveryStage(t, func(t *testing.T, ctx context.Context, through stage) {
		var read atomic.Int64
		s := through(ctx, count(50, &read), ignore)
		require.NoError(t, task.Sleep(ctx, time.Hour))
		assert.Zero(t, read.Load())
		for range 2 {
			got, err := drain(t, s)
			require.NoError(t, err)
			assert.Equal(t, upTo(50), got)
		}
	})
}

func TestAnErrorPanicOrGoexitComesAfterTheItemsBeforeIt(t *testing.T) {
	for want, end := range testkit.BadEndings(errBoom) {
		forEveryStage(t, func(t *testing.T, ctx context.Context, through stage) {
			var got []int
			loop := task.NewVoid("loop", func(ctx context.Context) error {
				source := stream.Generate(ctx, "source", func(_ context.Context, yield func(int) error) error { return cmp.Or(yield(1), end()) })
				for i, err := range through(ctx, source, ignore) {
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
					source := stalling(ctx, 1, func() error { unwound.Store(true); return nil })
					for range through(ctx, through(ctx, source, ignore), ignore) { //nolint:errcheck // only the items matter here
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
		rare := stream.Filter(stream.FromSeq(ctx, func(yield func(int) bool) {
			for i := 0; yield(i); i++ {
				_ = task.Sleep(ctx, time.Second)
			}
		}), func(i int) bool { return i == 0 })
		for _, source := range []ints{stream.FromChan(ctx, ch), piped, rare} {
			for range through(ctx, source, ignore) { //nolint:errcheck // only the items matter here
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
		s := through(ctx, stalling(ctx, 1, func() error { return errOther }), ignore)
		err := stream.ForEach(ctx, s, func(context.Context, int) error { return errBoom })
		assert.Equal(t, []error{errBoom, errOther}, multierr.Errors(err))
		assert.Empty(t, logs.Entries())

		for range s { //nolint:errcheck // only the items matter here
			break
		}
		require.Len(t, logs.Entries(), 1)
		assert.Contains(t, logs.String(), "error=other")

		s = through(ctx, stalling(ctx, 1, func() error { panic("boom") }), ignore)
		assert.Panics(t, func() {
			for range s { //nolint:errcheck // only the items matter here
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
			for i := range through(ctx, through(ctx, count(-1, &read), discard), discard) { //nolint:errcheck // only the items matter here
				accounted.Add(1)
				if require.NoError(t, task.Sleep(ctx, time.Duration(stopAfter%2))); i == stopAfter {
					break
				}
			}
			assert.Equal(t, read.Load(), accounted.Load())
			assert.Less(t, read.Load(), int64(stopAfter+10), "read-ahead is bounded")
		}
	})
}

func TestACancelledStreamNeverLooksComplete(t *testing.T) {
	sources := map[string]func(context.Context) ints{
		"FromSlice": func(ctx context.Context) ints { return stream.FromSlice(ctx, upTo(100)) },
		"FromChan": func(ctx context.Context) ints {
			ch := make(chan int)
			context.AfterFunc(ctx, func() { close(ch) })
			return stream.FromChan(ctx, ch)
		},
		"Generate that returns nil": func(ctx context.Context) ints {
			return stream.Generate(ctx, "g", func(ctx context.Context, _ func(int) error) error { _ = task.Sleep(ctx, time.Hour); return nil })
		},
		"Pipe": func(ctx context.Context) ints {
			w, s := stream.Pipe[int](ctx, 0)
			context.AfterFunc(ctx, func() { w.Close(nil) })
			return s
		},
		"Completed": func(ctx context.Context) ints { return stream.Completed(ctx, task.New("t", promise.New[int]().Await)) },
	}
	for name, through := range stages {
		sources[name] = func(ctx context.Context) ints {
			return through(ctx, func(func(int, error) bool) { _ = task.Sleep(ctx, time.Hour) }, ignore)
		}
	}
	for name, source := range sources {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(t *testing.T, ctx context.Context) {
				for _, delay := range []time.Duration{0, 1500 * time.Millisecond} {
					ctx, stop := context.WithTimeoutCause(ctx, delay, errCause)
					var last error
					for _, last = range source(ctx) {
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

func TestCollectsContextCancelsAStreamThatHasAnother(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		short, stop := context.WithTimeout(ctx, time.Minute)
		defer stop()
		got, err := stream.Collect(short, stalling(ctx, 2, func() error { return nil }))
		assert.Equal(t, []int{0, 1}, got)
		assert.Equal(t, context.DeadlineExceeded, err)
	})
}

func TestAStreamIsOneSpan(t *testing.T) {
	forEveryStage(t, func(t *testing.T, ctx context.Context, through stage) {
		spans := tracetest.NewSpanRecorder()
		ctx = tracing.WithProvider(ctx, sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)))
		_, err := drain(t, through(ctx, stream.Concat(count(100, nil), func(yield func(int, error) bool) { yield(0, errBoom) }), ignore))
		assert.Same(t, errBoom, err)
		require.Len(t, spans.Started(), 1)
		assert.Equal(t, codes.Error, spans.Ended()[0].Status().Code)
	})
}

func TestAPipeIsNoSpanAndCompletedIsOneAboveItsTasks(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		spans := tracetest.NewSpanRecorder()
		ctx = tracing.WithProvider(ctx, sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)))
		w, piped := stream.Pipe[int](ctx, 1)
		require.NoError(t, w.Send(ctx, 1))
		w.Close(nil)
		require.NoError(t, loopError(piped))
		assert.Empty(t, spans.Started())

		one := func(context.Context) (int, error) { return 1, nil }
		require.NoError(t, loopError(stream.Completed(ctx, task.New("a", one), task.New("b", one))))
		ended := spans.Ended()
		require.Len(t, ended, 3)
		assert.Equal(t, "stream.Completed", ended[2].Name())
		for _, span := range ended[:2] {
			assert.Equal(t, ended[2].SpanContext(), span.Parent())
		}
	})
}

func TestMisusePanicsNameTheCall(t *testing.T) {
	ctx, in := t.Context(), count(1, nil)
	assert.PanicsWithValue(t, `stream: Map for "m" with limit -1`, func() { stream.Map(ctx, "m", task.NoLimit, in, same) })
	assert.PanicsWithValue(t, `stream: MapUnordered for "m" with a nil stream or function`, func() { stream.MapUnordered(ctx, "m", 1, nil, same) })
	assert.PanicsWithValue(t, `stream: Batch with size -1 and maxWait 0s`, func() { stream.Batch(ctx, task.NoLimit, 0, in) })
	assert.PanicsWithValue(t, `stream: Generate for "g" with a nil body`, func() { stream.Generate[int](ctx, "g", nil) })
}

func TestABacklogCannotDefeatAStreamsTimeout(t *testing.T) {
	for name, through := range stages {
		testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
			serial, start := executor.NewSerial("serial"), time.Now()
			backlog := task.NewScope(ctx, func(string, error) {})
			task.NewVoid("loop", func(ctx context.Context) error {
				for range through(ctx, stream.Concat(count(1, nil), stream.FromChan[int](ctx, nil)), ignore) { //nolint:errcheck // only the items matter here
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
			_, err := stream.Collect(ctx, stream.Generate(ctx, "g", func(ctx context.Context, _ func(int) error) error { fn(ctx); return nil }))
			return err
		},
	}
	for name, run := range within {
		everywhere(t, func(t *testing.T, ctx context.Context) {
			logs := testkit.Logs(t)
			assert.NoError(t, run(ctx, func(ctx context.Context) {
				for range stalling(ctx, 1, func() error { return errOther }) { //nolint:errcheck // only the items matter here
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
				_, err := stream.Collect(shielded, stream.Map(shielded, "m", 1, count(3, nil), same))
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
			for _, last = range stream.Generate(hooked, "g", func(ctx context.Context, yield func(int) error) error {
				if err := yield(1); err != nil {
					return err
				}
				return anHour(ctx)
			}) {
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
			for range through(hooked, count(-1, nil), ignore) { //nolint:errcheck // only the items matter here
				require.NoError(t, task.Sleep(ctx, time.Second))
				break
			}
			assert.Positive(t, parked.Load())
			assert.Empty(t, logs.Entries())
		})
	}
}
