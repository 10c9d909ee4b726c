package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/task"
)

// A probe measures memory. Each runs in a process of its own, since the runtime
// keeps what an earlier one grew.
type probe func(ctx context.Context) (bytes, ns float64)

var probes = map[string]probe{
	"parked/cotask":   parked(withAll, 1_000_000, onDone),
	"parked/errgroup": parked(withErrgroup, 1_000_000, onDone),
	"asleep/cotask":   parked(withAll, 1_000_000, func(ctx context.Context) error { return task.Sleep(ctx, time.Hour) }),
	"asleep/errgroup": parked(withErrgroup, 1_000_000, onTimer),
	"queued/cotask":   queued(1_000_000),
	"skynet/cotask":   peak(skynetting(withAll, 1_000_000)),
	"skynet/errgroup": peak(skynetting(withErrgroup, 1_000_000)),
}

func onDone(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }

func onTimer(ctx context.Context) error {
	select {
	case <-time.After(time.Hour):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func inUse() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc + stats.StackInuse)
}

// holding measures n jobs once ready says that they all wait: the bytes for each,
// and the time from cancellation to the join.
func holding(ctx context.Context, n int, ready func() bool, run func(context.Context) error) (bytes, ns float64) {
	ctx, stop := context.WithCancel(ctx)
	before, joined := inUse(), make(chan error)
	go func() { joined <- run(ctx) }()
	for !ready() {
		time.Sleep(10 * time.Millisecond)
	}
	bytes = (inUse() - before) / float64(n)
	start := time.Now()
	stop()
	if err := <-joined; !errors.Is(err, context.Canceled) {
		panic(fmt.Sprint("joined with ", err))
	}
	return bytes, float64(time.Since(start))
}

func parked(with fanOut, n int, wait func(context.Context) error) probe {
	return func(ctx context.Context) (bytes, ns float64) {
		var arrived atomic.Int64
		return holding(ctx, n, func() bool { return arrived.Load() == int64(n) }, func(ctx context.Context) error {
			_, err := with(ctx, n, none, func(ctx context.Context, _ int) (int, error) { arrived.Add(1); return 0, wait(ctx) })
			return err
		})
	}
}

func queued(n int) probe {
	return func(ctx context.Context) (bytes, ns float64) {
		serial := executor.NewSerial("serial")
		return holding(ctx, n, func() bool { return serial.Stats().Queued == n-1 }, func(ctx context.Context) error {
			_, err := task.New("owner", func(ctx context.Context) ([]int, error) {
				return withAll(ctx, n, none, func(ctx context.Context, _ int) (int, error) { return 0, onDone(ctx) })
			}).On(serial).Await(ctx)
			return err
		})
	}
}

// peak returns all that the runtime took from the system, which never goes down.
func peak(run workload) probe {
	return func(ctx context.Context) (bytes, ns float64) {
		ns = take(ctx, wallClock, run, 1).ns
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return float64(stats.Sys), ns
	}
}

func printProbe(ctx context.Context, name string) { fmt.Println(probes[name](ctx)) }

func runProbe(ctx context.Context, name string) (bytes, ns float64) {
	self, err := os.Executable()
	must(err)
	out, err := exec.CommandContext(ctx, self, "-probe", name).Output() //nolint:gosec // this program
	must(err)
	_, err = fmt.Sscan(string(out), &bytes, &ns)
	must(err)
	return bytes, ns
}

func printMemory(ctx context.Context) {
	fmt.Println("| workload | cotask | errgroup | cotask / errgroup |")
	fmt.Println("|---|--:|--:|--:|")
	for _, r := range []struct{ probe, name string }{{"parked", "waiting on `ctx.Done`"}, {"asleep", "in a cancellable sleep"}} {
		bytes, ns := runProbe(ctx, r.probe+"/cotask")
		peerBytes, peerNs := runProbe(ctx, r.probe+"/errgroup")
		fmt.Printf("| a million tasks %s: bytes each | %.0f | %.0f | %.2f× |\n", r.name, bytes, peerBytes, bytes/peerBytes)
		fmt.Printf("| from their cancellation to the join | %s | %s | %.2f× |\n", duration(ns), duration(peerNs), ns/peerNs)
	}
	bytes, ns := runProbe(ctx, "queued/cotask")
	fmt.Printf("| a million tasks queued on an executor: bytes each | %.0f | | |\n", bytes)
	fmt.Printf("| from their cancellation to the join | %s | | |\n", duration(ns))
	bytes, _ = runProbe(ctx, "skynet/cotask")
	peerBytes, _ := runProbe(ctx, "skynet/errgroup")
	fmt.Printf("| skynet: peak memory | %.0f MiB | %.0f MiB | %.2f× |\n", bytes/(1<<20), peerBytes/(1<<20), bytes/peerBytes)
}
