package policy

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/tasksync"
)

// ErrBulkheadFull matches the error of a task for which a bulkhead had no room.
var ErrBulkheadFull = errors.New("the bulkhead is full")

// NewBulkhead returns a policy under which at most limit tasks run at once. Up to backlog more,
// or any number with task.NoLimit, wait in order of arrival, and the rest are refused at once.
// The tasks that are to share the limit must share the policy.
//
// A task keeps its place until it has returned and every task.Keep that it made is released. So a
// taskhttp response counts until its body is closed. The task also keeps its place while it waits,
// so it must not await another under the same bulkhead. For the same reason, a group must not hold
// more than limit such responses open while it waits for the rest: read each inside its task.
//
// Cancellation: it is a safe point, and with an error the task has not begun.
func NewBulkhead(limit, backlog int) task.Policy {
	if limit < 1 || backlog < task.NoLimit {
		panic(fmt.Sprintf("policy: NewBulkhead(%d, %d); the limit must be at least 1, and the backlog at least 0 or task.NoLimit", limit, backlog))
	}
	places := tasksync.NewSemaphore(int64(limit))
	var admitted atomic.Int64 // running or waiting
	return func(ctx context.Context, call func(context.Context) error) error {
		for taken := false; !taken; {
			n := admitted.Load()
			if backlog != task.NoLimit && n-int64(limit) >= int64(backlog) {
				return ErrBulkheadFull
			}
			taken = admitted.CompareAndSwap(n, n+1)
		}
		acquired := false
		leave := func() {
			if acquired {
				places.Release(1)
			}
			admitted.Add(-1)
		}
		frame := sched.Locate(ctx).Frame()
		defer frame.AfterKeeps(frame.KeepMark(), leave)
		if err := places.Acquire(ctx, 1); err != nil {
			return err
		}
		acquired = true
		return call(ctx)
	}
}
