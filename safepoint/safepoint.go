package safepoint

import (
	"context"
	"io"

	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
)

// Check returns an error if the caller should stop, and nil otherwise. If ctx is cancelled, the
// error matches both ctx.Err() and context.Cause(ctx). Check also returns an error if an Await hook
// that is installed in ctx refuses the call; see [promise.Hooks].
//
// Check does not allocate, so it is suitable for a loop. Unlike [Yield], Check does not let the other
// tasks on the caller's executor run.
func Check(ctx context.Context) error {
	_, err := promise.AwaitTransform(ctx, promise.OpCheck)
	return err
}

// Yield is like [Check], but also lets the other tasks on the caller's executor run. The calling task
// goes to the back of the executor's queue, and Yield returns when the executor lets the task run
// again. On the default executor, which has no queue, Yield calls [runtime.Gosched].
//
// Cancellation: if ctx is already cancelled, Yield returns the error without joining the queue. If
// ctx is cancelled while the task is queued, the task moves to the front of the queue, and Yield
// returns the error when the task runs again.
func Yield(ctx context.Context) error {
	at, err := promise.AwaitTransform(ctx, promise.OpYield)
	if err != nil {
		return err
	}
	site := sched.Site(at)
	site.Yield()
	return site.Err()
}

// Reader returns a reader that calls [Check] before each Read of r. If Check fails, Read returns
// Check's error without reading from r. Use Reader to make [io.Copy], a decoder or a hash of a large
// input stop when ctx is cancelled.
//
// The reader cannot interrupt a Read of r that is already blocked.
func Reader(ctx context.Context, r io.Reader) io.Reader { return &reader{ctx, r} }

// reader does not embed r, whose WriteTo would let io.Copy bypass Read.
type reader struct {
	ctx context.Context
	r   io.Reader
}

func (r *reader) Read(p []byte) (int, error) {
	if err := Check(r.ctx); err != nil {
		return 0, err
	}
	return r.r.Read(p)
}
