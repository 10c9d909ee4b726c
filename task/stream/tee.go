package stream

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/cotask/cotask/internal/failure/cancelerr"
	"github.com/cotask/cotask/internal/failure/unwind"
	"github.com/cotask/cotask/internal/observe/callsite"
)

// Tee runs input under ctx, and sends every value to several functions, called sinks. The
// sinks run concurrently, and each gets a stream of its own with all the values. Tee returns when
// input has stopped and every sink has returned, even if ctx is cancelled. The values that no sink has
// received by then are discarded.
//
// The source waits whenever a sink is lag values behind. If lag is 0, the source waits until every
// sink has finished with each value. If lag is [task.NoLimit], the source never waits.
//
// A sink that leaves its stream early gets no more values, and when all the sinks have left, input is
// stopped. The first sink that fails cancels the others, and the errors are combined as in
// [task.Join]. If input fails, each sink gets the earlier values and then the error.
//
// The sinks share each value. A value is discarded only if no sink receives it, so call
// [Stream.OnDiscard] on input to release such values. OnDiscard on a sink's stream means only that
// this sink has missed the value, which another sink may be using.
//
// [Stream.OnDone] on input reports a value when every sink has finished with it. If a sink has missed
// the value, the report waits until that sink returns, unless [Stream.Take] has ended the sink's
// stream. A missed value counts as a success if the sink simply wanted no more values. It counts as
// cancelled if the sink has failed, has been cancelled, or has been stopped by a [Stream.Until] of
// its own.
func Tee[T any](ctx context.Context, lag int, input *Stream[T], sinks ...func(context.Context, *Stream[T]) error) error {
	if slices.ContainsFunc(sinks, func(fn func(context.Context, *Stream[T]) error) bool { return fn == nil }) {
		panic("stream: Tee with a nil sink")
	}
	return input.consume(ctx, "Tee", func(t *team, owner *loop) error {
		e := &tee[T]{team: t, lag: plus(lag, 0), err: errSourceUnwound}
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
				return input.drive(source.Context(), sink[T]{owner: owner, send: func(it item[T]) error { return e.send(source, it) }})
			})
			return e.err
		})
		return nil
	})
}

var errSourceUnwound = cancelerr.AsConsequence(errors.New("stream: the source of Tee has panicked or exited"))

type tee[T any] struct {
	team     *team // that of the sinks, which ends last
	lag      int
	branches []*branch[T]
	reading  atomic.Int64 // branches that have yet to end
	err      error        // the source's, set before the branches are finished
}

// A branch holds the values that one sink has yet to take.
type branch[T any] struct {
	*buffer[T]

	// The receipts of the values that the sink has missed wait until it has returned, since its
	// error may be why it left its stream. The buffer's lock guards these.
	missed           []*receipt
	returned, failed bool

	stoppedEarly atomic.Bool // an Until of the sink's own has ended its stream
}

// miss is for a value that the sink is not going to get.
func (b *branch[T]) miss(t *team, r *receipt) {
	b.mu.Lock()
	returned, failed := b.returned, b.failed
	if !returned {
		b.missed = r.appendTo(b.missed)
	}
	b.mu.Unlock()
	if failed {
		r.cutShort(t)
	} else if returned {
		r.settle(t, nil)
	}
}

// end settles what the sink has missed. It is for a sink that has returned err, or that Take has satisfied.
func (b *branch[T]) end(t *team, err error) {
	b.mu.Lock()
	missed := b.missed
	b.missed, b.returned, b.failed = nil, true, err != nil || b.stoppedEarly.Load() || t.Cancelled()
	b.mu.Unlock()
	unwind.AlwaysEach(len(missed), func(i int) { b.miss(t, missed[i]) })
}

// branch starts a sink in t. When the last branch has ended, source is cancelled.
func (e *tee[T]) branch(t, source *team, fn func(context.Context, *Stream[T]) error) {
	b := &branch[T]{buffer: newBuffer(sink[T]{}, e.lag)}
	e.branches = append(e.branches, b)
	var told atomic.Bool // the branch has ended with the source's error, which the others will get in their turn
	values := &Stream[T]{name: "stream.Tee", flow: func(t *team, out sink[T]) error {
		drained := false
		defer func() {
			b.stoppedEarly.Store(!drained && !t.Cancelled())
			if context.Cause(t.Context()) == taken { // the sink wants no more, whatever it goes on to return
				b.end(e.team, nil)
			}
		}()
		return out.untilStopped(t.Context(), func(ctx context.Context) error {
			if err := b.drain(ctx, func(it item[T]) error { return out.send(out.newItem(it.value, it.origin).madeFrom(it.duties)) }); err != nil {
				return err
			}
			drained = true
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
			left := b.slots.At(i)
			b.miss(t, left.receipt)
			left.onDiscard, left.receipt = out.onDiscard, nil
		}
		b.discardAll(t)
	}
	t.spawn("stream.Tee", callsite.Func(fn), func(ctx context.Context) error { return fn(ctx, values) }, func(err error) {
		defer b.end(t, err)
		if err != nil && !told.Load() {
			t.Cancel(stageEnded)
		}
		values.mu.Lock()
		values.owned = true // so that a later use panics, and does not find it empty
		values.mu.Unlock()
		values.abandon(t, sink[T]{})
	})
}

func (e *tee[T]) send(t *team, it item[T]) error {
	s := &shared[T]{item: it, team: e.team}
	s.users.Store(int64(len(e.branches)))
	for _, b := range e.branches {
		if !b.push(item[T]{value: it.value, origin: s, duties: duties{it.owedTo, it.receipt.copy()}}) {
			b.miss(t, it.receipt)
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
	team     *team
	users    atomic.Int64
	received atomic.Bool // by some sink
	filtered atomic.Bool // a Filter in some sink has dropped it
}

func (s *shared[T]) taken() { s.item.taken() }

func (s *shared[T]) delivered() {
	s.received.Store(true)
	s.discard(s.team)
}

func (s *shared[T]) discard(t *team) {
	if t.filters {
		s.filtered.Store(true)
	}
	switch {
	case s.users.Add(-1) > 0:
	case s.received.Load():
		s.item.delivered()
		s.item.receipt.settle(t, nil)
	case s.filtered.Load():
		s.item.discardWith(t, nil)
	default:
		s.item.discard(t)
	}
}
