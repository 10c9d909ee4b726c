// Package taskexec runs a command so that return means stopped, for all that it has started.
//
//	out, err := taskexec.Output(ctx, exec.Command("git", "rev-parse", "HEAD"))
//
// On Unix the command gets a session and a process group of its own. A cancellation sends the
// group SIGTERM, and after a grace SIGKILL, and waits until it is empty. So does the command's
// own exit, for whatever it has left behind. Only a process that has left the group, as a daemon
// does, goes on.
//
// The command has no controlling terminal, so it cannot ask for a password there, and Ctrl-C
// reaches it only by way of the context: use signal.NotifyContext. If this program dies, Linux
// sends the command SIGTERM, and other systems leave it running.
//
// Where there are no process groups, as on Windows, a cancellation kills the command at once, and
// not what it has started.
package taskexec

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"time"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/task"
)

const defaultGrace = 5 * time.Second

// Run is cmd.Run, as a task that is named after the program. It waits without the executor's turn.
// The grace is cmd.WaitDelay, where zero means 5 s. Run takes cmd over, and changes its fields.
//
// A failure names the program, but not its arguments, and ends with the last 4 KiB of standard error.
// Those are also the Stderr of its *exec.ExitError. If cmd.Stderr is an *os.File, the command writes
// there directly, and nothing is kept. Give one to a command that starts a daemon, since any pipe
// is closed when Run returns.
//
// A Read of cmd.Stdin that still blocks a grace after the command has ended is left behind.
//
// Cancellation: it is a safe point. A command that had to be stopped returns an echo, whatever its
// exit status.
func Run(ctx context.Context, cmd *exec.Cmd) error {
	mustBeNew("Run", cmd)
	name := filepath.Base(cmd.Path)
	_, err := task.NewVoid(name, func(ctx context.Context) error {
		stderr := captureStderr(cmd)
		err := task.Blocking(ctx, func() error { return runUntil(ctx, cmd) })
		if err == nil {
			return nil
		}
		if exit, ok := errors.AsType[*exec.ExitError](err); ok {
			exit.Stderr = stderr.Bytes()
		}
		return fmt.Errorf("%s: %w%s", printable(name), err, stderr.suffix())
	}).Await(ctx)
	return err
}

// Output is Run, and returns the standard output, also after a failure. It panics if cmd.Stdout is set.
func Output(ctx context.Context, cmd *exec.Cmd) ([]byte, error) {
	if mustBeNew("Output", cmd); cmd.Stdout != nil {
		panic("taskexec: Output of a command whose Stdout is set")
	}
	var stdout bytes.Buffer
	cmd.Stdout = &stdout
	err := Run(ctx, cmd)
	return stdout.Bytes(), err
}

func mustBeNew(call string, cmd *exec.Cmd) {
	if cmd == nil || cmd.Process != nil {
		panic("taskexec: " + call + " of a command that is nil, or has been started; make a new one for each attempt")
	}
}

// captureStderr keeps the two outputs in one stream, and so in order, if they were one.
func captureStderr(cmd *exec.Cmd) *tail {
	end := new(tail)
	switch cmd.Stderr.(type) {
	case *os.File:
		return end
	case nil:
		cmd.Stderr = end
		return end
	}
	both := io.MultiWriter(end, cmd.Stderr)
	if reflect.ValueOf(cmd.Stderr).Comparable() && cmd.Stdout == cmd.Stderr {
		cmd.Stdout = both
	}
	cmd.Stderr = both
	return end
}

var errOwnContext = errors.New("the context of exec.CommandContext has ended")

func runUntil(ctx context.Context, cmd *exec.Cmd) error {
	if cmd.WaitDelay = cmp.Or(cmd.WaitDelay, defaultGrace); cmd.Cancel != nil {
		// It is from exec.CommandContext, whose own way is to kill the command at once.
		var stop context.CancelCauseFunc
		ctx, stop = context.WithCancelCause(ctx)
		defer stop(nil)
		cmd.Cancel = func() error { stop(errOwnContext); return nil }
	}
	stopped, err := run(cmd, ctx.Done())
	if stopped && context.Cause(ctx) == errOwnContext { //nolint:errorlint // it is ours
		return errors.Join(errOwnContext, err)
	}
	if stopped {
		return cancel.Echo(ctx, cmp.Or(err, ctx.Err()))
	}
	return err
}

// interrupted waits for the command to exit or for stop, and reports whether stop came first.
func interrupted(exited, stop <-chan struct{}) bool {
	select {
	case <-exited:
	case <-stop:
	}
	select {
	case <-exited:
		return false
	default:
		return true
	}
}
