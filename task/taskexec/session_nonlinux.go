//go:build unix && !linux

package taskexec

import "syscall"

func dieWithParent(*syscall.SysProcAttr) {}

// hasLiveMember is for a group that takes signals. Here init reaps its zombies at once.
func (group) hasLiveMember() bool { return true }
