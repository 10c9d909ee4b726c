//go:build unix

package cancelerr

import "syscall"

// wasKilled reports whether err is an *exec.ExitError for a signal that stops a process on
// purpose. Any other, such as SIGSEGV, is a failure even during a cancellation.
func wasKilled(err error) bool {
	status := waitStatus(err)
	return status.Signaled() && (status.Signal() == syscall.SIGKILL || asksToStop(status.Signal()))
}

// wasTerminated reports whether err is an *exec.ExitError for SIGTERM or SIGINT. A shell or a JVM
// that catches one says so by exiting with 128 plus its number.
func wasTerminated(err error) bool {
	status := waitStatus(err)
	return asksToStop(status.Signal()) || asksToStop(syscall.Signal(status.ExitStatus()-128))
}

func asksToStop(signal syscall.Signal) bool {
	return signal == syscall.SIGTERM || signal == syscall.SIGINT
}

// waitStatus returns the status in an *exec.ExitError. For any other error it returns a clean exit.
func waitStatus(err error) (status syscall.WaitStatus) {
	if exit, ok := err.(interface{ Sys() any }); ok {
		status, _ = exit.Sys().(syscall.WaitStatus)
	}
	return status
}
