package cancelerr

import (
	"cmp"
	"context"
	"errors"
	"os"
	"time"

	"github.com/cotask/cotask/internal/failure/errlist"
	"github.com/cotask/cotask/internal/failure/errtree"
)

// Is is cancel.Is.
func Is(ctx context.Context, err error) bool { return err != nil && endingOf(ctx).echoedBy(err) }

// WithoutEchoes returns err without the errors that only repeat the cancellation of one of the
// contexts. That may leave nil.
//
// A cancellation spreads from the top, and a body may be using a context from further up than
// its own. So pass every context from the owner's down.
func WithoutEchoes(err error, contexts ...context.Context) error {
	for _, ctx := range contexts {
		if err == nil {
			break
		}
		if e := endingOf(ctx); e.kind != nil {
			err = errlist.Without(err, e.echoedBy)
		}
	}
	return err
}

// Echo is cancel.Echo.
func Echo(ctx context.Context, err error) error {
	if e := endingOf(ctx); err != nil && e.kind != nil {
		return e.echo(err)
	}
	return err
}

// Explain makes an echo of ctx match its cancellation and the cause, and returns any
// other error as it is.
func Explain(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	if e := endingOf(ctx); e.echoedBy(err) {
		return e.echo(err)
	}
	return err
}

// Ended is Err, but goes by the clock too: a client that reads the deadline itself can
// fail before the context's timer has fired.
func Ended(ctx context.Context) error { return endingOf(ctx).err() }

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

// An ending is how a context has ended, for errors to be compared with. It is zero if the context has not.
type ending struct{ kind, cause error }

func endingOf(ctx context.Context) (e ending) {
	e.kind = endOf(ctx)
	if e.kind != nil {
		e.cause = cmp.Or(context.Cause(ctx), e.kind)
	}
	return e
}

func (e ending) err() error { return explain(e.kind, e.cause) }

func (e ending) echoedBy(err error) bool {
	return e.kind != nil && (err == e.kind || errtree.Only(err, e.judge))
}

// echo returns an echo that wraps err, and matches both the kind and the cause.
func (e ending) echo(err error) error {
	why := e.err()
	switch {
	case err == e.kind:
		return why
	case e.echoedBy(err) && errtree.Is(err, e.kind) && errtree.Is(err, rootCause(why)):
		return err
	}
	return &echo{explained{errtree.Wrapper{Err: err}, why}}
}

// judge reports whether err is an echo, if that can be told without looking at what it wraps.
func (e ending) judge(err error) (isEcho, decided bool) {
	if err == e.kind || carries(e.cause, err) {
		return true, true
	}
	if errlist.IsList(err) {
		return errlist.IsOnly(err, e.echoedBy), true
	}
	switch err := err.(type) {
	case *reason:
		// A token may be made from ctx, or from one of its ancestors.
		return carries(e.cause, err.why()) || err.token != nil && e.echoedBy(err.why()), true
	case *echo:
		return e.echoedBy(err.why), true
	case *Consequence:
		return true, true
	case *timedOut, *TaskTimeout:
		return false, true
	}
	if _, several := errtree.Unwrap(err); several != nil {
		return false, false
	}
	// These are the ways in which client libraries report a cancellation.
	isEcho = errtree.Matches(err, e.kind) ||
		e.kind == context.DeadlineExceeded && err == os.ErrDeadlineExceeded ||
		errtree.Ask(func() bool { return isClientsCancellation(err) })
	return isEcho, isEcho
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
