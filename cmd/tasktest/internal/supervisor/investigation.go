package supervisor

import (
	"context"
	"fmt"
	"time"

	"github.com/cotask/cotask/internal/explore"
	"github.com/cotask/cotask/internal/explore/worker"
)

// An investigation decides whether a run that has failed shows a fault in the test or its code.
type investigation struct {
	*pool
	test  string
	found worker.Reply
	tryer *process // for shrinking; nil unless one is running
}

// conclude returns the report of the failure, or the reason why there is none. It returns both if the test
// fails under every schedule.
func (in *investigation) conclude(ctx context.Context) (report, reason string) {
	defer in.stopTryer()
	found := in.found.Trace
	if in.found.Always {
		reason = fmt.Sprintf("it %s under every schedule, perhaps because of fake time or a goroutine from outside the test", found.Failure)
		if found.Failure == explore.Livelock {
			return "", fmt.Sprintf("one run takes more than %d steps", explore.DefaultMaxSteps)
		}
	}
	shrunk := found
	if in.found.Drawn.Draw != nil {
		if plain, ok := in.try(ctx, explore.Schedule{}); !ok || plain.Failure != "" && plain.Failure != explore.Race {
			return "", "it can run only once in a process"
		}
		shrunk = explore.Shrink(found, func(s explore.Schedule) (explore.Trace, bool) { return in.try(ctx, s) })
		in.stopTryer()
	}
	report = in.confirm(ctx, explore.Shorter(in.found.Drawn, shrunk.Schedule))
	if report == "" && shrunk.Digest != found.Digest { // chance may have misled the shrinking
		report = in.confirm(ctx, explore.Shorter(in.found.Drawn, found.Schedule))
	}
	if report == "" && reason == "" {
		reason = fmt.Sprintf("one run %s, but not again in a new process, so it depends on chance or on earlier runs", found.Failure)
	}
	return report, reason
}

// try runs a schedule in a process whose earlier failures, if it has had any, have spoiled nothing.
func (in *investigation) try(ctx context.Context, s explore.Schedule) (explore.Trace, bool) {
	if in.tryer == nil {
		w, err := in.start(ctx, in.binary, true)
		if err != nil {
			return explore.Trace{}, false
		}
		in.tryer = w
	}
	reply, err := in.tryer.do(worker.Job{Test: in.test, Try: &s}, runTime)
	if reply.Spent {
		in.tryer = nil
	}
	return reply.Trace, err == nil
}

func (in *investigation) stopTryer() {
	if in.tryer != nil {
		in.tryer.stop()
		in.tryer = nil
	}
}

const (
	// A schedule is replayed this often, each time in a new process.
	leastReplays = 2

	// If those differ, chance is involved, and it is replayed this often, as far as replayTime allows.
	mostReplays = 20
	replayTime  = 5 * time.Second
)

// confirm replays a schedule, and returns the report if that fails at all.
func (in *investigation) confirm(ctx context.Context, s explore.Schedule) (report string) {
	var digest uint32
	replays, failures, alike := 0, 0, 0
	for began := time.Now(); replays < leastReplays || alike < replays && replays < mostReplays && time.Since(began) < replayTime; replays++ {
		w, err := in.start(ctx, in.binary, false)
		if err != nil {
			break
		}
		reply, _ := w.do(worker.Job{Test: in.test, Replay: &s}, runTime) // a process that has ended has not repeated the failure
		w.stop()
		if reply.Trace.Failure == "" || reply.Trace.Failure == explore.Stuck {
			continue
		}
		failures++
		if failures == 1 {
			report, digest = string(w.printed)+reply.Report, reply.Trace.Digest
		}
		if reply.Trace.Digest == digest {
			alike++
		}
	}
	if failures == 0 {
		return ""
	}
	report += "\nTo replay it:\n  " + in.ReplayCommand(in.importPath, in.test, explore.Token{Test: worker.ID(in.test), Digest: digest, Schedule: s})
	if alike < replays {
		report += fmt.Sprintf("\nChance is involved, such as the order of a map or random numbers. The replay failed %d times in %d.", failures, replays)
	}
	return report
}
