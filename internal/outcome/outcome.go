// Package outcome has the words in which spans and metrics describe a task.
package outcome

import (
	"context"
	"errors"
	"fmt"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/errlist"
	"github.com/cotask/cotask/trycontainer"
)

// The attributes that spans and metrics share.
const (
	Key         = attribute.Key("task.outcome")
	ExecutorKey = attribute.Key("task.executor.name")
)

// A Kind is one of the ways in which a task ends.
type Kind string

// The kinds. Goexit counts as a panic.
const (
	OK       Kind = "ok"
	Error    Kind = "error"
	Canceled Kind = "canceled"
	Timeout  Kind = "timeout"
	Panic    Kind = "panic"
)

// Of classifies the error of a task that ran under ctx.
func Of(ctx context.Context, err error) Kind {
	switch {
	case err == nil:
		return OK
	case !cancel.Is(ctx, err):
		return kindOf(err)
	case ctx.Err() == context.DeadlineExceeded:
		return Timeout
	}
	return Canceled
}

// kindOf calls err a timeout or a cancellation only if it holds nothing else.
func kindOf(err error) Kind {
	if _, ok := err.(*trycontainer.PanicError); ok || err == trycontainer.ErrGoexit {
		return Panic
	}
	for ; err != nil; err = errors.Unwrap(err) {
		if matches(err, context.DeadlineExceeded) || matches(err, context.Canceled) {
			if errors.Is(err, context.DeadlineExceeded) { // which may be the cause
				return Timeout
			}
			return Canceled
		}
		if joined, ok := err.(interface{ Unwrap() []error }); ok {
			return kindOfAll(joined.Unwrap())
		}
	}
	return Error
}

func kindOfAll(errs []error) Kind {
	kind := Error
	// Every ancestor sees a long list again, so judge it by what is printed.
	for _, err := range errs[:min(len(errs), errlist.Shown)] {
		switch member := kindOf(err); {
		case member != Timeout && member != Canceled:
			return Error
		case kind != Timeout:
			kind = member
		}
	}
	return kind
}

// matches is errors.Is without the unwrapping.
func matches(err, target error) bool {
	is, ok := err.(interface{ Is(error) bool })
	return err == target || ok && is.Is(target)
}

// ErrorType returns the value of the error.type attribute. For combined errors
// it is that of the first which is not a cancellation.
func ErrorType(err error) string {
	members := errlist.Flatten(err)
	for _, err = range members[:min(len(members), errlist.Shown)] {
		if kindOf(err) != Canceled {
			break
		}
	}
	if kind := kindOf(err); kind != Error {
		return string(kind)
	}
	return semconv.ErrorType(err).Value.AsString()
}

// ExecutorName returns the String of e if it has one, or else its type.
func ExecutorName(e executor.Executor) string {
	if named, ok := e.(fmt.Stringer); ok {
		return named.String()
	}
	return fmt.Sprintf("%T", e)
}
