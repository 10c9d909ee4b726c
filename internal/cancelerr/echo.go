package cancelerr

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/cotask/cotask/internal/errlist"
	"github.com/cotask/cotask/internal/errtree"
)

// Is is cancel.Is.
func Is(ctx context.Context, err error) bool {
	if err == nil {
		return false
	}
	kind := endOf(ctx)
	return kind != nil && (err == kind || (&ending{kind: kind, cause: causeOf(ctx, kind)}).echoedBy(err))
}

// Echo is cancel.Echo.
func Echo(ctx context.Context, err error) error {
	why := Ended(ctx)
	switch {
	case err == nil || why == nil:
		return err
	case err == endOf(ctx):
		return why
	case Is(ctx, err) && errtree.Is(err, endOf(ctx)) && errtree.Is(err, rootCause(why)):
		return err
	}
	return &echo{explained{errtree.Wrapper{Err: err}, why}}
}

// Explain makes an echo of ctx match its cancellation and the cause, and returns any
// other error as it is.
func Explain(ctx context.Context, err error) error {
	if Is(ctx, err) {
		return Echo(ctx, err)
	}
	return err
}

// Ended is Err, but goes by the clock too: a client that reads the deadline itself can
// fail before the context's timer has fired.
func Ended(ctx context.Context) error {
	if kind := endOf(ctx); kind != nil {
		return explain(kind, causeOf(ctx, kind))
	}
	return nil
}

// HasEnded is Ended(ctx) != nil, without the cost of the cause.
func HasEnded(ctx context.Context) bool { return endOf(ctx) != nil }

// ErrCallerTimedOut is in the cause of shared work that is cancelled because its last caller has
// reached a deadline.
var ErrCallerTimedOut = errors.New("the last had run out of time")

// RanOutOfTime reports whether a deadline has ended ctx: its own, or that of whoever waited for it.
// A cause that matches DeadlineExceeded is not enough, since errgroup makes a sibling's error the cause.
func RanOutOfTime(ctx context.Context) bool {
	return endOf(ctx) == context.DeadlineExceeded || errtree.Is(context.Cause(ctx), ErrCallerTimedOut)
}

// endOf is ctx.Err, but goes by the clock too.
func endOf(ctx context.Context) error {
	if kind := ctx.Err(); kind != nil {
		return kind
	}
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) <= 0 {
		return context.DeadlineExceeded
	}
	return nil
}

func causeOf(ctx context.Context, otherwise error) error {
	if cause := context.Cause(ctx); cause != nil {
		return cause
	}
	return otherwise
}

// An ending is how a context ended, while errors are compared with it.
type ending struct {
	kind, cause error
	depth       int // of the error that is being looked at
}

func (e *ending) echoedBy(err error) bool {
	defer func(depth int) { e.depth = depth }(e.depth)
	for ; err != nil && e.depth < errtree.MaxDepth; e.depth++ {
		if err == e.kind || carries(e.cause, err) {
			return true
		}
		switch err := err.(type) {
		case *reason:
			// A token may be made from ctx, or from one of its ancestors.
			return carries(e.cause, err.why()) || err.token != nil && e.echoedBy(err.why())
		case *echo:
			return e.echoedBy(err.why)
		case *Consequence:
			return true
		case *timedOut, *TaskTimeout:
			return false
		}
		if errlist.IsList(err) {
			return errlist.IsOnly(err, e.echoedBy)
		}
		one, several := errtree.Unwrap(err)
		if several != nil {
			return e.echoedByAll(several)
		}
		if e.isSaidBy(err) {
			return true
		}
		err = one
	}
	return false
}

func (e *ending) echoedByAll(errs []error) bool {
	e.depth++
	for _, err := range errs {
		if !e.echoedBy(err) {
			return false
		}
	}
	return len(errs) > 0
}

// isSaidBy reports whether err itself, and not what it wraps, is how a client library reports the ending e.
func (e *ending) isSaidBy(err error) bool {
	return errtree.Matches(err, e.kind) ||
		e.kind == context.DeadlineExceeded && err == os.ErrDeadlineExceeded ||
		errtree.Ask(func() bool { return isClientsCancellation(err) })
}

// carries reports whether cause is err, or is err in this package's wrapping.
func carries(cause, err error) bool {
	for !errtree.Same(cause, err) {
		r, ok := cause.(*reason)
		if !ok {
			return false
		}
		cause = r.why()
	}
	return true
}

// A Consequence is an error that only tells that other work has stopped. It is an echo under
// any context that has ended, and a group reports it only if nothing else has failed.
type Consequence struct{ errtree.Wrapper }

// AsConsequence returns one that has the message of err, and matches it.
func AsConsequence(err error) error { return &Consequence{errtree.Wrapper{Err: err}} }

// IsConsequence reports whether err is one, however it is wrapped, and holds nothing else.
func IsConsequence(err error) bool {
	for depth := 0; err != nil && !errlist.IsList(err) && depth < errtree.MaxDepth; depth++ {
		if _, ok := err.(*Consequence); ok {
			return true
		}
		err, _ = errtree.Unwrap(err)
	}
	return false
}
