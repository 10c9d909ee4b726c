//go:build unix

package cancelerr

import "syscall"

// wasKilled reports whether err is an *exec.ExitError for a signal that stops a process on
// purpose. Any other, such as SIGSEGV, is a failure even during a cancellation.
func wasKilled(err error) bool { return wasTerminated(err) || diedOf(err, syscall.SIGKILL) }

// wasTerminated is wasKilled for the two signals that ask a process to stop.
func wasTerminated(err error) bool {
	return diedOf(err, syscall.SIGTERM) || diedOf(err, syscall.SIGINT)
}

func diedOf(err error, signal syscall.Signal) bool {
	exit, ok := err.(interface{ Sys() any })
	if !ok {
		return false
	}
	status, _ := exit.Sys().(syscall.WaitStatus)
	return status.Signaled() && status.Signal() == signal
}
