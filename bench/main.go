// Bench measures cotask beside its peers, in one run, and prints Markdown tables.
//
//	bench [-run REGEXP] [-rounds N] [-cpuprofile FILE]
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
	"slices"
)

var (
	only       = flag.String("run", "", "run only the workloads that match this regular expression")
	rounds     = flag.Int("rounds", 21, "how many times each side is measured")
	cpuProfile = flag.String("cpuprofile", "", "profile cotask's side alone, into this file")
	probeName  = flag.String("probe", "", "internal: run one memory probe, and print its figures")
)

func main() {
	flag.Parse()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	if *probeName != "" {
		printProbe(ctx, *probeName)
		return
	}
	chosen, err := regexp.Compile(*only)
	must(err)
	if *cpuProfile != "" {
		profile(ctx, slices.Concat(speedRows(), featureRows(), toolboxRows()), chosen)
		return
	}
	fmt.Printf("%s %s/%s, %d CPUs, median of %d rounds\n", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), *rounds)
	printRows(ctx, "Speed", speedRows(), chosen)
	printRows(ctx, "Features", featureRows(), chosen)
	printRows(ctx, "Toolbox", toolboxRows(), chosen)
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
