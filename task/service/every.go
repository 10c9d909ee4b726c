package service

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/callsite"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/tasksync"
)

// Every returns a part that calls job at once, and again period after each call began. Rounds
// never overlap, and those that a slow one or a stall has missed are not made up. [FirstDelay] and
// [Jitter] put rounds off.
//
// Each round is a task with a trace of its own. Its error is logged, and its panic fails the part.
// If the part has a Restart, the next round then comes at its usual time, whatever the delays of
// that policy. When the service stops, a round that is under way has the part's Grace to finish.
func Every(name string, period time.Duration, job func(context.Context) error, opts ...EveryOption) Part {
	if job == nil {
		panic(fmt.Sprintf("service: Every for %q with a nil job", name))
	}
	if period <= 0 {
		panic(fmt.Sprintf("service: Every for %q with a period of %v", name, period))
	}
	e := &every{name: name, period: period, job: job}
	for _, opt := range opts {
		if opt == nil {
			panic(fmt.Sprintf("service: Every for %q with a nil option", name))
		}
		opt(e)
	}
	return Part{Name: name, Run: e.run, Stop: e.stop, isPeriodic: true}.withSource(callsite.Func(job))
}

// An EveryOption changes when the rounds of [Every] begin.
type EveryOption func(*every)

// FirstDelay puts off the first round by d. The part is ready meanwhile. It panics if d is negative.
func FirstDelay(d time.Duration) EveryOption {
	if d < 0 {
		panic(fmt.Sprintf("service: FirstDelay of %v", d))
	}
	return func(e *every) { e.firstDelay = d }
}

// Jitter puts off each round, the first too, by a random time of up to d. Processes that were started
// together then do not all run the job at once. The delays do not add up, so if d is at most the
// period, each period still has one round. Jitter panics if d is negative.
func Jitter(d time.Duration) EveryOption {
	if d < 0 {
		panic(fmt.Sprintf("service: Jitter of %v", d))
	}
	return func(e *every) { e.jitter = d }
}

type every struct {
	name       string
	period     time.Duration
	firstDelay time.Duration
	jitter     time.Duration
	job        func(context.Context) error
	schedules  sync.Map // from *instance to *schedule, until that instance is stopped
}

// A schedule is the rounds of one part in one service. It outlives a run, so that a restart keeps to it.
type schedule struct {
	busy   tasksync.Mutex // each round holds it, and Stop takes it for good
	due    time.Time      // of the next round; zero if the first is due at once
	putOff time.Duration  // how much later than that Jitter has it begin
}

func (e *every) run(ctx context.Context, ready func()) error {
	in := instanceOf(ctx) // nil if the part was called directly, which is never a restart
	s, isRestart := e.scheduleOf(in)
	if in == nil || !isRestart {
		s = new(schedule)
		e.schedules.Store(in, s)
		if e.firstDelay > 0 || e.jitter > 0 {
			e.plan(ctx, s, e.firstDelay)
			ready()
		}
	}
	for {
		if !s.due.IsZero() {
			if err := task.Sleep(ctx, max(time.Until(s.due.Add(s.putOff)), 1)); err != nil { // so that it always gives up the turn
				return err
			}
		}
		if err := s.busy.Lock(ctx); err != nil {
			return err
		}
		ready()
		err := in.withoutStop(serviceOf(ctx).withoutTerminations(ctx, e.round(ctx, s)), context.Canceled)
		if err != nil && !cancel.Is(ctx, err) {
			slog.ErrorContext(ctx, "cotask: round failed", "part", e.name, "error", err)
		}
	}
}

func (e *every) scheduleOf(in *instance) (s *schedule, found bool) {
	stored, _ := e.schedules.Load(in)
	s, found = stored.(*schedule)
	return s, found
}

// plan makes the next round due d from now, and draws its jitter.
func (e *every) plan(ctx context.Context, s *schedule, d time.Duration) {
	s.due = time.Now().Add(d)
	if e.jitter > 0 && !sched.Locate(ctx).Scheduled() { // a test's schedule has to be repeatable
		s.putOff = rand.N(e.jitter)
	}
}

// round is called with s.busy locked, and unlocks it.
func (e *every) round(ctx context.Context, s *schedule) error {
	defer s.busy.Unlock()
	e.plan(ctx, s, e.period-s.putOff) // so that the jitter of many rounds does not add up
	_, err := task.NewVoid(e.name+" round", e.job).NewTrace().Await(ctx)
	return err
}

func (e *every) stop(ctx context.Context) error {
	in := instanceOf(ctx)
	defer e.schedules.Delete(in)
	s, found := e.scheduleOf(in)
	if !found {
		return fmt.Errorf("service: the Stop of Every for %q was called with no Run under the same context", e.name)
	}
	return s.busy.Lock(ctx)
}
