package sched

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/gls"
	"github.com/cotask/cotask/internal/lazyctx"
	"github.com/cotask/cotask/trycontainer"
)

// A Frame is one run of a task, and the context that its body receives.
// Users may keep that, which is why frames are never reused.
type Frame struct {
	// base is the nearest context above that is not a Frame. Pointing at the parent
	// instead would make Err, Done and Value linear in the depth.
	base    context.Context
	name    string
	parent  link[Frame]   // nil where ancestry stops
	setting link[setting] // nil if it is unobserved, and runs where its parent does
	rare    atomic.Pointer[rare]
	state   atomic.Uint32
	depth   uint24 // the number of tasks from the root to here

	Kind Kind // set before the task begins
}

// A Kind is a set of the ways in which a frame can differ from that of an awaited task.
type Kind uint8

// The kinds.
const (
	Anonymous Kind = 1 << iota // it holds clean-ups, but is no task: it has no span, hooks or place in a stack
	Fatal                      // a panic ends the process, before any waiter sees it
	Shared                     // whoever reads its value has taken it
	Piecemeal                  // it is a stream's, whose values may be delivered before it fails, so that releases no Keep
	Racing                     // it is in one of the racing forms
	Hedging                    // that is a Hedge with a delay
	Hedged                     // and it is not the first
)

// Is reports whether f is of that kind.
func (f *Frame) Is(kind Kind) bool { return f.Kind&kind != 0 }

// A setting is part of a turn or of an Observation, so that a frame needs one word for both.
type setting struct {
	executor    executor.Executor
	observation *Observation
}

// A uint24 lets a Frame fit in 64 bytes.
type uint24 [3]byte

func toUint24(n int) uint24 { return uint24{byte(n), byte(n >> 8), byte(n >> 16)} } //nolint:gosec // takes it apart
func (n uint24) int() int   { return int(n[0]) | int(n[1])<<8 | int(n[2])<<16 }

// The bits of Frame.state.
const (
	eventful  uint32 = 1 << iota // rare has something to do at the end
	closed                       // too late for clean-ups
	settled                      // the result is published
	delivered                    // the value has reached somebody
	discarded                    // a value has not, and never will
	withdrawn                    // the body never began
	retried                      // it has a Retry
	stranded                     // the body has succeeded, and its executor has panicked since
	undone                       // an Undo has run for a body that succeeded
	dropped                      // it was a modifier that discarded the value, and not a failed clean-up
	buffered                     // the value is waiting inside a stream
)

// rare holds what most frames never need.
type rare struct {
	id    atomic.Uint64 // see Frame.ID
	kept  atomic.Pointer[keep]
	proxy atomic.Pointer[Frame] // see TakeCleanups
	ended Event

	cancelledOn atomic.Pointer[Region] // of a CancelOn whose token has fired; see OwnContext

	mu       sync.Mutex // guards the rest
	cleanups []cleanup  // oldest first
	undos    []cleanup  // of a body that has succeeded, newest first
	disposed func()     // see OnDispose
}

func (f *Frame) needRare() *rare {
	if f.rare.Load() == nil {
		f.rare.CompareAndSwap(nil, new(rare))
	}
	return f.rare.Load()
}

const (
	maxDepth = 100_000

	// maxStack leaves room below the runtime's limit, which ends the process.
	maxStack = 240 << 20
)

// Link puts f under s, and reports whether that is not too deep for its body to run.
func (f *Frame) Link(s *Site) bool {
	f.base = s.base()
	depth := 1
	if f.Is(Anonymous) {
		depth = 0
	}
	if s.frame != nil {
		f.parent.init(s.frame)
		depth += s.frame.Depth()
		if depth > maxDepth {
			depth = f.recount()
		}
	}
	f.depth = toUint24(depth)
	return depth <= maxDepth && gls.StackUsed() < maxStack
}

// recount drops the ancestors that have ended, and returns f's depth without them.
// A job that starts its successor with a go statement has any number of those.
func (f *Frame) recount() (depth int) {
	for below, above := f, f.Parent(); above != nil; above = above.Parent() {
		if above.Settled() {
			below.parent.store(above.Parent())
		} else if below = above; !above.Is(Anonymous) {
			depth++
		}
	}
	return depth + 1
}

// Withdraw is Link for a frame whose body will never begin.
func (f *Frame) Withdraw(s *Site) {
	if f.base == nil {
		f.Link(s)
	}
	f.state.Or(withdrawn)
}

// Name returns the task's name. f may be nil.
func (f *Frame) Name() string {
	if f == nil {
		return ""
	}
	return f.name
}

// Parent returns the frame that f was begun under, or nil.
func (f *Frame) Parent() *Frame { return f.parent.load() }

// Depth returns the number of tasks from the root to f.
func (f *Frame) Depth() int { return f.depth.int() }

// Task returns the innermost task at or above f, or nil. f may be nil.
func (f *Frame) Task() *Frame {
	for f != nil && f.Is(Anonymous) {
		f = f.Parent()
	}
	return f
}

// Executor returns where f's body runs. It may be nil if that is where its parent's does.
func (f *Frame) Executor() executor.Executor {
	if s := f.setting.load(); s != nil {
		return s.executor
	}
	return nil
}

// Recovered is trycontainer.Recovered for a call made in f, which may be nil.
func (f *Frame) Recovered(recovered any) Outcome {
	return trycontainer.Recovered[struct{}](recovered, func() (names []string) {
		for f := f.Task(); f != nil; f = f.Parent().Task() {
			names = append(names, f.name)
		}
		return names
	})
}

// Began reports whether the body of a settled task began.
func (f *Frame) Began() bool { return f.state.Load()&withdrawn == 0 }

// Settled reports whether the result has been published.
func (f *Frame) Settled() bool { return f.state.Load()&settled != 0 }

// Eventful reports whether f has had a clean-up, a Keep or a waiter.
func (f *Frame) Eventful() bool { return f.state.Load()&eventful != 0 }

// SettleUneventful publishes the result, and reports true, if f has no clean-up, Keep or
// waiter to see to.
func (f *Frame) SettleUneventful() bool {
	state := f.state.Load()
	return state&eventful == 0 && f.state.CompareAndSwap(state, state|closed|settled)
}

// Settle publishes the result, and queues the waiters on their executors. They stay parked
// until WakeWaiters.
func (f *Frame) Settle() {
	if f.state.Or(closed|settled)&eventful != 0 {
		r := f.rare.Load()
		r.ended.Set()
		r.kept.Load().leave()
	}
}

// WakeWaiters follows Settle.
func (f *Frame) WakeWaiters() {
	if r := f.rare.Load(); r != nil {
		r.ended.Wake()
	}
}

// Ended returns the event that Settle sets.
func (f *Frame) Ended() *Event {
	r := f.needRare()
	if f.state.Or(eventful)&settled != 0 {
		r.ended.Set() // Settle may have found f uneventful
	}
	return &r.ended
}

// Dispose decides for good whether f's value is delivered. It reports whether this call did.
func (f *Frame) Dispose(deliver bool) bool {
	fate := discarded
	if deliver {
		fate = delivered
	}
	for {
		state := f.state.Load()
		if state&(delivered|discarded) != 0 {
			return false
		}
		if f.state.CompareAndSwap(state, state|fate) {
			f.tellDisposed()
			return true
		}
	}
}

// OnDispose has fn called once the fate of f's value is decided, which may be at once.
func (f *Frame) OnDispose(fn func()) {
	r := f.needRare()
	r.mu.Lock()
	r.disposed = fn
	r.mu.Unlock()
	if f.state.Load()&(delivered|discarded) != 0 {
		f.tellDisposed()
	}
}

func (f *Frame) tellDisposed() {
	r := f.rare.Load()
	if r == nil {
		return
	}
	r.mu.Lock()
	fn := r.disposed
	r.disposed = nil
	r.mu.Unlock()
	if fn != nil {
		fn()
	}
}

// TakeStranded reports, once, whether a panic has kept a modifier from returning a success.
func (f *Frame) TakeStranded() bool { return f.state.And(^stranded)&stranded != 0 }

// Undone reports whether an Undo has run for a value that the body returned.
func (f *Frame) Undone() bool { return f.state.Load()&undone != 0 }

// Discarded reports whether the body has returned a value that is not delivered.
func (f *Frame) Discarded() bool { return f.state.Load()&discarded != 0 }

// Undiscard forgets an earlier attempt's value, when there is going to be another.
func (f *Frame) Undiscard() { f.state.And(^(discarded | dropped)) }

// Drop says that a modifier has discarded the value, and so the attempt has failed.
func (f *Frame) Drop() { f.state.Or(discarded | dropped) }

// Spoiled reports whether the body has succeeded, and a clean-up has failed.
func (f *Frame) Spoiled() bool { return f.state.Load()&(discarded|dropped) == discarded }

// Adopt takes over what became of the body that ran in the settled frame child.
func (f *Frame) Adopt(child *Frame) {
	f.state.Or(child.state.Load() & (discarded | dropped | withdrawn))
	if undos := child.TakeUndos(); undos != nil {
		r := f.needRare()
		r.mu.Lock()
		defer r.mu.Unlock()
		r.undos = append(r.undos, undos...)
		f.state.Or(eventful)
	}
}

// TakeCleanups makes f's the clean-ups that are added to the frame in ctx, if that is another
// one below f, until stop is called. It is for a policy that runs f's body in a task of its own.
func (f *Frame) TakeCleanups(ctx context.Context) (stop func()) {
	own := Locate(ctx).frame
	above := own
	for above != nil && above != f {
		above = above.Parent()
	}
	if own == f || above == nil {
		return func() {}
	}
	own.needRare().proxy.Store(f)
	return func() { own.rare.Load().proxy.Store(nil) }
}

// NoteCancelOn says that the token of one of f's CancelOn modifiers has cancelled r.
func (f *Frame) NoteCancelOn(r *Region) { f.needRare().cancelledOn.CompareAndSwap(nil, r) }

// OwnContext returns the context by which to tell whether the task in ctx was cancelled or has
// failed. That is ctx, unless the token of the task's own CancelOn has stopped the body.
func OwnContext(ctx context.Context) context.Context {
	if f := Locate(ctx).frame.Task(); f != nil && f.rare.Load() != nil {
		if r := f.rare.Load().cancelledOn.Load(); r != nil {
			return r.Context()
		}
	}
	return ctx
}

// MakeRetried says that f's body may be run again.
func (f *Frame) MakeRetried() { f.state.Or(retried) }

// insideRetry reports whether a failure of f may come to the Retry of another task.
func (f *Frame) insideRetry() bool {
	for f = f.around(); f != nil && f.state.Load()&retried == 0; {
		f = f.around()
	}
	return f != nil
}

// around returns the parent or, for a member that was submitted, the frame of its scope.
func (f *Frame) around() *Frame {
	if env := f.env(); f.Parent() == nil && env != nil && env.region != nil {
		return env.region.view.frame
	}
	return f.Parent()
}

// env returns the view in force in f, or nil. See Site.base.
func (f *Frame) env() *view {
	v, _ := f.base.(*view)
	return v
}

// Deadline implements context.Context.
func (f *Frame) Deadline() (time.Time, bool) { return f.base.Deadline() }

// Done implements context.Context.
func (f *Frame) Done() <-chan struct{} { return f.base.Done() }

// Err implements context.Context.
func (f *Frame) Err() error { return f.base.Err() }

// Value implements context.Context.
func (f *Frame) Value(key any) any {
	if key == (siteKey{}) {
		return f
	}
	if value := f.base.Value(key); value != nil {
		return value
	}
	return lazyctx.Uncancellable(key)
}

func (f *Frame) String() string { return fmt.Sprintf("task(%q)", f.name) }

// A Slab makes frames several at a time, which is cheaper than one by one. A frame that is
// kept holds on to the rest of its batch, so batches are small. The zero value is ready.
type Slab struct{ unused []Frame }

// Next returns a new frame, given how many the caller is likely to want in all from now on.
func (s *Slab) Next(wanted int) *Frame {
	if len(s.unused) == 0 {
		s.unused = make([]Frame, min(max(wanted, 1), 15)) // with the allocator's header, 15 fill a kilobyte
	}
	f := &s.unused[0]
	s.unused = s.unused[1:]
	return f
}
