package taskdebug

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cotask/cotask/internal/failure/report"
	"github.com/cotask/cotask/internal/sched"
)

// A sweeper looks at the live tasks from time to time, so that a finding is recorded even if it is
// over before anybody opens the page. It has no timer while no task is live, nor once the tasks have
// done nothing for so long that no new finding can come of it.
type sweeper struct {
	stirred atomic.Bool // something has happened since the latest sweep began

	mu         sync.Mutex // guards the rest
	isDue      bool       // there is a timer, or a sweep is under way
	quietSince time.Duration
}

const (
	sweepAfter = 500 * time.Millisecond
	// A limit that is longer than this is checked only while tasks stir, and by snapshots. Otherwise a
	// test that hangs in a synctest bubble would sweep for ever.
	longestQuiet = time.Minute
)

// pauseAfter returns how long to wait before repeating work that took so long, so that it uses about
// a twentieth of a core at most.
func pauseAfter(took time.Duration) time.Duration { return min(20*took, 10*time.Second) }

// stir is called after anything that may begin or end a finding.
func (m *Monitor) stir() {
	w := &m.sweeper
	if w.stirred.Load() {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stirred.Store(true)
	if !w.isDue {
		w.isDue = true
		time.AfterFunc(sweepAfter, m.sweep)
	}
}

func (m *Monitor) sweep() {
	w, began := &m.sweeper, m.now()
	wasStirred := w.stirred.Swap(false)
	anyLive, anySuspect := m.glance()
	if anySuspect || m.journal.hasOpen() {
		// An inquiry calls methods of the user's executors and awaiters, and no caller is here to recover.
		(*sched.Frame)(nil).Catch(func() error {
			in, _ := m.inquire()
			m.journal.update(in.ago(0), in.leads(), false)
			return nil
		}, func(panicked error) { report.ObserverPanic(context.Background(), panicked) })
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	if wasStirred {
		w.quietSince = began
	}
	w.isDue = w.stirred.Load() || anyLive && began-w.quietSince <= longestQuiet
	if w.isDue {
		time.AfterFunc(max(sweepAfter, pauseAfter(m.now()-began)), m.sweep)
	}
}

// glance starts to watch the cancellation of each task. It reports whether any task or Keep is live, and
// whether there may be a finding. It is much cheaper than an inquiry, and allocates little.
func (m *Monitor) glance() (anyLive, anySuspect bool) {
	now := m.now()
	note := func(isSuspect bool) { anyLive, anySuspect = true, anySuspect || isSuspect }
	m.eachStrand(func(s *strand) {
		note(s.holdsTurn() && now-s.turnSince >= m.limits.Turn)
		note(s.top.waitsOutsideItsGroup() && now-s.top.since >= cycleAfter)
		for r := s.top; r != nil; r = r.below {
			m.watch(r)
			note(r.cancellation.lasted(now) >= m.limits.Cancelled)
		}
	})
	for i := range m.shards {
		sh := &m.shards[i]
		sh.mu.Lock()
		for _, r := range sh.queued {
			note(now-r.born >= m.limits.Stalled)
		}
		for k := range sh.keeps.All {
			note(k.isOverdue(now, m.limits.Keep))
		}
		sh.mu.Unlock()
	}
	return anyLive, anySuspect
}
