package taskexec

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"reflect"
	"runtime"
	"strings"
	"time"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/errtree"
)

const defaultGrace = 5 * time.Second

// A command is an exec.Cmd, and how to stop it.
type command struct {
	*exec.Cmd
	grace     time.Duration
	interrupt func() error // the caller's own Cancel function; nil if there is none
}

// runUntil runs cmd until it exits, or until ctx or the context of exec.CommandContext ends.
func runUntil(ctx context.Context, cmd *exec.Cmd) error {
	c := command{Cmd: cmd, grace: cmp.Or(cmd.WaitDelay, defaultGrace)}
	either, stop := context.WithCancel(ctx)
	defer stop()
	unstarted := *cmd
	if cmd.Cancel != nil {
		if !isDefaultCancel(cmd.Cancel) {
			c.interrupt = cmd.Cancel
		}
		cmd.Cancel = func() error {
			stop()
			return os.ErrProcessDone // so that Wait returns the exit status and nothing else
		}
	}
	stopped, err := c.run(either.Done())
	switch {
	case !stopped:
		return err
	case ctx.Err() != nil:
		return cancel.Echo(ctx, cmp.Or(err, ctx.Err()))
	}
	why := ownContextErr(&unstarted)
	if err == nil {
		return why
	}
	return &stoppedError{errtree.Wrapper{Err: err}, why}
}

// isDefaultCancel reports whether fn is the function that exec.CommandContext sets. That one is not
// called, since it would kill the command with no grace.
func isDefaultCancel(fn func() error) bool {
	code := runtime.FuncForPC(reflect.ValueOf(fn).Pointer())
	file, _ := code.FileLine(code.Entry())
	return strings.HasSuffix(file, "os/exec/exec.go")
}

// ownContextErr returns the error of a command's own context, which has ended. A Cmd does not show
// its context, but Start checks it first and returns its error.
func ownContextErr(unstarted *exec.Cmd) error {
	unstarted.Path = os.DevNull // so that nothing can run, if somebody has called Cancel by hand
	if errors.Is(unstarted.Start(), context.DeadlineExceeded) {
		return context.DeadlineExceeded
	}
	return context.Canceled
}

// A stoppedError is the exit of a command that its own context has stopped. It is an echo of that
// context.
type stoppedError struct {
	errtree.Wrapper
	why error
}

func (e *stoppedError) Error() string        { return e.Wrapper.Error() + " (" + e.why.Error() + ")" }
func (e *stoppedError) Is(target error) bool { return target == e.why }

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
