package sched

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cotask/cotask/internal/gls"
)

// What is here is for package taskdebug, which needs more than the hooks tell.

// A Watched is what a watcher says of one goroutine. Only that goroutine touches it.
type Watched struct {
	Task *Frame // the innermost that runs there
	Slot int    // for its pprof label
}

// WatchedGoroutines has an entry for each goroutine that runs a watched task.
var WatchedGoroutines gls.Table[Watched]

// RunningTask returns the task on this goroutine if that is watched, or else nil.
func RunningTask() *Frame {
	if w := WatchedGoroutines.Get(); w != nil {
		return w.Task
	}
	return nil
}

// WatchedTask returns the innermost task at s if hooks watch it, or else nil.
func (s Site) WatchedTask() *Frame {
	if s.hooks() == nil {
		return nil
	}
	return s.frame.Task()
}

// Heir returns the nearest task at or above f that has not ended, or nil. f may be nil.
func (f *Frame) Heir() *Frame {
	for f = f.Task(); f != nil && f.Settled(); {
		f = f.Parent().Task()
	}
	return f
}

// Place returns that of the scope's member which s is part of, or nil unless it is under a limit.
func (s Site) Place() Place {
	if s.env == nil || s.env.holder == nil {
		return nil
	}
	return s.env.holder.Place
}

// shields are those that were raised in one task. Some may have ended.
type shields struct {
	mu  sync.Mutex
	all []*Shield
}

func (s *Shield) announce(site Site) {
	f := site.WatchedTask().Heir() // an Undo may run after its own task
	if f == nil || f.Observation() == nil {
		return
	}
	list := &f.Observation().shields
	list.CompareAndSwap(nil, new(shields))
	raised := list.Load()
	raised.mu.Lock()
	defer raised.mu.Unlock()
	if len(raised.all) == cap(raised.all) {
		raised.all = slices.DeleteFunc(raised.all, (*Shield).ended)
		raised.all = slices.Grow(raised.all, len(raised.all))
	}
	raised.all = append(raised.all, s)
}

func (s *Shield) ended() bool { return s.region.Cancelled() }

// Shielded reports whether a watched task has a clean-up or a shield that is within its grace. f may be nil.
func (f *Frame) Shielded() bool {
	if f == nil || f.Observation() == nil || f.Observation().shields.Load() == nil {
		return false
	}
	raised := f.Observation().shields.Load()
	raised.mu.Lock()
	defer raised.mu.Unlock()
	return slices.ContainsFunc(raised.all, func(s *Shield) bool { return !s.ended() })
}

// A Use says when a kept result was last read. Its methods do nothing if it is nil.
type Use struct {
	reading atomic.Int32
	last    atomic.Int64
}

type useKey struct{}

// KeepInUse is Keep for a result whose reads are known. The Use is nil unless hooks watch.
func KeepInUse(ctx context.Context) (use *Use, release func()) {
	if Locate(ctx).hooks() != nil {
		use = new(Use)
	}
	return use, keepWith(ctx, use)
}

// UseIn returns the Use in the context that a Keep hook was given, or nil.
func UseIn(ctx context.Context) *Use {
	use, _ := ctx.Value(useKey{}).(*Use)
	return use
}

// Begin is called before a read.
func (u *Use) Begin() {
	if u != nil {
		u.reading.Add(1)
	}
}

// End is called after it.
func (u *Use) End() {
	if u != nil {
		u.last.Store(time.Now().UnixNano())
		u.reading.Add(-1)
	}
}

// Within reports whether a read is under way, or has ended in the last d.
func (u *Use) Within(d time.Duration) bool {
	return u != nil && (u.reading.Load() > 0 || time.Since(time.Unix(0, u.last.Load())) < d)
}
