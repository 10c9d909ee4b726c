package service

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/tasksync"
)

// Every returns a part that calls job at once, and again period after each call began. Rounds
// never overlap, and those that a slow one or a stall has missed are not made up.
//
// Each round is a task with a trace of its own. Its error is logged, and its panic fails the part.
// When the service stops, a round that is under way has the part's Grace to finish.
func Every(name string, period time.Duration, job func(context.Context) error) Part {
	if job == nil {
		panic(fmt.Sprintf("service: Every for %q with a nil job", name))
	}
	if period <= 0 {
		panic(fmt.Sprintf("service: Every for %q with a period of %v", name, period))
	}
	var current atomic.Pointer[tasksync.Mutex] // each round holds it, and Stop takes it for good
	run := func(ctx context.Context, ready func()) error {
		busy := new(tasksync.Mutex)
		current.Store(busy)
		round := func() error {
			defer busy.Unlock()
			_, err := task.NewVoid(name+" round", job).NewTrace().Await(ctx)
			return err
		}
		for {
			if err := busy.Lock(ctx); err != nil {
				return err
			}
			ready()
			next := time.Now().Add(period)
			if err := round(); err != nil && !cancel.Is(ctx, err) {
				slog.ErrorContext(ctx, "cotask: round failed", "part", name, "error", err)
			}
			if err := task.Sleep(ctx, max(time.Until(next), 1)); err != nil { // so that it always gives up the turn
				return err
			}
		}
	}
	return Part{Name: name, Run: run, Stop: func(ctx context.Context) error { return current.Load().Lock(ctx) }}
}
