package e2e

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
)

// These are tests of package tasktest under the command.

func TestCorrectCodePassesInsideExploreAndOutside(t *testing.T) {
	explored.expect(t, "tasktest ./meaning", true)
	explored.expect(t, "tasktest -C meaning -race -skip Allocate", true)
}

func TestAFailureSaysWhoWaitsForWhatAndReplays(t *testing.T) {
	for name, patterns := range map[string][]string{
		"ReaderBehindWriter": {
			`task "test" waits in RLock at broken_test.go:22, behind goroutine 1, which waits to write`,
			`goroutine 1, started at broken_test.go:20, waits in Lock at broken_test.go:20, for task "test", which called RLock at broken_test.go:21`,
		},
		"UnlockOfUnlocked":  {`goroutine 1 would have ended the process. fatal error: sync: unlock of unlocked mutex`},
		"TickerLeft":        {`goroutines are left over:\s+goroutine 1, started at broken_test.go:\d+, waits in receive`},
		"TickOvertakes":     {`it ticked`, `select +broken_test.go:\d+ +A TIMER FIRES FIRST`},
		"SleepIsOvertaken":  {`a sleep is no wait`, `A TIMER FIRES FIRST`},
		"InADependency":     {`deadlock:`, `goroutine 1, started at errgroup.go:\d+, waits in send at errgroup.go:\d+`},
		"LostUpdate":        {`an update was lost`},
		"DataRace":          {`WARNING: DATA RACE\n.*\n.*TestDataRace`, `The race detector has reported a data race`},
		"RaceUnderTwoLocks": {`WARNING: DATA RACE\n.*\n.*TestRaceUnderTwoLocks`},
	} {
		t.Run(name, func(t *testing.T) {
			report := explored.expectFailure(t, "tasktest -race ./broken -run "+name, patterns...)
			if name != "DataRace" && name != "RaceUnderTwoLocks" {
				assert.NotContains(t, report, "DATA RACE")
			}
		})
	}
}

// BenchmarkSteps reports runs a second, of a test with three goroutines and of one with 1,500 operations.
func BenchmarkSteps(b *testing.B) {
	for _, flags := range []string{"-race=false", "-race"} {
		binary := filepath.Join(b.TempDir(), "meaning.test")
		explored.expect(b, "tasktest -c -o "+binary+" "+flags+" ./meaning", true)
		for test, runs := range map[string]int{"ThreeGoroutines": 20_000, "ManySteps": 500} {
			b.Run(test+flags, func(b *testing.B) {
				for b.Loop() {
					explored.expect(b, fmt.Sprint("GORACE=atexit_sleep_ms=0 ", binary, " -test.run ", test, " -tasktest.runs ", runs), true)
				}
				b.ReportMetric(float64(runs*b.N)/b.Elapsed().Seconds(), "runs/s")
			})
		}
	}
}
