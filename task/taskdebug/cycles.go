package taskdebug

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/task/tasksync"
)

// cycleAfter is how long a cycle must have lasted, unless it is certain to last for ever.
const cycleAfter = time.Second

// A cycle is tasks that each wait for the next. The first is the culprit.
type cycle struct {
	tasks  []*observed
	lasted time.Duration
	// waited is the longest that any task has waited for one of its locks. Under steady traffic, the
	// requests that get the locks have little of their time left. Each cycle is then soon broken by a
	// cancellation, and at once followed by the next, so only the queue shows how long that has gone on.
	waited   time.Duration
	deadline time.Time // the first that will end one of the waits; zero if there is none
	isRacing bool      // a race that is won elsewhere may cancel one of the tasks

	// otherHolders has how many more tasks hold the lock that a task waits for, and are stuck too. It
	// has an entry for each task that waits for a semaphore or for readers.
	otherHolders map[*observed]int
}

// age returns how long c, or else a series of cycles like it, has held tasks up.
func (c *cycle) age() time.Duration {
	if c.isOneOfASeries() {
		return c.waited
	}
	return c.lasted
}

func (c *cycle) isOneOfASeries() bool {
	return c.mayEnd() && c.lasted < cycleAfter && c.waited >= cycleAfter
}

// mayEnd reports whether a deadline, a race or another holder may yet break the cycle.
func (c *cycle) mayEnd() bool { return !c.deadline.IsZero() || c.isRacing || len(c.otherHolders) > 0 }

func (in *inquiry) cycles() []lead {
	all, racing := tally[*cycle]{}, map[*observed]bool{}
	for _, ring := range in.waitGraph().deadlocks() {
		c := newCycle(ring, in.ago(0), racing)
		var likeness strings.Builder
		for _, o := range c.tasks[:min(len(c.tasks), cycleShown)] {
			fmt.Fprintln(&likeness, o.likeness(), o.Op)
		}
		// A young cycle also counts if one like it has just been reported. When the writers of an RWMutex
		// give up, all its queued readers get in at once, so the next cycle has no old waiter to show for it.
		if !c.mayEnd() || c.age() >= cycleAfter || in.monitor.journal.wasOpenAfter(leadKey{Cycle, likeness.String()}, in.ago(cycleAfter)) {
			all.add(likeness.String(), c, c.age())
		}
	}
	return all.leads(Cycle, func(c *cycle) Finding {
		f := in.finding(c.tasks[0], c.age(), in.describeCycle(c))
		f.Deadline = c.deadline
		return f
	})
}

func newCycle(ring []*vertex, now time.Time, racing map[*observed]bool) *cycle {
	c := &cycle{lasted: math.MaxInt64, otherHolders: map[*observed]int{}}
	for i, v := range ring {
		o := v.task
		if o == nil {
			c.waited = max(c.waited, v.waited)
			continue
		}
		c.tasks, c.isRacing = append(c.tasks, o), c.isRacing || o.isUnderRace(racing)
		if o.above == nil {
			c.lasted = min(c.lasted, o.InState)
		}
		if next := ring[(i+1)%len(ring)]; next.claims.Shared {
			c.otherHolders[o] = next.stuckHolders() - 1
		}
		// A wait for children outlasts its deadline, and so does that of Cond.Wait for its lock.
		if o.waitsOutsideItsGroup() && o.Op != tasksync.OpCond {
			if deadline, ok := o.under.Deadline(); ok && deadline.After(now) && (c.deadline.IsZero() || deadline.Before(c.deadline)) {
				c.deadline = deadline
			}
		}
	}
	// The culprit is one that waits for more than a child, and the same in every snapshot.
	first := slices.Index(c.tasks, slices.MinFunc(c.tasks, func(a, b *observed) int {
		return cmp.Or(cmp.Compare(len(a.children), len(b.children)), strings.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID))
	}))
	c.tasks = slices.Concat(c.tasks[first:], c.tasks[:first])
	return c
}

func (v *vertex) stuckHolders() (n int) {
	for _, holder := range v.next {
		if holder.isStuck {
			n++
		}
	}
	return n
}

// isUnderRace reports whether o or a live ancestor is in a race. known has the answers so far.
func (o *observed) isUnderRace(known map[*observed]bool) bool {
	if _, ok := known[o]; !ok {
		known[o] = isRacing(o.frame) || o.owner != nil && o.owner.isUnderRace(known)
	}
	return known[o]
}

// isRacing reports whether f is a task of Race, Any, Quorum or Hedge.
func isRacing(f *sched.Frame) bool {
	group := f.Group()
	return group != nil && (group.Role == sched.RaceRole || group.Role == sched.HedgeRole)
}

const cycleShown = 20

func (in *inquiry) describeCycle(c *cycle) string {
	var b strings.Builder
	b.WriteString("task " + c.tasks[0].title())
	for i, o := range c.tasks[:min(len(c.tasks), cycleShown)] {
		if i > 0 {
			b.WriteString(", which")
		}
		fmt.Fprintf(&b, " waits in %s", o.Op)
		if o.above == nil {
			b.WriteString(" at " + cmp.Or(in.evidence(o).site(), o.Defined))
		}
		otherHolders, isShared := c.otherHolders[o]
		if isShared && o.Op == tasksync.OpRLock {
			b.WriteString(", behind a writer that waits")
		}
		b.WriteString(" for " + c.tasks[(i+1)%len(c.tasks)].title())
		if otherHolders > 0 {
			fmt.Fprintf(&b, " (one of %d holders that are stuck)", otherHolders+1)
		}
	}
	if len(c.tasks) > cycleShown {
		fmt.Fprintf(&b, ", and so on through %d tasks", len(c.tasks))
	}
	if !c.deadline.IsZero() {
		fmt.Fprintf(&b, "; a deadline will end it in %s, at %s", brief(c.deadline.Sub(in.ago(0))), stamp(c.deadline))
	}
	if c.isOneOfASeries() {
		fmt.Fprintf(&b, "; tasks have been waiting for these locks for %s, so another cycle is likely to follow", brief(c.waited))
	}
	return b.String()
}
