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

// A Stream is a sequence of values that has yet to run.
//
// It runs once, for its one owner: the first loop, ForEach, Collect, Tee or stage that is
// given it. A second owner panics. Its methods change it and return it, as a task's do.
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

// OnDiscard calls fn with each value of the stream that is not delivered, at whichever later
// stage it is left behind. The call comes before the loop ends. Use it to close or roll back.
// Each that is given is called, so give it once, at the stage that makes the values.
func (s *Stream[T]) OnDiscard(fn func(T)) *Stream[T] {
	if fn == nil {
		panic("stream: OnDiscard with a nil function")
	}
	return s.modify("OnDiscard", func() { s.onDiscard = append(s.onDiscard, fn) })
}

// ReadAhead lets n more values wait for the loop than would otherwise, or any number for
// task.NoLimit. With it, one slow call of a Map holds up the others less.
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

// Until ends the stream normally once token fires. It stops every source that feeds this stream, however
// far upstream, and lets all that they have given flow on: calls finish, and a partial batch is delivered.
// The tasks of Completed are sources, and are cancelled. So are the sources inside a [FlatMap].
//
// That takes time, so keep the stream's context alive until it has ended. If the stream is cancelled
// while it holds values, or a function or a loop is cut short on one, it fails with [ErrUndelivered].
// What Filter, First, Take and Zip discard by their own rules is no failure.
func (s *Stream[T]) Until(token cancel.Token) *Stream[T] {
	return s.modify("Until", func() { s.until = append(s.until, token.Context()) })
}

// Take ends the stream after n values, or never for task.NoLimit. What is still at work
// upstream is then cancelled, and its values are discarded. A failure that it has had by then
// is still reported.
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
