//go:build unix

package taskexec

import (
	"errors"
	"os"
	"slices"
	"sync/atomic"
	"syscall"
	"time"
)

// A session is a command and all that it has started, except for the daemons that have left it.
// It can hold several process groups, since programs such as timeout make their own.
type session struct {
	leader int  // the command's process ID, which is also that of the session and of its first group
	over   bool // it has been seen empty, so the ID may now be another program's

	groups map[int]bool // the session's process groups that still existed at the last sweep
}

func sessionOf(leader int) *session {
	return &session{leader: leader, groups: map[int]bool{leader: true}}
}

type process struct {
	pid, group int
	isZombie   bool // it still takes signals, and in many containers nobody reaps it
}

// running returns the processes that have not ended, and that this program may signal.
// The leader must have been waited for.
func (s *session) running() []process {
	if s.over {
		return nil
	}
	found := s.sweep()
	if len(found) == 0 && len(s.groups) > 0 {
		found = s.sweep() // the list may have missed a process whose parent was just exiting
	}
	if len(found) == 0 {
		s.over = true
		for group := range s.groups { // which hold only zombies, unless a process has been missed again
			signalGroup(group, syscall.SIGKILL)
		}
	}
	return found
}

func (s *session) sweep() []process {
	all := listProcesses(s.leader)
	for _, p := range all {
		s.groups[p.group] = true
	}
	for group := range s.groups {
		reap(group)
		if !signalGroup(group, 0) {
			delete(s.groups, group)
		}
	}
	return slices.DeleteFunc(all, func(p process) bool { return p.isZombie || !s.groups[p.group] })
}

// writesTo reports whether one of the processes may still write to one of the files.
func writesTo(processes []process, files []os.FileInfo) bool {
	return slices.ContainsFunc(processes, func(p process) bool { return slices.ContainsFunc(files, p.hasOpen) })
}

// stop returns once the leader has exited, and no other process is left. It asks with SIGTERM, and
// insists with SIGKILL after grace.
//
// If there is an interrupt function, that asks the leader first. The others then get SIGTERM only
// once the leader has exited, or if the function fails. stop returns that failure.
func (s *session) stop(exited <-chan struct{}, grace time.Duration, interrupt func() error) error {
	if s.over {
		return nil
	}
	var overdue atomic.Bool
	kill := time.AfterFunc(grace, func() {
		overdue.Store(true)
		s.signal(syscall.SIGKILL)
	})
	defer kill.Stop()
	defer func() { // even if interrupt panics
		s.signal(syscall.SIGTERM, syscall.SIGCONT) // a suspended process could not act on the first
		<-exited
		// The others are not our children, so there is nothing to wait on.
		for pause := firstPause; len(s.running()) > 0; pause = nextPause(pause) {
			if overdue.Load() {
				s.signal(syscall.SIGKILL) // for any group that has been made since
			}
			time.Sleep(pause)
		}
	}()
	if interrupt == nil {
		return nil
	}
	if err := interrupt(); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	<-exited
	return nil
}

const firstPause = time.Millisecond

func nextPause(pause time.Duration) time.Duration { return min(2*pause, 50*time.Millisecond) }

// signal signals each group once. The leader's comes before the others are listed, so that a process
// which is just leaving that group is found in one place or the other.
func (s *session) signal(signals ...syscall.Signal) {
	signalled := map[int]bool{}
	sendOnce := func(group int) {
		if !signalled[group] {
			signalled[group] = true
			for _, signal := range signals {
				signalGroup(group, signal)
			}
		}
	}
	sendOnce(s.leader)
	for _, p := range listProcesses(s.leader) {
		sendOnce(p.group)
	}
}

// signalGroup reports whether any process got the signal.
func signalGroup(group int, signal syscall.Signal) bool { return syscall.Kill(-group, signal) == nil }

// reap collects the processes of the group that have become our children, as orphans do in a
// container whose first process is this one.
func reap(group int) {
	for {
		if pid, _ := syscall.Wait4(-group, nil, syscall.WNOHANG, nil); pid <= 0 {
			return
		}
	}
}
