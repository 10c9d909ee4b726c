package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The searches for bugs end when they have found them, so a slow machine only takes longer.
const (
	briefly    = "tasktest -explore -tasktest.budget 100ms "
	untilFound = "tasktest -explore -tasktest.budget 1m "
)

func TestOrdinaryTestsAreExploredAndPass(t *testing.T) {
	for _, flags := range []string{"", "-race", "-trimpath -cover -shuffle off -count 1"} {
		unchanged.expect(t, briefly+flags+" ./correct", true, `tasktest: explored 24 of 24 tests, in \d+ runs\.\n$`)
	}
}

func TestATestThatCannotBeExploredRunsOnceAndIsNamed(t *testing.T) {
	log := filepath.Join(t.TempDir(), "log")
	unchanged.expect(t, "CHILD_LOG="+log+" tasktest -explore -tasktest.budget 2s ./unexplorable", true,
		"explored 1 of 15 tests",
		"unchanged/unexplorable TestSocket: it opens a real socket",
		"TestSocketOfTestMain: it uses a real socket",
		"TestBubbleWaitsForAnOuterLock: a call of synctest.Test in it waits for a lock",
		"TestChild: it starts a child process",
		"TestGoroutineOfTestMain, TestGoroutineThatIsStartedOnce: it works with a goroutine from init, TestMain or an earlier run",
		"TestRegistration, TestRegisters: it does not pass again and again in one process",
		"TestNeedsAnEarlierTest: ",
		`TestOneScheduleNeverStops: under one schedule it blocks or computes .*\n +tasktest -explore`,
		"TestFilePipe: it waits for real I/O",
		"TestSignal: it sends a signal",
		"TestAllocations: it counts allocations",
		`TestRealTime: it fails under each schedule that was tried. To see how:\n +tasktest -explore`)
	assert.NoDirExists(t, "testdata/unchanged/unexplorable/pipe", "a test that is given up still runs its cleanups")
	ran, err := os.ReadFile(log) //nolint:gosec // the test's own
	require.NoError(t, err)
	assert.Equal(t, "ran\n", string(ran))
}

func TestEachBugIsFoundShrunkAndReplayed(t *testing.T) {
	for name, c := range map[string]struct {
		preemptions int
		patterns    []string
	}{
		"InASubtest":      {1, []string{"an update was lost", `subtest row +WaitGroup.Wait`, `atomic StoreInt32 +bugs_test.go:\d+`}},
		"InSynctest":      {1, []string{"an update was lost"}},
		"AmongBystanders": {1, []string{"an update was lost"}},
		"LockOrder":       {1, []string{`goroutine 1, started at bugs_test.go:\d+, waits in Lock at bugs_test.go:\d+, for goroutine 2, which called Lock at`}},
		"SendAfterClose":  {0, []string{`goroutine 1 would have ended the process. panic: send on closed channel`, `TestSendAfterClose.func1\(\)\n.*bugs_test.go`}},
		"Exit":            {0, []string{`goroutine 2 would have ended the process. It called os.Exit\(3\)`}},
		"Select":          {0, []string{"a result was dropped", "chooses among 2 cases"}},
		"OfOneLength":     {0, []string{"the sleep has ended first"}},
		"SpinsForEver":    {0, []string{`livelock: still going after 1000000 steps`, `goroutine 1, started at bugs_test.go:\d+, is running`}},
		"DoubleUnlock":    {0, []string{`fatal error: sync: unlock of unlocked mutex`, `TestDoubleUnlockUnderARecover.func2`}},
		"UniqueName":      {-1, []string{"an update was lost"}},
		"MissedSignal":    {0, []string{`goroutine 2, started at bugs_test.go:\d+, waits in Cond.Wait at bugs_test.go`}},
		"MapOrder":        {0, []string{"the last came first"}},
		"RandomNumber":    {0, []string{"unlucky"}},
	} {
		t.Run(name, func(t *testing.T) {
			report := unchanged.expectFailure(t, untilFound+"./buggy -run "+name, c.patterns...)
			if c.preemptions >= 0 { // a test that cannot repeat its random numbers cannot be shrunk
				assert.Equal(t, c.preemptions, strings.Count(report, "preempts"), report)
			}
			assert.NotContains(t, report, "atomic Add", "a bystander's step")
		})
	}
}

func TestADataRaceIsFoundAndReplayed(t *testing.T) {
	report := unchanged.expectFailure(t, untilFound+"-race ./buggy -run RaceBehind", `WARNING: DATA RACE\n.*\n.*TestRaceBehindALock`, "has reported a data race")
	assert.Equal(t, 1, strings.Count(report, "WARNING: DATA RACE"))
	unchanged.expectFailure(t, untilFound+"-race ./buggy -run RaceAfter", `WARNING: DATA RACE\n.*\n.*TestRaceAfterTheTest`)
}

func TestCoverageHidesNoBug(t *testing.T) {
	module("old").expectFailure(t, untilFound+"-covermode atomic", "an update was lost")
	module("old").expectFailure(t, "GOFLAGS=-cover "+untilFound, "an update was lost")
	module("old").expect(t, briefly+"-coverpkg sync", false, "must leave out the standard library")
	module("old").expect(t, briefly+"-cover -toolexec env", false, "-toolexec cannot be given with coverage")
}

func TestAFailureThatDependsOnChanceSaysHowOftenItsReplayFails(t *testing.T) {
	for range 10 { // a few replays may all go one way
		out, _ := unchanged.command(t, untilFound+"./buggy -run Chance").CombinedOutput()
		if strings.Contains(string(out), "Chance is involved") {
			assert.Regexp(t, `The replay failed \d+ times in \d+\.`, string(out))
			return
		}
	}
	t.Error("chance was never mentioned")
}

func TestATestThatFailsAnywayGetsItsScheduleToo(t *testing.T) {
	unchanged.expectFailure(t, briefly+"./buggy -run AlwaysFails", "it is simply wrong")
}

func TestTimersAndLeaksCountOnlyWhenAskedFor(t *testing.T) {
	unchanged.expect(t, briefly+"./optional", true, "explored 3 of 3")
	unchanged.expect(t, briefly+"-tasktest.timers ./optional -run InABubble", true, "explored 1 of 1")
	unchanged.expectFailure(t, untilFound+"-tasktest.timers ./optional -run Sleeps", "it was not ready", "A TIMER FIRES FIRST")
	unchanged.expectFailure(t, untilFound+"-tasktest.leaks ./optional -run Leaves", `left over:\s+goroutine 1, started at flags_test.go:\d+, waits in send`)
}

func TestATestMainThatCannotRunTwiceAtOnceGetsOneWorker(t *testing.T) {
	unchanged.expectFailure(t, untilFound+"./port", "the goroutine was first")
	unchanged.expect(t, untilFound+"./port", false, "explored 3 of 3")
	assert.NoDirExists(t, "testdata/unchanged/port/taken", "the end of TestMain has run each time")
}

func TestAnOldModuleIsExplored(t *testing.T) {
	module("old").expectFailure(t, untilFound, "an update was lost")
}

func TestFlagsOfGoTestKeepTheirMeaning(t *testing.T) {
	unchanged.expect(t, briefly+"./buggy -run InASubtest/fine", true, "explored 1 of 1")
	unchanged.expect(t, briefly+"./buggy -list Exit", true, `^TestExit\nok`)
	unchanged.expect(t, untilFound+"./buggy -failfast", false, "explored 1 of 1", "schedule that fails:\n  unchanged/buggy TestInASubtest\n$")
	unchanged.expect(t, briefly+"./unexplorable -run RealTime -timeout 1s", false, "panic: test timed out after 1s")
	unchanged.expectFailure(t, untilFound+"-C buggy bugs_test.go -run Select", "a result was dropped")

	out, _ := unchanged.command(t, untilFound+"./buggy -json -run 'InASubtest|Select'").Output()
	var failed []string
	for line := range strings.Lines(string(out)) {
		var event struct{ Action, Test string }
		require.NoError(t, json.Unmarshal([]byte(line), &event))
		if event.Action == "fail" {
			failed = append(failed, event.Test)
		}
	}
	assert.Equal(t, []string{"TestInASubtest", "TestSelect", ""}, failed)
}

func TestTestsThatUsePackageTasktestExploreThemselves(t *testing.T) {
	explored.expect(t, briefly+"./broken -run LostUpdate", false, "an update was lost", "Another 1 use package tasktest")
}

func TestMisuseGetsAClearMessage(t *testing.T) {
	unchanged.expect(t, "tasktest ./missing", false, "directory not found")
	unchanged.expect(t, "tasktest -explore ./buggy -run Select -tasktest.replay=1,2,-1", false, "is for a test that is not among those selected")
}
