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

// ErrClosed is the error of sending to a Pipe that is closed, or whose stream has ended.
//
// It only tells that something else has happened. So it is an echo under a context that has
// ended, and a group that has another failure leaves it out.
//
// When Until closes the pipe, Send's error wraps ErrClosed, and the writer may simply return it. A Join,
// Scoped or task/errgroup group that has both the writer and the stream's loop lets the loop finish, and does not fail.
var ErrClosed = errClosed

var errClosed = cancelerr.AsConsequence(errors.New("stream: pipe is closed"))

// A Writer is the end of a Pipe that values go into. It is safe for concurrent use.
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

// Pipe returns a stream, and a Writer that feeds it from elsewhere, such as a callback.
// Up to capacity values wait in between, or any number for task.NoLimit. With 0, each Send
// waits for the reader.
//
// The pipe ends when the Writer is closed, when its stream ends in any way, or when ctx does,
// even if the stream has never run. In the last two cases the values in it are discarded, and
// whoever writes is not waited for, and learns of it from Send.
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

// Send adds a value, waiting for room without the executor's turn, and on fake time.
//
// Cancellation: it is a safe point, and with an error the value is still the caller's.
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

// Close ends the stream after the values already sent: with err, or normally if that is
// nil. If the pipe is closed already, a real error is logged.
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
