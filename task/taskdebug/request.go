package taskdebug

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/errlist"
	"github.com/cotask/cotask/internal/errtree"
	"github.com/cotask/cotask/internal/outcome"
	"github.com/cotask/cotask/internal/sched"
)

// A Request is a root task that has ended, with its tree. A root is a task with no parent, with
// NewTrace or with a server's SpanKind, or one that begins when its own root has ended or is a minute old.
type Request struct {
	Why     Why         `json:"why"`
	Time    time.Time   `json:"time"` // when it ended
	TraceID string      `json:"trace_id,omitempty"`
	Tasks   []EndedTask `json:"tasks"`             // the root first, and each before its children
	Omitted int         `json:"omitted,omitempty"` // tasks that there was no room for, or that outlived the root
}

// A Why is the reason that a Request was kept.
type Why string

// The reasons. Slowest is among those of its name, however quick they all are.
const (
	Panicked Why = "panicked"
	Failed   Why = "failed"
	Slowest  Why = "slowest"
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

const (
	mostTasks    = 100 // of a request, in the order in which they began
	mostFailures = 20  // beyond those
	mostRetries  = 5   // of a task
	longestRoot  = time.Minute
)

// A request gathers the tree of a root task that is live. Its tasks' contexts point to it.
type request struct {
	monitor *Monitor
	born    time.Duration
	begun   atomic.Int64
	over    atomic.Bool

	mu      sync.Mutex
	tasks   *[]ending // from the pool; nil until one has ended, and once it is over
	late    int       // the failures among them that did not fit
	retries map[uint64]*retries
}

// An ending is a task of a request. Most requests are not kept, so nothing is formatted yet.
type ending struct {
	course
	at         time.Duration
	kind       outcome.Kind
	err, cause error

	isRacing, isHedge bool
}

type retries struct {
	count int
	first []Retry
}

var endings = sync.Pool{New: func() any { return new([]ending) }}

// join puts the task r, which is beginning, into a request.
func (m *Monitor) join(r *record) {
	seen := r.frame.Observation()
	if !seen.IsEntry {
		r.request = m.requestOf(r.frame.Parent())
	}
	if q := r.request; q == nil || q.over.Load() || r.began-q.born > longestRoot {
		r.request, r.isRoot = &request{monitor: m, born: r.born}, true
	}
	r.fits = r.request.begun.Add(1) <= mostTasks
	seen.Tags = append(seen.Tags, r.request)
}

func (m *Monitor) requestOf(f *sched.Frame) *request {
	if f != nil && f.Observation() != nil {
		for _, tag := range f.Observation().Tags {
			if q, ok := tag.(*request); ok && q.monitor == m {
				return q
			}
		}
	}
	return nil
}

func (q *request) retried(id uint64, at time.Duration, err error) {
	text := describe(err)
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.retries[id] == nil && !q.over.Load() && len(q.retries) < mostTasks {
		if q.retries == nil {
			q.retries = map[uint64]*retries{}
		}
		q.retries[id] = new(retries)
	}
	if r := q.retries[id]; r != nil {
		r.count++
		if r.count <= mostRetries {
			r.first = append(r.first, Retry{at - q.born, text})
		}
	}
}

func describe(err error) string { return clip(errlist.Brief(err)) }

// conclude counts a task that has ended, and adds it to its request.
func (m *Monitor) conclude(ctx context.Context, r *record, err error, now time.Duration) {
	r.refreshName()
	e := ending{course: r.course, at: now, kind: outcome.Of(ctx, sched.OwnContext(r.frame), err), err: err, isRacing: isRacing(r.frame), isHedge: r.frame.Observation().IsHedge}
	if err != nil && cancel.Is(ctx, err) {
		e.cause = cancel.Err(ctx)
	}
	failed, q := e.kind != outcome.OK && e.kind != outcome.Canceled, r.request
	a := m.names.account(r.name, now)
	a.count(now, now-r.born, failed)
	if !r.isRoot {
		if r.fits || failed {
			q.add(&e, r.fits)
		}
		return
	}
	q.mu.Lock()
	q.over.Store(true)
	tasks, retried := q.tasks, q.retries
	q.tasks, q.retries = nil, nil
	q.mu.Unlock()

	var below []ending
	if tasks != nil {
		below = *tasks
		defer func() { clear(below); *tasks = below[:0]; endings.Put(tasks) }()
	}
	why := Slowest
	switch {
	case e.kind == outcome.Panic:
		why = Panicked
	case failed:
		why = Failed
	case !a.bar.clearedBy(now-r.born, now):
		return
	}
	kept := Request{Why: why, Time: m.epoch.Add(now), TraceID: traceOf(ctx), Tasks: arrange(e, below, retried)}
	kept.Omitted = int(q.begun.Load()) - len(kept.Tasks)
	m.history.keep(a, kept, now)
}

func (q *request) add(e *ending, fits bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.over.Load() || !fits && q.late == mostFailures {
		return
	}
	if !fits {
		q.late++
	}
	if q.tasks == nil {
		q.tasks = endings.Get().(*[]ending)
	}
	*q.tasks = append(*q.tasks, *e)
}

func traceOf(ctx context.Context) string {
	if span := trace.SpanContextFromContext(ctx); span.HasTraceID() {
		return span.TraceID().String()
	}
	return ""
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
