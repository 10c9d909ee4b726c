//go:build !unix

package taskexec

import "os/exec"

// run runs cmd, and reports whether it had to be stopped.
func run(cmd *exec.Cmd, stop <-chan struct{}) (stopped bool, err error) {
	if err := cmd.Start(); err != nil {
		return false, err
	}
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		err = cmd.Wait()
	}()
	if stopped = interrupted(exited, stop); stopped {
		_ = cmd.Process.Kill()
		<-exited
	}
	return stopped, err
}
