package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/taskhttp"
	"github.com/cotask/cotask/task/taskmetrics"
)

var errRefused = errors.New("refused")

// troubleRows are requests in which something goes wrong, or that use more of the library.
func troubleRows() []row {
	byHand := func(name string, ours, theirs request) row {
		return row{name, serving(ours), []peer{{"by hand", serving(theirs), 0}}}
	}
	meters := sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewManualReader()))
	var rows []row
	for _, n := range []int{*few, 1000} {
		rows = append(rows,
			byHand(fmt.Sprintf("the timeouts of %d calls fire", n),
				failingWith(context.DeadlineExceeded, withImpatientAll, n, stalling), failingWith(context.DeadlineExceeded, withErrgroup, n, impatiently(stalling))),
			byHand(fmt.Sprintf("the last of %d calls fails, and cancels the rest", n),
				lastFails(withAll, n), lastFails(withErrgroup, n)))
	}
	return append(rows,
		byHand("a few client calls, each retried once", flaky(withGuardedAll, func(call job) job { return call }), flaky(withErrgroup, guardedByHand)),
		byHand("a few client calls, each with a `Defer`", fanOutOf(withAll, *few, none, releasing), fanOutOf(withErrgroup, *few, none, releasingByHand)),
		byHand("a few guarded client calls, each with a `Keep`",
			fanOutOf(withGuardedAll, *few, none, keeping), fanOutOf(withErrgroup, *few, none, guardedByHand(client))),
		byHand("a few guarded `taskhttp` requests", fanOutOf(withTaskHTTP, *few, none, nil), fanOutOf(withErrgroup, *few, none, guardedByHand(overHTTP))),
		byHand("a few client calls under `taskmetrics`", fanOutOf(withAll, *few, none, client), fanOutOf(withErrgroup, *few, none, meteredByHand(meters, client))).
			under(func(ctx context.Context) context.Context {
				ctx, err := taskmetrics.WithProvider(ctx, meters)
				must(err)
				return ctx
			}))
}

func failingWith(want error, with fanOut, n int, call job) request {
	return func(ctx context.Context) {
		if _, err := with(ctx, n, none, call); !errors.Is(err, want) {
			panic(fmt.Sprintf("got %v, want %v", err, want))
		}
	}
}

const shortTimeout = 50 * time.Microsecond

func withImpatientAll(ctx context.Context, n, _ int, call job) ([]int, error) {
	tasks := make([]*task.Task[int], n)
	for i := range tasks {
		tasks[i] = taskOf(call, i).Timeout(shortTimeout)
	}
	return task.All(ctx, tasks...)
}

func impatiently(call job) job {
	return func(ctx context.Context, i int) (int, error) {
		ctx, stop := context.WithTimeout(ctx, shortTimeout)
		defer stop()
		return call(ctx, i)
	}
}

// lastFails is a request in which the call that begins last fails, so all the others are under way.
func lastFails(with fanOut, n int) request {
	return func(ctx context.Context) {
		var begun atomic.Int64
		failingWith(errRefused, with, n, func(ctx context.Context, i int) (int, error) {
			if begun.Add(1) < int64(n) {
				return stalling(ctx, i)
			}
			_, err := parking(ctx, i)
			return 0, cmp.Or(err, errRefused)
		})(ctx)
	}
}

// flaky is a request each of whose calls fails the first time.
func flaky(with fanOut, guard func(job) job) request {
	return func(ctx context.Context) {
		tried := make([]bool, *few)
		fanOutOf(with, *few, none, guard(func(ctx context.Context, i int) (int, error) {
			v, err := client(ctx, i)
			if err == nil && !tried[i] {
				tried[i], err = true, errRefused
			}
			return v, err
		}))(ctx)
	}
}

func release(ctx context.Context) error { _, err := parking(ctx, 0); return err }

func releasing(ctx context.Context, i int) (int, error) {
	task.Defer(ctx, callTimeout, release)
	return client(ctx, i)
}

func releasingByHand(ctx context.Context, i int) (_ int, err error) {
	defer func() {
		ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
		defer stop()
		err = errors.Join(err, release(ctx))
	}()
	return client(ctx, i)
}

// keeping has no counterpart by hand, where the result would be cut off.
func keeping(ctx context.Context, i int) (int, error) {
	defer task.Keep(ctx)()
	return client(ctx, i)
}

func withTaskHTTP(ctx context.Context, n, _ int, _ job) ([]int, error) {
	tasks := make([]*task.Task[*http.Response], n)
	for i := range tasks {
		req, err := http.NewRequestWithContext(context.Background(), http.MethodGet, server().URL+"/"+fmt.Sprint(i), nil)
		must(err)
		tasks[i] = taskhttp.RequestOK("call", server().Client(), req).Timeout(callTimeout).Retry(task.RetryPolicy{MaxAttempts: attempts})
	}
	responses, err := task.All(ctx, tasks...) //nolint:bodyclose // decode does
	values := make([]int, len(responses))
	for i, resp := range responses {
		values[i], err = decode(resp, i)
		must(err)
	}
	return values, err
}

// meteredByHand records a call's duration, and how many are in flight.
func meteredByHand(provider metric.MeterProvider, call job) job {
	meter := provider.Meter("bench")
	took, err := meter.Float64Histogram("call.duration")
	must(err)
	active, err := meter.Int64UpDownCounter("call.active")
	must(err)
	named := sync.OnceValue(func() metric.MeasurementOption { return metric.WithAttributes(attribute.String("name", "call")) })
	return func(ctx context.Context, i int) (int, error) {
		start := time.Now()
		active.Add(ctx, 1, named())
		defer func() {
			active.Add(ctx, -1, named())
			took.Record(ctx, time.Since(start).Seconds(), named())
		}()
		return call(ctx, i)
	}
}
