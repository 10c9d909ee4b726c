package task

import (
	"sync"

	"github.com/cotask/cotask/internal/always"
	"github.com/cotask/cotask/internal/errlist"
	"github.com/cotask/cotask/internal/list"
	"github.com/cotask/cotask/internal/report"
	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/trycontainer"
)

// A reporter calls onError one failure at a time. Whoever finds it idle makes the
// calls, for the others too. A mutex would stop synctest's clock if onError slept.
type reporter struct {
	scope   *Scope
	onError func(name string, err error)

	mu       sync.Mutex
	pending  list.List[failure]
	draining bool
	panics   int // added since nothing was pending
}

type failure struct {
	node    list.Node[failure]
	name    string
	err     error
	overdue report.Overdue
}

func (r *reporter) add(name string, o promise.Outcome) {
	f := &failure{name: name, err: o.Err()}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pending.Push(&f.node, f)
	if o.Unwound() && f.err != trycontainer.ErrGoexit { // an earlier call may be stuck
		if r.panics++; r.panics <= errlist.Shown {
			f.overdue.Add(r.scope.region.Context(), f.err)
		}
	}
}

func (r *reporter) drain() {
	r.mu.Lock()
	busy := r.draining
	r.draining = true
	r.mu.Unlock()
	if busy {
		return
	}
	always.While(func() bool {
		r.mu.Lock()
		f := r.pending.Pop()
		if r.draining = f != nil; !r.draining {
			r.panics = 0
		}
		r.mu.Unlock()
		if f != nil {
			r.call(f)
		}
		return f != nil
	})
}

// call makes a panic in onError the scope's own, for Wait to raise.
func (r *reporter) call(f *failure) {
	f.overdue.Stop()
	ctx := r.scope.region.Context()
	if r.onError == nil {
		report.Failure(ctx, f.name, f.err)
		return
	}
	returned := false
	defer func() {
		if !returned {
			r.scope.failures.Add(ctx, r.scope.site.Recovered(recover()))
			report.Failure(ctx, f.name, f.err)
		}
	}()
	r.onError(f.name, f.err)
	returned = true
}
