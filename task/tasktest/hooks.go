package tasktest

import (
	"context"
	"errors"
	"runtime"
	"time"

	"github.com/cotask/cotask/internal/callsite"
	"github.com/cotask/cotask/promise"
)

// ErrInjected is the cause with which CancelEverywhere cancels.
var ErrInjected = errors.New("tasktest: cancelled on purpose")

func (s *scheduler) hooks() promise.Hooks {
	return promise.Hooks{
		Await: s.safePoint, Schedule: s.gate,
		Start: s.started, Finish: s.finished, Suspend: s.suspended, Resume: s.resumed, Keep: s.kept,
		Branch: func(ctx context.Context, _ promise.Info) func() { s.enter(ctx); return s.leave },
		Timer:  func(_ context.Context, _ promise.Info, d time.Duration) func() { return s.Timer(d, false) },
	}
}

// safePoint is where a running thread may be preempted, and where a fault is injected.
func (s *scheduler) safePoint(ctx context.Context, t promise.Info, op promise.Op) (context.Context, error) {
	g, at := s.self(), &stop{point: point{task: t.Name, op: op, site: callsite.Here()}, kind: safePoint}
	if s.timesOut && ctx.Err() == nil {
		at.deadline, _ = ctx.Deadline()
	}
	switch v := s.pause(g, s.threadOf(g), at); {
	case v.over && s.straggles(): // a loop that ignores errors
		if g == s.main {
			s.t.FailNow() // package testing allows no other Goexit of the test's goroutine
		}
		runtime.Goexit()
	case v.fault && s.failIn != nil:
		return ctx, s.failIn.err
	}
	return ctx, nil
}

// gate stops a thread that begins, or wakes, while it is another's step.
func (s *scheduler) gate(_ context.Context, t promise.Info, op promise.Op) (proceed func()) {
	at := point{task: t.Name, op: op, site: callsite.Here()}
	var th *thread
	switch op {
	case promise.OpStart, promise.OpSpare, promise.OpCallback:
		th = s.newThread()
	case promise.OpBegin: // on a goroutine that has had another thread, and may be far from the user's call
		th, at.op, at.site = s.newThread(), promise.OpStart, callsite.Of(t.Body)
	default:
		th, at.op = s.threadOf(s.self()), "wakes from "+op
	}
	return func() {
		if !s.isCurrent(th) {
			s.pause(s.self(), th, &stop{point: at})
		}
	}
}
