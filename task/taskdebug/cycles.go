package taskdebug

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
)

// awaited returns the tasks that must all act before task can go on.
func (in *inquiry) awaited(task *Task) []*Task {
	switch {
	case task.State != Parked:
	case in.byID[in.seen[task.ID].above] != nil:
		// The owner of a combinator runs one of its tasks, and then waits for the others.
		above := in.seen[task.ID].above
		return append(in.among(task, combinatorOf(sched.Locate(in.seen[above].ctx).Task(), task.ID), above), in.byID[above])
	case in.byID[task.WaitsFor] != nil:
		return []*Task{in.byID[task.WaitsFor]}
	case task.Op == promise.OpJoin || task.Op == promise.OpRace || task.Op == promise.OpScope:
		// Its other children, as in a scope around this wait, do not hold it up.
		members, _ := in.seen[task.ID].blocker.(*sched.Members)
		return in.among(task, (*sched.Frame)(members), 0)
	}
	return nil
}

// among returns those of a task's children that are in the group, but for one. group may be nil.
func (in *inquiry) among(task *Task, group *sched.Frame, except uint64) []*Task {
	return slices.DeleteFunc(slices.Clone(in.children[task.ID]), func(child *Task) bool {
		return child.ID == except || group == nil || sched.Locate(in.seen[child.ID].ctx).Group() != group
	})
}

// combinatorOf returns the group of the combinator that runs the task f, if the task with that ID
// has called it. Otherwise it returns nil.
func combinatorOf(f *sched.Frame, owner uint64) *sched.Frame {
	if group := f.Group(); group != nil && group.Role != sched.ScopeRole && group.Task().ObservedID() == owner {
		return group
	}
	return nil
}

// isRacing reports whether f is a task of Race, Any, Quorum or Hedge.
func isRacing(f *sched.Frame) bool {
	group := f.Group()
	return group != nil && (group.Role == sched.RaceRole || group.Role == sched.HedgeRole)
}

// cycles finds rings of tasks that each wait for the next. A snapshot is not atomic, so
// a ring counts only if none of its tasks has moved when it is looked at again.
func (in *inquiry) cycles() []Finding {
	rings := in.rings()
	if len(rings) == 0 {
		return nil
	}
	again := byID(in.monitor.observe())
	moved := func(task *Task) bool {
		o := again[task.ID]
		return o == nil || o.state != Parked || o.running != task.TimeRunning || o.inState < task.InState
	}
	var all tally[[]*Task]
	for _, ring := range rings {
		if slices.ContainsFunc(ring, moved) || in.mayBreakSoon(ring) {
			continue
		}
		// The culprit is one that waits for more than a child, and the same in every snapshot.
		first := slices.MinFunc(ring, func(a, b *Task) int {
			return cmp.Or(cmp.Compare(len(in.children[a.ID]), len(in.children[b.ID])), strings.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID))
		})
		i := slices.Index(ring, first)
		ring = slices.Concat(ring[i:], ring[:i])
		var kind strings.Builder
		for _, task := range ring[:min(len(ring), ringShown)] {
			fmt.Fprintln(&kind, task.Name, task.Op)
		}
		all.add(kind.String(), ring, first.InState)
	}
	return all.findings(func(ring []*Task) Finding { return in.finding(Cycle, ring[0], in.describeRing(ring)) })
}

// soon is how long a cycle is left to a deadline or a race that may break it.
const soon = time.Minute

func (in *inquiry) mayBreakSoon(ring []*Task) bool {
	stuck, age := map[*Task]bool{}, ring[0].InState // the ring, and all above it
	for _, task := range ring {
		if under := in.seen[task.ID].under; under != nil {
			if deadline, ok := under.Deadline(); ok && time.Until(deadline) > 0 && time.Until(deadline) <= soon {
				return true
			}
		}
		for age = min(age, task.InState); task != nil && !stuck[task]; task = in.byID[task.ParentID] {
			stuck[task] = true
		}
	}
	for task := range stuck {
		frame, owner := in.seen[task.ID].frame, in.byID[task.ParentID]
		if age >= soon || frame == nil || !isRacing(frame) {
			continue
		}
		if owner == nil || frame.Group().Role == sched.HedgeRole { // there may be rivals that are not to be seen
			return true
		}
		if slices.ContainsFunc(in.among(owner, combinatorOf(frame, owner.ID), 0), func(rival *Task) bool { return !stuck[rival] }) {
			return true
		}
	}
	return false
}

// rings returns cycles that share no task. It searches depth first, on a stack of its
// own, since a chain of waits can be as long as there are tasks.
func (in *inquiry) rings() (rings [][]*Task) {
	type visit struct {
		task *Task
		next []*Task
	}
	const finished = -1
	place := make(map[*Task]int, len(in.tasks)) // on the path, from 1
	for i := range in.tasks {
		var path []visit
		floor := 0 // the path up to here has a part in a ring already
		enter := func(task *Task) {
			path = append(path, visit{task, in.awaited(task)})
			place[task] = len(path)
		}
		if place[&in.tasks[i]] == 0 {
			enter(&in.tasks[i])
		}
		for len(path) > 0 {
			top := &path[len(path)-1]
			if len(top.next) == 0 {
				place[top.task], path = finished, path[:len(path)-1]
				floor = min(floor, len(path))
				continue
			}
			next := top.next[0]
			top.next = top.next[1:]
			switch {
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

const ringShown = 20

func (in *inquiry) describeRing(ring []*Task) string {
	var b strings.Builder
	b.WriteString("task " + ring[0].title())
	for i, task := range ring[:min(len(ring), ringShown)] {
		if i > 0 {
			b.WriteString(", which")
		}
		fmt.Fprintf(&b, " waits in %s", task.Op)
		if in.seen[task.ID].above == 0 {
			_, at := in.stackOf(task)
			b.WriteString(" at " + at)
		}
		b.WriteString(" for " + ring[(i+1)%len(ring)].title())
	}
	if len(ring) > ringShown {
		fmt.Fprintf(&b, ", and so on through %d tasks", len(ring))
	}
	return b.String()
}
