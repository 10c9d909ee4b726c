package taskdebug

import (
	"cmp"
	"slices"
	"time"

	"github.com/cotask/cotask/internal/failure/errtree"
	"github.com/cotask/cotask/internal/observe/outcome"
)

// A Request describes a root task that has ended, together with its descendants. A task is a root
// in any of these cases:
//
//   - The task has no parent.
//   - The task has NewTrace, or its SpanKind is that of a server.
//   - When the task starts, the request that it would belong to has ended or is more than a minute
//     old.
type Request struct {
	// Why is the reason that the Monitor kept this request.
	Why Why `json:"why"`

	// Time is when the root task ended.
	Time time.Time `json:"time"`

	// TraceID is the ID of the root task's OpenTelemetry trace, or empty if there is none.
	TraceID string `json:"trace_id,omitempty"`

	// Tasks lists the tasks of the request. The root is first, and each task comes before its
	// children.
	Tasks []EndedTask `json:"tasks"`

	// Omitted is the number of tasks that are missing from Tasks, because the request had too many
	// tasks or because they outlived the root.
	Omitted int `json:"omitted,omitempty"`

	// Stack is the whole stack of the panic with which the root ended. If the root did not panic,
	// Stack is that of the first panic among the other tasks. It is empty if no task panicked.
	Stack string `json:"stack,omitempty"`
}

// A Why is the reason that a [Monitor] kept a [Request].
type Why string

// These are the reasons for keeping a request.
const (
	// Panicked means that the root task panicked.
	Panicked Why = "panicked"

	// Failed means that the root task ended with an error or a timeout.
	Failed Why = "failed"

	// Slowest means that the request is among the slowest of its name. It does not mean that the
	// request was slow: the slowest are kept however fast they all are.
	Slowest Why = "slowest"

	// Handled means that a task in the request failed, but the root task did not. Such a request
	// appears only in the [Example] of a [Failure].
	Handled Why = "handled"
)

// An EndedTask describes one task of a [Request].
type EndedTask struct {
	// ID identifies the task. [LogHandler] logs the same ID.
	ID uint64 `json:"id,string"`

	// Depth is 0 for the root task, 1 for the root's children, and so on.
	Depth int `json:"depth"`

	// Name is the task's name.
	Name string `json:"name"`

	// Defined is the file:line at which the task's body is defined.
	Defined string `json:"defined"`

	// Hedge is true if the task was given to task.Hedge, and was not the first of those tasks.
	Hedge bool `json:"hedge,omitempty"`

	// Start is when the task was first queued or started, measured from the start of the request.
	Start time.Duration `json:"start"`

	// Duration is the time from Start to the end of the task.
	Duration time.Duration `json:"duration"`

	// TimeRunning, TimeQueued and TimeParked are the total times that the task spent in each state.
	// They add up to Duration.
	TimeRunning time.Duration `json:"time_running"`
	TimeQueued  time.Duration `json:"time_queued"`
	TimeParked  time.Duration `json:"time_parked"`

	// Phases lists the states that the task went through, in order.
	Phases []Phase `json:"phases"`

	// Attempts is the number of attempts that the task made. It is 1 unless the task was retried.
	Attempts int `json:"attempts"`

	// Retries describes the first five attempts that failed and were retried.
	Retries []Retry `json:"retries,omitempty"`

	// Outcome is "ok", "error", "timeout", "panic" or "canceled", as in the task.outcome attribute
	// of a span.
	Outcome string `json:"outcome"`

	// Error is the message of the task's error, shortened if it is long. It is empty if the task
	// succeeded.
	Error string `json:"error,omitempty"`

	// CancelledBy is the name of the task that caused this task to be cancelled, by failing, timing
	// out or winning a race. It is empty if no task caused a cancellation.
	CancelledBy string `json:"cancelled_by,omitempty"`
}

// A Phase is a stretch of time that an [EndedTask] spent in one state.
type Phase struct {
	// State is what the task was doing.
	State State `json:"state"`

	// Start is when the phase began, measured from the start of the request.
	Start time.Duration `json:"start"`

	// Duration is how long the phase lasted.
	Duration time.Duration `json:"duration"`
}

// A Retry describes an attempt that failed and was followed by another attempt.
type Retry struct {
	// At is when the attempt failed, measured from the start of the request.
	At time.Duration `json:"at"`

	// Error is the message of the attempt's error, shortened if it is long.
	Error string `json:"error"`
}

// id is that of the root.
func (r *Request) id() uint64 { return r.Tasks[0].ID }

// clone returns a copy that the caller of Snapshot may sort or trim.
func (r *Request) clone() Request {
	c := *r
	c.Tasks = slices.Clone(r.Tasks)
	return c
}

// arrange puts the tasks in the order of the tree. One whose parent is missing goes under the root.
func arrange(root ending, below []ending, retried map[uint64]*retries) (tasks []EndedTask) {
	slices.SortStableFunc(below, func(a, b ending) int { return cmp.Compare(a.born, b.born) })
	children := map[uint64][]*ending{}
	for i := range below {
		children[below[i].id] = nil
	}
	for i := range below {
		parent := below[i].parent
		if _, known := children[parent]; !known {
			parent = root.id
		}
		children[parent] = append(children[parent], &below[i])
	}
	var visit func(e *ending, depth int, inherited string)
	visit = func(e *ending, depth int, inherited string) {
		t := e.task(root.born, depth)
		if r := retried[e.id]; r != nil {
			t.Attempts, t.Retries = r.count+1, r.first
		}
		if e.cause != nil && t.CancelledBy == "" {
			t.CancelledBy = cmp.Or(e.lostTo(children[e.parent]), inherited)
		}
		tasks = append(tasks, t)
		for _, child := range children[e.id] {
			visit(child, depth+1, t.CancelledBy)
		}
	}
	visit(&root, 0, "")
	return tasks
}

func (e *ending) task(origin time.Duration, depth int) EndedTask {
	t := EndedTask{
		ID: e.id, Depth: depth, Name: clip(e.name), Defined: definition(e.body), Hedge: e.isHedge,
		Start: e.born - origin, Duration: e.at - e.born, TimeRunning: e.running, TimeQueued: e.queued, Phases: e.phases(origin, e.at),
		Attempts: 1, Outcome: string(e.kind),
	}
	t.TimeParked = t.Duration - t.TimeRunning - t.TimeQueued
	if e.err != nil {
		t.Error = describe(e.err)
	}
	if by, ok := errtree.Find[interface{ CancellingTask() string }](e.cause); ok {
		t.CancelledBy = clip(by.CancellingTask())
	}
	return t
}

// lostTo returns the name of the last sibling to win a race before e ended, if e was in one.
func (e *ending) lostTo(siblings []*ending) (winner string) {
	var at time.Duration
	for _, s := range siblings {
		if e.isRacing && s.isRacing && s.kind == outcome.OK && max(at, e.born) <= s.at && s.at <= e.at {
			winner, at = clip(s.name), s.at
		}
	}
	return winner
}
