package taskdebug

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/failure/errlist"
	"github.com/cotask/cotask/internal/observe/outcome"
	"github.com/cotask/cotask/internal/sched"
)

const (
	mostTasks    = 100 // of a request, in the order in which they began
	mostFailures = 20  // beyond those
	mostRetries  = 5   // of a task
	longestRoot  = time.Minute
)

// A request gathers the tree of a root task that is live. Its tasks' contexts point to it.
type request struct {
	monitor *Monitor
	root    uint64 // its ID
	born    time.Duration
	begun   atomic.Int64
	over    atomic.Bool

	mu      sync.Mutex
	ended   *endings // from the pool; nil until a task has ended, and once the request is over
	retries map[uint64]*retries

	// childrenOf has the ended children of each live task other than the root, by its ID. Such a task may outlive the request.
	childrenOf map[uint64]*endedChildren
}

// endings are what the tasks of a request have left for its root.
type endings struct {
	tasks      []ending
	late       int // the failures among them that did not fit
	candidates []*candidate

	childrenOfRoot endedChildren
}

var spareEndings = sync.Pool{New: func() any { return new(endings) }}

func (g *endings) recycle() {
	clear(g.tasks)
	clear(g.childrenOfRoot.byName)
	*g = endings{tasks: g.tasks[:0], childrenOfRoot: endedChildren{byName: g.childrenOfRoot.byName[:0]}}
	spareEndings.Put(g)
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

// join puts the task r, which is beginning, into a request.
func (m *Monitor) join(r *record) {
	seen := r.frame.Observation()
	if !seen.IsEntry {
		r.request = m.requestOf(r.frame.Parent())
	}
	if q := r.request; q == nil || q.over.Load() || r.began-q.born > longestRoot {
		r.request, r.isRoot = &request{monitor: m, root: r.id, born: r.born}, true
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

func describe(err error) string { return clip(errlist.Brief(outcome.WithoutStack(err))) }

// conclude counts a task that has ended, and adds it to its request.
func (m *Monitor) conclude(ctx context.Context, r *record, err error, now time.Duration) {
	r.refreshName()
	e := ending{course: r.course, at: now, kind: outcome.Of(ctx, sched.OwnContext(r.frame), err), err: err, isRacing: isRacing(r.frame), isHedge: r.frame.Observation().IsHedge}
	if err != nil && cancel.Is(ctx, err) {
		e.cause = cancel.Err(ctx)
	}
	a := m.account(r.name, now)
	a.count(now, now-r.born, e.failed())
	var example *candidate
	if e.failed() && (r.isRoot || e.cause == nil) { // a child that a deadline above it has cut short did nothing wrong
		example = m.failures.count(ctx, &e, m.clock(now))
	}
	if !r.isRoot {
		r.request.add(r.frame.Parent(), &e, a, r.fits, example)
		return
	}
	parent := r.frame.Parent()
	if q := m.requestOf(parent); q != nil && !r.frame.Observation().IsEntry { // r is a root only because q is old or over
		q.mu.Lock()
		q.addChild(parent, &e, a)
		q.mu.Unlock()
	}
	m.concludeRequest(ctx, r.request, &e, a, example)
}

func (e *ending) failed() bool { return e.kind != outcome.OK && e.kind != outcome.Canceled }

// add notes that a task of q other than the root has ended. a is the task's account, and fits says that
// the waterfall has room for it. example may be nil.
func (q *request) add(parent *sched.Frame, e *ending, a *account, fits bool, example *candidate) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.addChild(parent, e, a)
	if children := q.childrenOf[e.id]; children != nil {
		a.countChildren(e.at, children)
		delete(q.childrenOf, e.id)
	}
	if q.over.Load() {
		return
	}
	g := q.needEndings()
	if !fits {
		if !e.failed() || g.late == mostFailures {
			return
		}
		g.late++
	}
	g.tasks = append(g.tasks, *e)
	if example != nil {
		g.candidates = append(g.candidates, example)
	}
}

// addChild counts e, whose account is a, as a child of parent, which is a task of q. q.mu is held.
func (q *request) addChild(parent *sched.Frame, e *ending, a *account) {
	switch {
	case e.parent == q.root && !q.over.Load():
		q.needEndings().childrenOfRoot.add(a.name, e.born, e.at)
	case e.parent != q.root && !parent.Ended():
		if q.childrenOf == nil {
			q.childrenOf = map[uint64]*endedChildren{}
		}
		if q.childrenOf[e.parent] == nil {
			q.childrenOf[e.parent] = new(endedChildren)
		}
		q.childrenOf[e.parent].add(a.name, e.born, e.at)
	}
}

// needEndings returns q.ended, which it sets if that is nil. q.mu is held.
func (q *request) needEndings() *endings {
	if q.ended == nil {
		q.ended = spareEndings.Get().(*endings)
	}
	return q.ended
}

// concludeRequest keeps q if it is worth keeping. a is the account of its root, and example may be nil.
func (m *Monitor) concludeRequest(ctx context.Context, q *request, root *ending, a *account, example *candidate) {
	q.mu.Lock()
	q.over.Store(true)
	g, retried := q.needEndings(), q.retries
	q.ended, q.retries = nil, nil
	q.mu.Unlock()
	defer g.recycle()

	a.countChildren(root.at, &g.childrenOfRoot)
	if example != nil {
		g.candidates = append(g.candidates, example)
	}
	why := Handled
	switch {
	case root.kind == outcome.Panic:
		why = Panicked
	case root.failed():
		why = Failed
	case a.bar.clearedBy(root.at-root.born, root.at):
		why = Slowest
	case len(g.candidates) == 0:
		return
	}
	kept := Request{Why: why, Time: m.clock(root.at), TraceID: traceOf(ctx), Stack: panicStack(root.err)}
	for i := 0; i < len(g.tasks) && kept.Stack == ""; i++ {
		kept.Stack = panicStack(g.tasks[i].err)
	}
	kept.Tasks = arrange(*root, g.tasks, retried)
	kept.Omitted = int(q.begun.Load()) - len(kept.Tasks)
	if why != Handled {
		m.history.keep(a, kept, root.at)
	}
	if len(g.candidates) > 0 {
		if why == Slowest {
			kept.Why = Handled
		}
		m.failures.illustrate(g.candidates, new(kept))
	}
}

func traceOf(ctx context.Context) string {
	if span := trace.SpanContextFromContext(ctx); span.HasTraceID() {
		return span.TraceID().String()
	}
	return ""
}
