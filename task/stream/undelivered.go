package stream

import (
	"context"
	"errors"

	"github.com/cotask/cotask/internal/failure/cancelerr"
	"github.com/cotask/cotask/internal/failure/errtree"
	"github.com/cotask/cotask/internal/failure/report"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/internal/sched/gls"
)

// ErrUndelivered reports that a stream with [Stream.Until] has not delivered every value that it
// read from its sources. Test for it with [errors.Is].
//
// A stream fails with ErrUndelivered if its context ends while it still has such values. It also
// fails with ErrUndelivered if the function of ForEach or of a stage could not send a value on to a
// [Pipe], because Until had closed that pipe.
//
// ErrUndelivered does not match [context.Canceled] or [context.DeadlineExceeded], so it is reported
// as a failure even during a shutdown.
var ErrUndelivered = errors.New("stream: stopped before it had delivered all the values that it took from its sources")

// loopsInUntil has the goroutines that are in the body of a range loop, with a value that Until has
// promised to deliver. The stream never sees the error with which such a body returns. So if a Pipe refuses
// the value, Send has to give an error that no group will ignore, or the value would be lost in silence.
// A Send on another goroutine is found through its context instead; see sched.Drain.Refuse.
var loopsInUntil gls.Table[loop]

// unfinished is for an item that has been discarded, or whose function has returned err. If Until has
// promised to deliver the item, and a stop is why it has not, that is a failure of t. The stop is a
// cancellation, or the refusal of a Pipe further on, which its group would otherwise excuse.
func (it item[T]) unfinished(t *team, err error) {
	if it.owedTo == nil || t.filters {
		return
	}
	if _, refused := errtree.Find[*sched.Drain](err); refused || isCancelled(it.owedTo) {
		t.failUndelivered()
	}
}

// isCancelled reports whether the context that a loop was given has ended. It does not ask the
// stream's own contexts, since the loop's body can see a cancellation a moment before they do.
func isCancelled(l *loop) bool { return cancelerr.HasEnded(l.drain.Reader) }

func (t *team) failUndelivered() { t.Failures().Add(t.Outer, ErrUndelivered) }

// reportAfterLoop deals with the failure of a stream whose loop, which ran under ctx, has been left.
//
// A loop whose task is cancelled usually returns just that cancellation, and its owner would take
// the task to have stopped cleanly. So ErrUndelivered joins the result of such a task.
func reportAfterLoop(ctx context.Context, name string, err error) {
	site := sched.Locate(ctx)
	frame, modifier := site.Frame(), site.Region() // the region is that of a Timeout or a CancelOn, if the task has one
	isCancelledTask := frame != nil && cancelerr.HasEnded(frame) || modifier != nil && cancelerr.HasEnded(modifier)
	if isCancelledTask && errtree.Is(err, ErrUndelivered) && sched.Defer(ctx, 0, func(context.Context) error { return err }, false) {
		return
	}
	report.Failure(ctx, name, err)
}
