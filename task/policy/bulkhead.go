package policy

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/safepoint"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/tasksync"
)

// ErrBulkheadFull matches the error of a task that a bulkhead has refused because both its limit
// and its backlog were reached. See [NewBulkhead].
var ErrBulkheadFull = errors.New("the bulkhead is full")

// NewBulkhead returns a policy that lets at most limit tasks run at once, so that a slow backend
// cannot tie up the whole program. Tasks share the limit only if they share the policy, so call
// NewBulkhead once for each backend.
//
// The bulkhead has limit slots, and a task needs a slot to run. Up to backlog more tasks wait for a
// slot in order of arrival. Any further task is refused at once with [ErrBulkheadFull]. If backlog
// is [task.NoLimit], any number of tasks may wait. NewBulkhead panics if limit is less than 1, or
// if backlog is negative and not task.NoLimit.
//
// If a task's context is already cancelled, or is cancelled while the task waits for a slot, the
// task fails without having started.
//
// As with any semaphore, code that holds a slot must not wait for another slot. So a task must not
// await another task that uses the same bulkhead.
//
// # Results that stay open
//
// A task keeps its slot until it has returned and every [task.Keep] that it made has been released.
// So a response from package taskhttp counts against the limit until its body is closed. A caller
// whose open responses fill every slot must close one before it asks for another.
//
// The exception is a response that your code has not received yet, because [task.All], a stream,
// [task.Scoped] or the like still has it. If such responses take up every slot while other tasks
// are waiting, the responses stop counting against the limit. Without this exception, All could
// wait for ever.
func NewBulkhead(limit, backlog int) task.Policy {
	if limit < 1 || backlog < task.NoLimit {
		panic(fmt.Sprintf("policy: NewBulkhead(%d, %d); the limit must be at least 1, and the backlog at least 0 or task.NoLimit", limit, backlog))
	}
	b := &bulkhead{limit: int64(limit), backlog: int64(backlog), slots: tasksync.NewSemaphore(int64(limit))}
	b.kept = keptSlots{limit: limit, vacate: b.vacate}
	return b.guard
}

type bulkhead struct {
	limit, backlog int64
	slots          *tasksync.Semaphore
	admitted       atomic.Int64 // those that have a slot or wait for one
	kept           keptSlots
}

func (b *bulkhead) guard(ctx context.Context, call func(context.Context) error) error {
	if err := b.enter(ctx); err != nil {
		return err
	}
	p := &keptSlot{bulkhead: b, frame: sched.Locate(ctx).Enclose()}
	defer func() {
		if p.frame.IsKept() {
			holders := *sched.Unseal(b.slots)
			holders.Disown(1) // the debug page cannot know who is going to release the Keep
			b.kept.add(p)
		}
		p.frame.End(p)
	}()
	return call(p.frame)
}

// enter takes a slot, and waits for one if the backlog has room.
func (b *bulkhead) enter(ctx context.Context) error {
	for counted := false; !counted; {
		n := b.admitted.Load()
		if b.backlog != task.NoLimit && n-b.limit >= b.backlog {
			return ErrBulkheadFull
		}
		counted = b.admitted.CompareAndSwap(n, n+1)
	}
	entered := false
	defer func() {
		if !entered { // a hook or an executor may also have panicked
			b.admitted.Add(-1)
		}
	}()
	err := b.acquire(ctx)
	entered = err == nil
	return err
}

func (b *bulkhead) acquire(ctx context.Context) error {
	if err := safepoint.Check(ctx); err != nil || b.slots.TryAcquire(1) {
		return err
	}
	b.kept.addWaiters(1)
	defer b.kept.addWaiters(-1)
	return b.slots.Acquire(ctx, 1)
}

func (b *bulkhead) vacate() {
	b.slots.Release(1)
	b.admitted.Add(-1)
}
