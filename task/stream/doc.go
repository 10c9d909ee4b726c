// Package stream builds concurrent pipelines for input that has no end or does not fit in memory,
// such as a message queue or a large file.
//
// A pipeline begins with a source, such as [FromChan], [FromSlice], [Generate] or [Pipe]. Stages
// such as [Map], [Filter] and [Batch] each take a [Stream] and return a new one. Building the
// pipeline runs nothing. It runs when you pass the last stream to a consumer, together with a
// context. The consumers are [ForEach], [Collect], [Tee] and a range loop over [Stream.All].
//
//	pages := stream.Map("fetch", 8, stream.FromChan(urls), fetch) // up to 8 calls at once
//	for page, err := range pages.All(ctx) {
//		if err != nil {
//			return err
//		}
//		save(page)
//	}
//
// A stream runs only once, and can be passed to only one stage or consumer. Stages read a bounded
// number of values ahead, so a slow consumer slows the source down.
//
// # Errors and cancellation
//
// A failure in any source or stage ends the stream. The consumer gets the error after the last
// value. A panic is raised again on the consumer's goroutine, after the values that came before it.
//
// Cancelling the context also ends the stream with an error, so a cancelled stream never looks
// complete. To end a stream early without an error, use [Stream.Until] or [Stream.Take].
//
// When the consumer stops for any reason, it cancels every stage and waits until they have stopped.
// Errors that only repeat that cancellation, such as the [context.Canceled] from an interrupted
// call, are not reported as failures.
//
// # Consuming a queue
//
// [Stream.OnDone] reports when everything made from a message has been handled, so that you can
// acknowledge the message. [MapByKey] keeps the messages of each key in order, and [Batch] groups
// the results for a bulk write. At shutdown, [Stream.Until] stops reading and finishes the messages
// that were already read. The QueueConsumer example puts these together.
//
// # Values that need releasing
//
// Every value is either delivered or discarded, exactly once. A value is delivered when your code
// receives it, in a loop or as the argument of the function of [Map], [FlatMap] or [ForEach]. From
// then on it is yours to release. A value is discarded if the stream stops before delivering it, or
// if [Filter] drops it.
//
// To discard a value, the stream calls the value's [Stream.OnDiscard] functions. It also runs the
// [task.Undo] functions of the call that made the value, and releases that call's [task.Keep]. This
// works at whichever later stage the value is left behind.
//
// # Tasks, executors and tests
//
// A stage is at most one task and one trace span, however many values pass through it.
//
// Waiting for a value works like the other waits of cotask. The wait fails at once if the context
// is already cancelled, and a cancelled wait takes no value. A task that waits lets other tasks run
// on its executor. Streams work with the fake time of [testing/synctest].
//
// For a longer guide, see https://github.com/cotask/cotask/blob/main/docs/streams.md
package stream

import "github.com/cotask/cotask/promise"

// These constants name the kinds of wait in this package. Hooks, which observe tasks as they run,
// receive them to tell what a task is waiting for.
const (
	// OpNext is the wait of a consumer or a stage for the next value of its input.
	OpNext promise.Op = "next"

	// OpOffer is the wait of a source or a stage for room to pass on another value.
	OpOffer promise.Op = "offer"

	// OpIdle is the wait of a [Map] or [FlatMap] at its limit for one of its calls to end. Unlike
	// the other two, it does not begin with a check for cancellation (a safe point).
	OpIdle promise.Op = "idle"
)
