package remote

import (
	"context"
	"fmt"
	"time"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/service"
)

// Serve makes this process a worker, which runs calls of the given definitions until ctx is
// cancelled.
//
// When ctx is cancelled, the worker drains. It finishes the calls that it has, and takes no new
// calls except those that its own bodies are waiting for. Serve returns nil once every result has
// been delivered. Cancelling ctx does not cancel the bodies, so draining takes as long as they
// need. To limit that time, use [Cluster.Worker].
//
// The context of a body has the values of ctx, including any hooks and tracer provider. It is
// cancelled when the caller cancels the call, or when the worker loses touch with the caller.
//
// Serve keeps trying through an outage of NATS. It returns an error if the connection is closed, if
// NATS refuses it because of a permission or a limit, or if it cannot create its queues within 30
// seconds of starting. Serve panics if it is given no definitions, or two with the same name.
func (c *Cluster) Serve(ctx context.Context, definitions ...Servable) error {
	return c.serve(context.WithoutCancel(ctx), ctx, func() {}, checked("Serve", definitions))
}

// Worker returns a [service.Part] that serves the definitions as [Cluster.Serve] does. A part is a
// component that package service starts and stops. The part has the given name, and is ready once
// its queues exist in NATS.
//
// When the service stops the part, the worker finishes the calls that it has, for at most the
// part's Grace. Bodies that are still running after that grace period are cancelled, and the
// service reports an error. Their calls fail with [ErrWorkerLost], or go to another worker if they
// are [Idempotent].
//
// Set Grace to more than the time that your slowest body takes. The default is the [Lease] plus
// five seconds, because a worker keeps a result for up to a lease when the caller has died.
//
// Worker panics if it is given no definitions, or two with the same name.
func (c *Cluster) Worker(name string, definitions ...Servable) service.Part {
	all := checked("Worker", definitions)
	// The service lets a Consumer drain for its grace before it cancels the context, which a worker needs too.
	// A Consumer's own Run is ready at once, so it is replaced by one that is ready when the queues exist.
	part := service.Consumer(name, func(context.Context, cancel.Token) error { return nil })
	part.Grace = c.caller.lease + 5*time.Second
	part.Run = func(ctx context.Context, ready func()) error {
		stopping, release := cancel.Merge(ctx, service.Stopping(ctx))
		defer release()
		return c.serve(ctx, stopping, ready, all)
	}
	return part
}

func checked(function string, definitions []Servable) []*definition {
	if len(definitions) == 0 {
		panic(fmt.Sprintf("remote: %s with no definition", function))
	}
	all, seen := make([]*definition, len(definitions)), map[string]bool{}
	for i, servable := range definitions {
		d := servable.untyped()
		if seen[d.name] {
			panic(fmt.Sprintf("remote: %s with two definitions of %q", function, d.name))
		}
		all[i], seen[d.name] = d, true
	}
	return all
}

// serve drains when stopping ends, and cancels the bodies when ctx ends.
func (c *Cluster) serve(ctx, stopping context.Context, ready func(), definitions []*definition) error {
	w := newWorker(ctx, c, definitions)
	if l, ok := ctx.Value(lossKey{}).(*loss); ok {
		defer l.include(w)()
	}
	if err := task.Blocking(context.WithoutCancel(ctx), func() error { return w.serve(ctx, stopping, ready) }); err != nil {
		return fmt.Errorf("remote: Serve: %w", err)
	}
	return nil
}
