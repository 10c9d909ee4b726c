package policy

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/tasksync"
)

// ErrBulkheadFull matches the error of a task for which a bulkhead had no room.
var ErrBulkheadFull = errors.New("the bulkhead is full")

// NewBulkhead returns a policy under which at most limit tasks run at once. Up to backlog more,
// or any number with task.NoLimit, wait in order of arrival, and the rest are refused at once.
// The tasks that are to share the limit must share the policy.
//
// A task keeps its place while it waits, so it must not await another under the same bulkhead.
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
		defer admitted.Add(-1)
		if err := places.Acquire(ctx, 1); err != nil {
			return err
		}
		defer places.Release(1)
		return call(ctx)
	}
}
