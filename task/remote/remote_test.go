package remote_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/trace"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/remote"
	"github.com/cotask/cotask/task/stream"
	"github.com/cotask/cotask/task/taskdebug"
	"github.com/cotask/cotask/task/tasksync"
	"github.com/cotask/cotask/task/tasktest"
	"github.com/cotask/cotask/trycontainer"
)

var (
	errBoom     = errors.New("boom")
	errNotFound = errors.New("not found")

	double = remote.Define("Double it.*", func(_ context.Context, n int) (int, error) { return 2 * n, nil })
)

// serve returns the function that drains the worker.
func serve(t *testing.T, ctx context.Context, c *remote.Cluster, definitions ...remote.Servable) (drain func()) {
	ctx, stop := context.WithCancel(ctx)
	served := task.NewVoid("serve", func(context.Context) error { return c.Serve(ctx, definitions...) }).Detach(ctx)
	return func() {
		stop()
		_, err := served.Await(context.WithoutCancel(ctx))
		assert.NoError(t, err)
	}
}

func inMemory(t *testing.T, test func(t *testing.T, ctx context.Context, c *remote.Cluster)) {
	testkit.WatchedOrNot(t, func(t *testing.T, ctx context.Context) { test(t, ctx, remote.InMemory()) })
}

// onBoth is for a test that needs no fake time.
func onBoth(t *testing.T, test func(t *testing.T, ctx context.Context, c *remote.Cluster)) {
	t.Run("in memory", func(t *testing.T) { inMemory(t, test) })
	t.Run("on NATS", func(t *testing.T) { test(t, t.Context(), newCluster(t, connect(t, startServer(t)))) })
}

func define[R any](name string, body func(context.Context) (R, error), opts ...remote.Option) *remote.Definition[int, R] {
	return remote.Define(name, func(ctx context.Context, _ int) (R, error) { return body(ctx) }, opts...)
}

func TestItComposes(t *testing.T) {
	onBoth(t, func(t *testing.T, ctx context.Context, c *remote.Cluster) {
		defer serve(t, ctx, c, double)()
		call := func(ctx context.Context, n int) (int, error) { return double.Task(c, n).Await(ctx) }

		all, err := task.All(ctx, double.Task(c, 1).Timeout(time.Minute), double.Task(c, 2).On(executor.NewSerial("serial")))
		require.NoError(t, err)
		assert.Equal(t, []int{2, 4}, all)

		first, err := task.Race(ctx, double.Task(c, 3), double.Task(c, 3), double.Task(c, 3))
		require.NoError(t, err)
		assert.Equal(t, 6, first)

		hedged, err := task.Hedge(ctx, time.Millisecond, double.Task(c, 4), double.Task(c, 4))
		require.NoError(t, err)
		assert.Equal(t, 8, hedged)

		quorum, err := task.Quorum(ctx, 2, double.Task(c, 5), double.Task(c, 5), double.Task(c, 5).Retry(task.RetryPolicy{MaxAttempts: 2}))
		require.NoError(t, err)
		assert.Equal(t, []int{10, 10}, quorum)

		in := make([]int, 500)
		for i := range in {
			in[i] = i
		}
		mapped, err := task.Map(ctx, "map", 100, in, call)
		require.NoError(t, err)
		streamed, err := stream.Collect(ctx, stream.Map("stream", 8, stream.FromSlice(in), call))
		require.NoError(t, err)
		assert.Equal(t, mapped, streamed)
		assert.Equal(t, 998, mapped[499])
	})
}

func TestACancelledCallerWaitsForTheBodyWhichHasTheCause(t *testing.T) {
	onBoth(t, func(t *testing.T, ctx context.Context, c *remote.Cluster) {
		calling, stop := context.WithCancelCause(ctx)
		var cleanedUp atomic.Bool
		d := define("wait", func(ctx context.Context) (int, error) {
			task.Defer(ctx, time.Minute, func(context.Context) error { cleanedUp.Store(true); return nil })
			derived, release := context.WithCancel(ctx)
			defer release()
			stop(fmt.Errorf("user 7: %w", errNotFound))
			<-derived.Done()
			assert.Equal(t, context.Canceled, derived.Err())
			assert.ErrorIs(t, context.Cause(derived), errNotFound)
			assert.ErrorContains(t, context.Cause(ctx), "user 7")
			return 0, fmt.Errorf("waiting: %w", derived.Err())
		}, remote.Errors(errNotFound))
		defer serve(t, ctx, c, d)()

		_, err := d.Task(c, 0).Await(calling)
		assert.True(t, cleanedUp.Load())
		assert.True(t, cancel.Is(calling, err))
		assert.ErrorIs(t, err, errNotFound)
		assert.ErrorContains(t, err, "waiting")
		assert.NotErrorIs(t, err, task.ErrNotStarted)
	})
}

func TestWhatComesAfterACancellationIsKept(t *testing.T) {
	onBoth(t, func(t *testing.T, ctx context.Context, c *remote.Cluster) {
		stops := make(chan func(), 1)
		d := remote.Define("late", func(ctx context.Context, fails bool) (int, error) {
			(<-stops)()
			<-ctx.Done()
			if fails {
				return 0, errors.Join(ctx.Err(), errBoom)
			}
			return 7, nil
		})
		defer serve(t, ctx, c, d)()
		for _, fails := range []bool{false, true} {
			calling, stop := context.WithCancel(ctx)
			t.Cleanup(stop)
			stops <- stop
			v, err := d.Task(c, fails).Await(calling)
			if fails {
				assert.ErrorContains(t, err, "boom")
				assert.False(t, cancel.Is(calling, err), "a real failure passes for an echo")
			} else {
				assert.Equal(t, trycontainer.Of(7, nil), trycontainer.Of(v, err))
			}
		}
	})
}

func TestATimeoutReachesTheBodyAsADeadlineWithItsCause(t *testing.T) {
	inMemory(t, func(t *testing.T, ctx context.Context, c *remote.Cluster) {
		d := define("slow", func(ctx context.Context) (int, error) {
			deadline, _ := ctx.Deadline()
			assert.InDelta(t, time.Second, time.Until(deadline), float64(10*time.Millisecond))
			derived, release := context.WithTimeout(ctx, time.Hour)
			defer release()
			<-derived.Done()
			assert.Equal(t, context.DeadlineExceeded, derived.Err())
			assert.ErrorContains(t, context.Cause(derived), `"slow" timed out after 1s`)
			return 0, task.Sleep(ctx, time.Hour)
		})
		defer serve(t, ctx, c, d)()
		start := time.Now()
		_, err := d.Task(c, 0).Timeout(time.Second).Await(ctx)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, time.Second, time.Since(start))
	})
}

func TestAQueuedCallIsWithdrawnAndItsTimeoutSaysWhy(t *testing.T) {
	onBoth(t, func(t *testing.T, ctx context.Context, c *remote.Cluster) {
		began, release := make(chan int, 9), make(chan struct{})
		d := remote.Define("one", func(_ context.Context, n int) (int, error) { began <- n; <-release; return n, nil }, remote.Limit(1))
		timesOut := func(why string) {
			_, err := d.Task(c, 2).Timeout(200 * time.Millisecond).Await(ctx)
			assert.ErrorIs(t, err, context.DeadlineExceeded)
			assert.ErrorIs(t, err, task.ErrNotStarted)
			assert.ErrorContains(t, err, why)
		}
		timesOut("no worker serves it")
		drain := serve(t, ctx, c, d)
		first := d.Task(c, 1).Detach(ctx)
		<-began
		timesOut("no worker had room")
		close(release)
		_, err := d.Task(c, 3).Await(ctx)
		assert.NoError(t, errors.Join(err, first.AwaitTry(ctx).Err()))
		assert.Equal(t, 3, <-began)
		drain()
		timesOut("no worker serves it")
	})
}

type busy time.Duration

func (busy) Error() string               { return "busy" }
func (b busy) RetryAfter() time.Duration { return time.Duration(b) }

type broken struct{ text *string }

func (b broken) Error() string { return *b.text }
func (b broken) Unwrap() error { return errors.New(*b.text) }

func TestErrorsKeepWhatRetryAndCallersGoBy(t *testing.T) {
	inMemory(t, func(t *testing.T, ctx context.Context, c *remote.Cluster) {
		errs := []error{
			fmt.Errorf("user 7: %w", task.Permanent(errNotFound)), errors.Join(busy(time.Second), busy(10*time.Second)), errBoom, broken{},
			errors.New(strings.Repeat("\x00é", 1<<20)),
		}
		var runs atomic.Int32
		d := remote.Define("fail", func(_ context.Context, i int) (int, error) { runs.Add(1); return 1, errs[i] }, remote.Errors(errNotFound))
		defer serve(t, ctx, c, d)()
		call := func(i int) (attempts int32, took time.Duration, err error) {
			start := time.Now()
			_, err = d.Task(c, i).Retry(task.RetryPolicy{MaxAttempts: 2}).Await(ctx)
			return runs.Swap(0), time.Since(start), err
		}
		attempts, _, err := call(0)
		assert.EqualError(t, err, "user 7: not found")
		assert.ErrorIs(t, err, errNotFound)
		assert.EqualValues(t, 1, attempts)

		attempts, took, _ := call(1)
		assert.EqualValues(t, 2, attempts)
		assert.GreaterOrEqual(t, took, 10*time.Second)

		_, _, err = call(2)
		var from *remote.Error
		require.ErrorAs(t, err, &from)
		assert.NotEmpty(t, from.Worker)
		assert.NotErrorIs(t, err, errNotFound)

		_, _, err = call(3)
		assert.ErrorContains(t, err, "PANIC")
		_, _, err = call(4)
		assert.Less(t, len(err.Error()), 20<<10)
	})
}

type circular struct{}

func (circular) Error() string   { return "round and round" }
func (c circular) Unwrap() error { return c }

func TestAnErrorThatWrapsItselfHarmsNoWorker(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		c := remote.InMemory()
		d := define("fail", func(context.Context) (int, error) { return 0, errors.Join(circular{}, errNotFound) }, remote.Errors(errNotFound))
		defer serve(t, ctx, c, d)()
		_, err := d.Task(c, 0).Await(ctx)
		assert.ErrorContains(t, err, "round and round")
		assert.ErrorIs(t, err, errNotFound)
	})
}

func explode(context.Context) error { panic("bug") }

func TestAPanicComesBackWithItsStackAndHarmsNoWorker(t *testing.T) {
	onBoth(t, func(t *testing.T, ctx context.Context, c *remote.Cluster) {
		d := remote.Define("unwind", func(ctx context.Context, exits bool) (struct{}, error) {
			if exits {
				runtime.Goexit()
			}
			return task.NewVoid("inner", explode).Await(ctx)
		}, remote.Limit(1))
		defer serve(t, ctx, c, d)()

		assert.ErrorIs(t, testkit.Ending(func() error { _, err := d.Task(c, true).Await(ctx); return err }).Err(), trycontainer.ErrGoexit)
		ended := d.Task(c, true).AwaitTry(ctx)
		assert.True(t, ended.Unwound())
		assert.ErrorIs(t, ended.Err(), trycontainer.ErrGoexit)

		ended = task.New("outer", d.Task(c, false).Retry(task.RetryPolicy{MaxAttempts: 3}).Await).AwaitTry(ctx)
		var p *trycontainer.PanicError
		require.ErrorAs(t, ended.Err(), &p)
		assert.Equal(t, "bug", p.Value)
		assert.Contains(t, string(p.Stack), "remote_test.explode")
		assert.Equal(t, []string{"inner", "unwind", "outer"}, p.Tasks)
	})
}

func TestBadCallsFailAtOnceAndHarmNoWorker(t *testing.T) {
	onBoth(t, func(t *testing.T, ctx context.Context, c *remote.Cluster) {
		var undone atomic.Int32
		repeat := remote.Define("repeat", func(ctx context.Context, n float64) (string, error) {
			task.Undo(ctx, time.Second, func(context.Context) error { undone.Add(1); return nil })
			return strings.Repeat("x", int(n)), nil
		}, remote.Limit(1))
		defer serve(t, ctx, c, repeat)()
		asText := remote.Define("repeat", func(context.Context, []string) (string, error) { return "", nil })
		asNumber := remote.Define("repeat", func(context.Context, int) (int, error) { return 0, nil })

		for _, bad := range []struct {
			err, want error
			text      string
		}{
			{repeat.Task(c, 2<<20).AwaitTry(ctx).Err(), remote.ErrTooLarge, `the result of "repeat" is too large: 2097154 bytes`},
			{asText.Task(c, []string{strings.Repeat("x", 2<<20)}).AwaitTry(ctx).Err(), remote.ErrTooLarge, "the argument"},
			{asText.Task(c, []string{"x"}).AwaitTry(ctx).Err(), remote.ErrEncoding, "the argument"},
			{asText.Task(c, []string{"\xff"}).AwaitTry(ctx).Err(), remote.ErrEncoding, "invalid UTF-8"},
			{repeat.Task(c, math.NaN()).AwaitTry(ctx).Err(), remote.ErrEncoding, "NaN"},
			{asNumber.Task(c, 1).AwaitTry(ctx).Err(), remote.ErrEncoding, "the result"},
		} {
			assert.ErrorIs(t, bad.err, bad.want)
			assert.ErrorContains(t, bad.err, bad.text)
			assert.True(t, task.IsPermanent(bad.err), bad.err)
		}
		assert.EqualValues(t, 1, undone.Load(), "the result that was too large is discarded")

		_, err := double.Task(c, 1).Await(ctx)
		assert.ErrorIs(t, err, remote.ErrUnknownName)
		largest, err := repeat.Task(c, 1<<20-2).Await(ctx)
		assert.NoError(t, err)
		assert.Len(t, largest, 1<<20-2)
	})
}

type (
	dated struct {
		time.Time
		N int
	}
	base     struct{ ID int }
	shadowed struct {
		base
		ID int
	}
	oneWay int
)

func (oneWay) MarshalText() ([]byte, error) { return nil, nil }

func TestMisusePanicsWithAClearMessage(t *testing.T) {
	type hidden struct{ Outer []struct{ size int } }
	type fine struct {
		At    time.Time
		Next  *fine
		cache int `json:"-"` //nolint:unused // it is left out
	}
	nothing := func(context.Context) (int, error) { return 0, nil }
	loose := func(context.Context) (map[string]any, error) { return nil, nil }
	for want, misuse := range map[string]func(){
		"size, which is not exported": func() { define("a", func(context.Context) (hidden, error) { return hidden{}, nil }) },
		"embeds time.Time":            func() { define("a", func(context.Context) (dated, error) { return dated{}, nil }) },
		"both named ID":               func() { define("a", func(context.Context) (shadowed, error) { return shadowed{}, nil }) },
		"none to unmarshal":           func() { define("a", func(context.Context) (oneWay, error) { return 0, nil }) },
		"of UTF-8":                    func() { define("\xff", nothing) },
		"type interface {}":           func() { define("a", loose) },
		"1 to 64 bytes":               func() { define("", nothing) },
		"message of another":          func() { define("a", nothing, remote.Errors(errBoom, errors.New("boom"))) },
		"and a Codec":                 func() { define("a", nothing, remote.AllowUnknownFields(), remote.Raw) },
		`Domain "a.b"`:                func() { remote.Domain("a.b") },
		"MeterProvider of nil":        func() { remote.MeterProvider(nil) },
		"Worker with no":              func() { remote.InMemory().Worker("worker") },
		"Limit of 0":                  func() { remote.Limit(0) },
		"Lease of 1ms":                func() { remote.Lease(time.Millisecond) },
		`Namespace "a.b"`:             func() { remote.Namespace("a.b") },
		"nil Cluster":                 func() { double.Task(nil, 1) },
		"no definition":               func() { _ = remote.InMemory().Serve(t.Context()) },
		"two definitions":             func() { _ = remote.InMemory().Serve(t.Context(), double, double) },
	} {
		assert.ErrorContains(t, testkit.Ending(func() error { misuse(); return nil }).Err(), want)
	}
	define("a", func(context.Context) (fine, error) { return fine{}, nil })
	define("a", loose, remote.Codec(json.Marshal, json.Unmarshal))
}

func TestALimitHolds(t *testing.T) {
	inMemory(t, func(t *testing.T, ctx context.Context, c *remote.Cluster) {
		var running testkit.Gauge
		d := define("nap", func(ctx context.Context) (int, error) {
			running.Enter()
			defer running.Leave()
			return 0, task.Sleep(ctx, time.Second)
		}, remote.Limit(3))
		defer serve(t, ctx, c, d)()
		defer serve(t, ctx, c, d)()
		synctest.Wait()
		start := time.Now()
		_, err := task.Map(ctx, "map", task.NoLimit, make([]int, 60), func(ctx context.Context, n int) (int, error) { return d.Task(c, n).Await(ctx) })
		require.NoError(t, err)
		assert.Equal(t, 6, running.Peak())
		assert.Equal(t, 10*time.Second, time.Since(start))
	})
}

func fibonacci(c *remote.Cluster, each func(n int)) *remote.Definition[int, int] {
	var d *remote.Definition[int, int]
	d = remote.Define("fibonacci", func(ctx context.Context, n int) (int, error) {
		each(n)
		if n < 2 {
			return n, nil
		}
		both, err := task.All(ctx, d.Task(c, n-1), d.Task(c, n-2))
		if err != nil {
			return 0, err
		}
		return both[0] + both[1], nil
	}, remote.Limit(1))
	return d
}

func TestNestedCallsLendTheirSlotAndFinishWhileTheOnlyWorkerDrains(t *testing.T) {
	for _, drainsAt := range []int{-1, 8, 3} {
		onBoth(t, func(t *testing.T, ctx context.Context, c *remote.Cluster) {
			serving, stop := context.WithCancel(ctx)
			defer stop()
			d := fibonacci(c, func(n int) {
				if n == drainsAt {
					stop()
				}
			})
			defer serve(t, serving, c, d)()
			n, err := d.Task(c, 8).Await(ctx)
			require.NoError(t, err)
			assert.Equal(t, 21, n)
		})
	}
}

func TestBodiesThatShareANestedCallDoNotHang(t *testing.T) {
	for _, drains := range []bool{false, true} {
		inMemory(t, func(t *testing.T, ctx context.Context, c *remote.Cluster) {
			serving, stop := context.WithCancel(ctx)
			defer stop()
			var d *remote.Definition[int, int]
			var flight tasksync.Flight[int, int]
			var running testkit.Gauge
			d = remote.Define("share", func(ctx context.Context, n int) (int, error) {
				if n > 0 {
					return flight.Do(ctx, "shared", 0, func(ctx context.Context) (int, error) {
						if drains {
							time.AfterFunc(time.Millisecond, stop)
						}
						_ = task.Sleep(ctx, time.Second)
						all, err := task.All(ctx, d.Task(c, 0), d.Task(c, 0), d.Task(c, 0))
						return len(all), err
					})
				}
				running.Enter()
				defer running.Leave()
				return 0, task.Sleep(ctx, time.Minute)
			}, remote.Limit(2))
			defer serve(t, serving, c, d)()
			synctest.Wait()
			calls := []*task.Task[int]{d.Task(c, 1), d.Task(c, 1)}
			if !drains {
				calls = append(calls, d.Task(c, 1))
			}
			got, err := task.New("all", func(ctx context.Context) ([]int, error) { return task.All(ctx, calls...) }).Timeout(time.Hour).Await(ctx)
			require.NoError(t, err)
			assert.Equal(t, 3, got[1])
			assert.LessOrEqual(t, running.Peak(), 2)
		})
	}
}

func TestChildrenThatShareACallOfTheirOwnNameDoNotHang(t *testing.T) {
	for _, limit := range []int{1, 16} {
		inMemory(t, func(t *testing.T, ctx context.Context, c *remote.Cluster) {
			var flight tasksync.Flight[string, int]
			var d *remote.Definition[string, int]
			d = remote.Define("build", func(ctx context.Context, what string) (int, error) {
				switch what {
				case "root":
					all, err := task.Map(ctx, "children", task.NoLimit, make([]int, 3*limit), func(ctx context.Context, _ int) (int, error) { return d.Task(c, "child").Await(ctx) })
					return len(all), err
				case "child":
					time.Sleep(time.Millisecond)
					return flight.Do(ctx, "shared", "", d.Task(c, "dependency").Await)
				}
				return 0, nil
			}, remote.Limit(limit))
			defer serve(t, ctx, c, d)()
			assert.NoError(t, d.Task(c, "root").Timeout(30*time.Second).AwaitTry(ctx).Err())
		})
	}
}

func TestABodyThatAwaitsACallInAnOuterScopeDoesNotHang(t *testing.T) {
	const depth = 3
	for _, drains := range []bool{false, true} {
		inMemory(t, func(t *testing.T, ctx context.Context, c *remote.Cluster) {
			serving, stop := context.WithCancel(ctx)
			defer stop()
			assert.NoError(t, task.Scoped(ctx, func(ctx context.Context, outer *task.Scope) error {
				var d *remote.Definition[int, int]
				d = remote.Define("count down", func(ctx context.Context, n int) (int, error) {
					if drains {
						stop()
					}
					if n == 0 {
						return 7, nil
					}
					return task.New("wrapper", d.Task(c, n-1).Timeout(time.Hour).Await).Start(outer).Await(ctx)
				}, remote.Limit(1))
				defer serve(t, serving, c, d)()
				start := time.Now()
				n, err := d.Task(c, depth).Await(ctx)
				assert.Equal(t, 7, n)
				assert.Less(t, time.Since(start), (depth+1)*time.Second)
				return err
			}))
		})
	}
}

func TestABodyThatLeavesACallBehindLendsNoSlot(t *testing.T) {
	for name, leave := range map[string]func(context.Context, *task.Task[int]){
		"Detach": func(ctx context.Context, call *task.Task[int]) { call.Detach(ctx) },
		"Abandon": func(ctx context.Context, call *task.Task[int]) {
			call.Abandon().Timeout(time.Millisecond).AwaitTry(ctx)
		},
		"Flight": func(ctx context.Context, call *task.Task[int]) {
			flight := &tasksync.Flight[int, int]{Linger: time.Hour}
			ctx, stop := context.WithCancel(ctx)
			time.AfterFunc(time.Millisecond, stop)
			_, _ = flight.Do(ctx, "shared", 0, call.Await)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inMemory(t, func(t *testing.T, ctx context.Context, c *remote.Cluster) {
				notify := define("notify", func(context.Context) (int, error) { time.Sleep(time.Hour); return 0, nil })
				var running testkit.Gauge
				var next atomic.Int32
				heavy := define("heavy", func(ctx context.Context) (int, error) {
					running.Enter()
					defer running.Leave()
					if next.Add(1) == 1 {
						leave(ctx, notify.Task(c, 0))
					}
					time.Sleep(10 * time.Minute)
					return 0, nil
				}, remote.Limit(1))
				defer serve(t, ctx, c, heavy, notify)()
				first := heavy.Task(c, 0).Detach(ctx)
				time.Sleep(time.Second)
				_, err := task.All(ctx, heavy.Task(c, 0), heavy.Task(c, 0))
				require.NoError(t, errors.Join(err, first.AwaitTry(ctx).Err()))
				assert.Equal(t, 1, running.Peak())
			})
		})
	}
}

func TestABodyLendsItsSlotOnlyWhileItWaitsForACallThatItHasDetached(t *testing.T) {
	const depth = 5
	for name, test := range map[string]struct {
		then func(context.Context, *task.Future[int])
		peak int
		took time.Duration
	}{
		"it awaits the Future": {func(ctx context.Context, f *task.Future[int]) { f.AwaitTry(ctx) }, depth + 1, 0},
		"it goes on working":   {func(context.Context, *task.Future[int]) { time.Sleep(30 * time.Second) }, 1, 30 * time.Second},
		"it awaits other work": {func(ctx context.Context, _ *task.Future[int]) {
			task.NewVoid("local", func(context.Context) error { time.Sleep(30 * time.Second); return nil }).Detach(ctx).AwaitTry(ctx)
		}, 1, 30 * time.Second},
		"it waits on a channel": {func(_ context.Context, f *task.Future[int]) { <-f.Done() }, depth + 1, depth * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			inMemory(t, func(t *testing.T, ctx context.Context, c *remote.Cluster) {
				var running testkit.Gauge
				var d *remote.Definition[int, int]
				last := make(chan struct{})
				d = remote.Define("count down", func(ctx context.Context, n int) (int, error) {
					running.Enter()
					defer running.Leave()
					if n == 0 {
						close(last)
					} else {
						test.then(ctx, d.Task(c, n-1).Detach(ctx))
					}
					return 0, nil
				}, remote.Limit(1))
				defer serve(t, ctx, c, d)()
				synctest.Wait()
				start := time.Now()
				require.NoError(t, d.Task(c, depth).AwaitTry(ctx).Err())
				assert.InDelta(t, test.took, time.Since(start), float64(depth*time.Second)/2)
				<-last
				assert.Equal(t, test.peak, running.Peak())
			})
		})
	}
}

func TestAWorkerThatDrainsLosesNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, ctx context.Context, c *remote.Cluster) {
		var runs atomic.Int32
		serving, stop := context.WithCancel(ctx)
		d := define("count", func(ctx context.Context) (int, error) {
			if runs.Add(1) == 20 {
				stop()
			}
			return 0, ctx.Err()
		}, remote.Limit(4))
		calls := task.New("calls", func(ctx context.Context) ([]int, error) {
			return task.Map(ctx, "map", 50, make([]int, 200), func(ctx context.Context, n int) (int, error) { return d.Task(c, n).Await(ctx) })
		}).Detach(ctx)
		require.NoError(t, c.Serve(serving, d))
		assert.Less(t, runs.Load(), int32(200))
		defer serve(t, ctx, c, d)()
		require.NoError(t, calls.AwaitTry(ctx).Err())
		assert.EqualValues(t, 200, runs.Load())
	})
}

func TestOneTraceHasBothSidesAndThePageNamesTheWorker(t *testing.T) {
	onBoth(t, func(t *testing.T, ctx context.Context, c *remote.Cluster) {
		ctx, spans := testkit.RecordSpans(ctx)
		ctx, monitor := taskdebug.Watch(ctx)
		d := define("look", func(context.Context) (page string, _ error) {
			for !strings.Contains(page, "on worker") { // the caller may be yet to park
				runtime.Gosched()
				page = monitor.Snapshot().String()
			}
			return page, nil
		})
		defer serve(t, ctx, c, d)()
		page, err := d.Task(c, 0).Await(ctx)
		require.NoError(t, err)
		assert.Regexp(t, `"look" parked .*on worker \S+/\d+`, page)

		ended := spans.Ended()
		require.Len(t, ended, 2)
		assert.Equal(t, trace.SpanKindServer, ended[0].Kind)
		assert.Equal(t, trace.SpanKindClient, ended[1].Kind)
		assert.Equal(t, ended[1].SpanContext().WithRemote(true), ended[0].Parent)
		assert.Len(t, monitor.Snapshot().Recent, 2, "each side is a request")
	})
}

func TestItRunsUnderTasktest(t *testing.T) {
	test := func(t *testing.T, ctx context.Context) {
		c := remote.InMemory()
		d := fibonacci(c, func(int) {})
		defer serve(t, context.WithoutCancel(ctx), c, d)()
		n, err := d.Task(c, 3).Timeout(time.Minute).Await(ctx)
		if err == nil {
			assert.Equal(t, 2, n)
		} else if !errors.Is(err, context.DeadlineExceeded) {
			assert.True(t, cancel.Is(ctx, err), err)
		}
	}
	tasktest.Explore(t, test, tasktest.Runs(200))
	tasktest.CancelEverywhere(t, test)
	tasktest.TimeOutEverywhere(t, test)
}
