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

// A Snapshot describes the live tasks at about one moment, together with what the [Monitor]
// remembers of tasks that have ended. The program keeps running while a snapshot is taken, so two
// tasks may be seen at slightly different moments.
//
// In JSON, durations are numbers of nanoseconds and task IDs are strings.
type Snapshot struct {
	// Time is when the snapshot was taken.
	Time time.Time `json:"time"`

	// Findings lists the problems that are going on at that time.
	Findings []Finding `json:"findings"`

	// PastFindings lists the findings that are over, latest first.
	PastFindings []PastFinding `json:"past_findings"`

	// Tasks lists the live tasks, oldest first. Use their ParentID fields to rebuild the tree.
	Tasks []Task `json:"tasks"`

	// Stacks lists the distinct stacks of the live tasks. Only [Monitor.SnapshotWithStacks] sets
	// it.
	Stacks []Stack `json:"stacks,omitempty"`

	// Executors lists the executors that live tasks are using, other than the default executor.
	Executors []Executor `json:"executors"`

	// Names has statistics for each task name, sorted by name.
	Names []Name `json:"names"`

	// Failures lists the kinds of failure. The kind that appeared most recently for the first time
	// comes first.
	Failures []Failure `json:"failures"`

	// Recent lists the requests that the Monitor has kept. Requests that failed or panicked come
	// first, latest first. The slowest requests follow.
	Recent []Request `json:"recent"`
}

// A State says what a task is doing.
type State string

// These are the states of a task.
const (
	// Queued means that the task is waiting for an executor's turn, or for a slot under a scope's
	// limit.
	Queued State = "queued"

	// Running means that the task is computing, or is blocked in a call that cotask cannot see,
	// such as a read from a socket.
	Running State = "running"

	// Parked means that the task is waiting in a cotask function, such as Await or task.Sleep.
	Parked State = "parked"

	// Mixed appears only in the last [Phase] of a task that changed its state too often for every
	// change to be recorded. A live task is never Mixed.
	Mixed State = "mixed"
)

// A Task describes one live task in a [Snapshot].
type Task struct {
	// ID identifies the task. [LogHandler] logs the same ID.
	ID uint64 `json:"id,string"`

	// ParentID is the ID of the task's parent, or zero if the task never had a parent. The parent
	// may have ended, and is then not in the snapshot.
	ParentID uint64 `json:"parent_id,string"`

	// Name is the task's name.
	Name string `json:"name"`

	// Defined is the file:line at which the task's body is defined.
	Defined string `json:"defined"`

	// Branch is true if this entry is not a task of its own, but a goroutine that does part of its
	// parent's work, such as calling the function of a Map.
	Branch bool `json:"branch,omitempty"`

	// State is what the task is doing.
	State State `json:"state"`

	// Op is the kind of call in which the task is waiting. It is set only if State is [Parked].
	Op promise.Op `json:"op,omitempty"`

	// WaitsFor is the ID of the task that this task is waiting for. It is zero unless there is one
	// such task and the Monitor knows which.
	WaitsFor uint64 `json:"waits_for,string,omitempty"`

	// Detail describes what the task is waiting for, such as the worker that is running its remote
	// call. It comes from the String method of a [promise.Blocker], and is empty if there is none.
	Detail string `json:"detail,omitempty"`

	// Executor is the name of the executor that the task is on.
	Executor string `json:"executor"`

	// Age is the time since the task was first queued or started.
	Age time.Duration `json:"age"`

	// InState is the time since the task entered its current state.
	InState time.Duration `json:"in_state"`

	// TimeRunning, TimeQueued and TimeParked are the total times that the task has spent in each
	// state. They add up to Age.
	TimeRunning time.Duration `json:"time_running"`
	TimeQueued  time.Duration `json:"time_queued"`
	TimeParked  time.Duration `json:"time_parked"`

	// TurnHeld is how long the task, together with the tasks that it awaits on its goroutine, has
	// kept its executor's turn without a break. It is zero on the default executor.
	TurnHeld time.Duration `json:"turn_held,omitempty"`

	// Deadline is the deadline of the task's context, or the zero time if there is none.
	Deadline time.Time `json:"deadline,omitzero"`

	// Cause says why the task's context was cancelled. It is empty if the context has not been
	// cancelled.
	Cause string `json:"cause,omitempty"`

	// CancelledFor is the time since the task's context was cancelled. It is a lower bound, because
	// the Monitor may notice a cancellation late.
	CancelledFor time.Duration `json:"cancelled_for,omitempty"`

	// CleaningUp is true if the task has been cancelled, and is running a cleanup function or code
	// under safepoint.Shield whose grace period has not run out.
	CleaningUp bool `json:"cleaning_up,omitempty"`

	// TraceID is the ID of the task's OpenTelemetry trace, or empty if there is none.
	TraceID string `json:"trace_id,omitempty"`

	// StackID is the ID of the task's entry in Snapshot.Stacks. It is zero unless the snapshot
	// comes from [Monitor.SnapshotWithStacks]. It is also zero if the task has not started, if the
	// task moved on while the snapshot was taken, or if the Monitor cannot tell for certain which
	// stack is the task's.
	StackID int `json:"stack_id,omitempty"`
}

// An Executor describes an executor that at least one live task is using. The default executor is
// never listed.
type Executor struct {
	// Name is the result of the executor's String method, or its Go type if it has no such method.
	Name string `json:"name"`

	// Running is the number of tasks that have a turn.
	Running int `json:"running"`

	// Queued is the number of tasks that are waiting for a turn.
	Queued int `json:"queued"`
}

// Snapshot returns the live tasks, the findings, and what m remembers of tasks that have ended.
//
// Snapshot does not stop the program. It delays a task only for as long as it takes to copy the
// records of that task's goroutine.
func (m *Monitor) Snapshot() *Snapshot { return m.snapshot(false) }

// SnapshotWithStacks is like [Monitor.Snapshot], but also returns the current stack of each live
// task. It is slower, because it takes a goroutine profile, whose cost grows with the number of
// goroutines in the process.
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
