package supervisor

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cotask/cotask/internal/explore"
	"github.com/cotask/cotask/internal/explore/worker"
)

// A pool is the workers of one test binary. They go from test to test, so that TestMain runs seldom.
type pool struct {
	*Supervisor
	binary     binary
	importPath string
	workers    []*process // nil where one is yet to be started
}

// runTime is how long a job may take beyond its budget. A run ends by itself long before that.
const runTime = 2 * time.Minute

func (s *Supervisor) explorePackage(ctx context.Context, b binary) map[string]worker.Verdict {
	s.summary.packages++
	verdicts := map[string]worker.Verdict{}
	if slices.ContainsFunc(b.Args, func(arg string) bool { return strings.HasPrefix(arg, "-test.list=") }) {
		return verdicts
	}
	defer s.console.show("")
	s.console.show(b.Dir)
	first, err := s.start(ctx, b, false)
	if err != nil {
		s.summary.addUnexplored(b.Dir, "(all its tests)", "before the first test, "+err.Error())
		return verdicts
	}
	p := &pool{Supervisor: s, binary: b, importPath: first.hello.ImportPath, workers: make([]*process, runtime.GOMAXPROCS(0))}
	p.workers[0] = first
	defer p.stopAll()
	for i, test := range first.hello.Tests {
		s.console.show(fmt.Sprintf("%d/%d %s in %s", i+1, len(first.hello.Tests), test, p.importPath))
		v := p.exploreTest(ctx, test)
		if ctx.Err() != nil {
			break
		}
		verdicts[test] = v
		s.summary.add(p.importPath, test, v)
		if v.Report != "" && v.Reason == "" && slices.Contains(b.Args, "-test.failfast=true") {
			break
		}
	}
	return verdicts
}

func (p *pool) stopAll() {
	var stopping sync.WaitGroup
	for i, w := range p.workers {
		if w != nil {
			stopping.Go(w.stop)
		}
		p.workers[i] = nil
	}
	stopping.Wait()
}

func (p *pool) exploreTest(ctx context.Context, test string) worker.Verdict {
	v, isUnconfirmed := p.exploreWith(ctx, test, len(p.workers))
	if isUnconfirmed && len(p.workers) > 1 { // the workers may have been in each other's way, as over a file
		v, _ = p.exploreWith(ctx, test, 1)
	}
	return v
}

func (p *pool) exploreWith(ctx context.Context, test string, workers int) (v worker.Verdict, isUnconfirmed bool) {
	found, runs, err := p.search(ctx, test, workers)
	v = worker.Verdict{Runs: runs, Skipped: found.Skipped, Reason: found.Escape}
	switch {
	case v.Reason == explore.ExploresItself:
	case err != nil:
		v.Reason = err.Error()
	case (found.Trace.Failure == explore.Stuck || found.HadFailed) && found.Drawn.Draw != nil:
		token := explore.Token{Test: worker.ID(test), Digest: found.Trace.Digest, Schedule: explore.Shorter(found.Drawn, found.Trace.Schedule)}
		v.Reason = fmt.Sprintf("under one schedule %s. To see whether that hides a bug:\n    %s",
			cmp.Or(found.Escape, "it "+string(explore.Stuck)), p.ReplayCommand(p.importPath, test, token))
	case found.Trace.Failure == explore.Stuck:
		v.Reason = "it " + string(explore.Stuck)
	case found.Trace.Failure != "":
		p.stopAll()
		p.console.show("looking into a failure of " + test)
		v.Report, v.Reason = (&investigation{pool: p, test: test, found: found}).conclude(ctx)
		if v.Report != "" && v.Reason != "" && found.Trace.Failure == explore.Deadlock { // go test would hold the report back until its timeout
			fmt.Fprintf(p.console.beside(os.Stderr), "tasktest: %s in %s may hang in its plain run, since %s\n", test, p.importPath, v.Reason)
		}
		return v, v.Reason == unconfirmed(found.Trace.Failure)
	}
	return v, false
}

// search has that many workers search, and returns the first reply that is not a pass.
func (p *pool) search(ctx context.Context, test string, workers int) (found worker.Reply, runs int, err error) {
	var mu sync.Mutex // guards the results
	var searching sync.WaitGroup
	over, end := context.WithCancel(ctx)
	defer end()
	started := make([]bool, workers)
	var startErr error
	for i := range workers {
		searching.Go(func() {
			reply, failure := p.searchWith(ctx, over, i, test, &started[i])
			mu.Lock()
			defer mu.Unlock()
			runs += reply.Runs
			switch {
			case !started[i]:
				startErr = failure
			case over.Err() != nil:
			case failure != nil || reply.Trace.Failure != "":
				found, err = reply, failure
				end()
			case found.Escape == "" && (reply.Escape != "" || reply.Skipped):
				found = reply
			}
		})
	}
	searching.Wait()
	if !slices.Contains(started, true) {
		return found, runs, startErr
	}
	if startErr != nil { // TestMain cannot run twice at once, perhaps because it listens on a port
		p.stopAll()
		p.workers = p.workers[:1]
	}
	return found, runs, err
}

// searchWith has the i'th worker search until the budget is spent, or over ends.
func (p *pool) searchWith(ctx, over context.Context, i int, test string, started *bool) (reply worker.Reply, err error) {
	runs := 0
	for budget, stream := p.Budget, i; budget > 0 && over.Err() == nil; stream += len(p.workers) {
		if p.workers[i] == nil {
			w, err := p.start(ctx, p.binary, false)
			if err != nil {
				return reply, err
			}
			p.workers[i] = w
		}
		*started = true
		w, began := p.workers[i], time.Now()
		keep := context.AfterFunc(over, w.dismiss)
		reply, err = w.do(worker.Job{Test: test, Search: &worker.Search{Seed: p.Seed, Stream: uint64(stream), Budget: budget}}, budget+runTime) //nolint:gosec // it is small
		if !keep() || reply.Spent {
			w.stop()
			p.workers[i] = nil
		}
		runs, budget = runs+reply.Runs, budget-time.Since(began)
		if !reply.Unsettled {
			break
		}
	}
	reply.Runs = runs
	return reply, cmp.Or(err, ctx.Err())
}
