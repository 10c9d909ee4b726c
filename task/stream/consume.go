package stream

import (
	"cmp"
	"context"
	"errors"
	"iter"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/failure/cancelerr"
	"github.com/cotask/cotask/internal/sched"
)

// All returns an iterator that runs the stream under ctx. The stream starts when you range over the
// iterator, which you can do once.
//
// Each value comes with a nil error. If the stream fails or ctx is cancelled, the last element is
// the zero value with the error. If a stage panics, the panic is raised in the loop, after the
// values that came before it.
//
// Leaving the loop early cancels the stream, waits for every stage to stop, and discards the values
// that were not delivered. An error that occurs during that time cannot reach the loop, so it is
// logged. Use [ForEach] to get such errors. As an exception, if the loop is in a task that has been
// cancelled, [ErrUndelivered] is added to the error of that task and is not logged.
func (s *Stream[T]) All(ctx context.Context) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		left := false
		err := s.deliver(ctx, "All", func(_ *team, it item[T]) error {
			it.taken()
			if it.owedTo != nil && loopsInUntil.Get() == nil {
				loopsInUntil.Set(it.owedTo)
				defer loopsInUntil.Clear()
			}
			left = !yield(it.value, nil)
			if !left {
				return nil
			}
			if it.owedTo != nil { // the body may be returning the error of a Send that another goroutine has made for it
				sched.Locate(ctx).FailRefusal()
			}
			return loopLeft
		})
		if !left && err != nil {
			yield(*new(T), err)
		} else if err := cancelerr.WithoutEchoes(err, ctx); err != nil {
			reportAfterLoop(ctx, s.name, err)
		}
	}
}

var loopLeft = sched.Because(errors.New("the loop over the stream has been left"))

// A loop is the context of whoever consumes a stream. What is derived from it survives the stopping
// of a stage.
type loop struct {
	sched.Region
	drain sched.Drain // its Reader is the context that the consumer has passed
}

// consume makes the caller the owner of s, and calls run with the team of the last stage.
func (s *Stream[T]) consume(ctx context.Context, call string, run func(*team, *loop) error) error {
	site, owner := sched.Locate(ctx), new(loop)
	owner.drain.Err, owner.drain.Reader = ErrClosed, ctx
	claim(call, s)
	owner.Open(site)
	defer owner.Close()
	err := lead(owner.Context(), func(t *team) error { return run(t, owner) }, func(t *team) { s.abandon(t, sink[T]{owner: owner}) })
	if err != nil {
		owner.drain.Fail()
	}
	return cmp.Or(cancelerr.Explain(ctx, err), cancelerr.Ended(ctx)) // a function may have seen ctx end before owner has
}

// deliver gives values to each until that returns an error. It is for each to record a failure.
func (s *Stream[T]) deliver(ctx context.Context, call string, each func(*team, item[T]) error) error {
	return s.consume(ctx, call, func(t *team, owner *loop) error {
		return s.drive(t.Context(), sink[T]{owner: owner, send: func(it item[T]) error {
			outcome := loopLeft // unless each returns
			defer func() {
				it.delivered()
				it.receipt.settle(t, outcome)
			}()
			outcome = each(t, it)
			if outcome == nil {
				return nil
			}
			owner.drain.Fail()
			it.unfinished(t, outcome)
			t.Cancel(loopLeft)
			return cancel.Err(t.Context())
		}})
	})
}

// ForEach runs input under ctx, and calls fn on each value, one at a time. It stops when
// the stream ends, fn returns an error, or ctx is cancelled. In every case, ForEach returns only
// after all the stages have stopped and the undelivered values have been discarded.
//
// The result combines the error of fn with the errors of the stream, including those that occur
// while the stream is stopping. If ctx is cancelled and nothing has failed, the result is the
// cancellation error.
//
// Each call of fn can register cleanups of its own with [task.Defer], which run when that call
// returns.
func ForEach[T any](ctx context.Context, input *Stream[T], fn func(context.Context, T) error) error {
	if fn == nil {
		panic("stream: ForEach with a nil function")
	}
	caller := newCaller("", func(ctx context.Context, value T) (struct{}, error) { return struct{}{}, fn(ctx, value) })
	site := sched.Locate(ctx)
	return input.deliver(ctx, "ForEach", func(t *team, it item[T]) error {
		it.taken()
		call := caller.prepare(new(sched.Frame), it.value)
		defer call.Frame().DropUndos()
		call.Promise.Run(site, nil)
		t.record(ctx, call.Err)
		return cancelerr.Explain(ctx, call.Err)
	})
}

// Collect runs input under ctx, and returns all its values.
//
// If the stream fails or ctx is cancelled, Collect waits for every stage to stop. It then returns
// the error together with the values that it had already received, so that the caller can use or
// release them.
func Collect[T any](ctx context.Context, input *Stream[T]) (values []T, err error) {
	err = input.deliver(ctx, "Collect", func(_ *team, it item[T]) error {
		values = append(values, it.value) // it is not taken, since the caller gets it only at the end
		return nil
	})
	return values, err
}
