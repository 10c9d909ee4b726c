//go:build !unix

package cancelerr

// These cannot tell here. On Windows a process that is killed exits with status 1,
// as one that fails does.

func wasKilled(error) bool     { return false }
func wasTerminated(error) bool { return false }
