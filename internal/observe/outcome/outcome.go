// Package outcome has the words in which spans and metrics describe a task.
package outcome

import (
	"context"
	"errors"
	"fmt"
	"net"

	"go.opentelemetry.io/otel/attribute"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/failure/cancelerr"
	"github.com/cotask/cotask/internal/failure/errlist"
	"github.com/cotask/cotask/internal/failure/errtree"
	"github.com/cotask/cotask/trycontainer"
)

// The attributes that spans and metrics share.
const (
	Key         = attribute.Key("task.outcome")
	ExecutorKey = attribute.Key("task.executor.name")
)

// NameKey is the attribute that gives a metric the name of its task.
const NameKey = attribute.Key("task.name")

// SecondBuckets are the bounds of a histogram of seconds. The SDK's default ones are for milliseconds.
var SecondBuckets = []float64{0.0001, 0.0005, 0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 60}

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

// Of classifies the error of a task that ran under ctx. own is the context of the task's
// CancelOn if its token has fired, and otherwise ctx; see sched.OwnContext.
//
// The task counts as cancelled only if err is an echo of one of those. An error that holds the
// cancellation of some other context, such as one that the body derived, is a failure.
func Of(ctx, own context.Context, err error) Kind {
	kind, isEcho := classify(ctx, err)
	if kind == Canceled && !isEcho && !cancelerr.Is(own, err) {
		return Error
	}
	return kind
}

// OfUnstarted classifies the error of a task that never began. ctx is its owner's, and may be
// live even though the task was cancelled, as when another task has won a race.
func OfUnstarted(ctx context.Context, err error) Kind {
	kind, _ := classify(ctx, err)
	return kind
}

func classify(ctx context.Context, err error) (_ Kind, isEcho bool) {
	switch {
	case err == nil:
		return OK, false
	case !cancelerr.Is(ctx, err):
		return kindOf(err), false
	case ctx.Err() != context.Canceled: // a deadline, whose timer may have yet to fire
		return Timeout, true
	}
	return Canceled, true
}

// kindOf calls err a timeout or a cancellation only if it holds nothing else.
func kindOf(err error) Kind {
	if _, ok := err.(*trycontainer.PanicError); ok || err == trycontainer.ErrGoexit {
		return Panic
	}
	return kindAt(err, 0)
}

func kindAt(err error, depth int) Kind {
	for ; err != nil && depth < errtree.MaxDepth; depth++ {
		if errlist.IsList(err) {
			if _, ownTimeout := err.(net.Error); ownTimeout {
				return Timeout
			}
			// Every ancestor sees a long list again, so judge it by what is printed.
			return kindOfAll(errlist.Head(err), depth+1)
		}
		if errtree.Matches(err, context.DeadlineExceeded) || errtree.Matches(err, context.Canceled) {
			if errtree.Is(err, context.DeadlineExceeded) { // which may be the cause
				return Timeout
			}
			return Canceled
		}
		if _, ok := err.(*cancelerr.Consequence); ok {
			return Canceled
		}
		var several []error
		if err, several = errtree.Unwrap(err); several != nil {
			return kindOfAll(several[:min(len(several), errlist.Shown)], depth+1)
		}
	}
	return Error
}

func kindOfAll(errs []error, depth int) Kind {
	kind := Error
	for _, err := range errs {
		switch member := kindAt(err, depth); {
		case member == Error:
			return Error
		case kind != Timeout:
			kind = member
		}
	}
	return kind
}

// ErrorType returns the value of the error.type attribute for an error of that kind.
// For combined errors it is that of the first which is not a cancellation.
func ErrorType(kind Kind, err error) string {
	if kind != Error {
		return string(kind)
	}
	for _, err = range errlist.Head(err) {
		if kind = kindOf(err); kind != Canceled {
			break
		}
	}
	if kind != Error {
		return string(kind)
	}
	return errtree.Type(err)
}

// HandledType is ErrorType for a failure that Retry or OrElse deals with, which is no echo.
func HandledType(err error) string { return ErrorType(kindOf(err), err) }

// WithoutStack returns err or, if that is a *trycontainer.PanicError, an error that tells only the
// value of the panic.
func WithoutStack(err error) error {
	if p, ok := err.(*trycontainer.PanicError); ok && p != nil {
		return errors.New("panic: " + errtree.Sprint(p.Value))
	}
	return err
}

// ExecutorName returns the String of e if it has one, or else its type.
func ExecutorName(e executor.Executor) string {
	if named, ok := e.(fmt.Stringer); ok {
		return named.String()
	}
	return fmt.Sprintf("%T", e)
}
