package stream

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"sync/atomic"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/always"
	"github.com/cotask/cotask/internal/errtree"
	"github.com/cotask/cotask/internal/report"
	"github.com/cotask/cotask/task/tasksync"
)

// ErrClosed is the error of sending to a Writer that is closed, or whose loop has ended.
var ErrClosed = errors.New("stream: pipe is closed")

// A Writer is the end of a Pipe that items go into. It is safe for concurrent use.
type Writer[T any] struct {
	ctx   context.Context
	queue *tasksync.Queue[T]
}

// Pipe returns a stream, and a Writer that feeds it from elsewhere, such as a
// callback. Up to capacity items wait in between, or any number for task.NoLimit.
//
// The stream can be ranged over once. It ends only when the Writer is closed or ctx is
// cancelled. Whoever writes is not waited for when the loop is left, and learns of it
// from Send. The same holds if a stage of this package ends without having read it.
//
// Waiting for an item is a safe point, gives up the executor's turn, works on fake time,
// and takes nothing if it is cancelled.
func Pipe[T any](ctx context.Context, capacity int, opts ...Option[T]) (*Writer[T], iter.Seq2[T, error]) {
	o := apply(opts)
	if capacity >= 0 {
		capacity += o.readAhead
	}
	w := &Writer[T]{ctx, tasksync.NewQueue[T](capacity)}
	var ranged, taken atomic.Bool // taken by the loop, or else closed unread
	items := func(yield func(T, error) bool) {
		if ranged.Swap(true) {
			panic("stream: a Pipe can be ranged over only once")
		}
		if taken.Swap(true) {
			fail(yield, ErrClosed)
			return
		}
		waiting, release := linked(ctx)
		defer release()
		told := false
		defer func() { w.abandon(o.discard, told) }()
		for {
			item, err := w.queue.Get(waiting)
			if end, closed := err.(*ending); closed {
				told = true
				fail(yield, cmp.Or(end.err, cancel.Err(waiting)))
				return
			}
			if !yield(item, err) || err != nil {
				return
			}
		}
	}
	return w, closable(items, func() {
		if !taken.Swap(true) {
			w.abandon(o.discard, false)
		}
	})
}

// An ending is what the queue of a pipe is closed with.
type ending struct {
	err error
}

func (*ending) Error() string { return ErrClosed.Error() }

// abandon closes the pipe for a loop that has ended, and empties it.
func (w *Writer[T]) abandon(discard func(T), told bool) {
	w.queue.Close(new(ending))
	always.While(func() bool {
		item, err := w.queue.TryGet()
		if end, closed := err.(*ending); closed && !told {
			told = true
			w.lose(end.err, bequeath)
		} else if err == nil && discard != nil {
			discard(item)
		}
		return err == nil
	})
}

func (w *Writer[T]) lose(err error, to func(context.Context, string, error)) {
	cause := err
	for range errtree.MaxDepth { // errors.Is would be true of a failure joined to it
		if cause == nil || cause == ErrClosed {
			break
		}
		cause, _ = errtree.Unwrap(cause)
	}
	if err != nil && cause != ErrClosed && !cancel.Is(w.ctx, err) {
		to(w.ctx, "stream.Pipe", err)
	}
}

// Send adds an item, waiting for room without the executor's turn, and on fake time.
//
// Cancellation: it is a safe point, and with an error the item is still the caller's.
func (w *Writer[T]) Send(ctx context.Context, item T) error {
	err := w.queue.Put(ctx, item)
	if err == tasksync.ErrClosed {
		return ErrClosed
	}
	return err
}

// Close ends the stream after the items already sent: with err, or normally if that is
// nil. If the pipe is closed already, a real error is logged.
func (w *Writer[T]) Close(err error) {
	if !w.queue.Close(&ending{err: err}) {
		w.lose(err, report.Failure)
	}
}
