package service_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/service"
)

func TestGroupsStartAndStopTheirPartsTogetherOrInOrder(t *testing.T) {
	testkit.OnEachExecutor(t, func(t *testing.T, ctx context.Context, e executor.Executor) {
		l := newTimeline()
		both := service.Together("both", l.part("b"), service.InOrder("pair", l.part("c"), l.part("d")), service.Together("none"))
		_, err := task.NewVoid("main", func(ctx context.Context) error { return service.Run(ctx, l.part("a"), both, l.part("e")) }).
			On(e).Await(testkit.Within(ctx, t, 10*time.Second))
		require.NoError(t, err)
		assert.ElementsMatch(t, []string{"+a@0s", "+b@1s", "+c@1s", "+d@2s", "+e@3s", "-e@11s", "-b@12s", "-d@12s", "-c@13s", "-a@14s"}, l.Entries())
	})
}

func TestAFailureInAGroupStopsTheWholeServiceInOrder(t *testing.T) {
	testkit.WatchedOrNot(t, func(t *testing.T, ctx context.Context) {
		l := newTimeline()
		broken := service.Part{Name: "broken", Run: func(ctx context.Context, ready func()) error {
			ready()
			_ = task.Sleep(ctx, 5*time.Second)
			return errBroken
		}}
		err := service.Run(ctx, service.Together("group", l.part("a"), broken), l.part("b"))
		require.EqualError(t, err, `part "group": part "broken": broken`)
		assert.Equal(t, "+a@0s +b@1s -b@6s -a@7s", l.String())
	})
}

func TestAGroupThatFailsToStartStopsOnlyWhatWasReady(t *testing.T) {
	testkit.WatchedOrNot(t, func(t *testing.T, ctx context.Context) {
		l, listener := newTimeline(), newPipeListener()
		stoppable := func(name string, run func(context.Context) error) service.Part {
			return service.Part{
				Name: name,
				Run:  func(ctx context.Context, _ func()) error { return run(ctx) },
				Stop: func(context.Context) error { l.mark("stop " + name); return nil },
			}
		}
		err := service.Run(ctx, service.Together("group",
			stoppable("quick", func(context.Context) error { return nil }),
			stoppable("broken", func(ctx context.Context) error { _ = task.Sleep(ctx, time.Second); return errBroken }),
			service.InOrder("rest", stoppable("slow", forever), service.HTTP("never", newServer(nil), listener))))
		require.EqualError(t, err, `part "group": part "broken": broken`)
		assert.Equal(t, "stop quick@1s", l.String())
		_, err = listener.Accept()
		require.Error(t, err, "the listener is still open")
	})
}

func TestAGroupsGraceBoundsItsWholeStop(t *testing.T) {
	patient := func(l *timeline, name string) service.Part {
		return service.Part{Name: name, Stop: func(ctx context.Context) error {
			l.mark("stop " + name)
			return task.Sleep(ctx, 8*time.Second)
		}}
	}
	testkit.WatchedOrNot(t, func(t *testing.T, ctx context.Context) {
		l := newTimeline()
		inner := service.InOrder("inner", patient(l, "a"), patient(l, "b"))
		inner.Grace = time.Hour
		prompt := service.Part{Name: "prompt", Stop: func(context.Context) error { return nil }}
		group := service.InOrder("all", prompt, inner, patient(l, "c"), patient(l, "d"))
		group.Grace = 12 * time.Second
		err := service.Run(testkit.CancelledAfter(ctx, t, time.Second, nil), patient(l, "outside"), group)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.ErrorContains(t, err, `part "all": its parts had not all stopped after its Grace of 12s`)
		require.ErrorContains(t, err, `part "c": context deadline exceeded: the grace of its group has run out`)
		assert.NotContains(t, err.Error(), "outside")
		assert.NotContains(t, err.Error(), "prompt")
		assert.Equal(t, "stop d@1s stop c@9s stop b@13s stop a@13s stop outside@13s", l.String())
		assert.Equal(t, 21*time.Second, time.Since(l.start))
	})
}

func TestAPartThatIgnoresItsContextHoldsUpNoOtherPastAGroupsGrace(t *testing.T) {
	testkit.WatchedOrNot(t, func(t *testing.T, ctx context.Context) {
		l := newTimeline()
		deaf := func(name string) service.Part {
			return service.Part{Name: name, Stop: func(context.Context) error { l.mark(name); time.Sleep(time.Minute); return nil }}
		}
		group := service.InOrder("all", l.part("a"), deaf("b"), deaf("c"))
		group.Grace = 3 * time.Second
		err := service.Run(testkit.CancelledAfter(ctx, t, 2*time.Second, nil), group)
		require.ErrorContains(t, err, `part "c": it was still running after the grace of its group`)
		assert.Equal(t, "+a@0s c@2s b@5.1s -a@6.1s", l.String())
	})
}

func TestAGroupThatStopsWithinItsGraceIsNoError(t *testing.T) {
	testkit.WatchedOrNot(t, func(t *testing.T, ctx context.Context) {
		l := newTimeline()
		group := service.Together("all", l.part("a"), l.part("b"))
		group.Grace = 1500 * time.Millisecond
		require.NoError(t, service.Run(testkit.CancelledAfter(ctx, t, time.Minute, nil), group))
	})
}

func TestAPartThatIsNotReadyInTimeFailsOrIsLoggedOnce(t *testing.T) {
	slow := func(d time.Duration) service.Part {
		return service.Part{Name: "slow", Run: func(ctx context.Context, _ func()) error { return task.Sleep(ctx, d) }}
	}
	within := func(d time.Duration, p service.Part) service.Part { p.ReadyWithin = d; return p }
	testkit.WatchedOrNot(t, func(t *testing.T, ctx context.Context) {
		logs, l := testkit.Logs(t), newTimeline()
		err := service.Run(ctx, l.part("a"), within(time.Minute, slow(time.Hour)), l.part("b"))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.ErrorContains(t, err, `part "slow": it was not ready within the 1m0s of ReadyWithin`)
		assert.Equal(t, "+a@0s -a@1m2s", l.String())

		err = service.Run(ctx, within(5*time.Second, service.Together("group", l.part("a"), slow(time.Hour))))
		require.ErrorContains(t, err, `part "group": part "slow": it was not ready within the 5s`)

		require.NoError(t, service.Run(ctx, within(time.Minute, slow(59*time.Second)), slow(29*time.Second)))
		assert.Empty(t, logs.Entries())

		require.NoError(t, service.Run(ctx, service.InOrder("group", slow(time.Hour))))
		require.Len(t, logs.Entries(), 1)
		assert.Contains(t, logs.String(), "part=slow")
	})
}

func TestMisuseOfAGroupIsRefusedBeforeAnythingStarts(t *testing.T) {
	restarted := service.Together("group")
	restarted.Restart.MaxAttempts = 2
	assert.PanicsWithValue(t, `service: Run of part "group", which is made of others; give Run, Stop and Restart to those`,
		func() { _ = service.Run(t.Context(), restarted) })
	assert.PanicsWithValue(t, `service: Run of part "empty", which has neither Run nor Stop`,
		func() { _ = service.Run(t.Context(), service.InOrder("group", service.Part{Name: "empty"})) })
}
