package stream

import (
	"cmp"
	"context"
	"slices"

	"github.com/cotask/cotask/internal/failure/cancelerr"
	"github.com/cotask/cotask/internal/observe/callsite"
	"github.com/cotask/cotask/internal/sched"
)

// FlatMap calls fn to make an inner stream from each value of input, and returns a stream of the
// values of all the inner streams. At most limit inner streams run at once, and their values are
// merged as they arrive. With a limit of 1, the values are in order. A nil inner stream counts as
// empty. The first failure, of fn or of an inner stream, cancels the rest.
//
// fn is called for every value that FlatMap has read, with a cancelled context if the stream is
// already stopping. From then on, fn is responsible for releasing the value.
//
// The context of a call of fn stays alive until its inner stream has ended, and the call's cleanups
// run only then. So fn can open a file, close it with [task.Defer], and return a stream that reads
// the file. The last values may reach the consumer after the cleanup, so they must not depend on
// what it closes. A [task.Undo] in fn belongs to the call and not to a value: it runs if the call
// or its inner stream fails or is cancelled.
//
// [Stream.Until] on the result of FlatMap, or on a later stage, also stops the sources of the inner
// streams. The values that those sources had not yet produced are never read. The exception is an
// inner [FromSlice], which is read to its end. To let all the inner streams finish, call Until on
// input instead. If any Until cuts an inner stream short, [Stream.OnDone] gets the token's error for
// the value that the inner stream was made from.
//
// FlatMap panics if limit is 0.
func FlatMap[A, B any](name string, limit int, input *Stream[A], fn func(context.Context, A) (*Stream[B], error)) *Stream[B] {
	limit = checkStage("FlatMap", name, limit, fn == nil)
	return reading("FlatMap", input, buffered(name, callsite.Func(fn), 1, func(t *team, out *buffer[B]) error {
		f := &flattener[A, B]{team: t, out: out, fn: fn}
		t.Bound(limit)
		return input.drive(t.Context(), feeding(out.sink, func(it item[A]) error {
			f.begin(it)
			site, leave, err := enter(t.Context(), OpOffer)
			defer leave()
			if err != nil {
				return err
			}
			return t.awaitSlot(site)
		}))
	}))
}

type flattener[A, B any] struct {
	team *team
	out  *buffer[B]
	fn   func(context.Context, A) (*Stream[B], error)
}

// begin starts the call for one value, on a goroutine of its own.
func (f *flattener[A, B]) begin(in item[A]) {
	t, region := f.team, new(sched.Region)
	region.Open(sched.Locate(t.Context()))
	began, passed := false, false
	t.spawnItem(region.Context(), t.stage(), func(ctx context.Context) error {
		began = true
		in.taken()
		inner, err := f.fn(ctx, in.value)
		if inner == nil {
			return err
		}
		claim("FlatMap", inner)
		if err != nil {
			inner.abandon(t, sink[B]{onDiscard: f.out.onDiscard, owner: f.out.owner})
			return err
		}
		pass := f.out.pass(ctx)
		out := f.out.through(func(it item[B]) error {
			passed = true
			return pass(it.madeFrom(duties{in.owedTo, in.receipt.copy()}))
		})
		out.within = withinFlatMap{out.tokens(), in.receipt.appendTo(slices.Clip(out.within.receipts))}
		out.until = nil
		return inner.drive(ctx, out)
	}, func(err error) {
		why := cancelerr.Explain(region.Context(), err)
		if err == ErrUndelivered { // nothing is wrong with the value, so its OnDone gets the loop's cancellation
			why = cmp.Or(cancelerr.Ended(f.out.owner.drain.Reader), why)
		}
		defer in.receipt.settle(t, why)
		if err != nil {
			in.unfinished(t, err)
			t.Cancel(stageEnded)
		}
		if err != nil && !passed {
			region.ReleaseKeeps(0)
		}
		region.Close()
		if began {
			in.delivered()
		} else {
			in.release(t)
		}
	})
}

// withinFlatMap is what a stream's sources need to know of the FlatMaps around it.
type withinFlatMap struct {
	until    []context.Context // the tokens that those are under
	receipts []*receipt        // of the values that the stream was made from, which fail if it is stopped early
}
