package executor

// An Executor is a scheduling policy. Its methods are called from many
// goroutines, with locks held, and must not block. A panic in Add fails the task
// that asked, and one in Done is logged.
type Executor interface {
	// Add says that t wants to run. Grant it, now or later, from any goroutine.
	Add(t *Turn)

	// Done says that a granted turn has ended. A task uses one Turn again and
	// again, and its next Add may come before this call.
	Done(t *Turn)
}

// Default returns the executor of every goroutine that holds no turn:
// the Go scheduler, with no limit.
func Default() Executor { return unlimited{} }

type unlimited struct{}

func (unlimited) Add(t *Turn)    { t.Grant() }
func (unlimited) Done(*Turn)     {}
func (unlimited) String() string { return "default" }

// Stats counts what holds a turn or a place, and what waits for one.
type Stats struct {
	Running, Queued int
}
