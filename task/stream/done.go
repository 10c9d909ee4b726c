package stream

import (
	"cmp"
	"context"
	"sync/atomic"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/failure/errtree"
	"github.com/cotask/cotask/internal/failure/unwind"
)

// OnDone tells fn what has become of each value of the stream. Use it to acknowledge a message, or
// to refuse it so that it is delivered again.
//
// fn is called once for each value, when all that the later stages have made from that value has
// been dealt with. Its error is one of these:
//
//   - nil, if all of that has succeeded or Filter has dropped it. A value has succeeded when the
//     function of ForEach returns nil, when a loop asks for the next value, or when Collect has it.
//   - The error or panic of the function that failed on the value, or on something made from it.
//     Every value of a batch gets the error of that batch.
//   - Otherwise an error that matches context.Canceled or context.DeadlineExceeded. Nothing is known
//     to be wrong with such a value. The stream was cancelled, left, or stopped by the failure of another.
//
// Values that the stream has made and still holds, such as those sent to a Pipe or the results
// of a Map, get their call too. The elements that FromSlice has not reached do not.
//
// Calls may come from several goroutines at once, and all have returned when the loop ends. A panic in
// fn stops the stream, and is raised in the loop.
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
