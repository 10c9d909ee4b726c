package lazyctx

import (
	"context"
	"sync"

	"github.com/cotask/cotask/internal/cancelerr"
)

// An Ending is why a Context ended. Those below it share the one Ending.
type Ending struct {
	kind, cause error           // cause is nil if std was given
	expired     *Timeout        // nil unless that is the cause
	once        sync.Once       // makes std, unless it was given
	std         context.Context // the foreign parent that has ended, or else see carrier
}

// Canceled is the Ending with no cause.
var Canceled = Because(nil)

// Because returns a cancellation with a cause, which may be nil.
func Because(cause error) *Ending {
	return &Ending{kind: context.Canceled, cause: cancelerr.Cause(cause)}
}

// carrier returns a std context that has e's cause. No interface lets another kind of
// context give context.Cause an answer.
func (e *Ending) carrier() context.Context {
	if e.cause == nil {
		return e.std
	}
	e.once.Do(func() {
		var cancel context.CancelCauseFunc
		e.std, cancel = context.WithCancelCause(context.Background())
		cancel(e.cause)
	})
	return e.std
}
