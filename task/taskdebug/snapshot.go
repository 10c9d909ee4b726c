package taskdebug

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/failure/errtree"
	"github.com/cotask/cotask/internal/failure/report"
	"github.com/cotask/cotask/internal/observe/outcome"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
)

// A Snapshot is the live tasks at about one moment, and what is remembered of the rest. The
// program runs on while it is taken, so two tasks may be seen a little apart. In JSON, durations
// are in nanoseconds and the IDs of tasks are strings.
type Snapshot struct {
	Time         time.Time     `json:"time"`
	Findings     []Finding     `json:"findings"`
	PastFindings []PastFinding `json:"past_findings"`    // latest first
	Tasks        []Task        `json:"tasks"`            // oldest first; ParentID makes the tree
	Stacks       []Stack       `json:"stacks,omitempty"` // only from SnapshotWithStacks
	Executors    []Executor    `json:"executors"`
	Names        []Name        `json:"names"`
	Failures     []Failure     `json:"failures"` // the kind that was first seen latest comes first
	Recent       []Request     `json:"recent"`   // those that went wrong, latest first, and then the slowest
}

// A State is what a task is doing.
type State string

// The states. A task that is blocked outside the library, as in I/O, counts as running.
const (
	Queued  State = "queued" // for an executor's turn, or a scope's limit
	Running State = "running"
	Parked  State = "parked"

	// Mixed is only for the last Phase of a task that changed its state many times.
	Mixed State = "mixed"
)

// A Task is one live task.
type Task struct {
	ID       uint64 `json:"id,string"`
	ParentID uint64 `json:"parent_id,string"` // the parent may have ended; zero if there never was one
	Name     string `json:"name"`
	Defined  string `json:"defined"` // the body's file:line

	// Branch marks a goroutine that works for its parent, as for the items of a Map.
	Branch bool `json:"branch,omitempty"`

	State    State      `json:"state"`
	Op       promise.Op `json:"op,omitempty"`               // what it is parked on
	WaitsFor uint64     `json:"waits_for,string,omitempty"` // the one task that it waits for, if known
	Detail   string     `json:"detail,omitempty"`           // what its wait says of itself, such as the worker that has its call
	Executor string     `json:"executor"`

	Age         time.Duration `json:"age"`
	InState     time.Duration `json:"in_state"`
	TimeRunning time.Duration `json:"time_running"`
	TimeQueued  time.Duration `json:"time_queued"`
	TimeParked  time.Duration `json:"time_parked"`
	TurnHeld    time.Duration `json:"turn_held,omitempty"` // without a break, off the default executor, by it and what it calls

	Deadline     time.Time     `json:"deadline,omitzero"`
	Cause        string        `json:"cause,omitempty"`         // of its cancellation
	CancelledFor time.Duration `json:"cancelled_for,omitempty"` // at least
	CleaningUp   bool          `json:"cleaning_up,omitempty"`   // it is cancelled, and a cleanup or Shield is within its grace
	TraceID      string        `json:"trace_id,omitempty"`

	// StackID is that of its Stack. It is zero unless the snapshot is from SnapshotWithStacks, and
	// also if the task has not begun, has just moved on, or cannot be told for certain from another.
	StackID int `json:"stack_id,omitempty"`
}

// An Executor is one that some live task is on, other than the default.
type Executor struct {
	Name    string `json:"name"`
	Running int    `json:"running"`
	Queued  int    `json:"queued"`
}

// Snapshot returns the live tasks and what is wrong with them. It holds up no task for
// longer than it takes to copy the records of that task's goroutine.
func (m *Monitor) Snapshot() *Snapshot { return m.snapshot(false) }

// SnapshotWithStacks is Snapshot with the current stack of each task. It takes a goroutine profile,
// which costs time for every goroutine in the process.
func (m *Monitor) SnapshotWithStacks() *Snapshot { return m.snapshot(true) }

func (m *Monitor) snapshot(withStacks bool) *Snapshot {
	s := &Snapshot{Time: time.Now(), Names: m.summaries(), Failures: m.failures.all(), Recent: m.history.requests()}
	in, tasks := m.inquire()
	s.Tasks, s.Executors = tasks, executors(in.tasks)
	s.Findings = m.journal.update(in.ago(0), in.leads(), true)
	s.PastFindings = m.journal.over()
	if withStacks {
		s.Stacks = in.stacks()
	}
	return s
}

func (o *observed) task() Task {
	t := Task{
		ID: o.id, ParentID: o.parent, Name: o.name, Defined: definition(o.body), Branch: o.isBranch,
		State: o.state, Op: o.op, Executor: outcome.ExecutorName(o.executor),
		Age: o.since - o.born, InState: o.inState, TimeRunning: o.running, TimeQueued: o.queued, TurnHeld: o.turnHeld,
		CancelledFor: o.cancellation.lasted(o.now),
	}
	t.TimeParked = t.Age - t.TimeRunning - t.TimeQueued
	if o.above != nil {
		t.WaitsFor = o.above.id
	}
	if o.blocker != nil {
		t.WaitsFor = o.blocker.Holder()
	}
	if wait, ok := o.blocker.(fmt.Stringer); ok {
		t.Detail = clip(errtree.Sprint(wait))
	}
	ctx := o.ctx
	if o.cancellation != nil {
		ctx = o.cancellation.ctx
	}
	t.Deadline, _ = ctx.Deadline()
	if err := cancel.Err(ctx); err != nil {
		t.Cause, t.CleaningUp = report.Quote(err), isShielded(o.frame)
	}
	t.TraceID = traceOf(ctx)
	return t
}

// executors asks each executor for its Stats, and counts the tasks on one that has none.
func executors(seen []*observed) []Executor {
	found := map[any]*Executor{}
	for _, o := range seen {
		if o.executor == executor.Default() {
			continue
		}
		var key any = o.executor
		if !reflect.ValueOf(key).Comparable() {
			key = reflect.TypeOf(key)
		}
		counted, hasStats := o.executor.(interface{ Stats() executor.Stats })
		e := found[key]
		if e == nil {
			e = &Executor{Name: outcome.ExecutorName(o.executor)}
			found[key] = e
			if hasStats {
				stats := counted.Stats()
				e.Running, e.Queued = stats.Running, stats.Queued
			}
		}
		switch {
		case hasStats:
		case o.state == Running:
			e.Running++
		case o.state == Queued:
			e.Queued++
		}
	}
	all := []Executor{}
	for _, e := range found {
		all = append(all, *e)
	}
	slices.SortFunc(all, func(a, b Executor) int { return strings.Compare(a.Name, b.Name) })
	return all
}

// isShielded reports whether a task has a cleanup or a shield that is within its grace. f may be nil.
func isShielded(f *sched.Frame) bool {
	return f.Observation() != nil && f.Observation().Shields.Load() > 0
}
