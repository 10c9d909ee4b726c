package sched

import (
	"context"
	"errors"
	"time"

	"github.com/cotask/cotask/internal/sched/merge"
)

// A Region is a frame with a cancellation of its own. A combinator, a scope or a modifier opens one
// for the work under it, and closes it on return. That cancels it, unless it is kept.
type Region struct {
	Frame
	cancel context.CancelCauseFunc // nil if only the context above can cancel it
}

var errReturned = Because(errors.New(
	"the call that this context was made for has returned; a result that still needs it must call task.Keep"))

// Open makes r a child of the context at s.
func (r *Region) Open(s Site) {
	r.linkRegion(s)
	r.signal, r.cancel = context.WithCancelCause(r.signal)
}

// linkRegion links f under s, and leaves it with the signal of s for the caller to derive from.
func (f *Frame) linkRegion(s Site) {
	f.link(s.ctx, s.frame)
	f.Role = regionRole
	if f.depth > maxUncachedDepth || s.frame.Role == ItemRole {
		deadline, ok := f.signal.Deadline()
		f.signal = &knownDeadline{f.signal, deadline, ok}
	}
}

// Package context finds a deadline by asking each parent in turn, which would make a deep tree of
// tasks take quadratic time. So beyond this depth a region remembers the answer. So does one
// inside an item, since items can nest without adding to the depth.
const maxUncachedDepth = 32

type knownDeadline struct {
	context.Context
	at    time.Time
	isSet bool
}

func (d *knownDeadline) Deadline() (time.Time, bool) { return d.at, d.isSet }

// OpenApart is Open, except that r takes its cancellation from above, which is a frame above s.
func (r *Region) OpenApart(s Site, above *Frame) {
	r.linkRegion(s)
	r.wrapped = false
	if merged := above.env.merged; merged != s.frame.env.merged {
		r.changeEnv(func(e *env) { e.merged = merged })
	}
	r.signal, r.cancel = context.WithCancelCause(above.signal)
}

// ShowKeeps makes every frame inside r take its hold early. IsKept and ReleaseKeeps then know of a
// Keep anywhere inside r, even in a task that is still running. Call it straight after r is opened.
func (r *Region) ShowKeeps() { r.changeEnv(func(e *env) { e.earlyHolds = true }) }

// OpenShared opens a region for a run of shared work, which nothing above it can cancel.
// It has the values and the span of s.
func (r *Region) OpenShared(s Site, work SharedWork) {
	r.Open(Locate(s.HandOff(context.Background())))
	r.changeEnv(func(e *env) { e.shared = work })
}

// OpenMerged is Open for a region that the tokens cancel too.
func (r *Region) OpenMerged(s Site, tokens ...context.Context) {
	r.linkRegion(s)
	inputs := make([]merge.Token, len(tokens))
	for i, token := range tokens {
		inputs[i] = merge.Token{Context: token, Merged: frameOf(token).env.merged}
	}
	merged := merge.New(r.signal, s.frame.env.merged, inputs)
	r.signal, r.cancel = merged.Context, merged.Cancel
	r.changeEnv(func(e *env) { e.merged = merged })
}

// Merge is cancel.Merge. Its caller decides when to cancel, so a Keep has no say in that.
func Merge(ctx context.Context, tokens []context.Context) (context.Context, context.CancelFunc) {
	r := new(Region)
	r.OpenMerged(Locate(ctx), tokens...)
	r.Role = layerRole
	return r.Context(), func() { r.cancel(nil) }
}

// Context returns the context for the work in r.
func (r *Region) Context() context.Context { return &r.Frame }

// Cancel cancels r, whether or not it is kept.
func (r *Region) Cancel(cause error) { r.cancel(cause) }

// Cancelled reports whether r is.
func (r *Region) Cancelled() bool { return r.Err() != nil }

// Close cancels r now or, if it is kept, once it no longer is.
func (r *Region) Close() { r.End(r) }

// FinishClosing implements Closer.
func (r *Region) FinishClosing() {
	if r.cancel != nil {
		r.cancel(errReturned)
	}
}

// NoteCancelOn records that r belongs to a CancelOn modifier whose token has fired.
func (r *Region) NoteCancelOn() {
	if task := r.Task(); task != nil {
		task.needExtras().cancelledOn.CompareAndSwap(nil, new(r.Context()))
	}
}

// OwnContext returns the context by which to tell whether the task in ctx was cancelled or has
// failed. That is ctx, unless the token of the task's own CancelOn has stopped the body.
func OwnContext(ctx context.Context) context.Context {
	if task := frameOf(ctx).Task(); task != nil && task.ownExtras() != nil {
		if own := task.ownExtras().cancelledOn.Load(); own != nil {
			return *own
		}
	}
	return ctx
}
