package service

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/observe/callsite"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/tasksync"
)

// Every returns a part that calls job periodically. Each call is a round. The first round begins
// immediately, and each later round begins one period after the previous round began. The options
// [FirstDelay] and [Jitter] delay the rounds.
//
// Rounds never overlap. Rounds that are missed, because one was slow or the process was suspended,
// are skipped.
//
// Each round is a task with a trace of its own. If job returns an error, the part logs the error
// and continues. If job panics, the part fails. If you have set the part's Restart field, the next
// round then begins at its usual time, and the delays of the restart policy are not used.
//
// When the service stops, a round in progress has the part's Grace to finish before its context is
// cancelled.
//
// Every panics if job or an option is nil, or if period is not positive. The part keeps a single
// schedule, so [Run] panics if you give it the same part twice.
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
	return Part{Name: name, Run: e.run, Stop: e.stop, every: e}.withSource(callsite.Func(job))
}

// An EveryOption changes when the rounds of [Every] begin.
type EveryOption func(*every)

// FirstDelay delays the first round of [Every] by d. The part is ready during that delay, so later
// parts do not wait for it. FirstDelay panics if d is negative.
func FirstDelay(d time.Duration) EveryOption {
	if d < 0 {
		panic(fmt.Sprintf("service: FirstDelay of %v", d))
	}
	return func(e *every) { e.firstDelay = d }
}

// Jitter delays each round of [Every], including the first, by a random time of up to d. Use it so
// that processes which started together do not all call the function at the same moment.
//
// The delay is never longer than the period. Each delay is counted from the time at which the round
// was due, so the delays do not add up, and two rounds may be less than a period apart. Jitter
// panics if d is negative.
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
	current    atomic.Pointer[schedule]
}

// A schedule is the rounds of one part in one service. It outlives a run, so that a restart keeps to it.
type schedule struct {
	service *service
	busy    tasksync.Mutex // each round holds it, and Stop takes it for good
	next    time.Time      // when the next round is to begin; zero if the first is due at once
	putOff  time.Duration  // how much Jitter has added to next
}

func (e *every) run(ctx context.Context, ready func()) error {
	s, owner := e.current.Load(), serviceOf(ctx)
	if s == nil || owner == nil || s.service != owner {
		s = &schedule{service: owner}
		e.current.Store(s)
		if e.firstDelay > 0 || e.jitter > 0 {
			e.plan(ctx, s, e.firstDelay)
			ready()
		}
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
		err := instanceOf(ctx).withoutStop(owner.withoutTerminations(ctx, e.round(ctx, s)), context.Canceled)
		if err != nil && !cancel.Is(ctx, err) {
			slog.ErrorContext(ctx, "cotask: round failed", "part", e.name, "error", err)
		}
	}
}

// plan has the next round begin d from now, plus its jitter.
func (e *every) plan(ctx context.Context, s *schedule, d time.Duration) {
	if e.jitter > 0 && !sched.Locate(ctx).Scheduled() { // a test's schedule has to be repeatable
		s.putOff = rand.N(min(e.jitter, e.period))
	}
	s.next = time.Now().Add(d).Add(s.putOff)
}

// round is called with s.busy locked, and unlocks it.
func (e *every) round(ctx context.Context, s *schedule) error {
	defer s.busy.Unlock()
	e.plan(ctx, s, e.period-s.putOff) // so that the jitter of many rounds does not add up
	_, err := task.NewVoid(e.name+" round", e.job).NewTrace().Await(ctx)
	return err
}

func (e *every) stop(ctx context.Context) error { return e.current.Load().busy.Lock(ctx) }
