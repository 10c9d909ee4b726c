// Tasktest is go test, with the code instrumented so that package tasktest can control its goroutines,
// channels, locks and atomics.
//
//	tasktest [-instrument PACKAGES] [go test's flags and packages]
//
// It instruments the main module's packages, and those that -instrument lists, with commas between
// them. It changes no file of yours: the copies are in the user's cache directory, and reach the
// compiler as an overlay. Outside a run of package tasktest, they behave as the originals do.
package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
)

func main() {
	err := run(os.Args[1:])
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		os.Exit(max(exit.ExitCode(), 1))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "tasktest:", err)
		os.Exit(2)
	}
}

func run(args []string) error {
	r, err := parseArgs(args)
	if err != nil {
		return err
	}
	if err := os.Chdir(r.dir); err != nil {
		return err
	}
	o, err := overlayFor(r)
	if err != nil {
		return err
	}
	for _, note := range o.Notes {
		fmt.Fprintln(os.Stderr, "tasktest: left alone:", note)
	}
	test := exec.Command("go", append([]string{"test", "-overlay=" + o.Path}, r.testArgs...)...) //nolint:gosec // the user's own arguments
	test.Stdin, test.Stdout, test.Stderr = os.Stdin, os.Stdout, os.Stderr
	test.Env = append(os.Environ(), "TASKTEST_COMMAND="+r.command())
	signal.Notify(make(chan os.Signal, 1), os.Interrupt) // go test gets Ctrl-C too, and says what it has
	return test.Run()
}

// command returns how a failure's replay has to begin.
func (r request) command() string {
	if len(r.extra) == 0 {
		return "tasktest"
	}
	return "tasktest -instrument='" + strings.ReplaceAll(strings.Join(r.extra, ","), "'", `'\''`) + "'"
}
