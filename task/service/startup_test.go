package service_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/service"
	"github.com/cotask/cotask/task/tasksync"
	"github.com/cotask/cotask/task/tasktest"
)

func TestAPartThatBecomesReadyDuringTheStopHasAWholeGraceForItsStop(t *testing.T) {
	for _, callsReady := range []bool{false, true} {
		testkit.WatchedOrNot(t, func(t *testing.T, ctx context.Context) {
			l := newTimeline()
			var closed tasksync.Event
			late := service.Part{Name: "late",
				Run: func(ctx context.Context, ready func()) error {
					time.Sleep(10 * time.Second)
					if !callsReady {
						return nil
					}
					ready()
					return closed.Wait(context.WithoutCancel(ctx))
				},
				Stop: func(ctx context.Context) error {
					l.mark("stop")
					defer closed.Set()
					return task.Sleep(ctx, 9*time.Second)
				}}
			assert.NoError(t, service.Run(testkit.Within(ctx, t, 2*time.Second), l.part("a"), late))
			assert.Equal(t, "+a@0s stop@11s -a@21s", l.String())
		})
	}
}

func TestAStopDuringARestartWaitsForThatRunToBeReady(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		testkit.Logs(t)
		l, runs := newTimeline(), 0
		var closed tasksync.Event
		server := service.Part{Name: "server", Restart: task.RetryPolicy{MaxAttempts: 2, MaxDelay: 1},
			Run: func(ctx context.Context, ready func()) error {
				time.Sleep(2 * time.Second)
				closed.Reset()
				l.mark("ready")
				ready()
				runs++
				if runs == 1 {
					return errBroken
				}
				return closed.Wait(context.WithoutCancel(ctx))
			},
			Stop: func(context.Context) error { l.mark("stop"); closed.Set(); return nil }}
		assert.NoError(t, service.Run(testkit.Within(ctx, t, 3*time.Second), server))
		assert.Equal(t, "ready@2s ready@4s stop@4s", l.String())
	})
}

func TestARestartThatOnlyStopCanInterruptIsStoppedAfterItsGrace(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		testkit.Logs(t)
		l, runs := newTimeline(), 0
		var closed tasksync.Event
		client := service.Part{Name: "client", Restart: task.RetryPolicy{MaxAttempts: 2},
			Run: func(ctx context.Context, ready func()) error {
				runs++
				if runs > 1 {
					return closed.Wait(context.WithoutCancel(ctx))
				}
				ready()
				return errBroken
			},
			Stop: func(context.Context) error { l.mark("stop"); closed.Set(); return nil }}
		assert.ErrorContains(t, service.Run(testkit.Within(ctx, t, 2*time.Second), l.part("a"), client), "still running")
		assert.Equal(t, "+a@0s stop@12s -a@13s", l.String())
	})
}

func TestAPartThatOverstaysItsStartIsStillStopped(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		l := newTimeline()
		late := service.Part{Name: "late",
			Run:  func(context.Context, func()) error { time.Sleep(time.Minute); return nil },
			Stop: func(context.Context) error { l.mark("stop"); return nil }}
		assert.ErrorContains(t, service.Run(testkit.Within(ctx, t, 2*time.Second), l.part("a"), late), `part "late": it was still running 10s`)
		assert.Equal(t, "+a@0s -a@13s stop@1m1s", l.String())
	})
}

func TestADeadlineNamesThePartThatWasNeverReady(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		testkit.Logs(t)
		l := newTimeline()
		unreachable := service.Part{Name: "b", Restart: task.RetryPolicy{MaxAttempts: task.NoLimit}, Run: func(context.Context, func()) error { return errBroken }}
		for _, b := range []service.Part{l.part("b"), unreachable} {
			brief := testkit.Within(ctx, t, 1500*time.Millisecond)
			err := service.Run(brief, l.part("a"), b, l.part("c"))
			assert.EqualError(t, err, `part "b": it was not ready by the service's deadline: context deadline exceeded`)
			assert.ErrorIs(t, err, context.DeadlineExceeded)
			assert.False(t, cancel.Is(brief, err))

			assert.NoError(t, service.Run(testkit.CancelledAfter(ctx, t, 1500*time.Millisecond, nil), l.part("a"), b, l.part("c")))
		}
		assert.ErrorContains(t, service.Run(testkit.Within(ctx, t, 0), l.part("a")), `part "a": it was not ready`)
		late := service.Part{Name: "late", Run: func(context.Context, func()) error { time.Sleep(2 * time.Second); return nil }}
		assert.Regexp(t, `^part "a": it was not ready .* while part "late" was starting`, service.Run(testkit.Within(ctx, t, time.Second), late, l.part("a")))
	})
}

// A ledger records which parts have been ready, and the order in which they were stopped.
type ledger struct {
	mu             sync.Mutex
	ready, stopped []int
	running        [8]atomic.Int64 // by part
}

func (l *ledger) note(list *[]int, part int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	*list = append(*list, part)
}

// randomPart returns the ith part. Each of its runs may start slowly, ignore its context meanwhile,
// and fail, panic or return before or after it is ready.
func (l *ledger) randomPart(t *testing.T, r *rand.Rand, i int) service.Part {
	const (
		lasts = iota
		returns
		fails
		panics
		returnsUnready
		failsUnready
	)
	stubborn, restarts := r.IntN(2) == 0, r.IntN(3) > 0
	fates := []int{r.IntN(6), r.IntN(6), lasts}
	var stopped atomic.Bool
	noteReady := sync.OnceFunc(func() { l.note(&l.ready, i) })
	run := func(ctx context.Context, ready func()) error {
		l.running[i].Add(1)
		defer l.running[i].Add(-1)
		fate := fates[0]
		fates = fates[1:]
		if err := task.Sleep(map[bool]context.Context{false: ctx, true: context.WithoutCancel(ctx)}[stubborn], time.Second); err != nil {
			return err
		}
		if fate == failsUnready {
			return errBroken
		}
		noteReady()
		assert.False(t, stopped.Load(), "part %d has got ready after its Stop", i)
		if fate == returnsUnready {
			return nil
		}
		ready()
		if fate == lasts {
			return forever(ctx)
		}
		if err := task.Sleep(ctx, time.Second); err != nil || fate == returns {
			return err
		}
		if fate == panics {
			panic("broken")
		}
		return errBroken
	}
	stop := func(ctx context.Context) error {
		for later := i + 1; later < len(l.running); later++ {
			assert.Zero(t, l.running[later].Load(), "part %d is stopped while part %d runs", i, later)
		}
		stopped.Store(true)
		l.note(&l.stopped, i)
		return task.Sleep(ctx, time.Second)
	}
	p := service.Part{Name: fmt.Sprint(i), Run: run, Stop: stop}
	if restarts {
		p.Restart = task.RetryPolicy{MaxAttempts: 3, InitialDelay: time.Second, MaxDelay: time.Second}
	}
	return p
}

func TestEveryPartThatWasReadyIsStoppedOnceInReverse(t *testing.T) {
	testkit.Logs(t)
	seeds := uint64(24)
	if testing.Short() {
		seeds = 6
	}
	for seed := range seeds {
		scenario := func(t *testing.T, ctx context.Context) {
			l, r := new(ledger), rand.New(rand.NewPCG(seed, 0))
			parts := []service.Part{l.randomPart(t, r, 0), l.randomPart(t, r, 1), l.randomPart(t, r, 2)}
			ctx, stop := context.WithTimeout(ctx, time.Duration(1+r.IntN(8))*time.Second) // at the same instant as other events
			defer stop()
			err := service.Run(ctx, parts...)
			assert.NotErrorIs(t, err, context.Canceled)
			assert.NotContains(t, fmt.Sprint(err), "still running")
			slices.Reverse(l.stopped)
			assert.Equal(t, l.ready, l.stopped)
		}
		tasktest.Explore(t, scenario, tasktest.Runs(20))
		tasktest.CancelEverywhere(t, scenario, tasktest.Runs(2))
	}
}

func TestTheBuiltInPartsStopCleanlyAtAnyMoment(t *testing.T) {
	scenario := func(t *testing.T, ctx context.Context) {
		open := false
		pool := service.Part{Name: "pool",
			Run:  func(context.Context, func()) error { open = true; return nil },
			Stop: func(context.Context) error { open = false; return nil }}
		poll := service.Every("poll", 2*time.Second, func(ctx context.Context) error {
			defer func() { assert.True(t, open) }()
			return task.Sleep(ctx, time.Second)
		})
		ctx, stop := context.WithCancelCause(ctx)
		defer stop(nil)
		last := service.Part{Name: "last", Run: func(ctx context.Context, _ func()) error {
			defer stop(errors.New("enough"))
			return task.Sleep(ctx, 2500*time.Millisecond)
		}}
		assert.NoError(t, service.Run(ctx, pool, poll, service.HTTP("api", &http.Server{ReadHeaderTimeout: time.Hour}, newPipeListener()), last))
		assert.False(t, open)
	}
	tasktest.Explore(t, scenario, tasktest.Runs(100))
	tasktest.CancelEverywhere(t, scenario, tasktest.Runs(4))
}
