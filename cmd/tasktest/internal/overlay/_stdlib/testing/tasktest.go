// This file is added to package testing by the tasktest command. The methods of T are how a scheduler
// finds the patched runtime, since its own source has to compile without the patches too.
// internal/explore/patched.go documents them.

package testing

import (
	"context"
	"internal/synctest"
	"runtime"
	"slices"
	"strings"
	"sync"
)

func (*T) TasktestVersion() int { return 1 }

func (*T) TasktestEscapes(reason string) bool { return runtime.TasktestEscapes(reason) }

func (*T) TasktestRun(hooks any, unchanged, tracksTimers bool, main func(run any)) {
	defer func() {
		if p := recover(); p != nil && !runtime.TasktestIsDeadlock(p) {
			panic(p)
		}
	}()
	synctest.Run(func() { main(runtime.TasktestControl(hooks, unchanged, tracksTimers)) })
}

func (*T) TasktestIsolate(name string, f func(*T)) (run func(), result func() (failed, skipped bool, output string)) {
	filter := tasktestMatcher
	state := newTestState(*parallel, &matcher{filter: filter.filter, skip: filter.skip, matchFunc: filter.matchFunc, subNames: map[string]int32{}})
	output := new(tasktestOutput)
	root := &T{common: common{signal: make(chan bool, 1), barrier: make(chan bool), w: output, ctx: context.Background()}, tstate: state}
	run = func() {
		tRunner(root, func(root *T) { root.Run(name, f) })
		root.done = false // as under go test, where a goroutine that is left over may still log
	}
	return run, func() (failed, skipped bool, text string) {
		output.mu.Lock()
		t, text := output.test, string(output.text)
		output.mu.Unlock()
		if t == nil {
			return false, true, ""
		}
		t.mu.RLock()
		defer t.mu.RUnlock()
		if strings.HasPrefix(text, "--- FAIL: ") { // the caller has a heading of its own
			_, text, _ = strings.Cut(text, "\n")
		}
		return t.failed, t.skipped, text + string(t.output) // which has not been flushed if the test never ended
	}
}

// tasktestBefore is called before the function of each test. A wrapper would be seen by runtime.Caller.
func tasktestBefore(t *T) {
	runtime.TasktestName(t.name)
	if t.level != 1 {
		return
	}
	if output, isIsolated := t.parent.w.(*tasktestOutput); isIsolated {
		output.mu.Lock()
		output.test = t
		output.mu.Unlock()
	} else if TasktestAnnounce != nil {
		TasktestAnnounce(t)
	}
}

// TasktestAnnounce is called at the start of each top-level test that is not in a run.
var TasktestAnnounce func(*T)

// A tasktestOutput is where an isolated test ends up.
type tasktestOutput struct {
	mu   sync.Mutex
	test *T
	text []byte
}

func (o *tasktestOutput) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.text = append(o.text, p...)
	return len(p), nil
}

// tasktestMatcher applies -run and -skip.
var tasktestMatcher *matcher

// TasktestIntercept is given the tests that the flags select, and may replace their functions. It
// reports whether it has done all that this process is for.
var TasktestIntercept func(importPath string, tests []*InternalTest) (done bool)

func (m *M) tasktestIntercept() bool {
	tasktestMatcher = newMatcher(m.deps.MatchString, *match, "-test.run", *skip)
	m.tests = slices.Clone(m.tests)
	var selected []*InternalTest
	for i := range m.tests {
		if _, ok, _ := tasktestMatcher.fullName(nil, m.tests[i].Name); ok {
			selected = append(selected, &m.tests[i])
		}
	}
	return TasktestIntercept != nil && m.numRun == 1 && TasktestIntercept(m.deps.ImportPath(), selected)
}
