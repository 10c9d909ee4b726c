package taskdebug

import (
	"context"
	"sync"
	"time"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/container"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
)

// A strand is the tasks on one goroutine, each of which awaits the next.
type strand struct {
	node  container.Node[strand] // guarded by its shard
	first record

	// Only the strand's goroutine knows of these.
	spare   *record        // a cleared one
	watched *sched.Watched // points to own, or to another Monitor's if that came first
	own     sched.Watched
	ownSlot *slot // nil unless watched is own

	mu        sync.Mutex // guards the rest, and the records
	top       *record    // nil while the strand is not in use
	shard     *shard
	awaits    uint64        // how often one of its tasks has begun a child on this goroutine
	turnSince time.Duration // when the goroutine last got a turn
	strandState
}

// A strandState tells a snapshot whether what it has copied from a strand still holds.
type strandState struct {
	user      uint64 // the ID of its first task; zero while the strand is not in use
	goroutine uint64 // see sched.Watched.ID
	slot      int    // of its goroutine
	moves     uint64 // how often the goroutine has waited, been woken, or moved to another executor
}

// move notes that the goroutine has given up a turn or got one. s.mu is held.
func (s *strand) move(now time.Duration) {
	s.turnSince = now
	s.moves++
}

var spareStrands = sync.Pool{New: func() any { return new(strand) }}

// A record is one live task.
type record struct {
	course
	executor  executor.Executor
	ctx       context.Context
	frame     *sched.Frame // of the task, or that of which it is a branch; nil until it has begun
	isBranch  bool
	isOwnPage bool  // it is a request for the Monitor's page, which polls, and would crowd out the real ones
	waits     int32 // that it is in: a function given to task.Blocking may wait again
	began     time.Duration
	activity

	below        *record       // the task on this goroutine that awaits it
	depth        int           // sched.Watched.Depth just before the task began
	resume       activity      // what below goes back to
	cancellation *cancellation // nil until the task is old enough to be worth watching

	request *request // nil for a branch
	isRoot  bool     // of that
	fits    bool     // there is room for it in that
}

// A course is what is worth knowing of a task after it has ended. It holds no context.
type course struct {
	id, parent            uint64
	name                  string
	body                  uintptr
	born, running, queued time.Duration // the rest of its age is spent parked
	timeline
}

// An activity is what a task has been doing since some time.
type activity struct {
	state   State
	op      promise.Op
	blocker promise.Blocker
	under   context.Context // the wait's
	since   time.Duration
}

func (r *record) describe(ctx context.Context, t promise.Info) {
	r.id, r.parent, r.name, r.body, r.executor, r.ctx = t.ID, t.ParentID, t.Name, t.Body, t.Executor, ctx
}

// refreshName is for the task of an HTTP request, which may learn its route after it has begun.
func (r *record) refreshName() {
	if r.frame != nil {
		r.name = r.frame.Name()
	}
}

func (r *record) become(a activity, now time.Duration) {
	r.countTime(now)
	if a.state != r.state {
		r.mark(a.state, now)
	}
	// Copying the whole of a here stood out in profiles.
	r.state, r.op, r.blocker, r.under = a.state, a.op, a.blocker, a.under
}

// countTime brings r's times up to now.
func (r *record) countTime(now time.Duration) {
	switch r.state {
	case Running:
		r.running += now - r.since
	case Queued:
		r.queued += now - r.since
	}
	r.since = now
}

// A timeline is when a task changed its state, for the first few times.
type timeline struct {
	changes int
	marks   [8]time.Duration // the low bits of each are an index of states
}

var states = [...]State{Running, Parked, Queued}

// A phase shorter than this counts as part of the one before. It would use up a mark, and be too thin to see.
const blink = 100 * time.Microsecond

func (t *timeline) mark(state State, at time.Duration) {
	if last := t.changes - 1; last > 0 && last < len(t.marks) && at-t.marks[last]>>2 < blink {
		t.changes = last
		if states[t.marks[last-1]&3] == state {
			return
		}
	}
	if t.changes < len(t.marks) {
		index := time.Duration(0)
		for states[index] != state {
			index++
		}
		t.marks[t.changes] = at<<2 | index
	}
	t.changes++
}

// phases returns the timeline of a task that ended at end, in times from origin.
func (t *timeline) phases(origin, end time.Duration) (phases []Phase) {
	for i, mark := range t.marks[:min(t.changes, len(t.marks))] {
		phase := Phase{State: states[mark&3], Start: mark>>2 - origin, Duration: end - mark>>2}
		if i+1 < min(t.changes, len(t.marks)) {
			phase.Duration = t.marks[i+1]>>2 - mark>>2
		} else if t.changes > len(t.marks) {
			phase.State = Mixed
		}
		if phase.Duration > 0 {
			phases = append(phases, phase)
		}
	}
	return phases
}
