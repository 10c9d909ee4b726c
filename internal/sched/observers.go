package sched

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/spans"
)

// An Op is promise.Op.
type Op string

// The ops that the engine names itself. Package promise documents them.
const (
	OpYield    Op = "yield"
	OpTurn     Op = "turn"
	OpStart    Op = "start"
	OpSpare    Op = "spare"
	OpBegin    Op = "begin"
	OpCallback Op = "callback"
)

// A Blocker is promise.Blocker.
type Blocker interface{ Holder() uint64 }

// Hooks calls the promise.Hooks of a context. Its methods do not panic.
type Hooks interface {
	Suspend(s Site, op Op, blocker Blocker)
	Resume(s Site)
	Queue(s Site, unstarted Runnable, on executor.Executor) // unstarted is nil for a task that has been woken
	Branch(s Site, on executor.Executor) (ended func())     // may return nil, as may the rest
	Keep(s Site) (released func())
	Schedule(s Site, op Op, starting Runnable) Gate // starting may be nil
	Timer(s Site, d time.Duration) (stopped func())
	Retry(s Site, attempt int, err error)
	Fallback(s Site, err error)
}

// Observers is what a context carries of hooks and tracing. It is immutable.
type Observers struct {
	Hooks     Hooks // nil if there are none
	Awaits    bool  // some hook has Await
	Schedules bool  // some hook has Schedule

	tracer     *spans.Tracer // nil for none
	setsTracer bool          // else the global one is used
}

// Observe returns a context with the observers of ctx, as change leaves them.
func Observe(ctx context.Context, change func(*Observers)) context.Context {
	site := Locate(ctx)
	v, observers := new(view).mirror(&site), new(Observers)
	if v.observers != nil {
		*observers = *v.observers
	}
	change(observers)
	v.observers = observers
	return v
}

// WithTracer returns a context whose tasks are traced by t, or not at all if it is nil.
func WithTracer(ctx context.Context, t *spans.Tracer) context.Context {
	return Observe(ctx, func(o *Observers) { o.tracer, o.setsTracer = t, true })
}

// Observers returns those in force at s, or nil.
func (s Site) Observers() *Observers {
	if s.env == nil {
		return nil
	}
	return s.env.observers
}

func (s Site) hooks() Hooks {
	if o := s.Observers(); o != nil {
		return o.Hooks
	}
	return nil
}

// Tracer returns the tracer for the tasks begun at s, or nil.
func (s Site) Tracer() *spans.Tracer {
	if o := s.Observers(); o != nil && o.setsTracer {
		return o.tracer
	}
	return spans.Global()
}

// Span returns the span of the innermost task at s, which may not exist.
func (s Site) Span() spans.Span {
	if f := s.frame.Task(); f != nil && f.Observation() != nil {
		return f.Observation().Span
	}
	return spans.Span{}
}

// An Observation is what a task carries when hooks or a tracer watch it.
type Observation struct {
	ID      uint64
	Body    uintptr
	Span    spans.Span
	Started []context.Context // what each hook's Start returned, so far
	Tags    []any             // what hooks want to find from the task's children
	IsEntry bool              // it begins a trace, or serves a request from another process

	firstTag [1]any
	shields  atomic.Pointer[shields]
	setting  setting
	first    [1]context.Context              // backs Started while there is only one
	inner    atomic.Pointer[context.Context] // see Frame.BodyContext
}

// Observation returns nil unless f is observed and has begun.
func (f *Frame) Observation() *Observation {
	if s := f.setting.load(); s != nil {
		return s.observation
	}
	return nil
}

// StartObserving gives the task t, which is linked under s, an Observation, and a span if tracer
// is not nil.
func StartObserving(t Runnable, s *Site, tracer *spans.Tracer) *Observation {
	var seen *Observation
	var base *view
	if tracer == nil {
		seen = new(Observation)
	} else {
		both := new(struct {
			Observation
			view view
		})
		seen, base = &both.Observation, both.view.mirror(s)
	}
	f := t.Core().Frame()
	seen.setting = setting{t.Core().Home(CurrentExecutor()), seen}
	span := t.Core().spanOptions()
	seen.Body, seen.Started, seen.IsEntry = t.Code(), seen.first[:0], span.NewTrace || span.Kind == trace.SpanKindServer
	if r := f.rare.Load(); r != nil { // the Queue hook may know it already
		seen.ID = f.ID()
	} else {
		seen.ID = newID()
	}
	f.setting.store(&seen.setting)
	if tracer != nil {
		var handedOff context.Context
		if s.frame == nil {
			handedOff = base.values
		}
		if span.NewTrace && !spans.IsNewTrace(handedOff) {
			handedOff = spans.HandOff(base.untraced, s.ctx, true)
		}
		base.values, seen.Span = tracer.Start(s.ctx, handedOff, f.name, span.Kind, seen.setting.executor)
		f.base = base
	}
	return seen
}

// ID returns the ID of f, which an unobserved task gets when first asked. f may be nil.
func (f *Frame) ID() uint64 {
	switch {
	case f == nil:
		return 0
	case f.Observation() != nil:
		return f.Observation().ID
	}
	r := f.needRare()
	if r.id.Load() == 0 {
		r.id.CompareAndSwap(0, newID())
	}
	return r.id.Load()
}

func newID() uint64 { return max(rand.Uint64(), 1) }

// Holder returns the ID of f if it is observed and has begun, or else zero. f may be nil.
func (f *Frame) Holder() uint64 {
	if f == nil || f.Observation() == nil {
		return 0
	}
	return f.Observation().ID
}

// Tag adds to Tags. It is for a Start hook.
func (o *Observation) Tag(tag any) {
	if o.Tags == nil {
		o.Tags = o.firstTag[:0]
	}
	o.Tags = append(o.Tags, tag)
}

// SetBodyContext records the context of an attempt, or nil between attempts.
func (o *Observation) SetBodyContext(ctx *context.Context) { o.inner.Store(ctx) }

// BodyContext returns the context that the body of f has, with what its modifiers added.
// Between attempts, or unless f is observed, it returns f.
func (f *Frame) BodyContext() context.Context {
	if seen := f.Observation(); seen != nil {
		if ctx := seen.inner.Load(); ctx != nil {
			return *ctx
		}
	}
	return f
}

// A Gate is what the Schedule hook returned. The nil Gate, which is the usual one, is
// always open.
type Gate func()

// Pass blocks until the test scheduler, if there is one, lets the caller go on.
func (g Gate) Pass() {
	if g != nil {
		g()
	}
}

// Scheduled reports whether there is a Schedule hook at s.
func (s Site) Scheduled() bool { o := s.Observers(); return o != nil && o.Schedules }

// Gate returns the gate for code at s that is about to run concurrently: the task starting,
// unless that is nil.
func (s Site) Gate(op Op, starting Runnable) Gate {
	if !s.Scheduled() {
		return nil
	}
	return s.env.observers.Hooks.Schedule(s, op, starting)
}

// Retrying tells the hooks and the span of the task at s that an attempt has failed, and that
// another follows after delay.
func (s Site) Retrying(attempt int, err error, delay time.Duration) {
	s.Span().Attempt(attempt, err, delay)
	if hooks := s.hooks(); hooks != nil {
		hooks.Retry(s, attempt, err)
	}
}

// FellBack tells the hooks and the span of the task at s that OrElse has covered the failure err.
func (s Site) FellBack(err error) {
	s.Span().Fallback(err)
	if hooks := s.hooks(); hooks != nil {
		hooks.Fallback(s, err)
	}
}

// A Pending is a timer that a test scheduler knows of. The nil Pending is the usual one.
type Pending func()

// Stop says that the timer no longer matters.
func (p Pending) Stop() {
	if p != nil {
		p()
	}
}

// Pending tells the test scheduler, if there is one, of a timer that has been set for d.
func (s Site) Pending(d time.Duration) Pending {
	if !s.Scheduled() {
		return nil
	}
	return s.env.observers.Hooks.Timer(s, d)
}

// AfterFunc is context.AfterFunc, but under a test scheduler fn waits its turn.
func AfterFunc(ctx context.Context, fn func()) (stop func() bool) {
	gate := Locate(ctx).Gate(OpCallback, nil)
	return context.AfterFunc(ctx, func() { gate.Pass(); fn() })
}

// branch calls the Branch hooks for the anonymous task t. The caller must call ended, unless it is nil.
func (s Site) branch(t Runnable) (ended func()) {
	if hooks := s.hooks(); hooks != nil {
		return hooks.Branch(s, t.Core().Home(CurrentExecutor()))
	}
	return nil
}
