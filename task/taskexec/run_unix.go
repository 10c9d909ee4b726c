//go:build unix

package taskexec

import (
	"cmp"
	"errors"
	"os/exec"
	"runtime"
	"syscall"
	"time"
)

// run runs cmd until its process group is empty, and reports whether it had to be stopped.
func run(cmd *exec.Cmd, stop <-chan struct{}) (stopped bool, err error) {
	if err := isolate(cmd); err != nil {
		return false, err
	}
	var copies outputs
	defer func() { err = cmp.Or(copies.finish(), err) }() // a writer's failure is why the command got SIGPIPE
	if err := copies.redirect(cmd); err != nil {
		return false, err
	}

	in, err := redirectInput(cmd)
	if err != nil {
		return false, err
	}
	defer func() { err = cmp.Or(in.finish(cmd.WaitDelay), err) }()

	// Linux signals the command when the thread that started it ends, and other code could end it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := cmd.Start(); err != nil {
		return false, err
	}
	copies.start()
	in.start()
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		err = cmd.Wait()
	}()
	stopped = interrupted(exited, stop)
	group(cmd.Process.Pid).stop(exited, cmd.WaitDelay)
	return stopped, err
}

// isolate makes cmd the leader of a new process group. A new session is one, and unlike a
// background group it is not suspended for good when it reads the terminal.
func isolate(cmd *exec.Cmd) error {
	attr := *cmp.Or(cmd.SysProcAttr, new(syscall.SysProcAttr))
	if attr.Pgid != 0 {
		return errors.New("taskexec: the command needs a process group of its own, but SysProcAttr.Pgid is set")
	}
	attr.Setsid = !attr.Setpgid && !attr.Foreground
	dieWithParent(&attr)
	cmd.SysProcAttr = &attr
	return nil
}

// A group is a process group.
type group int

// stop returns once the leader has exited, and no other member is left.
func (g group) stop(exited <-chan struct{}, grace time.Duration) {
	if g.signal(syscall.SIGTERM) {
		g.signal(syscall.SIGCONT) // a suspended process could not act on it
		kill := time.AfterFunc(grace, func() { g.signal(syscall.SIGKILL) })
		defer kill.Stop()
	}
	<-exited
	// The others are not our children, so there is nothing to wait on.
	for pause := time.Millisecond; g.signal(0) && g.hasLiveMember(); pause = min(2*pause, 50*time.Millisecond) {
		time.Sleep(pause)
	}
	g.reap()
}

// signal reports whether any member got it.
func (g group) signal(s syscall.Signal) bool { return syscall.Kill(-int(g), s) == nil }

// reap collects the members that have become our children, as orphans do in a container whose
// first process is this one.
func (g group) reap() {
	for {
		if pid, _ := syscall.Wait4(-int(g), nil, syscall.WNOHANG, nil); pid <= 0 {
			return
		}
	}
}
