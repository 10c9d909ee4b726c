package trycontainer

import (
	"context"
	"slices"

	"github.com/cotask/cotask/internal/failure/errlist"
	"github.com/cotask/cotask/internal/failure/errtree"
	"github.com/cotask/cotask/internal/failure/report"
)

// Collect turns a slice of Try values into a slice of values and one error. The returned slice has
// the value of every Try, in order, including the Try values that hold an error.
//
// The error is nil if every Try succeeded. If there is one distinct error, Collect returns that error
// as it is. If there are several, Collect combines them without repeats, so that [errors.Is] and
// [go.uber.org/multierr.Errors] reach them all.
//
// If any Try holds a panic or a [runtime.Goexit], Collect does not return. It logs the other failures
// with log/slog, and then panics or calls Goexit as [Try.Raise] does. The first panic takes priority
// over later panics and over a Goexit.
func Collect[T any](tries []Try[T]) ([]T, error) {
	values := make([]T, len(tries))
	var errs []error
	var worst Try[T]
	for i, t := range tries {
		values[i] = t.value
		if err := t.Err(); err != nil {
			errs = append(errs, err)
		}
		if t.Unwound() && !worst.Panicked() {
			worst = t
		}
	}
	if worst.Unwound() {
		raised := func(err error) bool { return errtree.Same(err, worst.Err()) }
		report.Displaced(context.Background(), slices.DeleteFunc(errs, raised)...)
		_, _ = worst.Raise()
	}
	return values, errlist.Combine(errs...)
}
