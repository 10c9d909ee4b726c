package stream

import (
	"context"
	"iter"

	"github.com/cotask/cotask/internal/failure/cancelerr"
	"github.com/cotask/cotask/internal/failure/unwind"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/task"
)

// From returns a stream of the elements of seq. If seq yields an error, the stream ends with that
// error.
//
// The stream checks for cancellation before each element, but it cannot interrupt seq while seq
// blocks, and has to wait for it. For a source that can block, use [Generate], whose function gets
// a context.
func From[T any](seq iter.Seq2[T, error]) *Stream[T] {
	if seq == nil {
		panic("stream: From with a nil iterator")
	}
	return source("stream.From", func(ctx context.Context, out sink[T]) error {
		if _, err := promise.AwaitTransform(ctx, OpNext); err != nil {
			return err
		}
		for value, err := range seq {
			if err == nil {
				err = out.send(out.newItem(value, nil))
			}
			if err == nil {
				_, err = promise.AwaitTransform(ctx, OpNext)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// FromSeq returns a stream of the elements of seq. It is like [From], for an iterator that cannot
// fail.
func FromSeq[T any](seq iter.Seq[T]) *Stream[T] {
	if seq == nil {
		panic("stream: FromSeq with a nil iterator")
	}
	return From(func(yield func(T, error) bool) { seq(func(value T) bool { return yield(value, nil) }) })
}

// FromSlice returns a stream of the elements of values. If the stream stops early, the remaining
// elements are discarded, so they are passed to the stream's [Stream.OnDiscard] functions.
func FromSlice[T any](values []T) *Stream[T] {
	next := func() (value T) {
		value, values = values[0], values[1:]
		return value
	}
	s := FromSeq(func(yield func(T) bool) {
		for more := true; more && len(values) > 0; {
			more = yield(next())
		}
	})
	read := s.flow
	s.flow = func(t *team, out sink[T]) error {
		out.within.until = nil // inside a FlatMap, the values are part of one that Until has promised to deliver
		return read(t, out)
	}
	s.drop = func(t *team, out sink[T]) {
		if out.onDiscard != nil {
			unwind.AlwaysEach(len(values), func(int) { item[T]{value: next(), onDiscard: out.onDiscard}.discard(t) })
		}
	}
	return s
}

// FromChan returns a stream of the values received from ch. The stream ends when ch is closed.
//
// If the stream is cancelled or stopped while it waits for ch, it receives nothing more. The values
// that are still in the channel stay there.
func FromChan[T any](ch <-chan T) *Stream[T] {
	return source("stream.FromChan", func(ctx context.Context, out sink[T]) error {
		for {
			value, ok, err := task.Recv(ctx, ch)
			if ok {
				err = out.send(out.newItem(value, nil))
			}
			if !ok || err != nil {
				return err
			}
		}
	})
}

// source returns a stream that has no input, and no goroutine of its own.
func source[T any](name string, read func(context.Context, sink[T]) error) *Stream[T] {
	return &Stream[T]{name: name, flow: func(t *team, out sink[T]) error {
		return out.untilStopped(t.Context(), func(ctx context.Context) error { return read(ctx, out) })
	}}
}

// tokens returns the token of every Until that applies to a source which sends to out.
func (out *sink[T]) tokens() []context.Context { return both(out.until, out.within.until) }

// untilStopped calls read under a context that the tokens of Until end too, which is no failure.
func (out *sink[T]) untilStopped(ctx context.Context, read func(context.Context) error) error {
	tokens := out.tokens()
	if len(tokens) == 0 {
		return read(ctx)
	}
	r := new(sched.Region)
	r.OpenMerged(sched.Locate(ctx), tokens...)
	defer r.Close()
	err := r.Err()
	if err == nil {
		err = read(r.Context())
	}
	if stopped := cancelerr.Ended(r.Context()); err != nil && stopped != nil && ctx.Err() == nil {
		for _, receipt := range out.within.receipts {
			receipt.noteStop(stopped)
		}
	}
	return cancelerr.WithoutEchoes(err, r.Context())
}
