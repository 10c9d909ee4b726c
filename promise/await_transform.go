package promise

import (
	"context"

	"github.com/cotask/cotask/cancel"
)

// A Site is where a wait happens: a context, and the task and hooks found in it.
// It is low-level.
type Site struct {
	// At four words it stays in registers. A fifth doubles the cost of an await.
	ctx   context.Context
	frame *Frame   // nil outside a task
	hooks *hookSet // nil if there are none
}

// AwaitTransform is the way into every wait. It runs the Await hooks, then
// checks the safe point, and returns the site that hands the cancellation on to
// whatever is awaited. The executor is handed on too, by the goroutine: see
// CurrentExecutor. The site is valid even with an error. It is low-level.
func AwaitTransform(ctx context.Context, op Op) (Site, error) {
	s, signal := Site{ctx: ctx}, ctx
	if f, ok := ctx.(*Frame); ok {
		s.frame, s.hooks, signal = f, f.hooks(), f.base
	} else {
		s = Locate(ctx)
	}
	if s.Hooked() {
		var err error
		if s.ctx, err = s.awaitHooks(op); err != nil {
			return s, err
		}
		signal = s.ctx
	}
	// Ask the context that was passed, not a task found further up: the caller may
	// have added a deadline, or taken one away.
	if signal.Err() != nil {
		return s, cancel.Err(s.ctx)
	}
	return s, nil
}

// SafePoint is AwaitTransform for a caller that is not going to wait. It is low-level.
func SafePoint(ctx context.Context, op Op) error {
	_, err := AwaitTransform(ctx, op)
	return err
}

// siteKey finds the nearest *Frame or *view.
type siteKey struct{}

// Locate returns the site of ctx without passing a safe point. It is low-level.
func Locate(ctx context.Context) Site {
	if ctx == nil {
		panic("cotask: nil context")
	}
	switch nearest := ctx.Value(siteKey{}).(type) {
	case *Frame:
		return Site{ctx: ctx, frame: nearest, hooks: nearest.hooks()}
	case *view:
		return Site{ctx: ctx, frame: nearest.frame, hooks: nearest.hooks}
	}
	return Site{ctx: ctx}
}

// Context returns the context to wait under.
func (s Site) Context() context.Context { return s.ctx }

// Frame returns the innermost frame, or nil outside a task.
func (s Site) Frame() *Frame { return s.frame }

// Hooked reports whether there is an Await hook at s. If not, a safe point there comes
// down to cancel.Err.
func (s Site) Hooked() bool { return s.hooks != nil && s.hooks.await }

// Tracer returns the tracer for the tasks begun at s: the context's own, if it has
// a setting, or else fallback. Nil means none.
func (s Site) Tracer(fallback *Tracer) *Tracer {
	if s.hooks != nil && s.hooks.setsTracer {
		return s.hooks.tracer
	}
	return fallback
}
