package stream

import (
	"cmp"
	"context"
	"sync/atomic"

	"github.com/cotask/cotask/internal/cancelerr"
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
// makes. The OnDone of a value whose stream is cut short in that way gets the token's error. A FromSlice
// among them is read to its end, since its values have been taken already. To let all of fn's streams
// finish, give Until to in instead.
//
// FlatMap panics if limit is 0.
func FlatMap[A, B any](name string, limit int, in *Stream[A], fn func(context.Context, A) (*Stream[B], error)) *Stream[B] {
	limit = checkStage("FlatMap", name, limit, fn == nil)
	return reading("FlatMap", in, buffered(name, 1, func(t *team, out *buffer[B]) error {
		f := &flattener[A, B]{team: t, out: out, fn: fn}
		t.Bound(limit)
		return in.drive(t.Context(), feeding(out.sink, func(it item[A]) error {
			f.begin(it)
			site, leave, err := enter(t.Context(), OpOffer)
			defer leave()
			if err != nil {
				return err
			}
			return t.awaitPlace(site)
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
	t, region, until := f.team, new(sched.Region), f.out.untilInside()
	region.Open(sched.Locate(t.Context()))
	began, passed := false, false
	t.spawnUnder(region.Context(), t.stage(), sched.ItemRole, func(ctx context.Context) error {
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
		out.until, out.flatMap = nil, until
		return inner.drive(ctx, out)
	}, func(err error) {
		defer in.receipt.settle(t, cmp.Or(cancelerr.Explain(region.Context(), err), until.err()))
		if err != nil {
			in.unfinished(t)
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

// A flatMapUntil carries the tokens of Until into the stream of one call of FlatMap's function.
// A nil one has no tokens.
type flatMapUntil struct {
	tokens   []context.Context
	outer    *flatMapUntil // that of a FlatMap further out, whose stream this one is part of
	cutShort atomic.Bool   // a source of the stream has been stopped before its end
}

// untilInside returns the flatMapUntil for a new call of a FlatMap whose sink is out.
func (out *sink[T]) untilInside() *flatMapUntil {
	tokens := out.tokens()
	if len(tokens) == 0 {
		return nil
	}
	return &flatMapUntil{tokens: tokens, outer: out.flatMap}
}

// tokens returns all that stop a source whose sink is out.
func (out *sink[T]) tokens() []context.Context {
	if out.flatMap == nil {
		return out.until
	}
	return both(out.until, out.flatMap.tokens)
}

func (u *flatMapUntil) noteCutShort() {
	for ; u != nil; u = u.outer {
		u.cutShort.Store(true)
	}
}

// err returns the error of a token that has cut the stream short, or else nil.
func (u *flatMapUntil) err() (err error) {
	if u != nil && u.cutShort.Load() { // which may also be the doing of an Until of the stream's own
		for _, token := range u.tokens {
			err = cmp.Or(err, cancelerr.Ended(token))
		}
	}
	return err
}
