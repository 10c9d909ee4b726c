package stream

import (
	"cmp"
	"context"
	"iter"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/gls"
	"github.com/cotask/cotask/internal/report"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/trycontainer"
)

// A downstream is a stage that is reading other streams. It is how they hear that it
// has stopped, and where they leave errors that they can no longer yield.
//
// An iter.Seq2 takes no context, and a stage that is blocked never calls yield to
// learn that it should stop. But reading a stream is a call, so the stage that reads
// and the stream that is read share a goroutine, and can meet there.
type downstream struct {
	stopped *cancel.Source
	errs    []error

	ctx    context.Context
	isBody bool // the stage is a body of the user's, which may read any number of streams
	busy   bool // with an item: the streams that it reads meanwhile are its own affair
}

// inBody returns the context for the body that is the stage. A stream that is given it,
// or a shield around it, needs no link.
func (d *downstream) inBody(ctx context.Context) context.Context {
	d.isBody = true
	return context.WithValue(ctx, d, d)
}

// current returns the stage that is reading, on this goroutine, or nil.
func current() *downstream {
	if d := downstreams.Get(); d != nil && !d.busy {
		return d
	}
	return nil
}

var downstreams gls.Table[downstream]

// reading calls read as a stage under ctx. If that is cancelled, so are the streams
// that read ranges over, and the result is not nil.
func reading(ctx context.Context, read func(*downstream) error) (err error) {
	ctx, release := linked(ctx)
	defer release()
	d := &downstream{stopped: cancel.NewSource(), ctx: ctx}
	defer sched.AfterFunc(ctx, func() { d.stopped.Cancel(cancel.Err(ctx)) })()

	outer := downstreams.Get()
	if outer != nil {
		downstreams.Clear()
	}
	downstreams.Set(d)
	returned := false
	defer func() {
		if downstreams.Clear(); outer != nil {
			downstreams.Set(outer)
		}
		if !returned {
			failuresOf(ctx, d.errs...).Log(ctx)
		}
	}()
	err = read(d)
	returned = true

	// Upstream says that d stopped it. Say why instead.
	told, forget := cancel.Merge(context.Background(), d.stopped.Token())
	defer forget()
	all := failuresOf(ctx, append([]error{err}, d.errs...)...).Outcome(ctx)
	return cmp.Or(sched.Real(all, ctx, told).Err(), cancel.Err(ctx))
}

func failuresOf(ctx context.Context, errs ...error) *sched.Failures {
	failures := new(sched.Failures)
	for _, err := range errs {
		failures.Add(ctx, trycontainer.Of(struct{}{}, err))
	}
	return failures
}

// pull calls each with the items of in, as a stage under ctx.
func pull[T any](ctx context.Context, in iter.Seq2[T, error], each func(T) error) error {
	return reading(ctx, func(d *downstream) error {
		for item, err := range in {
			if err == nil {
				d.busy = true
				err = each(item)
				d.busy = false
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// linked returns ctx, cancelled also when the stage that reads this stream stops.
func linked(ctx context.Context) (context.Context, context.CancelFunc) {
	if d := current(); d != nil && (!d.isBody || ctx.Value(d) == nil) {
		return cancel.Merge(ctx, d.stopped.Token())
	}
	return ctx, func() {}
}

// bequeath hands on an error that came up after the loop was left.
func bequeath(ctx context.Context, name string, err error) {
	if d := current(); d != nil && (!d.isBody || d.ctx.Err() != nil) {
		d.errs = append(d.errs, err)
	} else {
		report.Failure(ctx, name, err)
	}
}

func fail[T any](yield func(T, error) bool, err error) {
	if err != nil {
		var zero T
		yield(zero, err)
	}
}
