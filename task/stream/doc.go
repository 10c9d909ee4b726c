// Package stream processes more items than fit in memory, concurrently.
//
// A stream is a standard iter.Seq2[T, error], so a loop is the whole interface:
//
//	for page, err := range stream.Map(ctx, "fetch", 8, urls, fetch) {
//		if err != nil {
//			return err
//		}
//		save(page)
//	}
//
// # What every stream here promises
//
//   - Nothing runs until it is ranged over.
//   - An error is its last element. A panic is raised in the loop, after the items
//     that came before it.
//   - A cancelled stream ends with an error, and never looks complete.
//   - Leaving the loop in any way cancels its producers, and waits for them.
//   - It is at most one task and one span, however many items it has.
//
// Waiting for an item is a safe point, gives up the executor's turn, takes nothing if
// it is cancelled, and works on synctest's fake time.
//
// # Stopping early
//
// Cancellation travels upstream, whatever context each stage was given: when a stage
// stops, so does every stream of this package that it is reading. An iterator of your
// own that blocks cannot be reached that way, and is waited for. Write it with
// [Generate]. Nor can a stream that is read through iter.Pull, or inside Map's function:
// give that one the function's context.
//
// An error that comes up while producers unwind is returned by [ForEach], [Collect] or
// the next stage. After a plain break there is nobody to tell, so it is logged.
// Values that were made but not delivered go to the [OnDiscard] option.
package stream

import "github.com/cotask/cotask/promise"

// The waits of this package, as hooks see them. The last is no safe point.
const (
	OpNext  promise.Op = "next"  // a loop, for the next item
	OpOffer promise.Op = "offer" // a producer, for room
	OpIdle  promise.Op = "idle"  // a worker of Map, for an item
)
