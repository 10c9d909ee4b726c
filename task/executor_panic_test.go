package task_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/safepoint"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/trycontainer"
)

func TestOnRefusesAQueueThatWasNeverMade(t *testing.T) {
	assert.PanicsWithValue(t, `task: On for "value" with a nil executor`, func() { value(1).On((*executor.Queue)(nil)) })
}

func TestAnExecutorThatPanicsFailsOnlyTheTaskThatAsked(t *testing.T) {
	for name, own := range map[string]func(context.Context, intTask){
		"Await":   func(ctx context.Context, t intTask) { t.AwaitTry(ctx) },
		"Timeout": func(ctx context.Context, t intTask) { t.Timeout(time.Hour).AwaitTry(ctx) },
		"Abandon": func(ctx context.Context, t intTask) { t.Abandon().AwaitTry(ctx) },
		"AllTry": func(ctx context.Context, t intTask) {
			if task.AllTry(ctx, after(time.Minute, 1, nil), t)[0].Err() != nil {
				panic("its sibling has failed")
			}
		},
		"NewScope": func(ctx context.Context, t intTask) {
			s := task.NewScope(ctx, func(string, error) {}, task.Limit(1))
			s.Go("first", nothing)
			t.Start(s)
			if task.NewVoid("last", nothing).Start(s).AwaitTry(ctx).Err() != nil || s.Wait(ctx) != nil {
				panic("its scope has failed")
			}
		},
	} {
		for _, when := range []string{"it begins", "it wakes", "it yields", "it hops back"} {
			t.Run(name+"/"+when, func(t *testing.T) {
				everywhere(t, func(t *testing.T, ctx context.Context) {
					e, cleanedUp := new(testkit.Brittle), false
					victim := task.New("victim", func(ctx context.Context) (int, error) {
						task.Defer(ctx, 0, func(context.Context) error { cleanedUp = true; return nil })
						switch e.Break(); when {
						case "it wakes":
							return 0, task.Sleep(ctx, time.Second)
						case "it yields":
							return 0, safepoint.Yield(ctx)
						}
						return value(1).On(executor.NewSerial("other")).Await(ctx)
					}).On(e)
					if when == "it begins" {
						e.Break()
					}
					own(ctx, victim)
					panicked, ok := errors.AsType[*trycontainer.PanicError](victim.Result().Err())
					require.True(t, ok, "got %v", victim.Result().Err())
					assert.Equal(t, "broken", panicked.Value)
					assert.Equal(t, when != "it begins", cleanedUp)
				})
			})
		}
	}
}
