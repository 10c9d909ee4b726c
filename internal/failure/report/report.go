// Package report is where failures go that no caller will receive.
package report

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/cotask/cotask/internal/failure/errlist"
	"github.com/cotask/cotask/internal/failure/errtree"
	"github.com/cotask/cotask/internal/failure/unwind"
)

const (
	quoteLimit = 200
	patience   = time.Second
)

// Quote returns the message of err, cut so that causes which quote causes stay
// short.
func Quote(err error) string {
	text := errlist.Brief(err)
	if len(text) <= quoteLimit {
		return text
	}
	return strings.ToValidUTF8(text[:quoteLimit], "") + "…"
}

// Failure logs the failure of a task that has no owner to tell.
func Failure(ctx context.Context, task string, err error) {
	slog.ErrorContext(ctx, "cotask: task failed", "task", task, "error", printable(err))
}

// ObserverPanic logs the panic of a hook, a tracer or an executor, which no task can take
// as its own.
func ObserverPanic(ctx context.Context, panicked error) {
	slog.ErrorContext(ctx, "cotask: a hook, tracer or executor panicked", "error", printable(panicked))
}

// printable keeps an Error method that panics from a log handler, which may not recover.
func printable(err error) error {
	err = unwind.Unmark(err)
	if errtree.Ask(func() bool { _ = err.Error(); return true }) {
		return err
	}
	return errtree.Wrapper{Err: err}
}

// Displaced logs failures that give way to a panic or to runtime.Goexit. A Goexit is not worth logging.
func Displaced(ctx context.Context, errs ...error) {
	if err := errlist.Combine(errs...); err != nil && err != unwind.Goexit {
		slog.ErrorContext(ctx, "cotask: failure displaced by a panic or Goexit", "error", printable(err))
	}
}

// Crash ends the process with a panic that nothing can recover, and does not
// return: whoever waits for the caller must not get to exit with status 0.
func Crash(err error) {
	go panic(unwind.Unmark(err))
	select {}
}

// Overdue logs panics that are still waiting to be delivered a second after
// they were caught. The zero value is ready to use.
type Overdue struct {
	mu      sync.Mutex
	timers  []*time.Timer
	added   int
	stopped bool
}

// Add starts the clock for a panic. Beyond the first few, panics are only counted.
func (o *Overdue) Add(ctx context.Context, panicked error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.added++
	if o.stopped || o.added > errlist.Shown+1 {
		return
	}
	log := func() { slog.ErrorContext(ctx, "cotask: panic not yet delivered", "error", printable(panicked)) }
	if o.added > errlist.Shown {
		log = func() {
			o.mu.Lock()
			more := o.added - errlist.Shown
			o.mu.Unlock()
			slog.ErrorContext(ctx, "cotask: more panics not yet delivered", "count", more)
		}
	}
	o.timers = append(o.timers, time.AfterFunc(patience, log))
}

// Stop records that the panics have been delivered.
func (o *Overdue) Stop() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, timer := range o.timers {
		timer.Stop()
	}
	o.timers, o.stopped = nil, true
}
