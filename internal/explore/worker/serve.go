package worker

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cotask/cotask/internal/explore"
)

// serve does jobs until its input ends, which also cuts a search short.
func serve(importPath string, tests []*testing.InternalTest) {
	runtime.GOMAXPROCS(1) // one goroutine runs at a time, and there is a worker for each core
	os.Stdin, _ = os.Open(os.DevNull)

	hello, explorers := Reply{ImportPath: importPath}, map[string]*explore.Explorer{}
	for _, test := range tests {
		hello.Tests, explorers[test.Name] = append(hello.Tests, test.Name), newExplorer(*test)
	}
	send(hello)

	var dismissed atomic.Bool
	jobs := make(chan Job)
	go func() {
		defer close(jobs)
		defer dismissed.Store(true)
		for input := json.NewDecoder(stdin); ; {
			var job Job
			if input.Decode(&job) != nil {
				return
			}
			jobs <- job
		}
	}()
	for job := range jobs {
		switch e := explorers[job.Test]; {
		case job.Search != nil:
			send(search(e, *job.Search, &dismissed))
		case job.Try != nil:
			send(try(e, *job.Try))
		default:
			send(replay(e, *job.Replay))
		}
	}
}

func send(reply Reply) {
	text, _ := json.Marshal(reply)
	fmt.Fprintf(stdout, "%s%s\n", ReplyMark, text)
}

func replyFor(r *explore.Result) Reply {
	reply := Reply{Skipped: r.Skipped && !r.Failed(), Escape: r.Escape}
	reply.Spent = r.Failed() && r.Failure != explore.Assertion // its goroutines may hold package-level locks
	if r.Failed() && r.Escape == "" {
		reply.Trace = r.Trace()
	}
	return reply
}

const (
	// A search is over once this many runs for each distinct schedule have shown no new one.
	staleRuns = 50

	// mostGoroutines bounds what the goroutines that runs leave behind can cost.
	mostGoroutines = 10_000
)

func search(e *explore.Explorer, s Search, dismissed *atomic.Bool) (reply Reply) {
	deadline, before := time.Now().Add(s.Budget), e.Runs
	defer func() { reply.Runs = e.Runs - before }()
	goesOn := func() bool { return time.Now().Before(deadline) && !dismissed.Load() }

	first := e.Run(nil, explore.Schedule{})
	reply = replyFor(first)
	random, points := rand.New(rand.NewPCG(s.Seed, s.Stream)), first.Points
	draw := func(i int) explore.Schedule {
		schedule := e.Draw(explore.MixedStrategy(i+int(s.Stream%1024)), s.Seed, s.Stream<<32+uint64(i)) //nolint:gosec // any bits will do
		if points > 0 && random.IntN(4) > 0 {
			schedule.Fault.Point = 1 + random.IntN(points)
		}
		return schedule
	}
	switch {
	case reply.Escape != "" || reply.Skipped:
		return reply
	case first.Failed():
		reply.Always = !passesSometimes(e, first, draw, goesOn)
		reply.Spent = true
		return reply
	case first.Choices == 0 && points == 0:
		return reply
	}

	seen := map[uint32]bool{}
	for i, lastNew := 0, 0; i == 0 || goesOn() && i-lastNew < staleRuns*len(seen); i++ {
		schedule := draw(i)
		r := e.Run(nil, schedule)
		if r.Failed() || r.Escape != "" {
			reply = replyFor(r)
			reply.Drawn = schedule
			return reply
		}
		if runtime.NumGoroutine() > mostGoroutines {
			return Reply{Spent: true, Unsettled: true}
		}
		if digest := r.Digest + uint32(schedule.Fault.Point); !seen[digest] && len(seen) < 1<<20 { //nolint:gosec // a hash
			seen[digest], lastNew = true, i
		}
		points = max(points, r.Points)
	}
	return reply
}

// passesSometimes is for a test that has failed under the plain schedule. If no other lets it pass, the
// cause may be fake time or the like, and not the order of its goroutines.
func passesSometimes(e *explore.Explorer, first *explore.Result, draw func(int) explore.Schedule, goesOn func() bool) bool {
	const tries = 200
	if first.Failure == explore.Race || first.Failure == explore.Leak { // which go test would not show
		return true
	}
	for i := 0; i < tries && first.Choices > 0 && first.Failure != explore.Stuck && goesOn(); i++ {
		r := e.Run(nil, draw(i))
		if r.Escape != "" || r.Failure == explore.Stuck {
			return false
		}
		if !r.Failed() && r.Work < explore.DefaultMaxSteps/10 { // else it may only have been a little shorter
			return true
		}
	}
	return false
}

// try makes one run. After a failure the process is spent, unless the plain schedule still passes in it.
func try(e *explore.Explorer, schedule explore.Schedule) Reply {
	r := e.Replay(nil, schedule, func() {})
	reply := replyFor(r)
	reply.Spent = r.Failed() && (r.Failure == explore.Stuck || e.Run(nil, explore.Schedule{}).Failed())
	return reply
}

func replay(e *explore.Explorer, schedule explore.Schedule) Reply {
	r := e.Replay(nil, schedule, func() { send(Reply{WarmedUp: true}) })
	reply := replyFor(r)
	reply.Report = r.Output + "tasktest: a schedule has failed. " + e.Describe(r)
	return reply
}
