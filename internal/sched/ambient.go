package sched

import (
	"context"

	"go.opentelemetry.io/otel/trace"

	"github.com/cotask/cotask/internal/gls"
)

// An Ambient is the task that a goroutine runs, for code that has no context of that task's:
// a function in an errgroup, or any that makes a zero Group in a test. Only observers care.
type Ambient struct {
	Task  context.Context // the body's
	Owner any             // tells one kind of task from another; may be nil

	// Captured is the context that the task's code is likely to use in place of its own, or nil.
	Captured context.Context

	outer *Ambient
}

var ambients gls.Table[Ambient]

// CurrentAmbient returns the calling goroutine's, or nil.
func CurrentAmbient() *Ambient { return ambients.Get() }

// Enter makes a the calling goroutine's, until Leave.
func (a *Ambient) Enter() {
	a.outer = ambients.Get()
	if a.outer != nil {
		ambients.Clear()
	}
	ambients.Set(a)
}

// Leave takes back the goroutine's latest Enter, which was a's.
func (a *Ambient) Leave() {
	ambients.Clear()
	if a.outer != nil {
		ambients.Set(a.outer)
	}
}

// maxAmbientDepth is far enough below maxDepth that nothing fails for having been adopted.
const maxAmbientDepth = 10_000

// Adopt returns the site of ctx, moved under a's task unless ctx is inside a task or span that
// was begun there. a may be nil.
func (a *Ambient) Adopt(ctx context.Context) Site {
	site := Locate(ctx)
	if a == nil {
		return site
	}
	captured := a.Captured
	if captured == nil {
		captured = context.Background()
	}
	if site.frame != nil && site.frame != Locate(captured).frame {
		return site
	}
	own, v := Locate(a.Task), new(view).mirror(&site)
	v.frame = own.frame
	if v.frame != nil && v.frame.Depth() > maxAmbientDepth {
		v.frame = nil
	}
	if v.observers == nil {
		v.observers = own.Observers()
	}
	if span := trace.SpanContextFromContext(ctx); !span.IsValid() || span.Equal(trace.SpanContextFromContext(captured)) {
		v.values = trace.ContextWithSpanContext(v.values, trace.SpanContextFromContext(a.Task))
	}
	return v.site()
}

// Observed reports whether hooks or a tracer watch the tasks begun at s.
func (s Site) Observed() bool { return s.hooks() != nil || s.Tracer() != nil }
