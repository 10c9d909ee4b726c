// Tasktest runs Go tests as go test does, but controls the order in which their goroutines run. It
// finds bugs that appear only in a rare order, and prints a command that replays each failure.
//
// Usage:
//
//	tasktest -explore [tasktest's flags] [go test's flags and packages]
//	tasktest [go test's flags and packages]
//
// # Exploring ordinary tests
//
// With -explore, tasktest runs each test many times, one goroutine at a time, and picks a different
// order each time. Such an order is called a schedule. Afterwards, each test that has not failed
// also runs in the ordinary way. The tests need no change, and the module does not have to use
// cotask. For example:
//
//	tasktest -explore -race ./...
//
// The flags for -explore are:
//
//	-tasktest.budget DURATION  explore each test for this long; the default is 750ms
//	-tasktest.seed N           explore a different set of schedules; the default seed is 1
//	-tasktest.timers           let a timer fire or a sleep end although other goroutines could run
//	-tasktest.leaks            fail a test that leaves a goroutine behind
//	-tasktest.replay TOKEN     run only the schedule that a failure has printed
//
// # Running tests that use package tasktest
//
// Without -explore, tasktest runs the tests as go test does, with one difference. Under go test,
// package [github.com/cotask/cotask/task/tasktest] controls only tasks. Under this command,
// the package also controls plain goroutines, channels, locks and atomics.
//
// # Requirements
//
// Tasktest supports Go 1.26 and 1.27. It builds the tests with a patched copy of the standard
// library, which it gives to the go command as an overlay, so it changes none of your files. The
// first use takes longer, because the patched library has to be compiled.
//
// For more, see https://github.com/cotask/cotask/blob/main/docs/testing.md.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"

	"github.com/cotask/cotask/cmd/tasktest/internal/overlay"
	"github.com/cotask/cotask/cmd/tasktest/internal/supervisor"
)

// hangUp is SIGHUP, which not every platform names.
const hangUp = syscall.Signal(1)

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
	if len(args) > 3 && args[0] == supervisor.ExecFlag {
		return supervisor.Exec(args[1], args[2], args[3], args[4:])
	}
	if len(args) > 1 && args[0] == overlay.ToolFlag {
		return overlay.RunTool(args[1], args[2:])
	}
	r, err := parseArgs(args)
	if err != nil {
		return err
	}
	if err := os.Chdir(r.dir); err != nil {
		return err
	}
	toolchain, err := overlay.FindToolchain()
	if err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("", "tasktest")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, hangUp)
	defer stop()

	modules, _ := toolchain.Command("list", "-m", "-f", "{{.Dir}}").Output() // go test will say what is wrong
	flags, err := overlay.Write(scratch, toolchain, strings.FieldsFunc(string(modules), func(c rune) bool { return c == '\n' }))
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	covers, err := r.covers(toolchain.Flags)
	if err != nil {
		return err
	}
	if covers {
		flags = append(flags, fmt.Sprintf(`-toolexec="%s" %s`, self, overlay.ToolFlag))
	}
	test := toolchain.Command(append([]string{"test"}, flags...)...)
	test.Stdin, test.Stdout, test.Stderr = os.Stdin, os.Stdout, os.Stderr
	switch {
	case r.orders.Replay != "":
		test.Args, test.Env = append(test.Args, "-count=1", "-v", "-timeout="+r.timeout), append(test.Env, r.orders.Env())
	case r.explores:
		s, err := supervisor.Start(ctx, scratch, r.settings())
		if err != nil {
			return err
		}
		defer s.Stop()
		s.Attach(test, self)
	}
	test.Args = append(test.Args, r.testArgs...)
	if err := test.Start(); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = test.Process.Signal(os.Interrupt) })()
	return test.Wait()
}
