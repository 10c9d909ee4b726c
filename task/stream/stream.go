package stream

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/failure/unwind"
	"github.com/cotask/cotask/internal/observe/callsite"
	"github.com/cotask/cotask/internal/sched"
)

// A Stream describes a sequence of values. Nothing is read or computed until a consumer runs the
// stream: [ForEach], [Collect], [Tee] or a loop over [Stream.All].
//
// A Stream runs once. It belongs to the first stage or consumer that you pass it to, and passing it
// to a second one panics.
//
// The methods that return a *Stream change the receiver and return it, so that calls can be
// chained. They panic if the stream already belongs to a stage or consumer. The zero Stream is not
// usable.
type Stream[T any] struct {
	name string
	flow flow[T]

	// drop releases whatever the stream holds that flow has not dealt with, and may not have
	// run to deal with. Nothing may be sent to out. It is nil if there can be nothing.
	drop    func(t *team, out sink[T])
	dropped atomic.Bool

	mu        sync.Mutex // guards the rest, which a Pipe reads whenever its context ends
	owned     bool
	buffered  bool       // flow has a buffer, which ReadAhead can enlarge; it never changes, so needs no lock
	passedTo  *Stream[T] // the owner, if that is a stage which passes values on
	onDiscard []func(T)
	onDone    []func(T, error)
	readAhead int
	until     []context.Context

	readAheadCall uintptr // the source of the task that reads ahead, unless the stream is buffered
}

// A flow sends a stream's items to out, on the calling goroutine, until there are no more,
// something fails, or t is cancelled.
type flow[T any] func(t *team, out sink[T]) error

// A sink is where a stream's items go, and what the stages there ask of it.
type sink[T any] struct {
	// send always takes the item. After an error it must not be called again.
	send func(item[T]) error

	onDiscard []func(T)
	onDone    []func(T, error) // of this stage alone; an item gets its receipts when it leaves the stage
	readAhead int
	until     []context.Context // end the sources
	within    withinFlatMap
	owner     *loop
}

// feeding returns the sink for an input of the stage whose own is out.
func feeding[A, B any](out sink[B], send func(item[A]) error) sink[A] {
	return sink[A]{send: send, until: out.until, within: out.within, owner: out.owner}
}

// through is feeding for a stage that passes its items on as they are.
func (out sink[T]) through(send func(item[T]) error) sink[T] {
	out.send, out.readAhead = send, 0
	return out
}

// OnDiscard arranges for fn to be called with each value of the stream that is never delivered, at
// whichever later stage the value is left behind. Use it to close or roll back such values. Every
// call of fn is made before the consumer returns.
//
// If OnDiscard is called several times for the same values, on one stream or on several stages,
// every function is called. So call it once, on the stage that makes the values.
func (s *Stream[T]) OnDiscard(fn func(T)) *Stream[T] {
	if fn == nil {
		panic("stream: OnDiscard with a nil function")
	}
	return s.modify("OnDiscard", func() { s.onDiscard = append(s.onDiscard, fn) })
}

// ReadAhead lets the stream produce n more values ahead of its consumer than it otherwise would. If
// n is [task.NoLimit], the stream never waits for its consumer.
//
// ReadAhead is useful on a [Map], where finished results wait behind a slow call and would stop new
// calls from starting. It does not raise the number of calls that run at once.
func (s *Stream[T]) ReadAhead(n int) *Stream[T] {
	var call uintptr
	if s != nil && !s.buffered {
		call = callsite.Caller()
	}
	return s.modify("ReadAhead", func() { s.readAhead, s.readAheadCall = plus(s.readAhead, n), call })
}

// plus adds two limits, of which any that is negative is none.
func plus(a, b int) int {
	if a < 0 || b < 0 || a > math.MaxInt-b {
		return math.MaxInt
	}
	return a + b
}

// Until ends the stream without an error after token fires. Use it for a graceful shutdown.
//
// When the token fires, every source that feeds the stream stops reading, however many stages lie
// in between. The values that the sources have already produced still flow to the consumer: running
// calls finish, and a partial batch is delivered. The tasks of [Completed] count as sources, and
// are cancelled. The sources of the streams inside an earlier [FlatMap] are stopped too.
//
// Finishing those values takes time, so keep the consumer's context alive until the stream has
// ended. If that context ends while a value is still in the stream, or interrupts a function or a
// loop that is working on a value, the stream fails with [ErrUndelivered]. The values that
// [Filter], [First], [Stream.Take] and [Zip] drop by design do not cause that error.
func (s *Stream[T]) Until(token cancel.Token) *Stream[T] {
	return s.modify("Until", func() { s.until = append(s.until, token.Context()) })
}

// Take ends the stream after n values. If n is [task.NoLimit], Take has no effect.
//
// After the last value, the work that is still running in earlier stages is cancelled, and its
// values are discarded. If some of that work has already failed, the stream still reports the
// failure.
//
// To release the values of a stream that you have built but do not need, run it with Take(0).
func (s *Stream[T]) Take(n int) *Stream[T] {
	return s.modify("Take", func() {
		whole := s.flow
		s.flow = func(t *team, out sink[T]) error {
			if n == 0 {
				return nil
			}
			send, left := out.send, n
			out.send = func(it item[T]) error {
				if err := send(it); err != nil {
					return err
				}
				left--
				if left == 0 {
					t.Cancel(taken)
				}
				return cancel.Err(t.Context())
			}
			return whole(t, out)
		}
	})
}

var taken = sched.Because(errors.New("the stream has given as many values as were wanted"))

func (s *Stream[T]) modify(call string, change func()) *Stream[T] {
	if s == nil || s.flow == nil {
		panic("stream: " + call + " of a nil or zero Stream")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.owned {
		panic(fmt.Sprintf("stream: %s of stream %q, which already has an owner", call, s.name))
	}
	change()
	return s
}

func claim[T any](call string, s *Stream[T]) { s.modify(call, func() { s.owned = true }) }

// idleSink returns the functions for a value that is left in s, which is not running.
func (s *Stream[T]) idleSink() (out sink[T]) {
	s.mu.Lock()
	onDiscard, onDone, next := s.onDiscard, s.onDone, s.passedTo
	s.mu.Unlock()
	if next != nil {
		out = next.idleSink()
	}
	out.onDiscard, out.onDone = both(onDiscard, out.onDiscard), onDone
	return out
}

// reading makes s the owner of in, whose values it turns into others.
func reading[A, B any](call string, in *Stream[A], s *Stream[B]) *Stream[B] {
	claim(call, in)
	s.drop = func(t *team, out sink[B]) { in.abandon(t, feeding[A](out, nil)) }
	return s
}

// passing makes s the owner of the inputs, whose values it passes on.
func passing[T any](call string, inputs []*Stream[T], s *Stream[T]) *Stream[T] {
	for _, in := range inputs {
		in.modify(call, func() { in.owned, in.passedTo = true, s })
	}
	s.drop = func(t *team, out sink[T]) {
		unwind.AlwaysEach(len(inputs), func(i int) { inputs[i].abandon(t, out) })
	}
	return s
}

// drive runs a stream that has been claimed, and returns once all of it has stopped.
func (s *Stream[T]) drive(ctx context.Context, later sink[T]) error {
	out, flow := s.asking(later), s.flow
	if s.readAhead > 0 && !s.buffered {
		flow = readingAhead(flow, s.readAheadCall)
	}
	if s.onDone != nil {
		out.send = func(it item[T]) error { return later.send(it.withReceipts(s.onDone)) }
	}
	return lead(ctx, func(t *team) error { return flow(t, out) }, func(t *team) { s.abandon(t, later) })
}

// asking returns the sink of the later stages, with what the methods of s have asked for.
func (s *Stream[T]) asking(out sink[T]) sink[T] {
	out.onDiscard, out.until = both(s.onDiscard, out.onDiscard), both(s.until, out.until)
	out.onDone, out.readAhead = s.onDone, s.readAhead
	return out
}

// abandon is for a stream that has ended, or will never run. Repeats are ignored.
func (s *Stream[T]) abandon(t *team, later sink[T]) {
	if s.drop != nil && !s.dropped.Swap(true) {
		s.drop(t, s.asking(later))
	}
}

func both[T any](first, second []T) []T {
	if len(first) == 0 {
		return second
	}
	return slices.Concat(first, second)
}
