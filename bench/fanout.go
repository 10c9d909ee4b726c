package main

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/alitto/pond/v2"
	"github.com/panjf2000/ants/v2"
	"github.com/sourcegraph/conc/iter"
	"github.com/sourcegraph/conc/pool"
	"golang.org/x/sync/errgroup"

	"github.com/cotask/cotask/task"
	dropin "github.com/cotask/cotask/task/errgroup"
)

// A job is one piece of a fan-out. It returns its index.
type job func(ctx context.Context, i int) (int, error)

// A fanOut calls fn for 0 to n-1, at most limit at a time, and returns the results.
// Each is written as its library's documentation does it.
type fanOut func(ctx context.Context, n, limit int, fn job) ([]int, error)

func withAll(ctx context.Context, n, _ int, fn job) ([]int, error) {
	tasks := make([]*task.Task[int], n)
	for i := range tasks {
		tasks[i] = task.New("job", func(ctx context.Context) (int, error) { return fn(ctx, i) })
	}
	return task.All(ctx, tasks...)
}

// withDropIn is withErrgroup, but for the import.
func withDropIn(ctx context.Context, n, limit int, fn job) ([]int, error) {
	out := make([]int, n)
	g, ctx := dropin.WithContext(ctx)
	g.SetLimit(limit)
	for i := range n {
		g.Go(func() (err error) { out[i], err = fn(ctx, i); return err })
	}
	return out, g.Wait()
}

func withScoped(ctx context.Context, n, limit int, fn job) ([]int, error) {
	out := make([]int, n)
	return out, task.Scoped(ctx, func(_ context.Context, s *task.Scope) error {
		for i := range n {
			s.Go("job", func(ctx context.Context) (err error) { out[i], err = fn(ctx, i); return err })
		}
		return nil
	}, task.Limit(limit))
}

// indexes is the input of the libraries that map over a slice.
var indexes = sync.OnceValue(func() []int {
	in := make([]int, 1_000_000)
	for i := range in {
		in[i] = i
	}
	return in
})

func withMap(ctx context.Context, n, limit int, fn job) ([]int, error) {
	return task.Map(ctx, "jobs", limit, indexes()[:n], fn)
}

func withErrgroup(ctx context.Context, n, limit int, fn job) ([]int, error) {
	out := make([]int, n)
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(limit)
	for i := range n {
		g.Go(func() (err error) { out[i], err = fn(ctx, i); return err })
	}
	return out, g.Wait()
}

func withGoroutines(ctx context.Context, n, _ int, fn job) ([]int, error) {
	out, errs := make([]int, n), make([]error, n)
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { out[i], errs[i] = fn(ctx, i) })
	}
	wg.Wait()
	return out, errors.Join(errs...)
}

func withConcPool(ctx context.Context, n, limit int, fn job) ([]int, error) {
	p := pool.NewWithResults[int]().WithContext(ctx).WithCancelOnError()
	if limit > 0 {
		p = p.WithMaxGoroutines(limit)
	}
	for i := range n {
		p.Go(func(ctx context.Context) (int, error) { return fn(ctx, i) })
	}
	return p.Wait()
}

func withConcIter(ctx context.Context, n, limit int, fn job) ([]int, error) {
	return iter.Mapper[int, int]{MaxGoroutines: limit}.MapErr(indexes()[:n], func(i *int) (int, error) { return fn(ctx, *i) })
}

func withPond(ctx context.Context, n, limit int, fn job) ([]int, error) {
	p := pond.NewResultPool[int](max(limit, 0))
	defer p.StopAndWait()
	group := p.NewGroupContext(ctx)
	for i := range n {
		group.SubmitErr(func() (int, error) { return fn(ctx, i) })
	}
	return group.Wait()
}

// antsPools outlive a fan-out, as reusing workers is what ants is for.
var antsPools = map[int]*ants.Pool{}

func withAnts(ctx context.Context, n, limit int, fn job) ([]int, error) {
	if antsPools[limit] == nil {
		p, err := ants.NewPool(limit)
		must(err)
		antsPools[limit] = p
	}
	out, errs := make([]int, n), make([]error, n)
	var wg sync.WaitGroup
	for i := range n {
		wg.Add(1)
		must(antsPools[limit].Submit(func() { defer wg.Done(); out[i], errs[i] = fn(ctx, i) }))
	}
	wg.Wait()
	return out, errors.Join(errs...)
}

// releaseAnts keeps thousands of idle workers from slowing another side's collections.
func releaseAnts() {
	for _, p := range antsPools {
		must(p.ReleaseTimeout(time.Minute))
	}
	clear(antsPools)
}

// fanning returns the workload of fanning out n jobs. newJob is called for each fan-out.
func fanning(with fanOut, n, limit int, newJob func(n int) job) workload {
	return func(ctx context.Context, times int) {
		for range times {
			out, err := with(ctx, n, limit, newJob(n))
			check(sum(out), n*(n-1)/2, err)
		}
	}
}

func trivial(int) job { return func(_ context.Context, i int) (int, error) { return i, nil } }

// sleeping is the same code on every side: a cancellable sleep.
func sleeping(int) job {
	return func(ctx context.Context, i int) (int, error) {
		select {
		case <-time.After(time.Millisecond):
			return i, nil
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

func waitingForTheLast(n int) job {
	var arrived atomic.Int64
	all := make(chan struct{})
	return func(_ context.Context, i int) (int, error) {
		if arrived.Add(1) == int64(n) {
			close(all)
		}
		<-all
		return i, nil
	}
}

func spin(steps int) {
	x := uint64(1)
	for range steps {
		x = x*6364136223846793005 + 1442695040888963407
	}
	if x == 0 { // so that the loop is not optimised away
		panic("the generator reached zero")
	}
}

var stepsIn15µs = sync.OnceValue(func() int {
	const steps = 1_000_000
	best := time.Hour
	for range 20 {
		start := time.Now()
		spin(steps)
		best = min(best, time.Since(start))
	}
	return int(steps * 15 * time.Microsecond / best)
})

func computing(int) job {
	steps := stepsIn15µs()
	return func(_ context.Context, i int) (int, error) { spin(steps); return i, nil }
}

// skynet sums the numbers from first, by way of a 10-ary tree with size leaves.
func skynet(ctx context.Context, with fanOut, first, size int) (int, error) {
	if size == 1 {
		return first, nil
	}
	out, err := with(ctx, 10, task.NoLimit, func(ctx context.Context, i int) (int, error) {
		return skynet(ctx, with, first+i*size/10, size/10)
	})
	return sum(out), err
}

func skynetting(with fanOut, leaves int) workload {
	return repeat(func(ctx context.Context) {
		total, err := skynet(ctx, with, 0, leaves)
		check(total, leaves*(leaves-1)/2, err)
	})
}
