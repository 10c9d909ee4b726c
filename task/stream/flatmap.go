package stream

import (
	"cmp"
	"context"
	"slices"

	"github.com/cotask/cotask/internal/failure/cancelerr"
	"github.com/cotask/cotask/internal/observe/callsite"
	"github.com/cotask/cotask/internal/sched"
)

// FlatMap returns the values of the streams that fn makes of the values of in. At most limit
// of those run at once, and their values are merged; with a limit of 1 they come in order.
// A nil stream is an empty one. The first failure cancels the rest.
//
// A call of fn, and its context, last until its stream has ended, so task.Defer can close what
// that reads. Its values may still be on their way then, and must not need what is closed.
// Its task.Undo is for the call, and runs if that fails or is cut short.
// fn gets each value that was read, if need be with a cancelled context, and then owns it.
//
// An Until on the result of FlatMap, or on a later stage, also stops the sources of the streams that fn
// makes, and whatever those had yet to give is never read. The exception is FromSlice, which is read to
// its end. To let all of fn's streams finish, give Until to in instead. If any Until cuts one of them short,
// the OnDone of the value that it was made from gets the token's error.
//
// FlatMap panics if limit is 0.
func FlatMap[A, B any](name string, limit int, in *Stream[A], fn func(context.Context, A) (*Stream[B], error)) *Stream[B] {
	limit = checkStage("FlatMap", name, limit, fn == nil)
	return reading("FlatMap", in, buffered(name, callsite.Func(fn), 1, func(t *team, out *buffer[B]) error {
		f := &flattener[A, B]{team: t, out: out, fn: fn}
		t.Bound(limit)
		return in.drive(t.Context(), feeding(out.sink, func(it item[A]) error {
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
