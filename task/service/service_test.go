package service_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/policy"
	"github.com/cotask/cotask/task/service"
	"github.com/cotask/cotask/task/stream"
	"github.com/cotask/cotask/task/tasksync"
	"github.com/cotask/cotask/task/tasktest"
)

var errBroken = errors.New("broken")

// A timeline records events with their times.
type timeline struct {
	testkit.Journal
	start time.Time
}

func newTimeline() *timeline { return &timeline{start: time.Now()} }

func (l *timeline) mark(event string) {
	l.Add(fmt.Sprint(event, "@", time.Since(l.start).Round(time.Millisecond)))
}

func forever(ctx context.Context) error { return task.Sleep(ctx, 1000*time.Hour) }

// part takes a second to get ready, and another to end.
func (l *timeline) part(name string) service.Part {
	return service.Part{Name: name, Run: func(ctx context.Context, ready func()) error {
		l.mark("+" + name)
		defer l.mark("-" + name)
		if err := task.Sleep(ctx, time.Second); err != nil {
			return err
		}
		ready()
		err := forever(ctx)
		_ = task.Sleep(context.WithoutCancel(ctx), time.Second)
		return err
	}}
}

func TestPartsStartInOrderAndStopInReverse(t *testing.T) {
	testkit.OnEachExecutor(t, func(t *testing.T, ctx context.Context, e executor.Executor) {
		l := newTimeline()
		migrate := service.Part{Name: "migrate", Run: func(ctx context.Context, _ func()) error { return task.Sleep(ctx, time.Second) }}
		b := l.part("b")
		b.Stop = func(ctx context.Context) error { l.mark("stop b"); return task.Sleep(ctx, 3*time.Second) }
		_, err := task.NewVoid("main", func(ctx context.Context) error { return service.Run(ctx, l.part("a"), migrate, b, l.part("c")) }).
			On(e).Await(testkit.Within(ctx, t, 10*time.Second))
		require.NoError(t, err)
		assert.Equal(t, "+a@0s +b@2s +c@3s -c@11s stop b@11s -b@15s -a@16s", l.String())
	})
}

func TestAFailureStopsWhatHasStarted(t *testing.T) {
	for text, ending := range testkit.BadEndings(errBroken) {
		testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
			l := newTimeline()
			bad := service.Part{Name: "bad", Run: func(context.Context, func()) error { return ending() },
				Stop: func(context.Context) error { l.mark("stop bad"); return nil }}
			err := testkit.Ending(func() error { return service.Run(ctx, l.part("a"), l.part("b"), bad, l.part("c")) }).Err()
			assert.ErrorContains(t, err, text)
			assert.Equal(t, "+a@0s +b@1s -b@3s -a@4s", l.String())
		})
	}
}

func TestEveryFailureIsReportedWithItsPart(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		err := service.Run(testkit.Within(ctx, t, time.Second),
			service.Part{Name: "a", Stop: func(context.Context) error { return errBroken }},
			service.Part{Name: "b", Run: func(ctx context.Context, ready func()) error { ready(); _ = forever(ctx); return errBroken }})
		assert.EqualError(t, err, `part "b": broken; part "a": broken`)
	})
}

func TestAPartThatOverstaysItsGraceHoldsUpNoOtherAndIsWaitedFor(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		l := newTimeline()
		stuck := service.Part{Name: "stuck", Grace: 5 * time.Second, Stop: forever,
			Run: func(_ context.Context, ready func()) error { ready(); time.Sleep(time.Hour); return nil }}
		err := service.Run(testkit.Within(ctx, t, 10*time.Second), l.part("a"), stuck)
		l.mark("returned")
		assert.ErrorContains(t, err, `timed out after 5s`)
		assert.ErrorContains(t, err, `part "stuck": it was still running 5s after it was cancelled`)
		assert.Equal(t, "+a@0s -a@21s returned@1h0m1s", l.String())
	})
}

func TestAServiceEndsOnceAllItsPartsHave(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		assert.NoError(t, service.Run(ctx))
		assert.NoError(t, service.Run(ctx, service.Part{Name: "job", Run: func(context.Context, func()) error { return nil }}))
	})
}

// flaky is ready at once, and its nth run fails after the nth of lives. Later runs last.
func (l *timeline) flaky(failure func() error, lives ...time.Duration) service.Part {
	return service.Part{Name: "flaky", Restart: task.RetryPolicy{MaxAttempts: 3, InitialDelay: time.Second},
		Run: func(ctx context.Context, ready func()) error {
			l.mark("")
			ready()
			if len(lives) == 0 {
				return forever(ctx)
			}
			life := lives[0]
			lives = lives[1:]
			if task.Sleep(ctx, life) != nil {
				return ctx.Err()
			}
			return failure()
		}}
}

func TestRestartsBackOffResetAndGiveUp(t *testing.T) {
	for _, failure := range []func() error{func() error { return task.Permanent(errBroken) }, func() error { panic("broken") }} {
		logs := testkit.Logs(t)
		tasktest.Explore(t, func(t *testing.T, ctx context.Context) { // which has no jitter
			l := newTimeline()
			assert.ErrorContains(t, service.Run(ctx, l.flaky(failure, 0, 0, time.Minute, 0, 0)), "broken")
			assert.Equal(t, "@0s @1s @3s @1m4s @1m6s", l.String())
		}, tasktest.Runs(1))
		assert.Equal(t, 4, strings.Count(logs.String(), "will be restarted"))
	}
}

func TestACleanStopReportsNoOldFailure(t *testing.T) {
	for _, stopAt := range []time.Duration{time.Millisecond, time.Hour} { // in the delay, and in a later run
		testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
			var heard []error
			part := newTimeline().flaky(func() error { return errBroken }, 0)
			part.Restart.OnRetry = func(_ context.Context, _ int, err error) error { heard = append(heard, err); return nil }
			assert.NoError(t, service.Run(testkit.Within(ctx, t, stopAt), part))
			assert.Equal(t, []error{errBroken}, heard)
		})
	}
}

func TestARestartCanBeRefused(t *testing.T) {
	for want, restart := range map[string]task.RetryPolicy{
		`^part "flaky": broken$`:             {MaxAttempts: 9, RetryIf: func(err error) bool { return !errors.Is(err, errBroken) }},
		`^part "flaky": broken; no$`:         {MaxAttempts: 9, OnRetry: func(context.Context, int, error) error { return errors.New("no") }},
		`^part "flaky": no: broken$`:         {MaxAttempts: 9, OnRetry: func(_ context.Context, _ int, err error) error { return fmt.Errorf("no: %w", err) }},
		`^part "flaky": broken; .*panic: no`: {MaxAttempts: 9, RetryIf: func(error) bool { panic("no") }},
	} {
		testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
			testkit.Logs(t)
			part := newTimeline().flaky(func() error { return errBroken }, 0)
			part.Restart = restart
			assert.Regexp(t, want, service.Run(ctx, part).Error())
		})
	}
}

func TestARunThatReturnsBeforeTheStopIsRestartedOnlyIfItHasCalledReady(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		logs, connects := testkit.Logs(t), 0
		connect := service.Part{Name: "connect", Restart: task.RetryPolicy{MaxAttempts: 3}, Run: func(context.Context, func()) error { connects++; return nil }}
		err := service.Run(ctx, connect, newTimeline().flaky(func() error { return nil }, time.Hour, time.Hour, 0, 0))
		assert.ErrorIs(t, err, service.ErrReturned)
		assert.Equal(t, 3, strings.Count(logs.String(), service.ErrReturned.Error()))
		assert.Equal(t, 1, connects)
	})
}

func TestARunThatReturnsOnceTheServiceIsStoppingHasNotFailed(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		logs, l := testkit.Logs(t), newTimeline()
		slow := service.Part{Name: "slow", Stop: func(ctx context.Context) error { return task.Sleep(ctx, 9*time.Second) }}
		assert.NoError(t, service.Run(testkit.Within(ctx, t, time.Second), l.flaky(func() error { return nil }, 2*time.Second), slow))
		assert.Equal(t, "@0s", l.String())
		assert.Empty(t, logs.Entries())
	})
}

type severalError struct{ causes []error }

func (*severalError) Error() string     { return "bad config" }
func (e *severalError) Unwrap() []error { return e.causes }

func TestAPartsErrorComesBackWhole(t *testing.T) {
	failing := func(name string, err error) *task.Task[struct{}] {
		return task.NewVoid(name, func(context.Context) error { time.Sleep(time.Second); return err })
	}
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		testkit.Logs(t)
		for _, failure := range []error{
			fmt.Errorf("connect to db-3: %w: %w", errBroken, io.EOF),
			errors.Join(errBroken, context.Canceled),
			&severalError{},
			&severalError{[]error{errBroken}},
			(*net.OpError)(nil),
			task.Join(ctx, failing("a", errBroken), failing("b", io.EOF)),
		} {
			for _, attempts := range []int{0, 2} {
				part := service.Part{Name: "p", Run: func(context.Context, func()) error { return failure }}
				if attempts > 0 {
					part.Restart = task.RetryPolicy{MaxAttempts: attempts, RetryIf: func(err error) bool { return assert.True(t, err == failure) }} //nolint:errorlint // the very one
				}
				err := service.Run(ctx, part)
				assert.True(t, errors.Unwrap(err) == failure, err) //nolint:errorlint // the very one
				assert.EqualError(t, err, fmt.Sprint(`part "p": `, failure))
			}
		}
	})
}

func TestAStreamThatLosesItsLastBatchIsNoCleanStop(t *testing.T) {
	for _, waitsForDrain := range []bool{false, true} {
		testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
			ids, shutdown, written := make(chan int, 1), cancel.NewSource(), 0
			ids <- 1
			var drained tasksync.Event
			err := service.Run(testkit.Within(ctx, t, time.Second), service.Part{Name: "import",
				Run: func(ctx context.Context, ready func()) error {
					defer drained.Set()
					ready()
					for batch, err := range stream.Batch(100, time.Hour, stream.FromChan(ids).Until(shutdown.Token())).All(ctx) {
						if err := cmp.Or(err, task.Sleep(ctx, time.Second)); err != nil {
							return err
						}
						written += len(batch)
					}
					return nil
				},
				Stop: func(ctx context.Context) error {
					shutdown.Cancel(nil)
					if waitsForDrain {
						return drained.Wait(ctx)
					}
					return task.Sleep(ctx, time.Millisecond)
				}})
			if waitsForDrain {
				assert.NoError(t, err)
				assert.Equal(t, 1, written)
			} else {
				assert.ErrorIs(t, err, stream.ErrUndelivered)
			}
		})
	}
}

func TestEveryKeepsItsPeriodThroughPanics(t *testing.T) {
	for _, period := range []time.Duration{10 * time.Millisecond, 24 * time.Hour} {
		testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
			testkit.Logs(t)
			var rounds []time.Time
			every := service.Every("job", period, func(context.Context) error { rounds = append(rounds, time.Now()); panic("broken") })
			every.Restart = task.RetryPolicy{MaxAttempts: task.NoLimit, InitialDelay: time.Second}
			for range 2 { // a second service begins afresh
				start := time.Now()
				rounds = nil
				require.NoError(t, service.Run(testkit.Within(ctx, t, 19*period+period/2), every))
				require.Len(t, rounds, 20)
				for i, at := range rounds {
					assert.Equal(t, time.Duration(i)*period, at.Sub(start))
				}
			}

			every.Restart.MaxAttempts, rounds = 3, nil
			assert.ErrorContains(t, service.Run(ctx, every), "broken")
			assert.Len(t, rounds, 3)
		})
	}
}

func TestEveryNeverOverlapsOrBurstsAndFinishesItsRound(t *testing.T) {
	testkit.WatchedOrNot(t, func(t *testing.T, ctx context.Context) {
		l, logs := newTimeline(), testkit.Logs(t)
		takes := []int{1, 35, 1, 1, 9}
		every := service.Every("poll", 10*time.Second, func(ctx context.Context) error {
			l.mark("")
			took := time.Duration(takes[0]) * time.Second
			takes = takes[1:]
			require.NoError(t, task.Sleep(ctx, took))
			return errBroken
		})
		assert.NoError(t, service.Run(testkit.Within(ctx, t, 66*time.Second), every))
		l.mark("stopped")
		assert.Equal(t, "@0s @10s @45s @55s @1m5s stopped@1m14s", l.String())
		assert.Equal(t, 5, strings.Count(logs.String(), "round failed"))
	})
}

func TestEachRoundAndRestartIsATraceOfItsOwn(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		testkit.Logs(t)
		ctx, recorder := testkit.RecordSpans(ctx)
		require.NoError(t, service.Run(testkit.Within(ctx, t, 150*time.Second), newTimeline().flaky(func() error { return errBroken }, 0),
			service.Every("poll", time.Minute, func(context.Context) error { return nil })))
		roots := map[string]int{}
		for _, s := range recorder.Ended() {
			if !s.Parent.IsValid() && len(s.Links) == 1 {
				roots[s.Name]++
			}
		}
		assert.Equal(t, map[string]int{"flaky": 2, "poll": 1, "poll round": 3}, roots)
	})
}

func TestAPartThatIsCutShortIsUndoneAndOneThatIsDoneKeepsItsContext(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		var kept context.Context
		err := service.Run(testkit.Within(ctx, t, time.Second),
			service.Part{Name: "done", Run: func(ctx context.Context, _ func()) error { kept = ctx; return nil },
				Stop: func(context.Context) error { return kept.Err() }},
			service.Part{Name: "cut", Run: func(ctx context.Context, _ func()) error {
				task.Undo(ctx, time.Second, func(context.Context) error { return errBroken })
				return forever(ctx)
			}})
		assert.EqualError(t, err, `part "cut": broken`)
		assert.Error(t, kept.Err())
	})
}

type busyError struct{ error }

func (busyError) RetryAfter() time.Duration { return time.Hour }

func TestARestartHeedsRetryAfterUpToMaxDelayAndItsBudget(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		testkit.Logs(t)
		l := newTimeline()
		part := l.flaky(func() error { return busyError{errBroken} }, 0, 0)
		part.Restart.Budget = policy.NewBudget(0.1, 1)
		assert.EqualError(t, service.Run(ctx, part), `part "flaky": broken; `+policy.ErrBudgetSpent.Error())
		assert.InDelta(t, 34, time.Since(l.start).Seconds(), 4)
	})
}

func TestRoundsThatOverrunLetASerialExecutorStop(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		rounds := 0
		every := service.Every("poll", time.Second, func(context.Context) error { rounds++; time.Sleep(2 * time.Second); return nil })
		_, err := task.NewVoid("main", func(ctx context.Context) error { return service.Run(ctx, every) }).
			On(executor.NewSerial("serial")).Await(testkit.Within(ctx, t, 5*time.Second))
		assert.NoError(t, err)
		assert.LessOrEqual(t, rounds, 5)
	})
}

func TestBadPartsPanicBeforeAnyStarts(t *testing.T) {
	first := service.Part{Name: "first", Run: func(context.Context, func()) error { t.Error("started"); return nil }}
	for _, bad := range []service.Part{
		{Stop: forever}, {Name: "x"}, {Name: "x", Stop: forever, Grace: -1},
		{Name: "x", Stop: forever, Restart: task.RetryPolicy{MaxDelay: 1}},
	} {
		assert.Contains(t, testkit.PanicValue(testkit.Ending(func() error { return service.Run(t.Context(), first, bad) })), "service: Run of")
	}
	assert.PanicsWithValue(t, `service: Every for "x" with a period of 0s`, func() { service.Every("x", 0, forever) })
	assert.Panics(t, func() { service.Every("x", 1, nil) })
	assert.Panics(t, func() { service.HTTP("x", nil, nil) })
	assert.Panics(t, func() { service.GRPC("x", nil, nil) })
}
