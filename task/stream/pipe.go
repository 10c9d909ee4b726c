package stream

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/failure/cancelerr"
	"github.com/cotask/cotask/internal/failure/report"
	"github.com/cotask/cotask/internal/failure/unwind"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/task/tasksync"
	"github.com/cotask/cotask/trycontainer"
)

// ErrClosed is the error from [Writer.Send] when the [Pipe] has been closed or its stream has
// ended. Test for it with [errors.Is].
//
// ErrClosed is only a symptom of whatever closed the pipe. So a group of tasks, such as
// [task.Join], leaves it out if the group has another failure. Under a context that has ended,
// ErrClosed is treated as a part of that cancellation and not as a failure.
//
// If [Stream.Until] closed the pipe, Send returns an error that wraps ErrClosed, and the writer can
// simply return that error. When the writer and the stream's consumer run in the same [task.Join],
// [task.Scoped] or task/errgroup group, the group lets the consumer finish and does not fail.
var ErrClosed = errClosed

var errClosed = cancelerr.AsConsequence(errors.New("stream: pipe is closed"))

// A Writer is the sending end of a [Pipe]. It is safe for concurrent use. The zero Writer is not
// usable.
type Writer[T any] struct {
	ctx      context.Context
	queue    *tasksync.Queue[T]
	stream   *Stream[T]
	unwatch  func() bool
	drain    atomic.Pointer[sched.Drain] // nil unless Until has closed the pipe
	reading  atomic.Bool                 // the stream has begun, and will deal with whatever is in the queue
	told     atomic.Bool                 // somebody has the error given to Close
	expiring tasksync.Mutex              // held while expire discards, which the stream has to wait for
	emptied  atomic.Bool                 // some value that was sent has been discarded
	cutShort atomic.Bool                 // the pipe's own context ended while the loop still wanted values
}

// Pipe returns a [Writer] and a stream of the values that are sent to it. Use a pipe when other
// code pushes values to you, for example through a callback.
//
// Up to capacity values can wait in the pipe, or any number if capacity is [task.NoLimit]. If
// capacity is 0, each Send waits until the stream receives the value.
//
// When [Writer.Close] or [Stream.Until] closes the pipe, the values in it are still delivered. The
// pipe also closes when its stream ends for any other reason, or when ctx ends, even if the stream
// has never run. In those two cases the values in the pipe are discarded.
//
// The stream does not wait for the code that sends to it. That code learns that the pipe has closed
// when [Writer.Send] returns [ErrClosed].
func Pipe[T any](ctx context.Context, capacity int) (*Writer[T], *Stream[T]) {
	w := &Writer[T]{ctx: ctx, queue: tasksync.NewQueue[T](capacity)}
	w.stream = &Stream[T]{name: "stream.Pipe", flow: w.flow, drop: w.drop}
	w.unwatch = sched.AfterFunc(ctx, w.expire)
	return w, w.stream
}

// An ending is what the queue of a pipe is closed with.
type ending struct{ err error }

func (*ending) Error() string { return ErrClosed.Error() }

func (w *Writer[T]) flow(t *team, out sink[T]) (err error) {
	w.reading.Store(true)
	defer func() { w.cutShort.Store(cancel.Is(w.ctx, err) && !t.Cancelled()) }()
	ended := false
	read := func(ctx context.Context) error {
		ctx, release := cancel.Merge(ctx, cancel.FromContext(w.ctx))
		defer release()
		for {
			value, err := w.queue.Get(ctx)
			if end, closed := err.(*ending); closed {
				ended = true
				w.told.Store(true)
				return cmp.Or(end.err, cancel.Err(ctx))
			}
			if err == nil {
				err = out.send(out.newItem(value, nil))
			}
			if err != nil {
				return err
			}
		}
	}
	if err := out.untilStopped(t.Context(), read); err != nil || ended || t.Cancelled() {
		return err
	}
	w.drain.Store(&out.owner.drain)
	w.queue.Close(new(ending)) // Until has stopped it, and what was sent still flows
	return read(t.Context())
}

func (w *Writer[T]) drop(t *team, out sink[T]) {
	w.unwatch()
	// Zip and First cancel an input when another has ended, which may be before the pipe has seen the token.
	if slices.ContainsFunc(out.tokens(), cancelerr.HasEnded) {
		w.drain.Store(&out.owner.drain)
	}
	w.empty(t, out)
	if w.expiring.TryLock() || w.expiring.Lock(context.WithoutCancel(t.Outer)) == nil {
		w.expiring.Unlock()
	}
	// Until promises to deliver what was sent, and the pipe's own context can break that promise too.
	if loop := out.owedTo(); loop != nil && w.emptied.Load() && (isCancelled(loop) || w.cutShort.Load()) {
		t.failUndelivered()
	}
}

// expire is for a pipe whose context has ended.
func (w *Writer[T]) expire() {
	w.queue.Close(new(ending))
	if w.reading.Load() || !w.expiring.TryLock() {
		return
	}
	defer w.expiring.Unlock()
	out := w.stream.idleSink()
	emptied := trycontainer.Catch(func() (struct{}, error) {
		return struct{}{}, lead(context.WithoutCancel(w.ctx), func(t *team) error { w.empty(t, out); return nil })
	})
	w.lose(emptied.Err())
}

// empty closes the pipe, and discards what is in it.
func (w *Writer[T]) empty(t *team, out sink[T]) {
	w.queue.Close(new(ending))
	unwind.AlwaysWhile(func() bool {
		value, err := w.queue.TryGet()
		if end, closed := err.(*ending); !closed {
			w.emptied.Store(true)
			item[T]{value: value, onDiscard: out.onDiscard}.withReceipts(out.onDone).discard(t)
		} else if !w.told.Swap(true) && w.isNews(end.err) {
			t.record(t.Outer, end.err)
		}
		return err == nil
	})
}

func (w *Writer[T]) isNews(err error) bool {
	return err != nil && !cancelerr.IsConsequence(err) && !cancel.Is(w.ctx, err)
}

func (w *Writer[T]) lose(err error) {
	if w.isNews(err) {
		report.Failure(w.ctx, "stream.Pipe", err)
	}
}

// Send adds value to the pipe, and waits if the pipe is full. If the pipe is closed, Send returns
// an error that matches [ErrClosed]. While Send waits, other tasks can run on the caller's
// executor. The wait works with the fake time of [testing/synctest].
//
// If ctx is cancelled before or during the wait, Send returns the cancellation error. After any
// error the value has not been added, and the caller is still responsible for it.
func (w *Writer[T]) Send(ctx context.Context, value T) error {
	w.mustBeMade("Send")
	if w.ctx.Err() != nil {
		w.expire()
	}
	err := w.queue.Put(ctx, value)
	if err != tasksync.ErrClosed {
		return err
	}
	if drain := w.drain.Load(); drain != nil && loopsInUntil.Get() == nil {
		return drain.Refuse(ctx)
	}
	return ErrClosed
}

// Close closes the pipe. The stream delivers the values that were already sent, and then ends with
// err, or without an error if err is nil. Close does not wait for that.
//
// If the pipe is already closed, err cannot reach the stream. Close then logs err, unless err is
// nil or only reports that the pipe was closed or that its context has ended.
func (w *Writer[T]) Close(err error) {
	w.mustBeMade("Close")
	if !w.queue.Close(&ending{err}) {
		w.lose(err)
	}
}

func (w *Writer[T]) mustBeMade(call string) {
	if w.queue == nil {
		panic("stream: " + call + " on a Writer not made by Pipe")
	}
}
