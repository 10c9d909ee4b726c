package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

// bin has the command, as the only tasktest on the PATH.
var bin string

func TestMain(m *testing.M) {
	var err error
	if bin, err = os.MkdirTemp("", "tasktest"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(bin)
	if out, err := exec.Command("go", "build", "-o", bin, ".").CombinedOutput(); err != nil { //nolint:gosec // this command
		panic(string(out))
	}
	m.Run()
}

// sh runs a line in the module of test cases.
func sh(t testing.TB, line string) (output string, passed bool) {
	cmd := exec.CommandContext(t.Context(), "sh", "-c", line) //nolint:gosec // the tests' own
	cmd.Dir, cmd.Env = "testdata", append(os.Environ(), "PATH="+bin+string(filepath.ListSeparator)+os.Getenv("PATH"))
	out, err := cmd.CombinedOutput()
	return string(out), err == nil
}

func expect(t testing.TB, line string, passes bool, patterns ...string) string {
	t.Helper()
	out, passed := sh(t, line)
	if passed != passes {
		t.Fatalf("%s: passed is %v:\n%s", line, passed, out)
	}
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(out) {
			t.Errorf("%s: no %s in:\n%s", line, pattern, out)
		}
	}
	return out
}

func TestInstrumentedCodeKeepsItsMeaning(t *testing.T) {
	expect(t, "go test ./meaning", true)
	expect(t, "tasktest -tags marked -instrument old ./meaning ./cgo", true,
		`left alone: .*cgo.go, which uses cgo`, `left alone: .*meaning_test.go:\d+, a select that sends a value with no type`)
	expect(t, "tasktest -C meaning -race -instrument=old -skip Allocates", true)
	expect(t, "tasktest -cover -coverpkg=cases/...,old -instrument old ./meaning -run Range", true, `coverage: [1-9]`)
}

func TestOtherModulesPassTheirOwnTestsInstrumented(t *testing.T) {
	for _, module := range []string{"golang.org/x/sync", "github.com/sourcegraph/conc", "github.com/alitto/pond/v2"} {
		out := expect(t, fmt.Sprintf("tasktest -instrument %s/... %[1]s/...", module), true, `(?m)^ok`)
		t.Log(out)
	}
}

func TestAFailureSaysWhoWaitsForWhatAndReplays(t *testing.T) {
	for name, patterns := range map[string][]string{
		"ReaderBehindWriter": {
			`task "test" waits in RLock at broken_test.go:22, behind goroutine 1, which waits to write`,
			`goroutine 1, started at broken_test.go:20, waits in Lock at broken_test.go:20, for task "test", which called RLock at broken_test.go:21`,
		},
		"UnlockOfUnlocked": {`goroutine 1 would have ended the process. panic: sync: Unlock of a mutex that is not locked`},
		"TickerLeft":       {`goroutines are left over:\s+goroutine 1, started at broken_test.go:\d+, waits in receive`},
		"TickOvertakes":    {`it ticked`, `select +broken_test.go:\d+ +A TIMER FIRES FIRST`},
		"InADependency":    {`deadlock:`, `goroutine 1, started at errgroup.go:\d+, waits in send at errgroup.go:\d+`},
		"DataRace":         {`WARNING: DATA RACE\n.*\n.*TestDataRace`, `The race detector has reported a data race`},
	} {
		t.Run(name, func(t *testing.T) {
			report := expect(t, "tasktest -race -instrument golang.org/x/sync/errgroup ./broken -run "+name, false, patterns...)
			if strings.Contains(report, "not deterministic") || name != "DataRace" && strings.Contains(report, "DATA RACE") {
				t.Error(report)
			}
			replay := regexp.MustCompile(`tasktest .*-tasktest.replay=\S+`).FindString(report)
			expect(t, replay, false, append(patterns, "the replay failed")...)
		})
	}
}

func TestFindingALockAtRunTimeHidesNoRace(t *testing.T) {
	expect(t, "tasktest -race ./broken -run RaceUnderTwoLocks", false, `WARNING: DATA RACE\n.*\n.*TestRaceUnderTwoLocks`)
}

func TestFilesThatAreGivenByNameAreInstrumentedWithTheirImports(t *testing.T) {
	expect(t, "tasktest broken/broken_test.go -run 'LostUpdate|TickerLeft'", false, "an update was lost", "waits in receive")
}

func TestVendoringKeepsWhatInstrumentedCodeImports(t *testing.T) {
	expect(t, "go list -deps "+cotask+"/task/tasktest", true, pointPath)
}

func TestAnEditIsNeverMissed(t *testing.T) {
	name := filepath.Join("testdata", "edited", "edited_test.go")
	t.Cleanup(func() { _ = os.RemoveAll(filepath.Dir(name)) })
	for i, line := range []string{"ch <- 1; _ = <-ch", "ch <- 2; _ = <-ch", "ch <- 1; _ = <-hc"} { // of one size and time
		source := "package edited\nimport \"testing\"\nfunc TestIt(t *testing.T) { ch := make(chan int, 1); " + strings.Replace(line, "_ = <-ch", "t.Log(<-ch)", 1) + " }\n"
		if err := writeFile(name, []byte(source)); err != nil {
			t.Fatal(err)
		}
		_ = os.Chtimes(name, time.Unix(1, 0), time.Unix(1, 0))
		expect(t, "tasktest -v ./edited", i < 2, []string{`:3: 1\n`, `:3: 2\n`, `edited_test.go:3:\d+: undefined: hc`}[i])
	}
}

func TestMisuseGetsAClearMessage(t *testing.T) {
	expect(t, "tasktest -overlay x.json", false, "tasktest: -overlay cannot be given")
	expect(t, "tasktest -instrument no.such/package ./other", false, "tasktest: -instrument: .*no.such/package")
	expect(t, "tasktest -instrument sync ./other", true, "left alone: sync, which is in the standard library")
	expect(t, "tasktest -C old", true, "left alone: everything")
	expect(t, "tasktest ./missing", false, "directory not found")
}

func TestThePackagesAreFoundAsGoTestFindsThem(t *testing.T) {
	for line, want := range map[string]string{
		"":                                  ".",
		"-race -run X ./a ./b -count 1":     "./a ./b",
		"--tags=t ./a -v word":              "./a",
		"-tasktest.seed 3":                  ".",
		"./a -test.run X -args -tags t ./b": "./a",
	} {
		r, err := parseArgs(strings.Fields(line))
		if err != nil || strings.Join(r.patterns, " ") != want || !slices.Equal(r.testArgs, strings.Fields(line)) {
			t.Errorf("%q gives %+v, %v", line, r, err)
		}
	}
}

// BenchmarkSchedules reports schedules a second, on three goroutines that share a lock and a channel.
func BenchmarkSchedules(b *testing.B) {
	test := filepath.Join(b.TempDir(), "meaning.test")
	expect(b, "tasktest -c -o "+test+" ./meaning", true)
	const runs = 5000
	for b.Loop() {
		expect(b, fmt.Sprint(test, " -test.run ThreeGoroutines -tasktest.runs ", runs), true)
	}
	b.ReportMetric(float64(runs*b.N)/b.Elapsed().Seconds(), "schedules/s")
}

// BenchmarkSecondRun compares the command with go test, when nothing has changed and no test is run.
func BenchmarkSecondRun(b *testing.B) {
	for _, packages := range []string{"./meaning", "-C ../../.. ./task/..."} {
		b.Run(filepath.Base(packages), func(b *testing.B) {
			timed := func(command string) time.Duration {
				start := time.Now()
				expect(b, command+" "+packages+" -count 1 -run '^$'", true)
				return time.Since(start)
			}
			timed("go test")
			timed("tasktest")
			var theirs, ours time.Duration
			for b.Loop() {
				theirs, ours = theirs+timed("go test"), ours+timed("tasktest")
			}
			b.ReportMetric(ours.Seconds()/theirs.Seconds(), "×go-test")
		})
	}
}
