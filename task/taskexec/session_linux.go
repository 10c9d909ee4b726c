package taskexec

import (
	"bytes"
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
)

func dieWithParent(attr *syscall.SysProcAttr) {
	attr.Pdeathsig = cmp.Or(attr.Pdeathsig, syscall.SIGTERM)
}

// listProcesses returns the processes of the session, and of the group, that leader has begun.
func listProcesses(leader int) (found []process) {
	entries, err := os.ReadDir("/proc")
	if err != nil || len(entries) == 0 {
		return []process{{pid: leader, group: leader}} // without /proc, only the first group can be reached
	}
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		// The group is read first. Otherwise a daemon that detaches between the two calls would be
		// listed with its old session and its new group, and that group would be killed.
		group, err := syscall.Getpgid(pid)
		session, _, _ := syscall.RawSyscall(syscall.SYS_GETSID, uintptr(pid), 0, 0)
		if err == nil && (int(session) == leader || group == leader) {
			found = append(found, process{pid: pid, group: group, isZombie: isZombie(pid)})
		}
	}
	return found
}

// isZombie reports whether the process has ended. One whose first thread has exited looks like a
// zombie while its other threads still run.
func isZombie(pid int) bool {
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	const state, threads = 0, 17 // counted from after the name, which may hold anything
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	return len(fields) <= threads || string(fields[state]) == "Z" && string(fields[threads]) == "1"
}

// hasOpen reports whether p has file open.
func (p process) hasOpen(file os.FileInfo) bool {
	descriptors, _ := filepath.Glob("/proc/" + strconv.Itoa(p.pid) + "/fd/*")
	return slices.ContainsFunc(descriptors, func(path string) bool {
		open, err := os.Stat(path)
		return err == nil && os.SameFile(open, file)
	})
}
