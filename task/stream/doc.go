// Package stream processes more values than fit in memory, concurrently.
//
// A [Stream] is lazy, as a task is. Stages are put together with no context, which comes from
// whoever runs the last: [Stream.All], [ForEach], [Collect] or [Tee].
//
//	pages := stream.Map("fetch", 8, stream.FromChan(urls), fetch).OnDiscard(closePage)
//	for page, err := range pages.All(ctx) {
//		if err != nil {
//			return err
//		}
//		save(page)
//	}
//
// # What every stream promises
//
//   - It runs once, for one owner, and nothing happens until then.
//   - An error is its last element. A panic is raised in the loop, after the values
//     that came before it.
//   - A cancelled stream ends with an error, and never looks complete. To end one normally
//     there are [Stream.Until] and [Stream.Take].
//   - Leaving the loop in any way cancels every stage, and waits for them.
//   - Each value is delivered or discarded, once. Its [Stream.OnDiscard] functions, and the
//     task.Undo and task.Keep of the call that made it, travel with it until a loop or a
//     function of yours gets it.
//   - A stage is at most one task and one span, however many values it has.
//
// Waiting for a value is a safe point, gives up the executor's turn, takes nothing if
// it is cancelled, and works on synctest's fake time.
package stream

import "github.com/cotask/cotask/promise"

// The waits of this package, as hooks see them. The last is no safe point.
const (
	OpNext  promise.Op = "next"  // a loop, for the next value
	OpOffer promise.Op = "offer" // a producer, for room
	OpIdle  promise.Op = "idle"  // a Map or a FlatMap, for one of its calls to end
)
