package remote

import (
	"maps"
	"slices"

	"github.com/cotask/cotask/internal/sched"
)

// A body may await the Future of a call that does not have the body's context, such as one that it has added
// to an outer scope with Start. The call then cannot know that a body waits for it. So a worker that is full or
// draining looks for such calls in its own Cluster, and adopts them: from then on they are nested calls like any other.

// adoptCalls adopts the waiting calls whose Futures the bodies of w await.
func (w *worker) adoptCalls() {
	awaited := w.awaitedTasks()
	if len(awaited) == 0 {
		return
	}
	c := w.caller
	c.endpoint.Lock()
	defer c.endpoint.Unlock()
	for _, name := range slices.Sorted(maps.Keys(c.queues)) {
		for a := range c.queues[name].waiting.All {
			for task := a.task; task != nil && len(a.via) == 0; task = task.Parent() {
				if p := awaited[task]; p != nil {
					p.adopt(a, task)
				}
			}
		}
	}
}

// awaitedTasks returns the tasks whose Futures a body awaits, each with that body's slot.
func (w *worker) awaitedTasks() map[*sched.Frame]*slot {
	w.endpoint.Lock()
	defer w.endpoint.Unlock()
	if w.futureWaits == 0 {
		return nil
	}
	awaited := map[*sched.Frame]*slot{}
	for _, c := range w.sessions() {
		for _, r := range c.runsInOrder() {
			for task, counts := range r.slot.detached {
				if counts.waits > 0 {
					awaited[task] = &r.slot
				}
			}
		}
	}
	return awaited
}

// adopt makes a a nested call of the body of p, which awaits task. It needs the caller's lock.
func (p *slot) adopt(a *attempt, task *sched.Frame) {
	a.via = p.via
	a.queue.addNested(a, (*attemptList).Push)
	a.endpoint.AfterUnlock(func() {
		n := &nestedCall{slot: p, root: task}
		n.begin()
		go func() {
			<-a.done
			n.end()
		}()
	})
}
