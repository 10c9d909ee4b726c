package stream

import (
	"cmp"
	"context"
	"sync/atomic"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/failure/errtree"
	"github.com/cotask/cotask/internal/failure/unwind"
)

// OnDone arranges for fn to be called with the final outcome of each value of the stream. Call it
// on a stream of messages, to acknowledge each message or to ask the queue to deliver it again.
//
// fn is called exactly once for each value, when everything that the later stages have made from
// that value has been dealt with. The error tells what happened:
//
//   - The error is nil if everything made from the value has succeeded or was dropped by [Filter].
//     A value has succeeded when the function of [ForEach] returns nil for it, when a range loop
//     asks for the next value, or when [Collect] has received it.
//   - If a function failed on the value or on something made from it, the error is that function's
//     error, or its panic as a *trycontainer.PanicError. Every value in a batch gets the error of
//     that batch.
//   - Otherwise the error matches [context.Canceled] or [context.DeadlineExceeded]. Nothing is
//     known to be wrong with such a value: the stream was cancelled, the loop was left, or another
//     value failed.
//
// If the stream stops early, fn is also called for the values that the stream has produced but not
// yet passed on, such as the values in a [Pipe] or the waiting results of a [Map]. It is not called
// for the elements that [FromSlice] has not reached, or for the values left in the channel of
// [FromChan].
//
// fn may be called from several goroutines at once. Every call has returned by the time that the
// consumer returns. A panic in fn stops the stream, and is raised in the consumer.
func (s *Stream[T]) OnDone(fn func(T, error)) *Stream[T] {
	if fn == nil {
		panic("stream: OnDone with a nil function")
	}
	return s.modify("OnDone", func() { s.onDone = append(s.onDone, fn) })
}

// A receipt is a call of OnDone that has yet to be made. Every item that was made from the value holds
// the receipt, and the last of them to be settled makes the call. A nil receipt stands for no call.
type receipt struct {
	copies  atomic.Int64          // how many holders there are besides one
	failure atomic.Pointer[error] // the first that a holder has reported
	stop    atomic.Pointer[error] // the first cancellation; it counts only if there is no failure
	notify  func(error)           // nil if the receipt only stands for those in earlier
	earlier []*receipt            // those that the value had already, which are settled with it
}

// withReceipts returns it with a receipt for each of the functions.
func (it item[T]) withReceipts(onDone []func(T, error)) item[T] {
	for _, fn := range onDone {
		value, r := it.value, new(receipt)
		r.notify, r.earlier = func(err error) { fn(value, err) }, it.receipt.appendTo(nil)
		it.receipt = r
	}
	return it
}

func (r *receipt) appendTo(receipts []*receipt) []*receipt {
	if r == nil {
		return receipts
	}
	return append(receipts, r)
}

// joinReceipts returns one receipt that takes the place of all those given, of which none is nil.
func joinReceipts(receipts []*receipt) *receipt {
	if len(receipts) == 0 {
		return nil
	}
	return &receipt{earlier: receipts}
}

// copy returns r for one more holder.
func (r *receipt) copy() *receipt {
	if r != nil {
		r.copies.Add(1)
	}
	return r
}

// settle says that one holder has ended with err. A panic in OnDone becomes a failure of t, and stops it.
func (r *receipt) settle(t *team, err error) {
	switch {
	case r == nil:
	case err == nil:
		r.settleAs(t, nil, nil)
	case errtree.Is(err, context.Canceled) || cancel.Is(t.Outer, err):
		r.settleAs(t, nil, new(err))
	default:
		r.settleAs(t, new(unwind.Unmark(err)), nil)
	}
}

// settleAs is settle for an outcome that has been classified already: a failure, a cancellation (stop), or
// a success if both are nil. The error of a batch may be as large as the batch, so it is classified only once.
func (r *receipt) settleAs(t *team, failure, stop *error) {
	r.failure.CompareAndSwap(nil, failure)
	r.stop.CompareAndSwap(nil, stop)
	if r.copies.Add(-1) >= 0 {
		return
	}
	defer unwind.AlwaysEach(len(r.earlier), func(i int) { r.earlier[i].settleAs(t, r.failure.Load(), r.stop.Load()) })
	if r.notify == nil {
		return
	}
	var err error
	if first := cmp.Or(r.failure.Load(), r.stop.Load()); first != nil {
		err = *first
	}
	t.Catch(func() error { r.notify(err); return nil }, t.fail)
}

// noteStop says that some of the value's work has been cancelled. The caller must hold r.
func (r *receipt) noteStop(err error) { r.stop.CompareAndSwap(nil, new(err)) }

// cutShort is settle for a holder that t has left behind.
func (r *receipt) cutShort(t *team) {
	if r != nil {
		r.settle(t, cmp.Or(cancel.Err(t.Context()), stageEnded))
	}
}
