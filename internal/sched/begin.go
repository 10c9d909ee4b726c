package sched

import (
	"context"

	"go.opentelemetry.io/otel/trace"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/failure/errtree"
	"github.com/cotask/cotask/internal/failure/unwind"
	"github.com/cotask/cotask/internal/sched/gls"
)

const (
	maxDepth = 100_000
	// maxStack leaves room below the runtime's own limit, which ends the process.
	maxStack = 240 << 20
)

// Begin links the frame of t under s. It reports false if t has been withdrawn, or is too deep to run.
func (t *Task) Begin(s Site) bool {
	f := t.Frame()
	f.link(s.ctx, s.frame)
	f.inRetry = f.inRetry || t.Retries
	if t.Options != nil || s.goroutine.turn != nil || f.env.executor != nil { // otherwise the task and its parent both use the default executor
		f.runOn(t.Home(s.Executor()))
	}
	if f.IsTask() {
		f.depth++
	}
	if f.depth > maxDepth {
		f.dropEndedAncestors()
	}
	if t.Err == nil && (f.depth > maxDepth || gls.StackUsed() >= maxStack) {
		t.Withdraw(ErrTooDeep)
	}
	f.withdrawn = t.Err != nil
	return !f.withdrawn
}

func (f *Frame) runOn(home executor.Executor) {
	if !errtree.SameValue(home, f.Executor()) {
		f.changeEnv(func(e *env) { e.executor = home })
	}
}

// dropEndedAncestors counts the depth of f again, without the tasks that have ended. A job that starts
// its successor with a go statement has any number of those. If hardly any are running, f is moved
// above the ended ones, so that they can be collected.
func (f *Frame) dropEndedAncestors() {
	const few = 100
	outer := f.outer
	f.depth = 1
	for above := f.Parent(); above != nil; above = above.Parent() {
		if above.Ended() {
			outer = above.outer
		} else {
			f.depth++
		}
	}
	if f.depth <= few {
		f.outer = outer
	}
}

// observed is all that a task needs when it is watched, in one allocation.
type observed struct {
	Observation
	env env

	values     traced
	firstStart [1]context.Context
	firstTag   [1]any
}

// Observe gives a task that has begun at s an Observation and a span, if anybody is watching.
// Otherwise it returns nil.
func (t *Task) Observe(s Site) *Observation {
	f, tracer := t.Frame(), s.Tracer()
	if tracer == nil && s.Hooks() == nil || !f.IsTask() {
		return nil
	}
	o, options := &observed{env: *f.env}, t.options()
	o.ID, o.Body, o.IsHedge = newID(), t.Code, options.IsHedge
	o.IsEntry = f.Role == ServerRole || options.Span.NewTrace || options.Span.Kind == trace.SpanKindServer
	o.Started, o.Tags = o.firstStart[:0], o.firstTag[:0]
	if f.ownExtras() != nil { // the Queue hook may have been told an ID already
		o.ID = f.ID()
	}
	if tracer != nil && !options.Span.Omit {
		o.values.untraced = s.untraced()
		o.values.Context, o.Span = tracer.Start(s.ctx, f.name, options.Span, f.Executor())
		f.values = &o.values
	}
	o.env.seen, o.env.seenIn = &o.Observation, &f.extrasRef
	f.env = &o.env
	if t.Options != nil {
		t.Options.id.Store(o.ID)
	}
	return &o.Observation
}

// BeginAttempt is called before each call of the body, which gets ctx. The caller defers EndAttempt,
// and puts the body's error in t.Err.
func (t *Task) BeginAttempt(ctx context.Context) {
	t.Value, t.Err = NoValue, unwind.Goexit                                                                         // unless the body returns or panics
	if seen := t.Frame().Observation(); seen != nil && len(seen.Started) > 0 && ctx != context.Context(t.Frame()) { // only hooks ask for it
		seen.Attempt.Store(new(ctx))
	}
}

// EndAttempt catches a panic of the body, runs the cleanups, and moves the attempt's error from t
// to err, since a modifier may replace it. A panic also stays in t: if the goroutine is exiting, the
// modifiers never get the error, and Run finds it there.
func (t *Task) EndAttempt(ctx context.Context, err *error) {
	if t.Err == unwind.Goexit {
		t.Err = t.Frame().Recovered(recover())
	}
	if t.Err == nil {
		t.Value = Made
	}
	t.Cleanup(ctx)
	if seen := t.Frame().Observation(); seen != nil && seen.Attempt.Load() != nil {
		seen.Attempt.Store(nil)
	}
	*err = t.Err
	if !unwind.Is(t.Err) {
		t.Err = nil
	}
}

// Holder implements Blocker, for a task that has Options. It returns the task's ID once the task is
// observed and has begun, and otherwise zero.
func (t *Task) Holder() uint64 { return t.options().id.Load() }

// Describe returns what hooks are told of t before it starts on e. It returns nil for an item.
func (t *Task) Describe(e executor.Executor) *Unstarted {
	if !t.Frame().IsTask() {
		return nil
	}
	return &Unstarted{ID: t.Frame().ID(), Name: t.Name, Executor: t.Home(e), Body: t.Code}
}

// gate returns the gate for t, which is about to begin at s.
func (t *Task) gate(s Site, op string) Gate {
	if !s.Scheduled() {
		return nil
	}
	return s.gate(op, t.Describe(s.Executor()))
}

// branch calls the Branch hooks if t is an item. The caller must call ended, unless that is nil.
func (t *Task) branch(s Site) (ended func()) {
	if s.Hooks() == nil || t.Frame().IsTask() {
		return nil
	}
	return s.Hooks().Branch(s.ctx, t.Home(s.Executor()))
}
