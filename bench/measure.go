package main

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"time"
)

// A workload does its work the given number of times.
type workload func(ctx context.Context, times int)

// A row is one workload, as cotask and each peer does it.
type row struct {
	name  string
	ours  workload
	peers []peer
}

type peer struct {
	name  string
	run   workload
	floor float64 // the least ratio that is acceptable; zero if there is none
}

// repeat makes a workload of an operation that is too slow for the call to matter.
func repeat(once func(ctx context.Context)) workload {
	return func(ctx context.Context, times int) {
		for range times {
			once(ctx)
		}
	}
}

// sampleTime is long enough for a sample to pay for its own garbage.
const sampleTime = 50 * time.Millisecond

type sample struct{ ns, allocs float64 }

// A clock measures a sample.
type clock func() time.Duration

var epoch = time.Now()

func wallClock() time.Duration { return time.Since(epoch) }

// cpuClock counts every thread of the process, the collector's and the scheduler's included.
func cpuClock() time.Duration {
	var usage syscall.Rusage
	must(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// A summary is the medians of one side's rounds.
type summary struct {
	sample
	ratio float64 // of its time to the first side's in the same round
}

func take(ctx context.Context, now clock, run workload, times int) sample {
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	start := now()
	run(ctx, times)
	elapsed := now() - start
	runtime.ReadMemStats(&after)
	releaseAnts()
	return sample{float64(elapsed) / float64(times), float64(after.Mallocs-before.Mallocs) / float64(times)}
}

func calibrate(ctx context.Context, run workload) int {
	run(ctx, 1) // which builds any fixture
	for times := 1; ; times *= 8 {
		if ns := take(ctx, wallClock, run, times).ns; ns*float64(times) > float64(sampleTime)/8 {
			return max(1, int(float64(sampleTime)/ns))
		}
	}
}

// compare measures the sides in turn, round after round, so that a change in the
// machine's mood falls on all alike. It returns the medians of each.
func compare(ctx context.Context, now clock, rounds int, sides ...workload) []summary {
	defer releaseFixtures()
	times, samples := make([]int, len(sides)), make([][]sample, len(sides))
	for i, side := range sides {
		times[i] = calibrate(ctx, side)
	}
	for round := range rounds {
		for turn := range sides {
			i := (round + turn) % len(sides)
			samples[i] = append(samples[i], take(ctx, now, sides[i], times[i]))
		}
	}
	medians := make([]summary, len(sides))
	for i, side := range samples {
		ratios := make([]float64, rounds)
		for round, s := range side {
			ratios[round] = s.ns / samples[0][round].ns
		}
		byTime := slices.SortedFunc(slices.Values(side), func(a, b sample) int { return cmp.Compare(a.ns, b.ns) })
		slices.Sort(ratios)
		medians[i] = summary{byTime[rounds/2], ratios[rounds/2]}
	}
	return medians
}

// A table is rows that are measured alike.
type table struct {
	title, method string
	now           clock
	rows          []row
}

func printRows(ctx context.Context, t table, chosen *regexp.Regexp) {
	header := sync.OnceFunc(func() {
		fmt.Printf("\n### %s\n\n%s\n\n", t.title, t.method)
		fmt.Println("| workload | cotask | allocs | peer | peer's time | allocs | ratio | floor |")
		fmt.Println("|---|--:|--:|---|--:|--:|--:|---|")
	})
	for _, r := range t.rows {
		if !chosen.MatchString(t.title + "/" + r.name) {
			continue
		}
		header()
		sides := []workload{r.ours}
		for _, p := range r.peers {
			sides = append(sides, p.run)
		}
		medians := compare(ctx, t.now, *rounds, sides...)
		ours := fmt.Sprintf("| %s | %s | %.0f", r.name, duration(medians[0].ns), medians[0].allocs)
		for i, p := range r.peers {
			theirs := medians[i+1]
			fmt.Printf("%s | %s | %s | %.0f | %.2f× | %s |\n", ours, p.name, duration(theirs.ns), theirs.allocs, theirs.ratio, verdict(theirs.ratio, p.floor))
			ours = "| | |"
		}
	}
}

func verdict(ratio, floor float64) string {
	switch {
	case floor == 0:
		return ""
	case ratio < floor:
		return fmt.Sprintf("%g× **missed**", floor)
	}
	return fmt.Sprintf("%g×", floor)
}

func duration(ns float64) string {
	for _, unit := range []string{"ns", "µs", "ms"} {
		if ns < 999.5 {
			return fmt.Sprintf("%.3g %s", ns, unit)
		}
		ns /= 1000
	}
	return fmt.Sprintf("%.3g s", ns)
}
