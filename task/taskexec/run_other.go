//go:build !unix

package taskexec

import "time"

// run runs the command, and reports whether stop has cut it short.
func (c command) run(stop <-chan struct{}) (stopped bool, err error) {
	c.WaitDelay = c.grace // for the pipes, which package exec copies here
	if err := c.Start(); err != nil {
		return false, err
	}
	var exit error
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		exit = c.Wait()
	}()
	if !interrupted(exited, stop) {
		return false, exit
	}
	defer func() { // even if interrupt panics
		_ = c.Process.Kill()
		<-exited
		err = exit
	}()
	if c.interrupt != nil && c.interrupt() == nil {
		select {
		case <-exited:
		case <-time.After(c.grace):
		}
	}
	return true, nil
}
