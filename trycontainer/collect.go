package trycontainer

import (
	"context"
	"slices"

	"github.com/cotask/cotask/internal/failure/errlist"
	"github.com/cotask/cotask/internal/failure/errtree"
	"github.com/cotask/cotask/internal/failure/report"
)

// Collect returns the value of every Try, failed or not, in order, and their
// distinct errors combined: one as it is, several so that errors.Is and
// multierr.Errors reach them all.
//
// If a Try holds a panic or Goexit, Collect raises it and logs the other
// failures.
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
