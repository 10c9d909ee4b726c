package worker

import (
	"encoding/json"
	"fmt"
	"os"
	"runtime"
	"sync/atomic"
	"testing"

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
			send(try(e, *job.Try, job.Cold))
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
	// Goroutines that are stuck may hold package-level locks, and the detector reports a race only once.
	reply := Reply{Skipped: r.Skipped && !r.Failed(), Escape: r.Escape, Spent: r.Abandoned || r.Failed() && r.Failure != explore.Assertion}
	reply.Trace = r.Trace()
	if r.Escape != "" { // which may be why it has failed
		reply.Trace.Failure, reply.HadFailed = "", r.Failure == explore.Assertion
	}
	return reply
}

// try makes one run. After a failure the process is spent, unless the plain schedule still passes in it.
func try(e *explore.Explorer, schedule explore.Schedule, cold bool) Reply {
	if e.Runs == 0 && !cold {
		if r := e.WarmUp(); r != nil {
			return replyFor(r)
		}
	}
	r := e.Run(nil, schedule)
	reply := replyFor(r)
	if r.Failed() && r.Failure != explore.Stuck && !r.Abandoned && !cold {
		reply.Spent = e.Run(nil, e.PlainAgain()).Failed()
	}
	return reply
}

func replay(e *explore.Explorer, schedule explore.Schedule) Reply {
	r := e.Replay(nil, schedule, func() { send(Reply{WarmedUp: true}) })
	reply := replyFor(r)
	reply.Report = r.Output + "tasktest: one schedule fails.\n" + e.Describe(r)
	return reply
}
