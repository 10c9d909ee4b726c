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

// hasLiveMember leaves out zombies. They take signals, and in many containers nobody reaps them.
func (g group) hasLiveMember() bool {
	stats, _ := filepath.Glob("/proc/[0-9]*/stat")
	return len(stats) == 0 || slices.ContainsFunc(stats, func(path string) bool {
		stat, _ := os.ReadFile(path) //nolint:gosec // under /proc
		// After the name, which may hold anything, come the state, the parent and the group.
		const state, groupID, threads = 0, 2, 17
		fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
		return len(fields) > threads && string(fields[groupID]) == strconv.Itoa(int(g)) &&
			(string(fields[state]) != "Z" || string(fields[threads]) != "1")
	})
}
