package stream

import (
	"context"
	"runtime/pprof"

	"github.com/cotask/cotask/promise"
)

// The loop over an ordered Map can do nothing until the oldest call has ended. So if no
// worker has taken that call yet, the loop makes it, and saves two goroutine switches.
//
// A worker is still sent for, since that call or the loop's body may take any time. It
// stands by for as long as neither does.

// anyGoroutineWillDo reports whether calls under ctx need no turn, and no hook or profile
// would show where they run.
func anyGoroutineWillDo(ctx context.Context) bool {
	labelled := false
	pprof.ForLabels(ctx, func(_, _ string) bool { labelled = true; return false })
	return !labelled && promise.Unobserved(ctx)
}

// recruitLoop lets the loop make calls. Call stop when the team has been joined.
func (m *mapper[A, B]) recruitLoop() (stop func() bool) {
	loop := new(worker)
	m.out.mu.Lock()
	defer m.out.mu.Unlock()
	m.workers = append(m.workers, loop)
	m.out.assist = func() bool { return m.assist(loop) }

	// A loop that is in a call cannot notice that the next stage has stopped.
	return promise.AfterFunc(m.out.waiting, m.out.stop)
}

// loopCanAssist reports whether the call that the loop needs next is there for it to make.
// out.mu is held.
func (m *mapper[A, B]) loopCanAssist() bool {
	return m.out.assist != nil && !m.allRead && m.waiting.len > 0 && m.waiting.at(0).number == m.out.taken
}

// assist makes the call that the loop is waiting for, as w, unless a worker has taken it.
// It reports whether it did. out.mu is held, except during the call.
func (m *mapper[A, B]) assist(w *worker) (assisted bool) {
	if !m.loopCanAssist() {
		return false
	}
	m.team.enter() // beside the goroutine that is still reading
	m.pace.calls.Add(1)
	item := m.take(w)
	m.out.mu.Unlock()

	var result B
	var err error
	returned := false
	m.out.reader.setBusy(true)
	defer func() { // apart from catch, which runs users' code and so may panic
		m.out.reader.setBusy(false)
		if m.out.mu.Lock(); returned && err == nil {
			m.complete(w, result)
		}
		m.team.leave()
		assisted = true
	}()
	defer m.catch(w, &err, &returned)
	result, err = m.fn(w.call, item)
	returned = true
	return true
}
