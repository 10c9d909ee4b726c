package promise

import "context"

// A Gate is what the Schedule hook returned. The nil Gate, which is the usual one, is
// always open. It is low-level.
type Gate func()

// Pass blocks until the test scheduler, if there is one, lets the caller go on.
func (g Gate) Pass() {
	if g != nil {
		g()
	}
}

// Scheduled reports whether there is a Schedule hook at s.
func (s Site) Scheduled() bool { return s.hooks != nil && s.hooks.schedule != nil }

// Gate returns the gate for code of the task at s that is about to run concurrently.
func (s Site) Gate(op Op) Gate {
	if !s.Scheduled() {
		return nil
	}
	return s.gate(op, nil)
}

// startGate returns the gate for f, which is about to be started from s.
// For an item, f is nil.
func (s Site) startGate(f *Frame) Gate {
	if !s.Scheduled() {
		return nil
	}
	return s.gate(OpStart, f)
}

func (s Site) gate(op Op, starting *Frame) Gate {
	info := s.frame.Task().Info()
	if starting != nil {
		info = starting.preview(s, info.Executor)
	}
	return s.hooks.schedule(s.ctx, info, op)
}

// AfterFunc is context.AfterFunc, but under a test scheduler fn waits its turn.
// It is low-level.
func AfterFunc(ctx context.Context, fn func()) (stop func() bool) {
	if gate := Locate(ctx).Gate(OpCallback); gate != nil {
		return context.AfterFunc(ctx, func() { gate(); fn() })
	}
	return context.AfterFunc(ctx, fn)
}
