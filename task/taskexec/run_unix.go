//go:build unix

package taskexec

import (
	"cmp"
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"syscall"
	"time"

	"github.com/cotask/cotask/internal/failure/errlist"
)

// run runs the command until its session is empty, and reports whether stop has cut it short.
func (c command) run(stop <-chan struct{}) (stopped bool, err error) {
	if err := isolate(c.Cmd); err != nil {
		return false, err
	}
	// Package exec would time the grace as well, and could kill the command before it had been asked to stop.
	c.WaitDelay = 0
	var out outputs
	defer out.close()
	if err := out.redirect(c.Cmd); err != nil {
		return false, err
	}

	in, err := redirectInput(c.Cmd)
	if err != nil {
		return false, err
	}
	defer func() { err = cmp.Or(in.finish(c.grace), err) }()

	// Linux signals the command when the thread that started it ends, and other code could end it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := c.Start(); err != nil {
		return false, err
	}
	out.start()
	in.start()
	var exit error
	exited, s := make(chan struct{}), sessionOf(c.Process.Pid)
	go func() {
		defer close(exited)
		exit = c.Wait()
	}()
	if interrupted(exited, stop) {
		interruptErr := s.stop(exited, c.grace, c.interrupt)
		_, writeErr := out.finish()
		return true, errlist.Combine(cmp.Or(writeErr, exit), interruptErr)
	}

	defer func() { _ = s.stop(exited, c.grace, nil) }()
	stopped = c.awaitLeftovers(s, &out, stop)
	filesOpen := writesTo(s.running(), out.files)
	pipesEnded, writeErr := out.finish()
	switch {
	case writeErr != nil || exit != nil || pipesEnded && !filesOpen:
		return false, cmp.Or(writeErr, exit) // a writer's failure is why the command got SIGPIPE
	case stopped:
		return true, nil
	}
	return false, fmt.Errorf("it has exited, but %v later a process that it started still had its output open: %w", c.grace, exec.ErrWaitDelay)
}

// timeToDetach is how long a process has to leave the session after the command has exited. Many
// daemons fork, let the parent exit, and only then call setsid.
const timeToDetach = time.Second

// awaitLeftovers waits for the processes that a command has left running, and reports whether a
// cancellation has ended the wait. It waits up to timeToDetach for any process, and up to the grace
// for one that still has the output open.
func (c command) awaitLeftovers(s *session, out *outputs, stop <-chan struct{}) (stopped bool) {
	exitedAt := time.Now()
	for pause := firstPause; ; pause = nextPause(pause) {
		left, copying, waited := s.running(), out.copying(), time.Since(exitedAt)
		mayDetach := len(left) > 0 && waited < timeToDetach
		if !mayDetach && (waited >= c.grace || copying == nil && !writesTo(left, out.files)) {
			return false
		}
		if pause > firstPause && c.ownContextErr() != nil { // package exec no longer watches it
			return true
		}
		select {
		case <-copying:
		case <-time.After(pause):
		case <-stop:
			return true
		}
	}
}

// isolate makes cmd the leader of a new session, unless it is to have the terminal. A session begins
// with a new process group too, so it stands in for Setpgid.
func isolate(cmd *exec.Cmd) error {
	attr := *cmp.Or(cmd.SysProcAttr, new(syscall.SysProcAttr))
	if attr.Pgid != 0 {
		return errors.New("taskexec: the command needs a process group of its own, but SysProcAttr.Pgid is set")
	}
	attr.Setsid, attr.Setpgid = !attr.Foreground, false
	dieWithParent(&attr)
	cmd.SysProcAttr = &attr
	return nil
}
