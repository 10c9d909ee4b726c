package sched

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/observe/spans"
	"github.com/cotask/cotask/internal/sched/merge"
)

// An env is what a context inherits from the one above it, besides values and cancellation.
// It never changes once a frame has it. Each field may be nil.
type env struct {
	observers
	earlyHolds bool         // a frame that is kept holds the one around it at once, and not only when it ends
	seen       *Observation // of the nearest task that is observed
	seenIn     *extrasRef   // identifies the frame of that task

	executor executor.Executor // of the nearest task; nil stands for the default one
	merged   *merge.Context    // the nearest, which safe points have to poll
	shared   SharedWork        // for a goroutine that the engine has not started
	slot     SlotInfo          // of the nearest member, and only under hooks
}

// observers are the hooks and the tracer that watch the tasks under a context.
type observers struct {
	hooks      Hooks
	tracer     *spans.Tracer
	setsTracer bool // if not, the global tracer is used
}

// Hooks is how the engine calls the promise.Hooks of a context. Its methods do not panic.
type Hooks interface {
	Suspend(ctx context.Context, op string, blocker Blocker)
	Resume(ctx context.Context)
	Queue(ctx context.Context, unstarted *Unstarted, on executor.Executor) // unstarted is nil for a task that has been woken
	Branch(ctx context.Context, on executor.Executor) (ended func())
	Keep(ctx context.Context) (released func())
	Retry(ctx context.Context, attempt int, err error)
	Fallback(ctx context.Context, err error)

	// These are for a test scheduler.
	Schedules() bool
	Schedule(ctx context.Context, op string, starting *Unstarted) Gate // starting may be nil
	Timer(ctx context.Context, d time.Duration) (stopped func())       // stopped may be nil
}

// The kinds of wait that the engine reports to hooks by itself. Package promise documents them.
const (
	opYield    = "yield"
	opTurn     = "turn"
	opSlot     = "place"
	opSubmit   = "submit"
	opStart    = "start"
	opSpare    = "spare"
	opBegin    = "begin"
	opCallback = "callback"
)

// A Blocker is promise.Blocker.
type Blocker interface{ Holder() uint64 }

// Unstarted describes, for hooks, a task that has yet to begin.
type Unstarted struct {
	ID       uint64
	Name     string
	Executor executor.Executor
	Body     uintptr
}

// A Gate is what the Schedule hook returned. The nil Gate, which is the usual one, is always open.
type Gate func()

// Pass blocks until the test scheduler, if there is one, lets the caller go on.
func (g Gate) Pass() {
	if g != nil {
		g()
	}
}

// An Observation is what a task carries when hooks or a tracer watch it.
type Observation struct {
	ID      uint64
	Body    uintptr
	Span    spans.Span
	Started []context.Context // what each hook's Start has returned so far
	Tags    []any             // what hooks want to find from the task's children
	IsEntry bool              // the task begins a trace, or serves a request from another process
	IsHedge bool              // the task belongs to a Hedge, and is not its first

	Attempt atomic.Pointer[context.Context] // the body's context during an attempt, if a modifier or a hook has added to the frame
	Shields atomic.Int32                    // how many of its shields and cleanups are within their grace
}

// A FutureWatcher is told when a task under its context waits for a Future. It is the value of FutureWatcherKey.
// Package remote needs that to know whether a body waits for a call that it has detached.
type FutureWatcher interface {
	AwaitsFuture(ctx context.Context, task *Frame) (ended func())
}

// FutureWatcherKey is a context's key for a FutureWatcher.
type FutureWatcherKey struct{}

// SharedWork is the run of a Flight, a Memo or a Batcher, which several callers may wait for.
type SharedWork interface {
	// Callers returns the contexts of the caller that started it, and of those that wait for it now.
	Callers() []context.Context
}

// SlotInfo tells package taskdebug about a member of a scope that has a limit.
type SlotInfo interface {
	// Standing returns a value that identifies the limit, and where the member stands under it.
	Standing() (limit sync.Locker, isQueued, hasSlot bool)
}
