package stream

import (
	"context"

	"github.com/cotask/cotask/internal/sched"
)

// FlatMap returns the values of the streams that fn makes of the values of in. At most limit
// of those run at once, and their values are merged; with a limit of 1 they come in order.
// A nil stream is an empty one. The first failure cancels the rest.
//
// A call of fn lasts until its stream has ended, so task.Defer can close what that reads.
// fn gets each value that was read, if need be with a cancelled context, and then owns it.
//
// FlatMap panics if limit is 0.
func FlatMap[A, B any](name string, limit int, in *Stream[A], fn func(context.Context, A) (*Stream[B], error)) *Stream[B] {
	limit = checkStage("FlatMap", name, limit, fn == nil)
	return reading("FlatMap", in, buffered(name, 1, func(t *team, out *buffer[B]) error {
		var running int // guarded by out.mu, as is the list
		var reader sched.WaitList[struct{}]
		expand := func(it item[A]) {
			began := false
			t.spawn(name, sched.Anonymous, func(ctx context.Context) error {
				began = true
				inner, err := fn(ctx, it.value)
				if inner == nil {
					return err
				}
				if claim("FlatMap", inner); err != nil {
					inner.abandon(t, out.onDiscard)
					return err
				}
				return inner.drive(ctx, out.through(out.pass(ctx)))
			}, func(succeeded bool) {
				if !succeeded {
					t.Cancel(stageEnded)
				}
				if began {
					it.delivered()
				} else {
					it.discard(t)
				}
				out.mu.Lock()
				defer out.mu.Unlock()
				running--
				reader.WakeOne()
			})
		}
		return in.drive(t.Context(), feeding(out.sink, func(it item[A]) error {
			expand(it)
			site, leave, err := enter(t.Context(), OpOffer)
			defer leave()
			out.mu.Lock()
			defer out.mu.Unlock()
			for running++; running >= limit && err == nil; {
				err = out.await(&reader, site, OpOffer)
			}
			return err
		}))
	}))
}
