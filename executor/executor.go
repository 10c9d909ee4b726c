package executor

// An Executor decides when tasks may run. Only cotask, or another Executor that wraps this one,
// should call its methods.
//
// The methods are called from many goroutines, while cotask holds locks, so they must not block. A
// panic in either method is logged. If Add panics before it has granted the turn, the task that
// asked for the turn panics too.
//
// If an Executor has a String method, traces use the result as the executor's name.
type Executor interface {
	// Add is called when a task wants to run. The executor lets the task run by calling t.Grant,
	// either at once or later, from any goroutine.
	Add(t *Turn)

	// Done is called when a turn that the executor granted has ended, because the task has finished
	// or has begun to wait. A task uses the same Turn for all its turns, and the Add for its next
	// turn may come before the Done for its last one.
	Done(t *Turn)
}

// Default returns the default executor, which has no limit and leaves the scheduling to Go. Every
// goroutine that does not have a turn on another executor is on the default executor. Pass it to a
// task's On method to keep that task from inheriting another executor.
func Default() Executor { return unlimited{} }

type unlimited struct{}

func (unlimited) Add(t *Turn)    { t.Grant() }
func (unlimited) Done(*Turn)     {}
func (unlimited) String() string { return "default" }

// Stats is a snapshot of how busy an executor or a concurrency limit is. [Queue.Stats] returns one
// for an executor, and task.Scope.Stats returns one for the limit of a scope.
type Stats struct {
	// Running is the number of tasks that have a turn on the executor, or a slot in the limit.
	Running int

	// Queued is the number of tasks that are waiting for a turn or a slot.
	Queued int
}
