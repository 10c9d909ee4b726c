package promise

import (
	"context"
	"slices"
	"time"

	"github.com/cotask/cotask/internal/sched"
)

// Hooks observe tasks, and never change how they are run. Any field may be nil. They are
// called on the task's own goroutine unless they say otherwise, so concurrently for
// different tasks. A returned context must derive from the one given.
//
// A panic in Start or Await is a panic in the task. One in any other hook is logged.
// Those must not call runtime.Goexit.
//
// Outside any task, Await, Suspend and Resume get an Info with only Executor set.
type Hooks struct {
	// Name, unless it is empty, makes these hooks replace any of that name in the context.
	Name string

	// Start is called before the body, which gets the returned context.
	// A task that never begins calls neither Start nor Finish.
	Start func(ctx context.Context, t Info) context.Context

	// Await is called at each safe point, before cancellation is checked. The
	// wait goes on under the returned context; an error refuses it.
	Await func(ctx context.Context, t Info, op Op) (context.Context, error)

	// Suspend is called only when a wait really parks, and Resume when the task
	// runs again.
	Suspend func(ctx context.Context, t Info, op Op)
	Resume  func(ctx context.Context, t Info)

	// Finish is called after the cleanups, with the context that Start returned.
	// It is called exactly when Start was, or would have been, in reverse order.
	Finish func(ctx context.Context, t Info, err error)

	// Queue is called when a task may have to wait for an executor or a scope's limit.
	// For one that is Unstarted, that is on its owner's goroutine, and Start or Skip
	// follows. For one that has been woken, Resume follows.
	Queue func(ctx context.Context, t Info)

	// Skip is called in place of Start and Finish for a task that never begins.
	Skip func(ctx context.Context, t Info, err error)

	// Branch is called on a goroutine that sets out to do part of a task's work: items of
	// a Map, a stream's calls, or a body that may be abandoned. The returned function,
	// unless it is nil, is called there when that is done.
	Branch func(ctx context.Context, t Info) (ended func())

	// Retry is called when that attempt, counted from 1, has failed and another will follow.
	Retry func(ctx context.Context, t Info, attempt int, err error)

	// Fallback is called when OrElse has replaced the failure err with another result.
	Fallback func(ctx context.Context, t Info, err error)

	// Keep is called by task.Keep. The returned function, unless it is nil, is called
	// once that Keep is released, from any goroutine, and must not block.
	Keep func(ctx context.Context, t Info) (released func())

	// Schedule is for test schedulers. It is called wherever the library is about to let
	// some code run concurrently: a new task or item, a callback of its own, or the caller
	// after a wait. That code calls proceed, perhaps more than once, before it does anything
	// that another task could notice. Locks may be held, so Schedule must not block.
	//
	// Under this hook nothing is left to chance, so Retry has no jitter. Only the newest
	// Schedule hook in a context is called.
	Schedule func(ctx context.Context, t Info, op Op) (proceed func())

	// Timer tells a test scheduler of a Timeout, a hedge or a batch that is due after d. The returned
	// function is called once that no longer matters. Timer is called only if it is in the same Hooks
	// as the newest Schedule hook, and it must not block.
	Timer func(ctx context.Context, t Info, d time.Duration) (stopped func())
}

// An Op names a kind of wait.
type Op string

// The waits of packages promise, safepoint and task. Other packages add their own.
const (
	OpAwait    Op = "await"    // Task.Await
	OpAwaiter  Op = "awaiter"  // promise.Await
	OpPromise  Op = "promise"  // Promise.Await
	OpFuture   Op = "future"   // Future.Await
	OpCheck    Op = "check"    // safepoint.Check and Reader
	OpYield    Op = "yield"    // safepoint.Yield
	OpTurn     Op = "turn"     // a hop that has to queue; not a safe point
	OpJoin     Op = "join"     // Join, All, AllTry, and the end of a Map
	OpRace     Op = "race"     // Race, Any, Quorum and Hedge
	OpItem     Op = "item"     // an item of a Map that waited for the limit
	OpScope    Op = "scope"    // Scoped and Scope.Wait
	OpSubmit   Op = "submit"   // Scope.Submit
	OpPlace    Op = "place"    // a scope's member that has lent its place; not a safe point
	OpSleep    Op = "sleep"    // Sleep, and Retry's delay
	OpRecv     Op = "recv"     // Recv
	OpSend     Op = "send"     // Send
	OpBlocking Op = "blocking" // Blocking

	// These are for Schedule alone.
	OpStart    Op = "start"    // a new goroutine is about to begin a task, or withdraw it
	OpSpare    Op = "spare"    // a new goroutine is about to look for a combinator's task or item
	OpBegin    Op = "begin"    // the calling goroutine is about to begin a combinator's task or item
	OpCallback Op = "callback" // the library acts on a cancellation or a timer
)

// WithHooks returns a context under which h is called, after the hooks already
// in ctx. Tasks below it inherit them.
func WithHooks(ctx context.Context, h Hooks) context.Context {
	site := sched.Locate(ctx)
	replaced := func(old Hooks) bool { return h.Name != "" && old.Name == h.Name }
	return site.WithHooks(append(slices.DeleteFunc(slices.Clone(hooksAt(site)), replaced), h))
}
