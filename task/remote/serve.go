package remote

import (
	"context"
	"fmt"
	"time"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/service"
)

// Serve makes this process a worker for the definitions, until ctx ends. Then it drains: it takes no more
// calls, except those that its own bodies wait for, and returns nil once each result has been delivered.
// To put a limit on that wait, use [Cluster.Worker].
//
// Bodies have the values, hooks and tracer of ctx, and only their callers cancel them. Serve rides out an
// outage. It returns an error if the connection is closed, if NATS refuses it for a permission or a limit,
// or if it cannot set up its queues within 30 s.
func (c *Cluster) Serve(ctx context.Context, definitions ...Servable) error {
	return c.serve(context.WithoutCancel(ctx), ctx, func() {}, checked("Serve", definitions))
}

// Worker returns a part of a service that serves the definitions, as [Cluster.Serve] does. The part is
// ready once its queues exist.
//
// When the part begins to stop, the worker drains for at most the part's Grace. That is five seconds more than
// the lease unless you change it, since a result for a caller that has died is kept for a lease. Bodies that are
// still running after the grace are cancelled, which is an error of the service. Their calls fail with
// [ErrWorkerLost], or go to another worker if they are [Idempotent].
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
