package main

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// printLatency times a 3-way fan-out while twice as many goroutines as there are
// processors do nothing but compute.
func printLatency(ctx context.Context) {
	fmt.Println("| GOMAXPROCS | each of the 3 | cotask p50 | p99 | errgroup p50 | p99 | p99, cotask / errgroup |")
	fmt.Println("|--:|---|--:|--:|--:|--:|--:|")
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for _, procs := range []int{1, 2, 16} {
		runtime.GOMAXPROCS(procs)
		for _, kind := range []struct {
			name   string
			newJob func(int) job
		}{{"computes for 15 µs", computing}, {"sleeps 1 ms", sleeping}} {
			ours, theirs := latencies(ctx, 2*procs, kind.newJob)
			p50, p99 := len(ours)/2, len(ours)*99/100
			fmt.Printf("| %d | %s | %s | %s | %s | %s | %.2f× |\n", procs, kind.name,
				duration(ours[p50]), duration(ours[p99]), duration(theirs[p50]), duration(theirs[p99]), ours[p99]/theirs[p99])
		}
	}
}

// latencies returns sorted samples of both sides, taken alternately.
func latencies(ctx context.Context, hogs int, newJob func(int) job) (ours, theirs []float64) {
	const samples = 1000
	steps := stepsIn15µs()
	var finished atomic.Bool
	var background sync.WaitGroup
	for range hogs {
		background.Go(func() {
			for !finished.Load() {
				spin(steps * 10)
				runtime.Gosched() // as a server's other requests end, or wait
			}
		})
	}
	once := func(with fanOut) float64 {
		runtime.Gosched() // a request begins from the run queue
		start := time.Now()
		fanning(with, 3, none, newJob)(ctx, 1)
		return float64(time.Since(start))
	}
	for range samples {
		ours, theirs = append(ours, once(withAll)), append(theirs, once(withErrgroup))
	}
	finished.Store(true)
	background.Wait()
	slices.Sort(ours)
	slices.Sort(theirs)
	return ours, theirs
}
