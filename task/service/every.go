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
// If the part has a Restart, the next round then comes at its usual time, whatever the delays of
// that policy. When the service stops, a round that is under way has the part's Grace to finish.
func Every(name string, period time.Duration, job func(context.Context) error) Part {
	if job == nil {
		panic(fmt.Sprintf("service: Every for %q with a nil job", name))
	}
	if period <= 0 {
		panic(fmt.Sprintf("service: Every for %q with a period of %v", name, period))
	}
	e := &every{name: name, period: period, job: job}
	return Part{Name: name, Run: e.run, Stop: e.stop, isPeriodic: true}
}

type every struct {
	name    string
	period  time.Duration
	job     func(context.Context) error
	current atomic.Pointer[schedule]
}

// A schedule is the rounds of one part in one service. It outlives a run, so that a restart keeps to it.
type schedule struct {
	service *service
	busy    tasksync.Mutex // each round holds it, and Stop takes it for good
	next    time.Time      // zero until the first round
}

func (e *every) run(ctx context.Context, ready func()) error {
	s, owner := e.current.Load(), serviceOf(ctx)
	if s == nil || owner == nil || s.service != owner {
		s = &schedule{service: owner}
		e.current.Store(s)
	}
	for {
		if !s.next.IsZero() {
			if err := task.Sleep(ctx, max(time.Until(s.next), 1)); err != nil { // so that it always gives up the turn
				return err
			}
		}
		if err := s.busy.Lock(ctx); err != nil {
			return err
		}
		ready()
		err := owner.withoutTerminations(ctx, e.round(ctx, s))
		if err != nil && !cancel.Is(ctx, err) {
			slog.ErrorContext(ctx, "cotask: round failed", "part", e.name, "error", err)
		}
	}
}

// round is called with s.busy locked, and unlocks it.
func (e *every) round(ctx context.Context, s *schedule) error {
	defer s.busy.Unlock()
	s.next = time.Now().Add(e.period)
	_, err := task.NewVoid(e.name+" round", e.job).NewTrace().Await(ctx)
	return err
}

func (e *every) stop(ctx context.Context) error { return e.current.Load().busy.Lock(ctx) }
