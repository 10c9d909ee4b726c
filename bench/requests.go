package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"time"

	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/hedgepolicy"
	"github.com/failsafe-go/failsafe-go/retrypolicy"
	"github.com/failsafe-go/failsafe-go/timeout"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/sync/errgroup"

	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/tracing"
)

var (
	inFlight  = flag.Int("inflight", 16, "how many requests are served at once")
	few       = flag.Int("width", 5, "how many calls are a few")
	callDepth = flag.Int("depth", 3, "how many layers a client library has")
)

// requestRows are what services do, beside the same logic written plainly.
func requestRows() []row {
	unsampled := sdktrace.NewTracerProvider(sdktrace.WithSampler(sdktrace.NeverSample()))
	byHand := func(name string, ours, theirs request, floor float64) row {
		return row{name, serving(ours), []peer{{"by hand", serving(theirs), floor}}}
	}
	fan := func(name string, n int, call job, floor float64) row {
		return byHand(name, fanOutOf(withGuardedAll, n, none, call), fanOutOf(withErrgroup, n, none, guardedByHand(call)), floor)
	}
	withSpans := func(name string, tp trace.TracerProvider, floor float64) row {
		r := byHand(name, fanOutOf(withGuardedAll, *few, none, client), fanOutOf(withErrgroup, *few, none, spannedByHand(tp, guardedByHand(client))), floor)
		return r.under(func(ctx context.Context) context.Context { return tracing.WithProvider(ctx, tp) })
	}
	watching := fan("the same under `taskdebug.Watch`, the peer unwatched", *few, client, 1.2)
	watching.ours = watched(watching.ours)
	return []row{
		byHand("one guarded call that waits", oneGuarded(parking), oneOf(guardedByHand(parking)), 0.85),
		byHand("a few calls that wait", fanOutOf(withAll, *few, none, parking), fanOutOf(withErrgroup, *few, none, parking), 1),
		fan("a few guarded calls that wait", *few, parking, 1.2),
		fan("a few guarded client calls", *few, client, 1.4),
		byHand("the same, all in flight at once", overlapped(withGuardedAll, unguarded), overlapped(withErrgroup, guardedByHand), 0),
		{"a few guarded client calls, against a lean peer", serving(fanOutOf(withGuardedAll, *few, none, client)),
			[]peer{{"lean", serving(fanOutOf(withOneTimeout, *few, none, client)), 0}}},
		{"the same, all in flight at once, against a lean peer", serving(overlapped(withGuardedAll, unguarded)),
			[]peer{{"lean", serving(overlapped(withOneTimeout, unguarded)), 0}}},
		withSpans("a few guarded client calls, each with a span that is sampled", provider, 1.25),
		withSpans("the same, each with a span that is not", unsampled, 1.25),
		watching,
		fan("some tens of guarded client calls", 10**few, client, 1.2),
		fan("a few guarded HTTP calls on loopback", *few, overHTTP, 1),
		byHand("`Scoped` with a few client calls", fanOutOf(withScoped, *few, none, client), fanOutOf(withErrgroup, *few, none, client), 1.3),
		byHand("`task/errgroup` with a few client calls", fanOutOf(withDropIn, *few, none, client), fanOutOf(withErrgroup, *few, none, client), 1.25),
		byHand("`Hedge` whose first attempt wins", hedged, hedgedByHand, 1.1),
		byHand("`Race` of three, two of them cancelled", raced, racedByHand, 0.9),
		byHand("`Map` of hundreds of client calls, limit 10", fanOutOf(withMap, 60**few, 10, client), fanOutOf(withErrgroup, 60**few, 10, client), 1.7),
		{"one guarded client call", serving(oneGuarded(client)), []peer{{"failsafe-go", serving(withFailsafe(
			retrypolicy.NewBuilder[int]().WithMaxAttempts(attempts).Build(), timeout.New[int](callTimeout))), 1.5}}},
		{"one hedged client call", serving(hedged), []peer{{"failsafe-go", serving(withFailsafe(hedgepolicy.NewWithDelay[int](callTimeout))), 1.5}}},
	}
}

// under runs cotask's side of r under a context that prepare has made.
func (r row) under(prepare func(context.Context) context.Context) row {
	ours := r.ours
	r.ours = func(ctx context.Context, times int) { ours(prepare(ctx), times) }
	return r
}

// A request is a handler, which checks its own result.
type request func(ctx context.Context)

// serving gives each request a context of its own, below that of its connection, as net/http does.
func serving(handle request) workload {
	type connKey struct{}
	return func(ctx context.Context, times int) {
		var connections errgroup.Group
		for c := range *inFlight {
			connections.Go(func() error {
				conn, hangUp := context.WithCancel(context.WithValue(ctx, connKey{}, c))
				defer hangUp()
				for i := c; i < times; i += *inFlight {
					ctx, stop := context.WithCancel(conn)
					handle(ctx)
					stop()
				}
				return nil
			})
		}
		must(connections.Wait())
	}
}

func fanOutOf(with fanOut, n, limit int, call job) request {
	return func(ctx context.Context) {
		values, err := with(ctx, n, limit, call)
		check(sum(values), n*(n-1)/2, err)
	}
}

// overlapped is a fan-out of client calls, none of which is answered until all have asked. So each
// call needs a goroutine of its own.
func overlapped(with fanOut, guard func(job) job) request {
	return func(ctx context.Context) { fanOutOf(with, *few, none, guard(asClient(overlapping(*few))))(ctx) }
}

func unguarded(call job) job { return call }

// withOneTimeout is the lean peer. It does less than the others: its calls share one timeout, none
// is retried, and a failure cancels nobody.
func withOneTimeout(ctx context.Context, n, _ int, call job) ([]int, error) {
	ctx, stop := context.WithTimeout(ctx, callTimeout)
	defer stop()
	return withGoroutines(ctx, n, none, call)
}

func oneOf(call job) request {
	return func(ctx context.Context) { v, err := call(ctx, 1); check(v, 1, err) }
}

func taskOf(call job, i int) *task.Task[int] {
	return task.New("call", func(ctx context.Context) (int, error) { return call(ctx, i) })
}

func guardedTask(call job, i int) *task.Task[int] {
	return taskOf(call, i).Timeout(callTimeout).Retry(task.RetryPolicy{MaxAttempts: attempts, InitialDelay: retryDelay})
}

func oneGuarded(call job) request {
	return func(ctx context.Context) { v, err := guardedTask(call, 1).Await(ctx); check(v, 1, err) }
}

func withGuardedAll(ctx context.Context, n, _ int, call job) ([]int, error) {
	tasks := make([]*task.Task[int], n)
	for i := range tasks {
		tasks[i] = guardedTask(call, i)
	}
	return task.All(ctx, tasks...)
}

// spannedByHand records less than a task's span does: a success has no attribute.
func spannedByHand(tp trace.TracerProvider, call job) job {
	tracer := tp.Tracer("bench")
	return func(ctx context.Context, i int) (int, error) {
		ctx, span := tracer.Start(ctx, "call")
		defer span.End()
		v, err := call(ctx, i)
		if err != nil {
			span.SetStatus(codes.Error, err.Error())
		}
		return v, err
	}
}

func hedged(ctx context.Context) {
	v, err := task.Hedge(ctx, callTimeout, taskOf(client, 1), taskOf(client, 1))
	check(v, 1, err)
}

func hedgedByHand(ctx context.Context) {
	ctx, stop := context.WithCancel(ctx)
	results, timer := make(chan result, 2), time.NewTimer(callTimeout)
	var g errgroup.Group
	attempt := func() error { v, err := client(ctx, 1); results <- result{v, err}; return nil }
	g.Go(attempt)
	var r result
	select {
	case r = <-results:
	case <-timer.C:
		g.Go(attempt)
		r = <-results
	}
	timer.Stop()
	stop()
	check(r.v, 1, errors.Join(r.err, g.Wait()))
}

func raced(ctx context.Context) {
	v, err := task.Race(ctx, taskOf(stalling, 1), taskOf(parking, 1), taskOf(stalling, 1))
	check(v, 1, err)
}

func racedByHand(ctx context.Context) {
	ctx, stop := context.WithCancel(ctx)
	results := make(chan result, 3)
	var g errgroup.Group
	for _, call := range []job{stalling, parking, stalling} {
		g.Go(func() error { v, err := call(ctx, 1); results <- result{v, err}; return nil })
	}
	r := <-results
	stop()
	check(r.v, 1, errors.Join(r.err, g.Wait()))
}

// withFailsafe builds its policies once, as that library advises.
func withFailsafe(policies ...failsafe.Policy[int]) request {
	executor := failsafe.With(policies...)
	return func(ctx context.Context) {
		v, err := executor.WithContext(ctx).GetWithExecution(func(e failsafe.Execution[int]) (int, error) { return client(e.Context(), 1) })
		check(v, 1, err)
	}
}

func describeRequests() string {
	return fmt.Sprintf("CPU time for each request, with %d in flight. A few is %d, and a client has %d layers.", *inFlight, *few, *callDepth)
}
