package tasktest

import (
	"context"
	"errors"
	"runtime"

	"github.com/cotask/cotask/internal/callsite"
	"github.com/cotask/cotask/promise"
)

// ErrInjected is the cause with which CancelEverywhere cancels.
var ErrInjected = errors.New("tasktest: cancelled on purpose")

func (s *scheduler) hooks() promise.Hooks {
	return promise.Hooks{
		Await: s.safePoint, Schedule: s.gate,
		Start: s.started, Finish: s.finished, Suspend: s.suspended, Resume: s.resumed, Keep: s.kept,
		Branch: func(ctx context.Context, _ promise.Info) func() { return enter(ctx) },
	}
}

// safePoint is where a running thread may be preempted, and where a fault is injected.
func (s *scheduler) safePoint(ctx context.Context, t promise.Info, op promise.Op) (context.Context, error) {
	at := point{t.Name, op, callsite.Here()}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pause(s.self(), at); s.released {
		if s.stragglers++; s.stragglers > s.maxSteps+1000 {
			s.exit() // a loop that ignores errors
		}
		return ctx, nil
	}
	if len(s.result.steps) == 1 || s.failIn != nil && s.failIn.name != t.Name {
		return ctx, nil // the first step awaits the test itself
	}
	if s.result.points++; s.result.points-1 != s.fault {
		return ctx, nil
	}
	s.result.steps[len(s.result.steps)-1].faulted = true
	if s.failIn != nil {
		return ctx, s.failIn.err
	}
	s.cancel(ErrInjected)
	return ctx, nil
}

func (s *scheduler) exit() {
	if !s.ended {
		s.t.FailNow() // package testing allows no other Goexit of the test's goroutine
	}
	runtime.Goexit()
}

// gate stops a thread that begins, or wakes, while it is another's step.
func (s *scheduler) gate(_ context.Context, t promise.Info, op promise.Op) (proceed func()) {
	at := point{t.Name, op, callsite.Here()}
	s.mu.Lock()
	defer s.mu.Unlock()
	var th *thread
	switch op {
	case promise.OpStart, promise.OpSpare, promise.OpCallback:
		th = s.newThread()
	case promise.OpBegin: // on a goroutine that has had another thread, and may be far from the user's call
		th, at.op, at.site = s.newThread(), promise.OpStart, callsite.Of(t.Body)
	default:
		th, at.op = s.self(), "wakes from "+op
	}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.current != th {
			s.pause(th, at)
		}
	}
}
