package tasktest

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/cotask/cotask/internal/bubble"
)

// A request is a thread's for a lock of package sync.
type request struct {
	bubble.Lock
	wait   bool
	missed bool // it has found the real lock taken, by code that is not instrumented

	refusals int // the loop's
}

// A hold is a lock that has been taken.
type hold struct {
	bubble.Lock
	by *thread
	at point
}

func (h hold) excludes(l bubble.Lock) bool { return h.Key == l.Key && (!h.Shared || !l.Shared) }

// A listener is a call of Cond.Wait.
type listener struct {
	cond     any
	notified bool
}

// Acquire implements bubble.Run.
func (s *scheduler) Acquire(g *bubble.Goroutine, op string, l bubble.Lock, wait bool) bool {
	at, th := here(op), s.threadOf(g)
	for missed := false; ; missed = true {
		v := s.stopAt(g, &stop{point: at, kind: operation, lock: &request{Lock: l, wait: wait, missed: missed}})
		switch {
		case v.over && l.Try == nil:
			select {} // whoever is in the Once may never leave it
		case !v.refused && (take(l, v.probing && missed || v.over) || wait && !v.probing && !v.over && s.outwait(l)):
			s.mail.Post(func() { s.took(th, l, at) })
			if v.probing {
				s.wake(g, at)
			}
			return true
		case !wait:
			return false
		case v.over:
			select {} // blocking on the real lock would keep the bubble from ending
		}
	}
}

// take tries the real lock. If that is held out of sight, it may be by another test, and only for a moment.
func take(l bubble.Lock, patiently bool) bool {
	for range 1000 {
		if taken := l.Try == nil || l.Try(); taken || !patiently {
			return taken
		}
		runtime.Gosched()
	}
	return false
}

// outwait gives a parallel test that holds l some real time to unlock it. Once that has been in vain,
// the holder is taken to be in the bubble.
func (s *scheduler) outwait(l bubble.Lock) bool {
	for range patience / 10 / realTick {
		var inVain bool
		bubble.Hide(func() { inVain = s.waitedInVain.Load() })
		if inVain {
			return false
		}
		if take(l, true) {
			return true
		}
		bubble.Hide(func() { <-s.realTicks })
	}
	bubble.Hide(func() { s.waitedInVain.Store(true) })
	return false
}

const realTick = 2 * time.Millisecond

// Release implements bubble.Run.
func (s *scheduler) Release(g *bubble.Goroutine, l bubble.Lock) {
	th := s.threadOf(g)
	s.mail.Post(func() {
		// Any goroutine may unlock what another has locked.
		i := slices.IndexFunc(s.holds, func(h hold) bool { return h.Key == l.Key && h.by == th })
		if i < 0 {
			i = slices.IndexFunc(s.holds, func(h hold) bool { return h.Key == l.Key })
		}
		if i >= 0 {
			s.holds = slices.Delete(s.holds, i, i+1)
		}
		s.unblock(func(at *stop) bool { return at.lock != nil && at.lock.Key == l.Key && s.isFree(at.lock) })
	})
}

// Listen implements bubble.Run.
func (s *scheduler) Listen(g *bubble.Goroutine, cond any) (wait func()) {
	l, at := &listener{cond: cond}, here("Cond.Wait")
	s.mail.Post(func() { s.listeners = append(s.listeners, l) })
	return func() {
		if s.stopAt(g, &stop{point: at, signal: l}).over {
			select {}
		}
	}
}

// Notify implements bubble.Run.
func (s *scheduler) Notify(cond any, all bool) {
	s.mail.Post(func() {
		more := true
		s.listeners = slices.DeleteFunc(s.listeners, func(l *listener) bool {
			l.notified = more && l.cond == cond
			if l.notified {
				more = all
			}
			return l.notified
		})
		s.unblock(func(at *stop) bool { return at.signal != nil && at.signal.notified })
	})
}

// The rest is for the loop.

func (s *scheduler) took(th *thread, l bubble.Lock, at point) {
	// What conflicts with it has been unlocked out of sight.
	s.holds = slices.DeleteFunc(s.holds, func(h hold) bool { return h.excludes(l) })
	at.task, at.goroutine = th.at.task, th.at.goroutine
	s.holds = append(s.holds, hold{l, th, at})
	s.writers = slices.DeleteFunc(s.writers, func(w hold) bool { return w.by == th })
}

// block is for a thread whose lock is not free. From now on a writer holds up new readers, as in Go.
func (s *scheduler) block(th *thread) {
	th.parked, s.blocked = true, append(s.blocked, th)
	if r := th.stop.lock; r != nil && !r.Shared && !slices.ContainsFunc(s.writers, func(w hold) bool { return w.by == th }) {
		s.writers = append(s.writers, hold{r.Lock, th, th.at})
	}
}

func (s *scheduler) unblock(may func(*stop) bool) {
	s.blocked = slices.DeleteFunc(s.blocked, func(th *thread) bool {
		if !may(th.stop) {
			return false
		}
		th.since, th.parked, s.ready = len(s.result.steps), false, append(s.ready, th)
		return true
	})
}

func (s *scheduler) isFree(r *request) bool {
	return !slices.ContainsFunc(s.holds, func(h hold) bool { return h.excludes(r.Lock) }) && s.writerAhead(r) == nil
}

func (s *scheduler) writerAhead(r *request) *hold {
	if i := slices.IndexFunc(s.writers, func(w hold) bool { return w.Key == r.Key }); r.Shared && i >= 0 {
		return &s.writers[i]
	}
	return nil
}

// probe has a blocked thread try its real lock, in case code that is not instrumented has unlocked
// that. It reports false once each has tried since anything last happened.
func (s *scheduler) probe() bool {
	i := slices.IndexFunc(s.blocked, func(th *thread) bool {
		r := th.stop.lock
		return r != nil && r.Try != nil && s.writerAhead(r) == nil && !slices.Contains(s.probed, th)
	})
	if i < 0 {
		return false
	}
	th := s.blocked[i]
	s.blocked, s.probed = slices.Delete(s.blocked, i, i+1), append(s.probed, th)
	s.resume(th, verdict{probing: true})
	return true
}

// probeAgain reports whether the blocked threads are to try once more, now that time has passed.
func (s *scheduler) probeAgain() (again bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	again = len(s.probed) > 0 && !s.lastResort
	s.probed, s.lastResort = nil, true
	return again
}

// describeLock says who is in the way of r.
func (s *scheduler) describeLock(r *request) string {
	var holders []string
	for _, h := range s.holds {
		if h.excludes(r.Lock) {
			holders = append(holders, fmt.Sprintf("%s, which called %s%s", h.at.who(), h.at.op, h.at.where(" at ")))
		}
	}
	if len(holders) > 0 {
		return ", for " + strings.Join(holders, ", and ")
	}
	if w := s.writerAhead(r); w != nil {
		return fmt.Sprintf(", behind %s, which waits to write", w.at.who())
	}
	return ", for a lock that was copied while it was held, or is held by code that is not instrumented"
}

// unlockAll is for a run that has failed, so that a lock which outlives it does not fail the next.
func (s *scheduler) unlockAll() {
	for _, h := range s.holds {
		if h.TryUnlock != nil {
			h.TryUnlock()
		}
	}
}
