//go:build unix && !linux

package taskexec

import (
	"os"
	"syscall"
)

func dieWithParent(*syscall.SysProcAttr) {}

// listProcesses returns one process that stands for the leader's whole group. The standard library
// has no way to list a session here.
func listProcesses(leader int) []process { return []process{{pid: leader, group: leader}} }

// hasOpen cannot tell here, and so assumes that p may still write to the file.
func (process) hasOpen(os.FileInfo) bool { return true }
