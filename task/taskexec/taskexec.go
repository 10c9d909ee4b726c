// Package taskexec runs a command so that return means stopped, for all that it has started.
//
//	out, err := taskexec.Output(ctx, exec.Command("git", "rev-parse", "HEAD"))
//
// On Unix the command gets a session of its own. A cancellation sends SIGTERM to every process in
// that session, and SIGKILL after a grace, and waits until none is left. Only a process that has left
// the session, as a daemon does, goes on. Systems other than Linux reach only the command's own
// process group, and so does Linux if SysProcAttr.Foreground is set.
//
// When the command exits by itself, what it has left running has a second to end or to detach, and
// is then stopped in the same way. A process that still has the command's output open has the whole
// grace to close it. After that the output may be incomplete, and the error matches exec.ErrWaitDelay.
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

	"github.com/cotask/cotask/internal/observe/callsite"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/task"
)

// Run is cmd.Run, as a task that is named after the program. It waits without the executor's turn.
// The grace is cmd.WaitDelay, where zero means 5 s. Run takes cmd over, and changes its fields.
//
// A failure names the program, but not its arguments, and ends with the last 4 KiB of standard error.
// Those are also the Stderr of its *exec.ExitError. If cmd.Stderr is an *os.File, the command writes
// there directly, and nothing is kept.
//
// A Read of cmd.Stdin cannot be interrupted. One that still blocks a grace after the command has
// ended is left behind.
//
// A command from exec.CommandContext is also stopped when its own context ends. If you have set
// cmd.Cancel, Run calls that in place of sending SIGTERM, whichever context has ended. The other
// processes then get SIGTERM once the command has exited.
//
// Cancellation: it is a safe point. A command that had to be stopped returns an echo of the context
// that ended, whatever its exit status.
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

// Output is Run, and returns the standard output, also after a failure. It panics if cmd.Stdout is set.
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
