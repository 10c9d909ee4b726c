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
// passes under no schedule, since then the failure may be due to how tasktest runs it.
func (in *investigation) conclude(ctx context.Context) (report, reason string) {
	defer in.stopTryer()
	found, isDrawn := in.found.Trace, in.found.Drawn.Draw != nil
	switch {
	case found.Failure == explore.Race, found.Failure == explore.Leak && !isDrawn: // which go test would not show
	case isDrawn && !in.passesReliably(ctx, explore.Schedule{}) && !in.passesUnderAnother(ctx):
		return "", "it does not pass again and again in one process, so it keeps state or depends on something outside the test"
	case isDrawn, in.passesUnderAnother(ctx):
	case found.Failure == explore.Livelock:
		return "", fmt.Sprintf("one run takes more than %d steps", explore.DefaultMaxSteps)
	default:
		reason = fmt.Sprintf("it %s under each schedule that was tried", found.Failure)
	}
	in.stopTryer()
	shrunk, isShort := found, true
	if isDrawn {
		shrunk, isShort = explore.Shrink(found, func(s explore.Schedule) (explore.Trace, bool) { return in.try(ctx, s, false) })
		in.stopTryer()
	}
	report, command := in.confirm(ctx, explore.Shorter(in.found.Drawn, shrunk.Schedule))
	if report == "" && shrunk.Digest != found.Digest { // chance may have misled the shrinking
		report, command = in.confirm(ctx, explore.Shorter(in.found.Drawn, found.Schedule))
		isShort = found.Preemptions == 0
	}
	if report != "" && !isShort {
		report += "\n" + explore.CutShort
	}
	switch {
	case report == "":
		reason = unconfirmed(found.Failure)
	case reason != "":
		reason += ". To see how:\n    " + command
	}
	return report, reason
}

func unconfirmed(failure explore.Failure) string {
	return fmt.Sprintf("one run %s, but not again in a new process, so it depends on chance or on earlier runs", failure)
}

// probeTime is how long passesReliably and passesUnderAnother go on, once they have made their least number of runs.
const probeTime = time.Second

// passesReliably reports whether a schedule passes many times in a row in a new process. It tries that with
// the same random numbers each time, and then with new ones, since a test may need either.
func (in *investigation) passesReliably(ctx context.Context, s explore.Schedule) bool {
	const least, most = 2, 10
	for _, step := range []uint32{0, 1} {
		in.stopTryer()
		passes := true
		for i, began := 0, time.Now(); passes && (i < least || i < most && time.Since(began) < probeTime); i++ {
			t, ok := in.try(ctx, s, true)
			passes = ok && t.Failure == ""
			s.Chance += step
		}
		if passes {
			return true
		}
	}
	return false
}

// passesUnderAnother looks for a drawn schedule that passes reliably.
func (in *investigation) passesUnderAnother(ctx context.Context) bool {
	const least, most = 10, 200
	chances := 3
	for i, began := 0, time.Now(); chances > 0 && (i < least || i < most && time.Since(began) < probeTime); i++ {
		stream := uint32(i + 1)
		s := explore.Schedule{Chance: stream, Draw: &explore.Draw{Strategy: explore.MixedStrategy(i), Seed: in.Seed, Stream: uint64(stream), Choices: in.found.Trace.Choices}}
		if in.found.Trace.Failure == explore.Livelock { // a run that is only a little shorter would show nothing
			s.MaxSteps = explore.DefaultMaxSteps / 20
		}
		t, ok := in.try(ctx, s, true)
		switch {
		case !ok || t.Failure == explore.Stuck:
			return false
		case t.Failure != "" && t.Choices == 0 && t.Schedule.Chance == 0: // every run would go the same way
			return false
		case t.Failure != "":
		case in.passesReliably(ctx, s):
			return true
		default:
			chances--
		}
	}
	return false
}

// try runs a schedule in a process whose earlier failures, if it has had any, have spoiled nothing.
func (in *investigation) try(ctx context.Context, s explore.Schedule, cold bool) (explore.Trace, bool) {
	if in.tryer == nil {
		w, err := in.start(ctx, in.binary, true)
		if err != nil {
			return explore.Trace{}, false
		}
		in.tryer = w
	}
	reply, err := in.tryer.do(worker.Job{Test: in.test, Try: &s, Cold: cold}, runTime)
	if reply.Spent {
		in.tryer = nil
	}
	return reply.Trace, err == nil && reply.Escape == ""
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

// confirm replays a schedule, and returns the report and the command that replays it if that fails at all.
func (in *investigation) confirm(ctx context.Context, s explore.Schedule) (report, command string) {
	var digest uint32
	replays, failures, alike := 0, 0, 0
	for began := time.Now(); replays < leastReplays || alike < replays && replays < mostReplays && time.Since(began) < replayTime; replays++ {
		w, err := in.start(ctx, in.binary, false)
		if err != nil {
			break
		}
		reply, _ := w.do(worker.Job{Test: in.test, Replay: &s}, runTime) // a process that has ended has not repeated the failure
		w.stop()
		if reply.Trace.Failure != in.found.Trace.Failure {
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
		return "", ""
	}
	command = in.ReplayCommand(in.importPath, in.test, explore.Token{Test: worker.ID(in.test), Digest: digest, Schedule: s})
	report += "\nTo replay it:\n  " + command
	if alike < replays {
		report += fmt.Sprintf("\nChance is involved, such as the order of a map or random numbers. The replay failed %d times in %d.", failures, replays)
	}
	return report, command
}
