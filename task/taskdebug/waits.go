package taskdebug

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/cotask/cotask/internal/observe/watched"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
)

// A vertex is a task or a lock, in the graph of what waits for what. A lock has a vertex of its own so
// that a thousand waiters for a thousand holders make two thousand edges, and not a million.
type vertex struct {
	task *observed // nil for a lock
	next []*vertex // what it waits for

	// These are for a lock. next has its holders, and permits has how many each of them holds.
	permits []uint64
	claims  watched.Claims
	waited  time.Duration // by its oldest waiter

	place   int  // on the path of the search, from 1
	isStuck bool // it is in a ring, or waits for one
}

// A waitGraph has the tasks that wait for a lock or for a task other than their child, and all
// that those wait for. Every cycle has such a task in it.
type waitGraph struct {
	*inquiry
	vertices []*vertex
	ofTask   map[*observed]*vertex
	ofLock   map[watched.Lock]*vertex
	firstOn  map[uint64]*observed // the outermost task on each goroutine; nil until it is needed
}

func (in *inquiry) waitGraph() *waitGraph {
	g := &waitGraph{inquiry: in, ofTask: map[*observed]*vertex{}, ofLock: map[watched.Lock]*vertex{}}
	for _, o := range in.tasks {
		if o.waitsOutsideItsGroup() {
			g.taskVertex(o)
		}
	}
	for i := 0; i < len(g.vertices); i++ { //nolint:intrange // the list grows meanwhile
		if v := g.vertices[i]; v.task != nil {
			g.link(v)
		}
	}
	// The locks were read later than the tasks. So a wait counts only if its task is still in it.
	for o, v := range g.ofTask {
		if len(v.next) > 0 && o.above == nil && o.hasMoved() {
			v.next = nil
		}
	}
	return g
}

// waitsOutsideItsGroup reports whether the task waits for something other than the tasks of its own group.
func (a *activity) waitsOutsideItsGroup() bool {
	_, isGroup := a.blocker.(*sched.Members)
	return a.blocker != nil && !isGroup
}

func (g *waitGraph) taskVertex(o *observed) *vertex {
	if g.ofTask[o] == nil {
		g.ofTask[o] = &vertex{task: o}
		g.vertices = append(g.vertices, g.ofTask[o])
	}
	return g.ofTask[o]
}

// link gives the vertex of a task its edges.
func (g *waitGraph) link(v *vertex) {
	if lock, ok := v.task.blocker.(watched.Lock); ok {
		next := g.lockVertex(lock)
		v.next, next.waited = []*vertex{next}, max(next.waited, v.task.InState)
		return
	}
	for _, o := range g.awaited(v.task) {
		v.next = append(v.next, g.taskVertex(o))
	}
}

func (g *waitGraph) lockVertex(lock watched.Lock) *vertex {
	if v := g.ofLock[lock]; v != nil {
		return v
	}
	v := &vertex{claims: lock.Claims()}
	g.ofLock[lock], g.vertices = v, append(g.vertices, v)
	held := map[*observed]uint64{}
	for _, claim := range v.claims.Holders {
		if holder := g.holder(claim, v.claims.Shared); holder != nil {
			held[holder] += claim.Permits
		}
	}
	for _, holder := range slices.SortedFunc(maps.Keys(held), olderFirst) {
		v.next, v.permits = append(v.next, g.taskVertex(holder)), append(v.permits, held[holder])
	}
	return v
}

// holder returns the task that has to go on before the permits are released, or nil if that is not known.
func (g *waitGraph) holder(claim watched.Holder, isShared bool) *observed {
	// A task that has ended with the permits has left them to its parent.
	task := g.byID[claim.Task.RunningTask().ObservedID()]
	if task != nil && task.goroutine == claim.Goroutine {
		return task
	}
	if g.firstOn == nil {
		g.firstOn = map[uint64]*observed{}
		for _, o := range g.tasks {
			if o.strand != nil && o.below == nil {
				g.firstOn[o.goroutine] = o
			}
		}
	}
	// If that parent is on another goroutine, as the task of a Map is for its items, the holder is whatever
	// still runs on the goroutine that took the permits.
	if first := g.firstOn[claim.Goroutine]; first != nil {
		return first
	}
	if isShared || claim.Goroutine == 0 { // a goroutine that ends with permits has usually handed them on
		return nil
	}
	return task
}

func olderFirst(a, b *observed) int {
	return cmp.Or(cmp.Compare(a.born, b.born), cmp.Compare(a.id, b.id))
}

// awaited returns the tasks that must all act before o can go on. o does not wait for a lock.
func (g *waitGraph) awaited(o *observed) []*observed {
	switch {
	case o.State != Parked:
	case o.above != nil:
		// The owner of a combinator runs one of its tasks, and then waits for the others.
		return append(o.among(combinatorOf(o.above)), o.above)
	case g.byID[o.WaitsFor] != nil:
		return []*observed{g.byID[o.WaitsFor]}
	case o.Op == promise.OpJoin || o.Op == promise.OpRace || o.Op == promise.OpScope:
		// Its other children, as in a scope around this wait, do not hold it up.
		members, _ := o.blocker.(*sched.Members)
		return o.among((*sched.Frame)(members))
	}
	return nil
}

// among returns the children of o that are in the group, and on other goroutines. group may be nil.
func (o *observed) among(group *sched.Frame) (members []*observed) {
	for _, child := range o.children {
		if child != o.above && group != nil && sched.Locate(child.ctx).Group() == group {
			members = append(members, child)
		}
	}
	return members
}

// combinatorOf returns the group of the combinator that o is one of the tasks of, or nil. An item
// that awaits o is not waiting for the other items of its Map.
func combinatorOf(o *observed) *sched.Frame {
	if group := o.frame.Group(); group != nil && group.Role != sched.ScopeRole && !o.isBranch && !o.frame.InItem() {
		return group
	}
	return nil
}

// A ring is a closed path in the graph. It becomes a cycle, which is a finding, if it lasts.

// deadlocks returns the rings that nothing outside them can open. No two have a vertex in common.
//
// A ring through a semaphore is no deadlock if other holders are going to release enough permits. So
// such a lock loses its edges, and the search begins again.
func (g *waitGraph) deadlocks() [][]*vertex {
	for {
		rings, isSettled := g.rings(), true
		for _, lock := range g.ofLock {
			if lock.isStuck && !lock.holdsUpWaiters() {
				lock.next, isSettled = nil, false
			}
		}
		if isSettled {
			return rings
		}
	}
}

// holdsUpWaiters reports whether the stuck holders of the lock v have permits that its oldest waiter needs.
func (v *vertex) holdsUpWaiters() bool {
	var stuck uint64
	for i, holder := range v.next {
		if holder.isStuck {
			stuck += v.permits[i]
		}
	}
	return stuck > v.claims.Spare
}

// rings returns cycles that share no vertex, and sets isStuck. It searches depth first, on a stack of its
// own, since a chain of waits can be as long as there are tasks.
func (g *waitGraph) rings() (rings [][]*vertex) {
	type visit struct {
		*vertex
		followed int // of its edges
	}
	const finished = -1
	for _, v := range g.vertices {
		v.place, v.isStuck = 0, false
	}
	for _, start := range g.vertices {
		if start.place != 0 {
			continue
		}
		start.place = 1
		floor := 0 // a new ring must begin further along the path than this, or it would overlap an earlier one
		for path := []visit{{vertex: start}}; len(path) > 0; {
			top := &path[len(path)-1]
			if top.followed == len(top.next) {
				top.isStuck = slices.ContainsFunc(top.next, func(v *vertex) bool { return v.isStuck || v.place > 0 })
				top.place, path = finished, path[:len(path)-1]
				floor = min(floor, len(path))
				continue
			}
			next := top.next[top.followed]
			top.followed++
			switch {
			case next.place == 0:
				path = append(path, visit{vertex: next})
				next.place = len(path)
			case next.place > floor:
				var ring []*vertex
				for _, v := range path[next.place-1:] {
					ring = append(ring, v.vertex)
				}
				rings, floor = append(rings, ring), len(path)
			}
		}
	}
	return rings
}
