package taskdebug

import (
	"cmp"
	"slices"
	"time"

	"github.com/cotask/cotask/internal/failure/errtree"
	"github.com/cotask/cotask/internal/observe/outcome"
)

// A Request is a root task that has ended, with its tree. A root is a task with no parent, with
// NewTrace or with a server's SpanKind, or one that begins when its own root has ended or is a minute old.
type Request struct {
	Why     Why         `json:"why"`
	Time    time.Time   `json:"time"` // when it ended
	TraceID string      `json:"trace_id,omitempty"`
	Tasks   []EndedTask `json:"tasks"`             // the root first, and each before its children
	Omitted int         `json:"omitted,omitempty"` // tasks that there was no room for, or that outlived the root

	// Stack is all of the stack of the panic that the root ended with, or else of the first in the tree.
	Stack string `json:"stack,omitempty"`
}

// A Why is the reason that a Request was kept.
type Why string

// The reasons. Slowest is among those of its name, however quick they all are. Handled is only
// for the Example of a Failure, when the root has not failed with it.
const (
	Panicked Why = "panicked"
	Failed   Why = "failed"
	Slowest  Why = "slowest"
	Handled  Why = "handled"
)

// An EndedTask is one of a Request. Its times count from the start of that.
type EndedTask struct {
	ID      uint64 `json:"id,string"`
	Depth   int    `json:"depth"` // zero for the root
	Name    string `json:"name"`
	Defined string `json:"defined"`
	Hedge   bool   `json:"hedge,omitempty"` // it is a Hedge's, and not the first

	Start       time.Duration `json:"start"`
	Duration    time.Duration `json:"duration"`
	TimeRunning time.Duration `json:"time_running"`
	TimeQueued  time.Duration `json:"time_queued"`
	TimeParked  time.Duration `json:"time_parked"`
	Phases      []Phase       `json:"phases"`

	Attempts int     `json:"attempts"`
	Retries  []Retry `json:"retries,omitempty"` // the first few

	Outcome     string `json:"outcome"` // as on its span: ok, error, timeout, panic or canceled
	Error       string `json:"error,omitempty"`
	CancelledBy string `json:"cancelled_by,omitempty"` // the task that failed, timed out or won, if it was one
}

// A Phase is a stretch of time in one state.
type Phase struct {
	State    State         `json:"state"`
	Start    time.Duration `json:"start"`
	Duration time.Duration `json:"duration"`
}

// A Retry is an attempt that failed, and was followed by another.
type Retry struct {
	At    time.Duration `json:"at"`
	Error string        `json:"error"`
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
