package stream

import (
	"cmp"
	"context"
	"errors"
	"iter"

	"github.com/cotask/cotask/internal/cancelerr"
	"github.com/cotask/cotask/internal/sched"
)

// All runs the stream under ctx, when it is ranged over. An error is the last element, and a
// panic is raised in the loop, after the items that came before it.
//
// Leaving the loop cancels the stream and waits for it. An error that comes up meanwhile has
// nobody to tell, and is logged; ForEach would return it. The exception is ErrUndelivered in a
// task that has been cancelled, which joins the result of that task.
func (s *Stream[T]) All(ctx context.Context) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		left := false
		err := s.deliver(ctx, "All", func(_ *team, it item[T]) bool {
			it.taken()
			left = !yield(it.value, nil)
			return !left
		})
		if !left && err != nil {
			yield(*new(T), err)
		} else if err := sched.Real(sched.Failed(err), ctx).Err(); err != nil {
			reportAfterLoop(ctx, s.name, err)
		}
	}
}

var loopLeft = sched.Because(errors.New("the loop over the stream has been left"))

// consume makes the caller the owner of s, and calls run with the team of the last stage.
func (s *Stream[T]) consume(ctx context.Context, call string, run func(*team) error) error {
	site, owner := sched.Locate(ctx), new(sched.Region)
	claim(call, s)
	owner.Open(&site)
	defer owner.Close()
	err := lead(owner.Context(), run, func(t *team) { s.abandon(t, sink[T]{owner: &t.Outer}) })
	return cmp.Or(err, cancelerr.Ended(ctx)) // a function may have seen ctx end before owner has
}

// deliver gives values to each until that returns false.
func (s *Stream[T]) deliver(ctx context.Context, call string, each func(*team, item[T]) bool) error {
	return s.consume(ctx, call, func(t *team) error {
		return s.drive(t.Context(), sink[T]{owner: &t.Outer, send: func(it item[T]) error {
			defer it.delivered()
			if each(t, it) {
				return nil
			}
			it.unfinished(t)
			t.Cancel(loopLeft)
			return t.Inner.Err()
		}})
	})
}

// ForEach calls fn on each value of in, in turn, until one fails. It returns that error and
// any of the stream's, including those that come up while it unwinds. Each call is an item,
// as in task.Map, with clean-ups of its own.
func ForEach[T any](ctx context.Context, in *Stream[T], fn func(context.Context, T) error) error {
	if fn == nil {
		panic("stream: ForEach with a nil function")
	}
	var frames sched.Slab
	site := sched.Locate(ctx)
	caller, calls := newCaller(func(ctx context.Context, value T) (struct{}, error) { return struct{}{}, fn(ctx, value) }), 0
	return in.deliver(ctx, "ForEach", func(t *team, it item[T]) bool {
		it.taken()
		calls++
		frame := frames.Next(calls)
		defer frame.TakeUndos()
		return t.record(&caller.site, caller.call(site, frame, it.value))
	})
}

// Collect returns the values of in. With an error, it returns those that came before it,
// so that none is lost.
func Collect[T any](ctx context.Context, in *Stream[T]) (values []T, err error) {
	err = in.deliver(ctx, "Collect", func(_ *team, it item[T]) bool {
		values = append(values, it.value) // it is not taken, since the caller gets it only at the end
		return true
	})
	return values, err
}
