package stream

import (
	"context"
	"slices"

	"github.com/cotask/cotask/internal/observe/callsite"
)

// Merge returns a stream of the values of all the streams, in the order in which they arrive. Each
// stream is read on a goroutine of its own, and the values of any one stream stay in order.
//
// The merged stream ends when all the streams have ended. If one stream fails, the others are
// cancelled.
func Merge[T any](streams ...*Stream[T]) *Stream[T] {
	streams = slices.Clone(streams)
	return passing("Merge", streams, buffered("stream.Merge", callsite.Caller(), max(len(streams), 1), func(t *team, out *buffer[T]) error {
		for _, in := range streams {
			t.spawnItem(t.Context(), "stream.Merge", func(ctx context.Context) error {
				return in.drive(ctx, out.through(out.pass(ctx)))
			}, t.stopOnError)
		}
		return nil
	}))
}

// Concat returns a stream of all the values of the first stream, then all those of the second, and
// so on. If one stream fails, the result ends with that error, and the later streams do not run.
func Concat[T any](streams ...*Stream[T]) *Stream[T] {
	streams = slices.Clone(streams)
	return passing("Concat", streams, &Stream[T]{name: "stream.Concat", flow: func(t *team, out sink[T]) error {
		for _, in := range streams {
			if err := in.drive(t.Context(), out); err != nil {
				return err
			}
		}
		return nil
	}})
}

// Filter returns a stream of the values of input for which keep returns true.
//
// The other values are discarded. They are passed to their [Stream.OnDiscard] functions, including
// those that were set on the result of Filter or on a later stage that passes the same values on.
// [Stream.OnDone] reports them as successes.
func Filter[T any](input *Stream[T], keep func(T) bool) *Stream[T] {
	if keep == nil {
		panic("stream: Filter with a nil function")
	}
	return passing("Filter", []*Stream[T]{input}, &Stream[T]{name: "stream.Filter", flow: func(t *team, out sink[T]) error {
		t.filters = true
		sift := func(it item[T]) (kept bool) {
			var failure error
			defer func() {
				if !kept {
					it.discardWith(t, failure)
				}
			}()
			t.Catch(func() error { kept = keep(it.value); return nil }, func(err error) {
				failure = err
				t.fail(err)
			})
			return kept
		}
		return input.drive(t.Context(), out.through(func(it item[T]) error {
			if sift(it) {
				return out.send(it)
			}
			return t.stopIfFailed()
		}))
	}})
}
