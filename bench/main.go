// Bench measures cotask beside its peers, in one run, and prints Markdown tables.
//
//	bench [-run REGEXP] [-rounds N] [-inflight N] [-width N] [-depth N] [-profile KIND]
//
// Every side of every workload creates its tasks inside the timed part, runs under
// a cancellable context, and checks its result.
package main

import (
	"context"
	"flag"
	"fmt"
	"regexp"
	"runtime"
)

var (
	only      = flag.String("run", "", "run only the workloads that match this regular expression")
	rounds    = flag.Int("rounds", 21, "how many times each side is measured")
	probeName = flag.String("probe", "", "internal: run one memory probe, and print its figures")
)

func main() {
	flag.Parse()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	defer lab.close()
	if *probeName != "" {
		printProbe(ctx, *probeName)
		return
	}
	chosen, err := regexp.Compile(*only)
	must(err)
	if *profileKind != "" {
		profile(ctx, chosen)
		return
	}
	fmt.Printf("%s %s/%s, %d CPUs, median of %d rounds\n", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), *rounds)
	for _, t := range tables() {
		printRows(ctx, t, chosen)
	}
	for _, section := range []struct {
		name  string
		print func(context.Context)
	}{{"Memory", printMemory}, {"Tail latency", printLatency}, {"Scaling", printScaling}} {
		if chosen.MatchString(section.name) {
			fmt.Printf("\n### %s\n\n", section.name)
			section.print(ctx)
		}
	}
}

func tables() []table {
	return []table{
		{"Requests", describeRequests(), cpuClock, requestRows()},
		{"Troubles and features", describeRequests(), cpuClock, troubleRows()},
		{"Policies and batches", "CPU time for each call, with 16 in flight, or for each batch.", cpuClock, serviceRows()},
		{"Streams", "CPU time for each value of an ordered `stream.Map`.", cpuClock, streamRows()},
		{"Streams that wait", "Time by the clock for each value.", wallClock, waitingStreamRows()},
		{"Keys", "CPU time for each value, or for each call with 16 in flight.", cpuClock, keyedRows()},
		{"Keys that wait", "Time by the clock for each value.", wallClock, waitingKeyedRows()},
		{"Guards", "Time by the clock.", wallClock, speedRows()},
		{"Single calls", "Time by the clock.", wallClock, featureRows()},
		{"Toolbox", "Time by the clock.", wallClock, toolboxRows()},
		{"Middleware", describeMiddleware, cpuClock, middlewareRows()},
		{"Remote calls", "Time by the clock, through one NATS server on loopback. A worker runs 16 bodies at once.", wallClock, remoteRows()},
	}
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

// check stops the run if a side got the wrong answer.
func check(got, want int, err error) {
	must(err)
	if got != want {
		panic(fmt.Sprintf("got %d, want %d", got, want))
	}
}

func sum(values []int) (total int) {
	for _, v := range values {
		total += v
	}
	return total
}
