package stream

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/cotask/cotask/internal/cancelerr"
	"github.com/cotask/cotask/internal/sched"
)

// Tee runs in, and calls each of the sinks concurrently with a stream of all its values.
// The source waits when a sink is lag values behind, or never for task.NoLimit. With 0 it waits
// until all have finished with each value.
//
// A sink that leaves its stream early gets no more, and once all have, in is stopped. The
// first failure of a sink cancels the rest, and errors are as for task.Join. If in fails, each
// sink gets the values before that and then the error.
//
// The sinks share each value. It is discarded only if none of them gets it, so release it with
// the OnDiscard of in. That of a sink's stream hears only that this sink has missed a value.
func Tee[T any](ctx context.Context, lag int, in *Stream[T], sinks ...func(context.Context, *Stream[T]) error) error {
	if slices.ContainsFunc(sinks, func(fn func(context.Context, *Stream[T]) error) bool { return fn == nil }) {
		panic("stream: Tee with a nil sink")
	}
	return in.consume(ctx, "Tee", func(t *team, owner *loop) error {
		e := &tee[T]{lag: plus(lag, 0), err: errSourceUnwound}
		e.reading.Store(int64(len(sinks)))
		defer e.finish()
		t.guard(func() error { // a failure is recorded and not returned, which would cancel the sinks
			e.err = lead(t.Context(), func(source *team) error {
				for _, fn := range sinks {
					e.branch(t, source, fn)
				}
				if len(sinks) == 0 {
					return nil
				}
				return in.drive(source.Context(), sink[T]{owner: owner, send: func(it item[T]) error { return e.send(source, it) }})
			})
			return e.err
		})
		return nil
	})
}

var errSourceUnwound = cancelerr.AsConsequence(errors.New("stream: the source of Tee has panicked or exited"))

type tee[T any] struct {
	lag      int
	branches []*buffer[T]
	reading  atomic.Int64 // branches that have yet to end
	err      error        // the source's, set before the branches are finished
}

// branch starts a sink in t. When the last branch has ended, source is cancelled.
func (e *tee[T]) branch(t, source *team, fn func(context.Context, *Stream[T]) error) {
	b := newBuffer(sink[T]{}, e.lag)
	e.branches = append(e.branches, b)
	var told atomic.Bool // the branch has ended with the source's error, which the others will get in their turn
	values := &Stream[T]{name: "stream.Tee", flow: func(t *team, out sink[T]) error {
		return out.untilStopped(t.Context(), func(ctx context.Context) error {
			if err := b.drain(ctx, func(it item[T]) error { return out.send(out.newItem(it.value, it.origin).madeFrom(it.owedTo)) }); err != nil {
				return err
			}
			told.Store(e.err != nil)
			return e.err
		})
	}}
	values.drop = func(t *team, out sink[T]) {
		if e.reading.Add(-1) == 0 {
			source.Cancel(stageEnded)
		}
		b.finish()
		for i := range b.slots.Len() {
			b.slots.At(i).onDiscard = out.onDiscard
		}
		b.discardAll(t)
	}
	t.spawn("stream.Tee", sched.TaskRole, func(ctx context.Context) error { return fn(ctx, values) }, func(succeeded bool) {
		if !succeeded && !told.Load() {
			t.Cancel(stageEnded)
		}
		values.mu.Lock()
		values.owned = true // so that a later use panics, and does not find it empty
		values.mu.Unlock()
		values.abandon(t, sink[T]{})
	})
}

func (e *tee[T]) send(t *team, it item[T]) error {
	s := &shared[T]{item: it}
	s.users.Store(int64(len(e.branches)))
	for _, b := range e.branches {
		if !b.push(item[T]{value: it.value, origin: s, owedTo: it.owedTo}) {
			s.discard(t)
		}
	}
	for _, b := range e.branches {
		if err := b.awaitRoom(t.Context()); err != nil {
			return err
		}
	}
	return nil
}

func (e *tee[T]) finish() {
	for _, b := range e.branches {
		b.finish()
	}
}

// A shared is the origin of a value in each branch.
type shared[T any] struct {
	item     item[T]
	users    atomic.Int64
	received atomic.Bool // by some sink
}

func (s *shared[T]) taken() { s.item.taken() }

func (s *shared[T]) delivered() {
	s.received.Store(true)
	s.discard(nil)
}

func (s *shared[T]) discard(t *team) {
	switch {
	case s.users.Add(-1) > 0:
	case s.received.Load():
		s.item.delivered()
	default:
		s.item.discard(t)
	}
}
