package runtime

// An unchanged test does not know that it is in a run. These keep it from reaching outside, and from seeing
// the scheduler.

func (r *tasktestRun) Escape() string {
	if r.escape == "" && r.metOutsider && r.unchanged {
		return "it works with a goroutine from init, TestMain or an earlier run"
	}
	return r.escape
}

// TasktestEscapes reports whether the caller is in the run of an unchanged test, and must not go on to
// do what the reason says. That ends the exploration of the test.
func TasktestEscapes(reason string) bool {
	t := tasktestSelf()
	return t != nil && t.run.escapes(reason)
}

func (r *tasktestRun) escapes(reason string) bool {
	if r.unchanged && r.escape == "" {
		r.escape = reason
	}
	return r.unchanged
}

// tasktestProcs is GOMAXPROCS from before a process that explores lowered it to 1.
var tasktestProcs = int(gomaxprocs)

// tasktestUnchanged returns nil unless gp is a goroutine of an unchanged test. Such a test is shown only
// its own goroutines, so that a check for leaks passes.
func tasktestUnchanged(gp *g) *tasktestRun {
	if gp != nil && gp.tasktest != nil && gp.tasktest.run.unchanged {
		return gp.tasktest.run
	}
	return nil
}

// TasktestInUnchanged reports whether the caller is a goroutine of an unchanged test.
func TasktestInUnchanged() bool { return tasktestUnchanged(getg()) != nil }

func (r *tasktestRun) setProcs(n int) (old int) {
	old = r.procs
	if n > 0 {
		r.procs = n
	}
	return old
}

func tasktestShows(me, other *g) bool {
	r := tasktestUnchanged(me)
	return r == nil || r == tasktestUnchanged(other)
}
