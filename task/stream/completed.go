package stream

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"sync"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/always"
	"github.com/cotask/cotask/internal/lazyctx"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/task"
)

// Completed runs tasks concurrently, as their owner, and yields their values in
// finishing order. The first failure cancels those still running, as in task.All. A value
// that is not delivered goes to its task's OnDiscard. The stream can be ranged over once.
//
// Each task has a span below the stream's, and a context of its own, which ends when the
// loop has finished with its value, unless it calls task.Keep.
//
// Waiting for a value is a safe point, gives up the executor's turn, works on fake time,
// and takes nothing if it is cancelled.
func Completed[T any](ctx context.Context, tasks ...*task.Task[T]) iter.Seq2[T, error] {
	if slices.Contains(tasks, nil) {
		panic("stream: Completed of a nil task")
	}
	discard := OnDiscard(func(t *task.Task[T]) { _, _ = t.Promise().Runnable().Discard().Raise() })
	return func(yield func(T, error) bool) {
		c := new(completion[T])
		defer c.skipUnstarted(ctx)
		for _, t := range tasks {
			t.Promise().Runnable().Core().Claim("stream.Completed", new(sched.Frame))
			c.unstarted = append(c.unstarted, t)
		}
		for t, err := range produce(ctx, "stream.Completed", 1, []Option[*task.Task[T]]{discard}, c.run) {
			if err != nil {
				fail(yield, err)
				return
			}
			if t.Promise().Runnable().Deliver(); !yield(t.Value(), nil) {
				return
			}
		}
	}
}

type completion[T any] struct {
	unstarted []*task.Task[T]

	mu      sync.Mutex
	running map[*sched.Region]struct{} // nil once they have been cancelled
}

func (c *completion[T]) run(ctx context.Context, out *producer[*task.Task[T]]) error {
	own := sched.Locate(ctx)
	site, stop := cancellable(own)
	t := newTeam(site)
	cancelAll := func() { stop(); c.cancel(cancel.Err(site.Context())) }

	from, calls := out.calls(own), make([]*sched.Region, len(c.unstarted))
	c.running = make(map[*sched.Region]struct{})
	for i := range calls {
		calls[i] = from()
		c.running[calls[i]] = struct{}{}
	}
	defer sched.AfterFunc(ctx, cancelAll)()
	tasks := c.unstarted
	c.unstarted = nil
	for i, started := range tasks {
		t.start(started.Promise().Runnable(), sched.Locate(calls[i].Context()), func(ok bool) {
			if !ok {
				cancelAll()
				return
			}
			c.mu.Lock()
			delete(c.running, calls[i])
			c.mu.Unlock()
			out.push(started, calls[i])
		})
	}
	t.join()
	return t.result()
}

func (c *completion[T]) cancel(why error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for call := range c.running {
		call.Cancel(lazyctx.Because(why))
	}
	c.running = nil
}

// skipUnstarted settles the tasks of a stream that ended before it began.
func (c *completion[T]) skipUnstarted(ctx context.Context) {
	site, why := sched.Locate(ctx), cmp.Or(cancel.Err(ctx), errLoopLeft)
	always.Each(len(c.unstarted), func(i int) { c.unstarted[i].Promise().Runnable().Skip(&site, why, nil) })
}
