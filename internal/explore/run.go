package explore

import (
	"sync"
	"sync/atomic"
	"time"
)

// A Run is one run of a test. Its loop waits until every goroutine in the bubble is blocked, reads its
// mail, and then resumes one thread.
type Run struct {
	*Explorer

	// Cancel cancels the test's context, as a fault or else because the run has failed. The test sets it
	// before its first point.
	Cancel func(injected bool)

	// These do not change once the test has begun.
	runtime patchedRun    // nil without the command
	frozen  chan struct{} // made outside the bubble, and never closed
	limit   int
	fault   Fault
	chance  uint32

	// The test's goroutines use these, hidden from the race detector.
	mail           mailbox
	current        *Thread // the one that is taking a step, if any
	stragglers     atomic.Int64
	entered, found table // by GoroutineID, and by the number in stack traces

	// These are for the watcher outside the bubble.
	bubble    atomic.Uint64
	progress  atomic.Int64
	impatient atomic.Bool

	returned atomic.Bool // the test function and its cleanups have returned

	mu      sync.Mutex // guards the rest, which is the loop's. No goroutine of the test takes it.
	pick    strategy
	result  Result
	taken   int // steps
	skipped int // points
	endedAt int // the step at which the test returned, or zero
	busyAt  int // the work at which the clock last moved
	idles   int // how often no thread has been ready
	unwinds bool

	synctestDeadlock string // for the report, if the panic of synctest.Test is not recovered

	goroutines        []*Goroutine // that have not exited, as far as is known
	newborn, arrived  []*Goroutine // since the mail was last read
	numbered, counted int
	ready             queue
	passing, settling []*Goroutine
	picked            *Goroutine
	choosing          *Goroutine
	last              *Thread
	streak            int     // the steps that last has taken in a row
	starved           *Thread // it goes on until it blocks or yields

	timers []*time.Time
	keeps  []*Place
}

// fail records a failure, unless there is one.
func (r *Run) fail(failure Failure, problem string) {
	if !r.result.Failed() {
		r.result.Failure, r.result.problem = failure, problem
	}
}

// complain records a failure, with who waits for what.
func (r *Run) complain(failure Failure, problem string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.readMail(false)
	r.fail(failure, problem+r.describeGoroutines())
}
