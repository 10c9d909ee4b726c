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
	"github.com/cotask/cotask/internal/failure/errtree"
)

const defaultGrace = 5 * time.Second

// A command is an exec.Cmd, and how to stop it.
type command struct {
	*exec.Cmd
	grace     time.Duration
	interrupt func() error // the caller's own Cancel function; nil if there is none
	unstarted *exec.Cmd    // a copy, if it has a context of its own
}

// runUntil runs cmd until it exits, or until ctx or the context of exec.CommandContext ends.
func runUntil(ctx context.Context, cmd *exec.Cmd) error {
	c := command{Cmd: cmd, grace: cmp.Or(cmd.WaitDelay, defaultGrace)}
	either, stop := context.WithCancel(ctx)
	defer stop()
	if cmd.Cancel != nil {
		c.unstarted = new(*cmd)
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
	why := cmp.Or(c.ownContextErr(), context.Canceled) // it is live if somebody has called Cancel by hand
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

// ownContextErr returns the Err of the context that exec.CommandContext was given, or nil if there
// is none. A Cmd does not show its context, but Start checks that first and returns its error.
func (c command) ownContextErr() error {
	if c.unstarted == nil {
		return nil
	}
	probe := *c.unstarted
	probe.Path, probe.Stdin, probe.Stdout, probe.Stderr = "\x00", nil, nil, nil // no process is made for that path
	if err := probe.Start(); errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return nil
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
