package service_test

import (
	"context"
	"database/sql"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/service"
	"github.com/cotask/cotask/task/stream"
)

func newServer(handler http.HandlerFunc) *http.Server {
	return &http.Server{ReadHeaderTimeout: time.Hour, Handler: handler}
}

func TestStoppingFiresWhenItsOwnPartBeginsToStop(t *testing.T) {
	testkit.WatchedOrNot(t, func(t *testing.T, ctx context.Context) {
		l := newTimeline()
		watcher := service.Part{Name: "watcher", Stop: func(ctx context.Context) error { return task.Sleep(ctx, time.Second) }}
		watcher.Run = func(ctx context.Context, ready func()) error {
			ready()
			<-service.Stopping(ctx).Done()
			l.mark("stopping")
			require.NoError(t, ctx.Err())
			return service.Stopping(ctx).Err()
		}
		require.NoError(t, service.Run(testkit.CancelledAfter(ctx, t, 5*time.Second, nil), watcher, l.part("later")))
		assert.Equal(t, "+later@0s -later@6s stopping@6s", l.String())
		assert.Nil(t, service.Stopping(ctx).Done())
	})
}

func TestAnEventStreamEndsByItselfWhenItsServerStops(t *testing.T) {
	for _, base := range []func(net.Listener) context.Context{nil, func(net.Listener) context.Context { return context.Background() }} {
		testkit.WatchedOrNot(t, func(t *testing.T, ctx context.Context) {
			start, listener, got := time.Now(), newPipeListener(), make(chan error)
			server := newServer(func(_ http.ResponseWriter, r *http.Request) {
				_, err := stream.Collect(r.Context(), stream.FromChan[int](nil).Until(service.Stopping(r.Context())))
				assert.NoError(t, err)
			})
			server.BaseContext = base
			go func() { got <- listener.get() }()
			require.NoError(t, service.Run(testkit.CancelledAfter(ctx, t, time.Second, nil), service.HTTP("api", server, listener)))
			require.NoError(t, <-got)
			assert.Less(t, time.Since(start), 2*time.Second)
		})
	}
}

func TestAConsumerHasItsGraceToFinishWhatItHasTaken(t *testing.T) {
	for _, c := range []struct {
		drain     time.Duration
		want, err string
	}{
		{9 * time.Second, "stop@1s end@10s pool@10s", ""},
		{time.Hour, "stop@1s end@11s pool@11s", `part "orders": context deadline exceeded: task "drain" timed out after 10s`},
	} {
		testkit.WatchedOrNot(t, func(t *testing.T, ctx context.Context) {
			l := newTimeline()
			pool := service.Part{Name: "pool", Stop: func(context.Context) error { l.mark("pool"); return nil }}
			err := service.Run(testkit.CancelledAfter(ctx, t, time.Second, nil), pool, service.Consumer("orders", func(ctx context.Context, stop cancel.Token) error {
				<-stop.Done()
				l.mark("stop")
				defer l.mark("end")
				return task.Sleep(ctx, c.drain)
			}))
			assert.Equal(t, c.want, l.String())
			if c.err == "" {
				require.NoError(t, err)
			} else {
				require.EqualError(t, err, c.err)
			}
		})
	}
}

func TestAConsumerThatReturnsBeforeTheStopHasFailed(t *testing.T) {
	testkit.WatchedOrNot(t, func(t *testing.T, ctx context.Context) {
		runs := 0
		quitter := service.Consumer("orders", func(context.Context, cancel.Token) error { runs++; return nil })
		require.ErrorIs(t, service.Run(ctx, quitter), service.ErrReturned)

		testkit.Logs(t)
		quitter.Restart.MaxAttempts = 3
		require.ErrorIs(t, service.Run(ctx, quitter), service.ErrReturned)
		assert.Equal(t, 1+3, runs)
	})
}

func TestAPartMayReturnTheErrorOfAPipeThatTheStopHasClosed(t *testing.T) {
	testkit.WatchedOrNot(t, func(t *testing.T, ctx context.Context) {
		w, values := stream.Pipe[int](ctx, 2)
		require.NoError(t, service.Run(testkit.CancelledAfter(ctx, t, time.Minute, nil),
			service.Consumer("writer", func(ctx context.Context, _ cancel.Token) (err error) {
				for err == nil {
					err = w.Send(ctx, 0)
				}
				return err
			}),
			service.Consumer("reader", func(ctx context.Context, stop cancel.Token) error {
				return stream.ForEach(ctx, values.Until(stop), func(ctx context.Context, _ int) error { return task.Sleep(ctx, time.Second) })
			})))
	})
}

func TestReadinessTurnsAwayTrafficForItsDrainBeforeAnythingStops(t *testing.T) {
	testkit.WatchedOrNot(t, func(t *testing.T, ctx context.Context) {
		l := newTimeline()
		part, probe := service.Readiness(15 * time.Second)
		ended := make(chan error)
		go func() { ended <- service.Run(testkit.CancelledAfter(ctx, t, 2*time.Second, nil), l.part("api"), part) }()
		var codes []int
		for _, pause := range []time.Duration{time.Second / 2, time.Second, time.Second, time.Minute} {
			time.Sleep(pause)
			w := httptest.NewRecorder()
			probe.ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil))
			codes = append(codes, w.Code)
		}
		require.NoError(t, <-ended)
		assert.Equal(t, []int{503, 200, 503, 503}, codes)
		assert.Equal(t, "+api@0s -api@18s", l.String())
	})
}

func TestEveryCanPutOffItsFirstRoundAndSpreadThemAll(t *testing.T) {
	rounds := func(ctx context.Context, t *testing.T, lasts time.Duration, opts ...service.EveryOption) (gaps []time.Duration) {
		last := time.Now()
		every := service.Every("job", time.Minute, func(context.Context) error {
			gaps, last = append(gaps, time.Since(last)), time.Now()
			return nil
		}, opts...)
		every.ReadyWithin = time.Millisecond
		require.NoError(t, service.Run(testkit.CancelledAfter(ctx, t, lasts, nil), every))
		return gaps
	}
	testkit.WatchedOrNot(t, func(t *testing.T, ctx context.Context) {
		assert.Equal(t, []time.Duration{time.Hour, time.Minute}, rounds(ctx, t, time.Hour+90*time.Second, service.FirstDelay(time.Hour)))
		assert.Empty(t, rounds(ctx, t, time.Minute, service.FirstDelay(time.Hour)))

		gaps := rounds(ctx, t, 5*time.Hour, service.Jitter(10*time.Second))
		assert.Less(t, gaps[0], 10*time.Second)
		assert.InDelta(t, 53*time.Second, slices.Min(gaps[1:]), float64(3*time.Second))
		assert.InDelta(t, 67*time.Second, slices.Max(gaps[1:]), float64(3*time.Second))
		assert.Len(t, gaps, 5*60)
		assert.Len(t, rounds(ctx, t, 1000*time.Minute, service.Jitter(time.Hour)), 1000)
	})
}

func TestOnlyTheCancellationByStoppingIsNoFailureDuringADrain(t *testing.T) {
	testkit.WatchedOrNot(t, func(t *testing.T, ctx context.Context) {
		logs := testkit.Logs(t)
		untilStopped := func(ctx context.Context) error { <-service.Stopping(ctx).Done(); return service.Stopping(ctx).Err() }
		err := service.Run(testkit.CancelledAfter(ctx, t, time.Second, nil),
			service.Every("job", time.Hour, untilStopped),
			service.Part{Name: "pool", Stop: untilStopped},
			service.Part{Name: "flush", Stop: func(context.Context) error { return stream.ErrClosed }},
			service.Consumer("orders", func(_ context.Context, stop cancel.Token) error { <-stop.Done(); return sql.ErrTxDone }))
		require.EqualError(t, err, `part "orders": `+sql.ErrTxDone.Error()+`; part "flush": stream: pipe is closed`)
		assert.Empty(t, logs.Entries())
	})
}

func TestAStopThatSomeOtherContextCancelsHasFailed(t *testing.T) {
	testkit.WatchedOrNot(t, func(t *testing.T, ctx context.Context) {
		main := testkit.CancelledAfter(ctx, t, time.Second, nil)
		flush := func(context.Context) error { return fmt.Errorf("flush: %w", main.Err()) }
		require.EqualError(t, service.Run(main, service.Part{Name: "db", Stop: flush}), `part "db": flush: context canceled`)

		var later context.Context
		flush = func(context.Context) error { return cancel.Err(later) }
		err := service.Run(testkit.CancelledAfter(ctx, t, time.Second, nil), service.Part{Name: "db", Stop: flush},
			service.Part{Name: "api", Run: func(ctx context.Context, _ func()) error { later = ctx; return nil }})
		require.ErrorContains(t, err, `part "db": context canceled`)
	})
}

func TestAConsumerWithAStopOfItsOwnStillDrains(t *testing.T) {
	for _, panics := range []bool{false, true} {
		testkit.WatchedOrNot(t, func(t *testing.T, ctx context.Context) {
			l := newTimeline()
			orders := service.Consumer("orders", func(ctx context.Context, stop cancel.Token) error {
				<-stop.Done()
				defer l.mark("drained")
				return task.Sleep(ctx, 5*time.Second)
			})
			orders.Stop = func(context.Context) error {
				l.mark("unsubscribed")
				if panics {
					panic("a bug")
				}
				return nil
			}
			err := service.Run(testkit.CancelledAfter(ctx, t, time.Second, nil), orders)
			assert.Equal(t, panics, err != nil, err)
			assert.Equal(t, "unsubscribed@1s drained@6s", l.String())
		})
	}
}

func TestAnEveryThatIsListedTwiceIsRefused(t *testing.T) {
	every := service.Every("job", time.Minute, func(context.Context) error { return nil })
	assert.PanicsWithValue(t, `service: Run of part "job" twice; call Every once for each`, func() {
		_ = service.Run(t.Context(), every, service.Together("others", every))
	})
}

func TestAServiceThatAHandlerRunsHasItsOwnStopping(t *testing.T) {
	testkit.WatchedOrNot(t, func(t *testing.T, ctx context.Context) {
		l, listener, got := newTimeline(), newPipeListener(), make(chan error)
		inner := service.Consumer("inner", func(_ context.Context, stop cancel.Token) error { <-stop.Done(); l.mark("stop"); return nil })
		server := newServer(func(_ http.ResponseWriter, r *http.Request) {
			assert.NoError(t, service.Run(testkit.CancelledAfter(r.Context(), t, time.Second, nil), inner))
		})
		go func() { got <- listener.get() }()
		require.NoError(t, service.Run(testkit.CancelledAfter(ctx, t, time.Minute, nil), service.HTTP("api", server, listener)))
		require.NoError(t, <-got)
		assert.Equal(t, "stop@1s", l.String())
	})
}
