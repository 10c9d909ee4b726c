//go:build unix

package cancelerr

import "syscall"

// wasKilled reports whether err is an *exec.ExitError for a signal that asks a process
// to stop. Any other, such as SIGSEGV, is a failure even during a cancellation.
func wasKilled(err error) bool {
	exit, ok := err.(interface{ Sys() any })
	if !ok {
		return false
	}
	status, _ := exit.Sys().(syscall.WaitStatus)
	signal := status.Signal()
	return status.Signaled() && (signal == syscall.SIGKILL || signal == syscall.SIGTERM || signal == syscall.SIGINT)
}
