package stream

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/observe/callsite"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/task"
)

// First runs all the streams at once, follows the stream that produces a value first, and cancels
// the others. It does for streams what [task.Any] does for tasks. A stream that fails or ends
// before its first value drops out of the race.
//
// Once there is a winner, the result has the winner's values and ends with the winner's error, if
// any. The errors of the other streams are dropped, and any values that they have produced are
// discarded. A panic in any of the streams is still raised. The result ends only after the other
// streams have stopped.
//
// If no stream produces a value, the result fails with the failures of all the streams, or is empty
// if none failed. If First is given no streams, the result fails with [task.ErrNoTasks].
func First[T any](streams ...*Stream[T]) *Stream[T] {
	streams = slices.Clone(streams)
	return passing("First", streams, buffered("stream.First", callsite.Caller(), 0, func(t *team, out *buffer[T]) error {
		if len(streams) == 0 {
			return fmt.Errorf("stream: First of no streams: %w", task.ErrNoTasks)
		}
		r := &race[T]{team: t, out: out, entrants: make([]sched.Region, len(streams))}
		for i := range r.entrants {
			r.entrants[i].Open(sched.Locate(t.Context()))
		}
		t.cleanups = append(t.cleanups, r.conclude)
		for i, in := range streams {
			r.enter(in, &r.entrants[i])
		}
		return nil
	}))
}

var raceLost = sched.Because(errors.New("another stream has given a value first"))

// A race is one run of First.
type race[T any] struct {
	team     *team
	out      *buffer[T]
	entrants []sched.Region // each stream has its own, so that it can be cancelled alone
	winner   atomic.Pointer[sched.Region]
	dropouts sched.Failures // they count only if nobody wins
}

// enter runs in on a goroutine of its own.
func (r *race[T]) enter(in *Stream[T], entrant *sched.Region) {
	r.team.spawnItem(entrant.Context(), "stream.First", func(ctx context.Context) error {
		pass := r.out.pass(ctx)
		err := lead(ctx, func(t *team) error {
			return in.drive(t.Context(), r.out.through(func(it item[T]) error {
				if r.claimFor(entrant) {
					return pass(it)
				}
				it.discard(t)
				return cancel.Err(ctx)
			}))
		}, func(t *team) { in.abandon(t, r.out.sink) }) // it may have lost before it could begin
		if r.winner.Load() == entrant {
			return err
		}
		r.dropouts.Record(in.name, 0, err, r.team.Outer, ctx)
		return nil
	}, r.team.stopOnError)
}

// claimFor reports whether entrant, which has a value, is the winner. If it is not, it has been cancelled.
func (r *race[T]) claimFor(entrant *sched.Region) bool {
	if r.winner.CompareAndSwap(nil, entrant) {
		for i := range r.entrants {
			if other := &r.entrants[i]; other != entrant {
				other.Cancel(raceLost)
			}
		}
	}
	hasWon := r.winner.Load() == entrant
	if !hasWon {
		entrant.Cancel(raceLost) // the winner may not have got to it yet
	}
	return hasWon
}

func (r *race[T]) conclude(t *team) {
	for i := range r.entrants {
		r.entrants[i].Close()
	}
	if r.winner.Load() != nil {
		return
	}
	if err := r.dropouts.Take(t.Outer); err != nil {
		t.Failures().Add(t.Outer, err)
	}
}

// hasLostRace reports whether t is part of a stream that First has cancelled, and whose error it will drop.
func (t *team) hasLostRace() bool { return context.Cause(t.Context()) == raceLost }
