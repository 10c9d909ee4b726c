package safepoint

import (
	"context"
	"io"

	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
)

// Check returns an error if the task should stop: ctx is cancelled, or a hook
// refuses. The error matches both ctx.Err() and the cause. Check keeps the
// executor's turn and does not allocate.
func Check(ctx context.Context) error {
	_, err := promise.AwaitTransform(ctx, promise.OpCheck)
	return err
}

// Yield sends the task to the back of its executor's queue. On the default
// executor it is runtime.Gosched.
//
// Cancellation: a task that is cancelled before or during the wait goes on
// ahead of the queue, and gets the error.
func Yield(ctx context.Context) error {
	at, err := promise.AwaitTransform(ctx, promise.OpYield)
	if err != nil {
		return err
	}
	site := sched.Site(at)
	site.Yield()
	return site.Err()
}

// Reader returns a reader that calls Check before each Read of r.
// It cannot interrupt a Read that blocks.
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
