package remote

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/trycontainer"
)

// A failure is an error, a panic or the cause of a cancellation, on the wire.
type failure struct {
	Text       string        `json:"text"`
	Sentinels  []string      `json:"sentinels,omitempty"` // the messages of those that it matches
	Permanent  bool          `json:"permanent,omitempty"`
	RetryAfter time.Duration `json:"retry_after,omitempty"`

	Echo     bool `json:"echo,omitempty"`      // the error only repeats the body's cancellation
	ByWorker bool `json:"by_worker,omitempty"` // the worker caused that, because the caller was silent or it had to stop

	Exited   bool     `json:"exited,omitempty"` // by runtime.Goexit
	Panicked bool     `json:"panicked,omitempty"`
	Stack    string   `json:"stack,omitempty"`
	Tasks    []string `json:"tasks,omitempty"` // from the one that panicked up to the body's, without that
}

var builtInSentinels = []error{
	context.Canceled, context.DeadlineExceeded, ErrWorkerLost, ErrUnknownName, ErrTooLarge, ErrEncoding, ErrVersion,
}

// These bound the size of a failure.
const (
	mostText  = 16 << 10
	mostStack = 64 << 10
	mostCause = 256 // a cancellation must not wait for a permit
	mostTasks = 100
)

func clip(text string, most int) string {
	if len(text) > most {
		return strings.ToValidUTF8(text[:most], "") + "…"
	}
	return text
}

// mostParts ends the walk of an error that wraps itself, where errors.Is would never return.
const mostParts = 1 << 18

// failureOf outlives a panic in a method of err, as does fmt.
func (d *definition) failureOf(err error, most int) *failure {
	f := &failure{Text: clip(fmt.Sprint(err), most), Permanent: task.IsPermanent(err)}
	parts := []error{err}
	for i := 0; i < len(parts) && i < mostParts; i++ {
		part := parts[i]
		for _, sentinel := range d.sentinels {
			if guarded(func() bool { return isItself(part, sentinel) }) && !slices.Contains(f.Sentinels, sentinel.Error()) {
				f.Sentinels = append(f.Sentinels, sentinel.Error())
			}
		}
		if hint, ok := part.(interface{ RetryAfter() time.Duration }); ok {
			f.RetryAfter = max(f.RetryAfter, guarded(hint.RetryAfter))
		}
		switch part := part.(type) {
		case interface{ Unwrap() error }:
			parts = append(parts, guarded(part.Unwrap))
		case interface{ Unwrap() []error }:
			if len(parts) < mostParts {
				parts = append(parts, guarded(part.Unwrap)...)
			}
		}
	}
	return f
}

// isItself is errors.Is, without what err wraps.
func isItself(err, sentinel error) bool {
	matcher, ok := err.(interface{ Is(error) bool })
	return ok && matcher.Is(sentinel) || err == sentinel
}

// guarded returns zero if fn panics.
func guarded[T any](fn func() T) T {
	v, _ := trycontainer.Catch(func() (T, error) { return fn(), nil }).Get()
	return v
}

// endingOf describes how a body that was run under ctx went wrong.
func (d *definition) endingOf(ctx context.Context, ended trycontainer.Try[[]byte]) *failure {
	err := ended.Err()
	if !ended.Unwound() {
		f := d.failureOf(err, mostText)
		f.Echo = cancel.Is(ctx, err)
		f.ByWorker = f.Echo && (context.Cause(ctx) == errCallerLost || context.Cause(ctx) == errOutOfTime)
		return f
	}
	p, ok := errors.AsType[*trycontainer.PanicError](err)
	if !ok {
		return &failure{Text: err.Error(), Exited: true}
	}
	f := &failure{Text: clip(fmt.Sprint(p.Value), mostText), Panicked: true, Stack: clip(string(p.Stack), mostStack)}
	for _, name := range p.Tasks[:min(max(len(p.Tasks)-len(task.Stack(ctx))-1, 0), mostTasks)] {
		f.Tasks = append(f.Tasks, clip(name, mostCause))
	}
	return f
}

// errorOf is the reverse of failureOf.
func (d *definition) errorOf(f *failure, worker string) error {
	err := &Error{Worker: worker, failure: f, matches: []error{errElsewhere}}
	for _, sentinel := range d.sentinels {
		if slices.Contains(f.Sentinels, sentinel.Error()) {
			err.matches = append(err.matches, sentinel)
		}
	}
	if f.Permanent {
		return task.Permanent(err)
	}
	return err
}

// errElsewhere stands for the part of an error that stayed behind. Without it, a failure that also
// matches a cancellation would pass for an echo.
var errElsewhere = errors.New("an error in another process")

// Error returns the message of the original error, cut to its first 16 kB.
func (e *Error) Error() string { return e.failure.Text }

// Unwrap returns the errors that [errors.Is] finds in e. They include the known sentinels that the
// original error matched.
func (e *Error) Unwrap() []error { return e.matches }

// RetryAfter returns the delay that the original error asked for with its own RetryAfter method, or
// zero if it had no such method. [task.Task.Retry] waits at least that long; see
// [task.RetryPolicy].
func (e *Error) RetryAfter() time.Duration { return e.failure.RetryAfter }

// panicIn returns the panic to raise in the task at ctx.
func (f *failure) panicIn(ctx context.Context, worker string) *trycontainer.PanicError {
	p := &trycontainer.PanicError{Value: f.Text, Stack: fmt.Appendf(nil, "on worker %q:\n%s", worker, f.Stack), Tasks: f.Tasks}
	for _, t := range task.Stack(ctx) {
		p.Tasks = append(p.Tasks, t.Name)
	}
	return p
}
