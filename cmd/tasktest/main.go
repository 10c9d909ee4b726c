// Tasktest is go test, with control over the order in which goroutines run.
//
//	tasktest -explore [tasktest's flags] [go test's flags and packages]
//	tasktest [go test's flags and packages]
//
// With -explore it runs each test under many schedules, and then once as go test does. The tests need no
// change, and the module need not use cotask. A failure prints the command that replays it. The flags are:
//
//	-tasktest.budget DURATION  how long each test is explored; the default is 750ms
//	-tasktest.seed N           explore other schedules than those of the default seed, 1
//	-tasktest.timers           let a timer or a sleep end although other goroutines could run
//	-tasktest.leaks            fail a test that leaves a goroutine behind
//	-tasktest.replay TOKEN     run only the schedule that a failure has printed
//
// Without -explore it runs the tests as go test does, and those that use package tasktest control plain
// goroutines, channels, locks and atomics as well as tasks.
//
// It changes none of your files. The go command is given an overlay with a patched standard library, so the first
// run has to compile that. It supports Go 1.26 and 1.27.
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
