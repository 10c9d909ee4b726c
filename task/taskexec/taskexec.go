// Package taskexec runs external commands, and makes sure that they have stopped when the call
// returns.
//
// When its context is cancelled, [exec.CommandContext] kills only the process that it started, and
// the children of that process keep running. [Run] and [Output] stop the children too, and return
// only when the command and its children have ended. Make the command with package os/exec as
// usual:
//
//	out, err := taskexec.Output(ctx, exec.Command("git", "rev-parse", "HEAD"))
//
// # Cancellation
//
// On Unix, the command starts in a new session, which its child processes inherit. When the context
// is cancelled, Run sends SIGTERM to every process in that session, sends SIGKILL after a grace
// period, and waits until no process is left. The grace period is cmd.WaitDelay, or 5 seconds if
// that field is zero. Only a process that has left the session, as a daemon does, keeps running.
//
// On Unix systems other than Linux, the signals reach only the command's own process group. The
// same is true on Linux if cmd.SysProcAttr.Foreground is set. On systems without process groups,
// such as Windows, a cancellation kills the command at once and does not stop its children.
//
// # Processes that the command leaves behind
//
// A command may exit by itself and leave other processes running. On Unix, those processes have one
// second to end or to leave the session, and are then stopped as after a cancellation.
//
// A process that still has the command's output open has the whole grace period to close the
// output. If the output is still open after the grace period, it may be incomplete, and Run returns
// an error that matches [exec.ErrWaitDelay].
//
// # Terminals and signals
//
// On Unix, the command has no controlling terminal. So it cannot ask for a password on the
// terminal, and Ctrl-C does not reach it directly. To stop the command on Ctrl-C, pass a context
// from [os/signal.NotifyContext].
//
// If your program dies, Linux sends the command SIGTERM. Other systems leave the command running.
//
// The manual has more: https://github.com/cotask/cotask/blob/main/docs/recipes.md#commands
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

	"github.com/cotask/cotask/internal/observe/callsite"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/task"
)

// Run starts cmd and waits for it to end, like [exec.Cmd.Run]. It also waits for the processes that
// cmd has started, or stops them, as the package documentation describes. The command runs as a
// task that is named after the program, and does not count against its executor's limit while it
// waits.
//
// Run takes over cmd and changes its fields. It panics if cmd is nil or has already been started,
// so make a new command for each attempt.
//
// # Errors
//
// If the command fails, the error's message names the program, but not its arguments, and ends with
// the last 4 KiB of the command's standard error. The same bytes are in the Stderr field of the
// [exec.ExitError] that the error wraps. The exception is a cmd.Stderr that is an [os.File]: the
// command writes to the file directly, and Run keeps no copy.
//
// # Cancellation
//
// If ctx is already cancelled, Run returns the cancellation error without starting the command. If
// ctx is cancelled later, Run stops the command and waits for it to end. The command gets a grace
// period between SIGTERM and SIGKILL, which is cmd.WaitDelay, or 5 seconds if that field is zero. A
// command from [exec.CommandContext] is also stopped when its own context is cancelled.
//
// If the command had to be stopped, Run returns an error that matches the error of the cancelled
// context, whatever the command's exit status was.
//
// If you have set cmd.Cancel, Run calls that function instead of sending SIGTERM, whichever context
// was cancelled. The command's other processes then get SIGTERM once the command has exited.
//
// Run cannot interrupt a Read of cmd.Stdin. If a Read is still blocked one grace period after the
// command has ended, Run returns and leaves that Read running.
func Run(ctx context.Context, cmd *exec.Cmd) error {
	mustBeNew("Run", cmd)
	name := filepath.Base(cmd.Path)
	t := task.NewVoid(name, func(ctx context.Context) error {
		stderr := captureStderr(cmd)
		err := task.Blocking(ctx, func() error { return runUntil(ctx, cmd) })
		if err == nil {
			return nil
		}
		if exit, ok := errors.AsType[*exec.ExitError](err); ok {
			exit.Stderr = stderr.Bytes()
		}
		return fmt.Errorf("%s: %w%s", printable(name), err, stderr.suffix())
	})
	if sched.Locate(ctx).Hooks() != nil {
		core := sched.TaskOf(t.Promise())
		core.Code = cmp.Or(callsite.Find(callsite.IsWritten), core.Code) // there may be no call, if Run was passed to a Map
	}
	_, err := t.Await(ctx)
	return err
}

// Output runs cmd as [Run] does, and returns the command's standard output. If the command fails or
// is cancelled, Output returns the output so far along with the error. Output panics if cmd.Stdout
// is already set.
func Output(ctx context.Context, cmd *exec.Cmd) ([]byte, error) {
	mustBeNew("Output", cmd)
	if cmd.Stdout != nil {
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
