package promise

import (
	"context"
	"slices"
	"time"

	"github.com/cotask/cotask/internal/sched"
)

// Hooks is a set of functions that cotask calls as tasks start, wait and end. Attach it to a
// context with [WithHooks]. Any field may be nil, and most programs need only Start and Finish.
// Attaching hooks does not change how or where cotask runs a task.
//
// Hooks must be safe for concurrent use. Each hook is called on the goroutine of the task that it
// describes, unless its comment says otherwise, so the calls for different tasks overlap. A hook
// that returns a context must return the context that it was given, or one derived from that
// context.
//
// A panic in Start or Await is treated as a panic in the task. A panic in any other hook is logged,
// and the task continues. Hooks other than Start and Await must not call [runtime.Goexit].
//
// Await, Suspend and Resume are also called when code that is outside any task waits in a cotask
// function. Only the Executor field of the [Info] is set in that case.
type Hooks struct {
	// Name is optional. If Name is not empty, WithHooks replaces any hooks with the same name that
	// the context already has. Set Name so that your hooks are not called twice if they are
	// attached twice.
	Name string

	// Start is called just before the task's body, and the body runs under the context that Start
	// returns. For a task that never starts, Skip is called instead of Start and Finish.
	Start func(ctx context.Context, t Info) context.Context

	// Await is called at each safe point, before cotask checks for cancellation. op says which kind
	// of call has reached the safe point. The call continues under the context that Await returns.
	// If Await returns an error, the call fails with that error and does not wait.
	Await func(ctx context.Context, t Info, op Op) (context.Context, error)

	// Suspend is called when a call is about to block. It is not called if the call can complete at
	// once, as when a lock is free.
	Suspend func(ctx context.Context, t Info, op Op)

	// Resume is called when the task runs again after Suspend.
	Resume func(ctx context.Context, t Info)

	// Finish is called after the task's cleanups have run. ctx is the context that Start returned,
	// and err is the task's error.
	//
	// Finish is called once for each task for which Start was called, or would have been called if
	// Start were not nil. If a context has several sets of hooks, their Finish functions are called
	// newest first.
	Finish func(ctx context.Context, t Info, err error)

	// Queue is called when a task may have to wait for an executor or for a scope's limit.
	//
	// If t.Unstarted is true, the task is new. Queue is then called on the goroutine of the task's
	// owner, and either Start or Skip follows. Otherwise the task has finished waiting for
	// something else and needs a turn to continue, and Resume follows.
	Queue func(ctx context.Context, t Info)

	// Skip is called instead of Start and Finish for a task whose body never starts, for example
	// because its context is already cancelled. err is the task's error.
	Skip func(ctx context.Context, t Info, err error)

	// Branch is called on a goroutine that is about to do part of the work of the task t. That work
	// is calls of the function of a Map, calls of a stream's functions, or the body of a task that
	// has Abandon.
	//
	// If Branch returns a function, that function is called on the same goroutine when the work is
	// done.
	Branch func(ctx context.Context, t Info) (ended func())

	// Retry is called when an attempt has failed with err, and another attempt is going to follow.
	// attempt is the number of the failed attempt, counted from 1.
	Retry func(ctx context.Context, t Info, attempt int, err error)

	// Fallback is called when OrElse has replaced the failure err with another result.
	Fallback func(ctx context.Context, t Info, err error)

	// Keep is called when the task calls task.Keep. If the hook returns a function, that function
	// is called when the task.Keep is released. The function may be called on any goroutine, and
	// must not block.
	Keep func(ctx context.Context, t Info) (released func())

	// Schedule is for test schedulers, such as the one in package tasktest. It is called whenever
	// cotask is about to let some code run concurrently. That code is a new task, a call of a Map's
	// or a stream's function, one of cotask's own callbacks, or a caller that has finished waiting.
	//
	// The code calls proceed, possibly more than once, before it does anything that another task
	// could notice. A scheduler can therefore choose the order of events by blocking in proceed.
	// Schedule itself must not block, because cotask may be holding locks.
	//
	// If a context has several Schedule hooks, only the newest is called. Under a Schedule hook,
	// cotask makes no random choices, so the delays of a task's Retry have no jitter.
	Schedule func(ctx context.Context, t Info, op Op) (proceed func())

	// Timer tells a test scheduler that cotask has set a timer that is due after d, for a Timeout,
	// a Hedge or a batch. The returned function is called once the timer no longer matters.
	//
	// Timer is called only if it is in the same Hooks as the newest Schedule hook. Timer must not
	// block.
	Timer func(ctx context.Context, t Info, d time.Duration) (stopped func())
}

// An Op tells a hook which kind of call is waiting, or is about to wait.
type Op string

// These are the Ops of packages promise, safepoint and task. Other packages, such as tasksync and
// stream, define more.
const (
	OpAwait    Op = "await"    // task.Task.Await
	OpAwaiter  Op = "awaiter"  // promise.Await
	OpPromise  Op = "promise"  // Promise.Await
	OpFuture   Op = "future"   // task.Future.Await
	OpCheck    Op = "check"    // safepoint.Check and safepoint.Reader
	OpYield    Op = "yield"    // safepoint.Yield
	OpJoin     Op = "join"     // task.Join, All and AllTry, and a Map that waits for its calls
	OpRace     Op = "race"     // task.Race, Any, Quorum and Hedge
	OpScope    Op = "scope"    // task.Scoped and task.Scope.Wait
	OpSubmit   Op = "submit"   // task.Scope.Submit
	OpSleep    Op = "sleep"    // task.Sleep, and the delay between the attempts of a Retry
	OpRecv     Op = "recv"     // task.Recv
	OpSend     Op = "send"     // task.Send
	OpBlocking Op = "blocking" // task.Blocking

	// OpItem is the safe point before a call of a Map's function that had to wait for the Map's
	// limit.
	OpItem Op = "item"

	// OpTurn means that a task is moving to another executor, and has to queue for a turn there. It
	// is not a safe point, so the Await hook never sees it.
	OpTurn Op = "turn"

	// OpPlace means that a task in a scope gave up its slot under the scope's limit while it
	// waited, and has to queue to get a slot back. It is not a safe point, so the Await hook never
	// sees it.
	OpPlace Op = "place"

	// OpStart means that a new goroutine is about to start a task, or to remove the task from its
	// queue without running it. Only the Schedule hook sees OpStart.
	OpStart Op = "start"

	// OpSpare means that a new goroutine is about to look for work in a function such as task.Join
	// or task.Map: a task to start, or a call to make. Only the Schedule hook sees OpSpare.
	OpSpare Op = "spare"

	// OpBegin means that the calling goroutine is about to start a task, or make a call, for a
	// function such as task.Join or task.Map. Only the Schedule hook sees OpBegin.
	OpBegin Op = "begin"

	// OpCallback means that cotask is about to act on a cancellation or a timer. Only the Schedule
	// hook sees OpCallback.
	OpCallback Op = "callback"
)

// WithHooks returns a context derived from ctx that has the hooks h. cotask calls them for every
// task that runs under the returned context, and for all the descendants of such a task, including
// detached tasks.
//
// The hooks that ctx already has stay in effect, and are called before h, except that Finish hooks
// are called newest first. If h.Name is not empty, h replaces any hooks in ctx that have the same
// name.
func WithHooks(ctx context.Context, h Hooks) context.Context {
	site := sched.Locate(ctx)
	replaced := func(old Hooks) bool { return h.Name != "" && old.Name == h.Name }
	return site.WithHooks(append(slices.DeleteFunc(slices.Clone(hooksAt(site)), replaced), h))
}
