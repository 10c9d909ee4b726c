package gallery

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/safepoint"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/tasksync"
)

// Bugs of cancellation. Each program is right unless it is cancelled at one spot.

// An early return skips the release.
func leakedPermit(t *testing.T, ctx context.Context, fixed bool) {
	connections := tasksync.NewSemaphore(1)
	query := func() error {
		if err := connections.Acquire(ctx, 1); err != nil {
			return err
		}
		if fixed {
			defer connections.Release(1)
		}
		if err := new(row).set(ctx, 1); err != nil {
			return err
		}
		if !fixed {
			connections.Release(1)
		}
		return nil
	}
	_ = query()
	assert.True(t, connections.TryAcquire(1), "the permit is lost")
}

// A cancelled request leaves its reply on a pooled connection, for the next caller to read.
func replyLeftOnConnection(t *testing.T, ctx context.Context, fixed bool) {
	pooled := new(tasksync.Queue[string]) // a connection to a server that echoes
	ask := func(ctx context.Context, request string) (string, error) {
		if err := pooled.Put(ctx, request); err != nil {
			return "", err
		}
		reply, err := pooled.Get(ctx)
		if err != nil && fixed {
			pooled = new(tasksync.Queue[string])
		}
		return reply, err
	}
	_, _ = ask(ctx, "alice's balance")
	reply, err := ask(context.WithoutCancel(ctx), "bob's balance")
	require.NoError(t, err)
	assert.Equal(t, "bob's balance", reply)
}

// The debit is made, and the credit is not.
func halfDoneTransfer(t *testing.T, ctx context.Context, fixed bool) {
	var from, to row
	from.Store(100)
	transfer := func(ctx context.Context) error {
		if err := from.set(ctx, 90); err != nil {
			return err
		}
		if fixed {
			var lower context.CancelFunc
			ctx, lower = safepoint.Shield(ctx, time.Minute)
			defer lower()
		}
		return to.set(ctx, 10)
	}
	_ = transfer(ctx)
	assert.EqualValues(t, 100, from.Load()+to.Load())
}

// The cleanup uses the context whose cancellation it is cleaning up after.
func cancelledCleanup(t *testing.T, ctx context.Context, fixed bool) {
	var lease row
	release := func(ctx context.Context) error { return lease.set(ctx, 0) }
	task.NewVoid("job", func(ctx context.Context) (err error) {
		if err := lease.set(ctx, 1); err != nil {
			return err
		}
		if fixed {
			task.Defer(ctx, time.Minute, release)
		} else {
			defer func() { err = errors.Join(err, release(ctx)) }()
		}
		return new(row).set(ctx, 1)
	}).AwaitTry(ctx)
	assert.Zero(t, lease.Load(), "the lease is still held")
}

// The heartbeat is stopped only when the work succeeds. There is no assertion to find it.
func orphanedHeartbeat(_ *testing.T, ctx context.Context, fixed bool) {
	heartbeat := task.NewVoid("heartbeat", func(ctx context.Context) error { return task.Sleep(ctx, time.Hour) }).Detach(ctx)
	if fixed {
		defer heartbeat.Cancel(nil)
	}
	if err := new(row).set(ctx, 1); err != nil {
		return
	}
	heartbeat.Cancel(nil)
}

// An item that has been taken is dropped if the step after that is cancelled.
func droppedItem(t *testing.T, ctx context.Context, fixed bool) {
	var jobs tasksync.Queue[int64]
	var done row
	require.NoError(t, jobs.TryPut(1))
	if job, err := jobs.Get(ctx); err == nil && done.set(ctx, job) != nil && fixed {
		require.NoError(t, jobs.TryPut(job))
	}
	assert.EqualValues(t, 1, done.Load()+int64(jobs.Len()), "the job is neither done nor queued")
}
