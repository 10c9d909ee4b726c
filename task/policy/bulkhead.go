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

// ErrBulkheadFull matches the error of a task for which a bulkhead had no room.
var ErrBulkheadFull = errors.New("the bulkhead is full")

// NewBulkhead returns a policy under which at most limit tasks run at once. Up to backlog more,
// or any number with task.NoLimit, wait in order of arrival, and the rest are refused at once.
// The tasks that are to share the limit must share the policy.
//
// A task keeps its slot until it has returned and every task.Keep that it made is released. So a
// taskhttp response counts until its body is closed. The exception is a response that nobody has
// received yet, because a combinator such as All, a stream or a Scoped still has it. If such responses
// fill every slot while tasks wait, they stop counting. Otherwise All might wait for ever.
//
// As with any semaphore, code that holds a slot must not wait for another. So a task must not await
// one under the same bulkhead, and a caller must close its responses before it asks for more than
// limit.
//
// Cancellation: it is a safe point, and with an error the task has not begun.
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
