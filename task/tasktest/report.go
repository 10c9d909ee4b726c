package tasktest

import (
	"fmt"
	"regexp"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/cotask/cotask/internal/explore"
)

const notDeterministic = "tasktest: the code under test is not deterministic: the same choices led to different steps. " +
	"Look for state that outlives a run, map iteration and random numbers. Without the tasktest command, look for goroutines and channels too."

// fail reports a run that failed, and ends the test.
func (e *explorer) fail(found *explore.Result, drawn explore.Schedule) {
	e.t.Helper()
	run, shown, doubt := e.Runs, found, ""
	// The goroutines of a stuck run are still there, and the detector reports a race only once.
	if found.Failure != explore.Stuck && found.Failure != explore.Race && !e.isSpoiled(found) {
		if !explore.Patched() {
			e.t.Logf("tasktest: run %d failed; looking for a shorter schedule that fails, and replaying it", run)
		}
		shown, doubt = e.confirm(found)
	}
	fmt.Fprint(e.t.Output(), shown.Output)
	token := explore.Token{Test: e.id, Digest: shown.Digest, Schedule: explore.Shorter(drawn, shown.Schedule())}
	e.t.Fatalf("tasktest: run %d with seed %d failed. %s\nTo replay it:\n  %s%s", run, e.seed, e.Describe(shown), e.command(token, shown.Failure), doubt)
}

// rehearse makes a run whose messages are dropped, and which does not fail the test.
func (e *explorer) rehearse(schedule explore.Schedule) *explore.Result {
	return e.Run(new(testing.T), schedule)
}

// isSpoiled reports whether a run that failed has left something behind, such as a package-level lock, that
// fails the plain schedule too.
func (e *explorer) isSpoiled(failed *explore.Result) bool {
	return !failed.Schedule().IsPlain() && e.rehearse(e.PlainAgain()).Failed()
}

// confirm shrinks a run that has failed, and runs the result again. If that goes another way, it says how
// often the schedule fails.
func (e *explorer) confirm(found *explore.Result) (shown *explore.Result, doubt string) {
	shrunk, finished := explore.Shrink(found.Trace(), func(s explore.Schedule) (explore.Trace, bool) {
		r := e.rehearse(s)
		return r.Trace(), r.Failure != explore.Stuck && (!r.Failed() || !e.isSpoiled(r))
	})
	switch again := e.Run(e.t, shrunk.Schedule); {
	case !again.Failed() || again.Digest != shrunk.Digest:
	case finished:
		return again, ""
	default:
		return again, "\n" + explore.CutShort
	}
	const tries = 10
	failed := 0
	for range tries {
		if e.rehearse(found.Schedule()).Failed() {
			failed++
		}
	}
	if failed == tries {
		return found, ""
	}
	return found, fmt.Sprintf("\n%s The schedule failed again in %d of %d runs, so the replay may pass.", notDeterministic, failed, tries)
}

// command returns the command that replays a run.
func (e *explorer) command(token explore.Token, failure explore.Failure) string {
	pattern := strings.Split(e.t.Name(), "/")
	for i, name := range pattern {
		pattern[i] = "^" + regexp.QuoteMeta(name) + "$"
	}
	pkg := "."
	if info, ok := debug.ReadBuildInfo(); ok && strings.Contains(info.Path, "/") {
		pkg = strings.TrimSuffix(info.Path, ".test")
	}
	command := "go test"
	if explore.Patched() {
		command = "tasktest"
	}
	if failure == explore.Race {
		command += " -race"
	}
	quoted := strings.ReplaceAll(strings.Join(pattern, "/"), "'", `'\''`)
	return fmt.Sprintf("%s %s -run '%s' -tasktest.replay=%s", command, pkg, quoted, token)
}

// replayed reports whether there is a replay to do in place of exploring. If it is this
// explorer's, it does it.
func (e *explorer) replayed() bool {
	e.t.Helper()
	if *replayFlag == "" {
		return false
	}
	token, err := explore.ParseToken(*replayFlag)
	if err != nil {
		e.t.Fatalf("tasktest: -tasktest.replay=%q is not what a failure printed: %v", *replayFlag, err)
	}
	if token.Test != e.id {
		return true
	}
	e.AllowDebugger()
	r := e.Replay(e.t, token.Schedule, func() {})
	fmt.Fprint(e.t.Output(), r.Output)
	if r.Digest != token.Digest {
		e.t.Log(explore.StepsDiffer)
	}
	if r.Failed() {
		e.t.Fatal("tasktest: the replay failed. ", e.Describe(r))
	}
	return true
}
