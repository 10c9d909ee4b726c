package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/cotask/cotask/safepoint"
	"github.com/cotask/cotask/task/remote"
	"github.com/cotask/cotask/task/stream"
)

type span struct{ From, To int }

type tally struct{ Primes, Process int }

// Counting twice does no harm, so the calls of a worker that is lost go to another.
var countPrimes = remote.Define("count primes", func(ctx context.Context, s span) (tally, error) {
	t := tally{Process: os.Getpid()}
	for n := s.From; n < s.To; n++ {
		if err := safepoint.Check(ctx); err != nil {
			return t, err
		}
		if isPrime(n) {
			t.Primes++
		}
	}
	return t, nil
}, remote.Limit(2), remote.Idempotent())

func isPrime(n int) bool {
	for divisor := 2; divisor*divisor <= n; divisor += 1 + divisor%2 {
		if n%divisor == 0 {
			return false
		}
	}
	return n >= 2
}

const parts = 200

func count(ctx context.Context, out io.Writer, cluster *remote.Cluster, below int) error {
	spans := make([]span, parts)
	for i := range spans {
		spans[i] = span{below * i / parts, below * (i + 1) / parts}
	}
	tallies := stream.MapUnordered("count", 8, stream.FromSlice(spans), func(ctx context.Context, s span) (tally, error) {
		return countPrimes.Task(cluster, s).Timeout(time.Hour).Await(ctx)
	})
	primes, done, byProcess, killed := 0, 0, map[int]int{}, false
	for t, err := range tallies.All(ctx) {
		if err != nil {
			return err
		}
		primes, done = primes+t.Primes, done+1
		byProcess[t.Process]++
		if done%(parts/10) == 0 {
			fmt.Fprintf(out, "%3d%%  parts by process: %v\n", 100*done/parts, byProcess)
		}
		if done >= parts/2 && len(byProcess) == 2 && !killed {
			fmt.Fprintln(out, "killing process", t.Process)
			killed = true
			if kill(t.Process) != nil {
				fmt.Fprintln(out, "it has gone already")
			}
		}
	}
	fmt.Fprintf(out, "there are %d primes below %d\n", primes, below)
	return nil
}

func kill(pid int) error {
	process, err := os.FindProcess(pid)
	if err != nil {
		return err
	}
	return process.Kill()
}
