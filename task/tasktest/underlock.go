package tasktest

import (
	"runtime"
	"slices"
	"strings"
)

// Some code that is not instrumented calls the user's with a lock of its own held: cotask calls
// an executor or a context, and package log a writer. A thread that stayed paused there would make the next
// block where synctest cannot see it.

// A frameKind is what a frame says of those that it has called.
type frameKind uint8

const (
	neutral frameKind = iota + 1
	locked
	unlocked // it runs a task's body
)

var lockingCallers = []string{"/internal/sched.(*turn).", "/internal/sched.(*Limit).", "/internal/merge.", "/promise.hookList.Queue", "log.(*Logger).", "log/slog.", "context."}

// mustGoOn reports whether th has stopped in instrumented code under such a lock.
func (s *scheduler) mustGoOn(th *thread) bool {
	if th.stop.kind != operation {
		return false
	}
	for _, pc := range th.at.site {
		if pc == 0 {
			break
		}
		if s.frames[pc] == 0 {
			s.frames[pc] = kindAt(pc)
		}
		if s.frames[pc] != neutral {
			return s.frames[pc] == locked
		}
	}
	return false
}

// holdingUpLockedCallers returns the threads that have a lock which another waits for under such a lock.
func (s *scheduler) holdingUpLockedCallers() (holders []*thread) {
	for _, waiter := range s.blocked {
		if r := waiter.stop.lock; r != nil && s.mustGoOn(waiter) {
			for _, h := range s.holds {
				if h.Key == r.Key {
					holders = append(holders, h.by)
				}
			}
		}
	}
	return holders
}

func kindAt(pc uintptr) frameKind {
	frame, _ := runtime.CallersFrames([]uintptr{pc}).Next()
	name := strings.TrimPrefix(frame.Function, "github.com/cotask/cotask")
	switch {
	case strings.HasPrefix(name, "/promise.(*running["):
		return unlocked
	case slices.ContainsFunc(lockingCallers, func(caller string) bool { return strings.HasPrefix(name, caller) }):
		return locked
	}
	return neutral
}
