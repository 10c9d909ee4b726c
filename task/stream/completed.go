package stream

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/container"
	"github.com/cotask/cotask/internal/failure/unwind"
	"github.com/cotask/cotask/internal/observe/callsite"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/trycontainer"
)

// Completed returns a stream of the values of the tasks, in the order in which the tasks finish.
// When the stream runs, it runs all the tasks concurrently. The tasks belong to the stream, so do
// not await them elsewhere.
//
// As in [task.All], the first failure cancels the tasks that are still running. If the stream stops
// early, the values that were not delivered are discarded, and a task that never ran finishes with
// [task.ErrNotStarted].
//
// Each task has a trace span below that of the stream. Each task also has a context of its own,
// which ends when the receiver of the task's value has finished with that value. To keep the
// context alive for longer, call [task.Keep].
func Completed[T any](tasks ...*task.Task[T]) *Stream[T] {
	return completing("Completed", callsite.Caller(), tasks, func(result trycontainer.Try[T]) (T, bool) {
		value, err := result.Get()
		return value, err == nil
	})
}

// CompletedTry is like [Completed], but each element is a [trycontainer.Try] that has the task's
// value, error or panic. A failure or a panic does not cancel the other tasks or end the stream.
//
// If the stream is stopped before it has delivered the result of a task that failed or panicked,
// the stream reports that failure itself.
func CompletedTry[T any](tasks ...*task.Task[T]) *Stream[trycontainer.Try[T]] {
	return completing("CompletedTry", callsite.Caller(), tasks, func(result trycontainer.Try[T]) (trycontainer.Try[T], bool) { return result, true })
}

// completing yields what accept makes of each result, and fails at one that it refuses.
func completing[T, V any](form string, source uintptr, tasks []*task.Task[T], accept func(trycontainer.Try[T]) (V, bool)) *Stream[V] {
	entries := claimAll(form, tasks)
	s := buffered("stream."+form, source, 1, func(t *team, out *buffer[V]) error {
		return out.untilStopped(t.Context(), func(ctx context.Context) error {
			return lead(ctx, func(t *team) error {
				running := watchCalls(ctx, t, out)
				for e := entries.Pop(); e != nil; e = entries.Pop() {
					e.start(t, out.owner, &out.mu, running, func() bool {
						value, ok := accept(sched.ResultOf[T](e.task))
						return ok && !cancel.Is(e.call.region.Context(), e.task.Err) && out.push(out.newItem(value, e))
					})
				}
				return nil
			})
		})
	})
	s.drop = func(t *team, _ sink[V]) { skipAll(t, entries) }
	return s
}

// An entry is one task of Completed, and the origin of its result.
type entry[T any] struct {
	task *sched.Task
	call *call // the task's context points into this, so it must not hold the task and its result
	node container.Node[entry[T]]
}

func claimAll[T any](form string, tasks []*task.Task[T]) *container.List[entry[T]] {
	entries := new(container.List[entry[T]])
	defer func() {
		if entries.Len() < len(tasks) {
			_ = lead(context.Background(), func(t *team) error { skipAll(t, entries); return nil })
		}
	}()
	for _, t := range tasks {
		if t == nil {
			panic("stream: " + form + " of a nil task")
		}
		e := &entry[T]{task: sched.TaskOf(t.Promise()), call: new(call)}
		e.task.Claim("stream."+form, &e.call.frame)
		entries.Push(&e.node, e)
	}
	return entries
}

var errNeverRun = errors.New("its stream has ended without running it")

func skipAll[T any](t *team, entries *container.List[entry[T]]) {
	why := cmp.Or(cancel.Err(t.Outer), errNeverRun)
	unwind.AlwaysEach(entries.Len(), func(int) {
		e := entries.Pop()
		e.task.Skip(t.Outer, why)
		if unwind.Is(e.task.Err) { // in Finally
			t.record(t.Outer, e.task.Err)
		}
	})
}

// start runs the task, and then calls offer. If that refuses the result, the others are
// cancelled. mu guards running.
func (e *entry[T]) start(t *team, owner *loop, mu *sync.Mutex, running *calls, offer func() bool) {
	e.call.region.OpenApart(sched.Locate(t.Outer), &owner.Frame)
	mu.Lock()
	running.begin(e.call)
	mu.Unlock()
	t.start(e.call.region.Context(), e.task, false, func(error) {
		mu.Lock()
		running.end(e.call)
		mu.Unlock()
		e.call.frame.HoldBack(&owner.Frame)
		if offer() {
			return
		}
		e.discard(t)
		mu.Lock()
		defer mu.Unlock()
		running.cancelAfter(-1)
	})
}

func (e *entry[T]) taken() { e.call.taken() }

func (e *entry[T]) delivered() {
	e.task.Deliver()
	e.call.region.Close()
}

func (e *entry[T]) discard(t *team) {
	defer e.call.region.Close()
	if name, err := e.call.frame.Name(), e.task.Err; err == nil {
		t.undone(name, e.task.Discard())
	} else if !t.filters {
		t.Failures().Record(name, 0, err, t.Outer, e.call.region.Context())
	}
}
