package worker

import (
	"encoding/json"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/cotask/cotask/internal/explore"
)

// These are taken before TestMain can change them, or start a child that would inherit the orders.
var (
	orders        = takeOrders()
	stdin, stdout = os.Stdin, os.Stdout
)

func takeOrders() (o Orders) {
	if explore.Patched() {
		_ = json.Unmarshal([]byte(os.Getenv(ordersVariable)), &o) // there may be none
		_ = os.Unsetenv(ordersVariable)
	}
	return o
}

// Intercept is called by testing.M.Run with the tests that it is about to run. It reports whether they have
// been dealt with.
func Intercept(importPath string, tests []*testing.InternalTest) (done bool) {
	switch {
	case orders.Serve:
		useNewTimers()
		serve(importPath, tests)
		return true
	case orders.Replay != "":
		useNewTimers()
		addReplay(tests)
	case orders.VerdictFile != "":
		readVerdicts()
	}
	return false
}

// patience is how long one step may take. It is short, since a test that exceeds it only goes unexplored.
const patience = 3 * time.Second

// useNewTimers is for Go 1.26, where a module for Go 1.22 or older has timers that cannot be on fake time.
func useNewTimers() { _ = os.Setenv("GODEBUG", os.Getenv("GODEBUG")+",asynctimerchan=0") }

func newExplorer(test testing.InternalTest) *explore.Explorer {
	e := &explore.Explorer{Name: test.Name, Unchanged: test.F, AllowsLeaks: !orders.Leaks, Patience: patience}
	if orders.Timers {
		e.Faults = explore.Timeouts
	}
	return e
}

func addReplay(tests []*testing.InternalTest) {
	token, _ := explore.ParseToken(orders.Replay) // the command has checked it
	for _, test := range tests {
		if ID(test.Name) != token.Test {
			continue
		}
		e := newExplorer(*test)
		e.AllowDebugger()
		test.F = func(t *testing.T) {
			r := e.Replay(t, token.Schedule, func() {})
			fmt.Fprint(t.Output(), r.Output)
			if r.Escape != "" {
				fmt.Fprintf(t.Output(), "tasktest: the replay was given up, since %s.\n%s\n", r.Escape, e.DescribeSteps(r))
				t.FailNow()
			}
			if r.Digest != token.Digest {
				fmt.Fprintln(t.Output(), explore.StepsDiffer)
			}
			if r.Failed() {
				fmt.Fprintln(t.Output(), "tasktest: the replay failed.\n"+e.Describe(r))
				t.FailNow()
			}
			fmt.Fprintln(t.Output(), "tasktest: the replay passed")
		}
		return
	}
	fmt.Println("tasktest: -tasktest.replay is for a test that is not among those selected")
	os.Exit(2)
}

var verdicts map[string]Verdict

func readVerdicts() {
	text, err := os.ReadFile(orders.VerdictFile)
	if err == nil {
		err = json.Unmarshal(text, &verdicts)
	}
	if err != nil {
		panic("tasktest: " + err.Error())
	}
}

// hangTime is how long a test runs before a doubtful report is taken to explain that.
const hangTime = 10 * time.Second

// Announce is called at the start of a test's plain run, and ends the test if exploring has found it to fail.
func Announce(t *testing.T) {
	switch v := verdicts[t.Name()]; {
	case v.Report != "" && v.Reason == "":
		fmt.Fprintln(t.Output(), v.Report)
		t.FailNow()
	case v.Report != "":
		patience := hangTime
		if deadline, ok := t.Deadline(); ok {
			patience = min(patience, time.Until(deadline)/2)
		}
		hang := time.AfterFunc(patience, func() {
			fmt.Printf("tasktest: %s is still running. If it hangs, this may be why:\n%s\n", t.Name(), v.Report)
		})
		t.Cleanup(func() {
			if hang.Stop() && t.Failed() {
				fmt.Fprintln(t.Output(), v.Report)
			}
		})
	case !testing.Verbose() || v.Skipped:
	case v.Reason != "":
		fmt.Fprintln(t.Output(), "tasktest: not explored, since", v.Reason)
	case v.Runs > 0:
		fmt.Fprintf(t.Output(), "tasktest: %d runs passed\n", v.Runs)
	}
}
