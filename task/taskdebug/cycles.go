package taskdebug

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
)

// awaited returns the tasks that must all act before t can go on.
func (t *tree) awaited(task *Task) []*Task {
	switch {
	case task.State != Parked:
	case t.byID[t.seen[task.ID].above] != nil:
		// The owner of a combinator runs one of its tasks, and then waits for the others.
		above := t.seen[task.ID].above
		return append(t.among(task, sched.Locate(t.seen[above].ctx).Frame().JoinedBy(task.ID), above), t.byID[above])
	case t.byID[task.WaitsFor] != nil:
		return []*Task{t.byID[task.WaitsFor]}
	case task.Op == promise.OpJoin || task.Op == promise.OpScope:
		// Its other children, as in a scope around this wait, do not hold it up.
		members, _ := t.seen[task.ID].blocker.(*sched.Members)
		return t.among(task, members, 0)
	}
	return nil
}

// among returns those of a task's children that are members, but for one.
func (t *tree) among(task *Task, members *sched.Members, except uint64) []*Task {
	return slices.DeleteFunc(slices.Clone(t.children[task.ID]), func(child *Task) bool {
		return child.ID == except || !members.Has(t.seen[child.ID].ctx)
	})
}

// cycles finds rings of tasks that each wait for the next. A snapshot is not atomic, so
// a ring counts only if none of its tasks has moved when it is looked at again.
func (m *Monitor) cycles(t *tree) []Finding {
	rings := t.rings()
	if len(rings) == 0 {
		return nil
	}
	again := byID(m.observe())
	moved := func(task *Task) bool {
		o := again[task.ID]
		return o == nil || o.state != Parked || o.running != task.TimeRunning || o.inState < task.InState
	}
	var all tally[[]*Task]
	for _, ring := range rings {
		if !slices.ContainsFunc(ring, moved) {
			all.add(describeRing(ring), ring, ring[0].InState)
		}
	}
	return all.findings(func(ring []*Task) Finding {
		return Finding{Kind: Cycle, TaskID: ring[0].ID, Task: ring[0].Name, Message: describeRing(ring)}
	})
}

// rings returns cycles that share no task. It searches depth first, on a stack of its
// own, since a chain of waits can be as long as there are tasks.
func (t *tree) rings() (rings [][]*Task) {
	type visit struct {
		task *Task
		next []*Task
	}
	const finished = -1
	place := make(map[*Task]int, len(t.tasks)) // on the path, from 1
	for i := range t.tasks {
		var path []visit
		floor := 0 // the path up to here has a part in a ring already
		enter := func(task *Task) {
			path = append(path, visit{task, t.awaited(task)})
			place[task] = len(path)
		}
		if place[&t.tasks[i]] == 0 {
			enter(&t.tasks[i])
		}
		for len(path) > 0 {
			top := &path[len(path)-1]
			if len(top.next) == 0 {
				place[top.task], path = finished, path[:len(path)-1]
				floor = min(floor, len(path))
				continue
			}
			next := top.next[0]
			switch top.next = top.next[1:]; {
			case place[next] == 0:
				enter(next)
			case place[next] > floor:
				var ring []*Task
				for _, v := range path[place[next]-1:] {
					ring = append(ring, v.task)
				}
				rings, floor = append(rings, ring), len(path)
			}
		}
	}
	return rings
}

func describeRing(ring []*Task) string {
	const shown = 20
	var b strings.Builder
	fmt.Fprintf(&b, "task %q", ring[0].Name)
	for i, task := range ring[:min(len(ring), shown)] {
		if i > 0 {
			b.WriteString(", which")
		}
		fmt.Fprintf(&b, " waits in %s for %q", task.Op, ring[(i+1)%len(ring)].Name)
	}
	if len(ring) > shown {
		fmt.Fprintf(&b, ", and so on through %d tasks", len(ring))
	}
	return b.String()
}
