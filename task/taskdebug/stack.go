package taskdebug

import (
	"fmt"
	"regexp"
	"runtime"
	"strconv"
	"strings"

	"github.com/cotask/cotask/internal/observe/callsite"
)

// A stack is a list of calls, innermost first.
type stack struct {
	frames   []runtime.Frame
	attempts []int // the indexes of its calls of sched.Watched.Attempt, outermost first
}

func (s *stack) isWatched() bool { return len(s.attempts) > 0 }

// deepestProfile is how many frames of a stack a profile has, unless GODEBUG says otherwise.
const deepestProfile = 128

// isCut reports whether the outer calls may be missing.
func (s *stack) isCut() bool { return len(s.frames) >= deepestProfile }

var typeArguments = regexp.MustCompile(`\[.*\]`)

// withoutTypeArguments names a generic function as a traceback does.
func withoutTypeArguments(function string) string {
	return typeArguments.ReplaceAllLiteralString(function, "[...]")
}

// runsATask reports whether f is the engine's call of a task or an item.
func runsATask(f runtime.Frame) bool {
	return strings.HasSuffix(f.Function, "/cotask/promise.(*running[...]).Run") ||
		strings.HasSuffix(f.Function, "/cotask/internal/sched.(*Runners).run")
}

func functionAt(code uintptr) string {
	return strings.TrimSuffix(runtime.FuncForPC(code).Name(), "-fm")
}

// A part is the calls of a stack from some index outwards. Tasks that await each other share a
// goroutine, and the part of each leaves out the calls of the tasks that it awaits.
type part struct {
	*stack // nil if it is not known
	from   int
}

// outside returns the part of the task that awaits another, which began at this depth. That part is
// not known if the stack is cut, or if the other task has just ended.
func (s *stack) outside(depth int) part {
	if s == nil || s.isCut() || depth >= len(s.attempts) {
		return part{}
	}
	return part{s, s.attempts[depth] + 1}
}

// own returns the index of the innermost call that the user wrote, or -1. A call in another
// module, such as a database driver, counts only if there is no other.
func (p part) own() int {
	if p.stack == nil {
		return -1
	}
	found := -1
	for i := p.from; i < len(p.frames); i++ {
		f := p.frames[i]
		if !callsite.IsWritten(f) {
			continue
		}
		if !strings.Contains(f.File, "@v") && !strings.Contains(f.File, "/vendor/") {
			return i
		}
		if found < 0 {
			found = i
		}
	}
	return found
}

// site returns the file and line of the innermost call that the user wrote, or "".
func (p part) site() string {
	if i := p.own(); i >= 0 {
		return place(p.frames[i].File, p.frames[i].Line)
	}
	return ""
}

// callee returns the function that the user's code has called there, or "".
func (p part) callee() string {
	if i := p.own(); i > 0 {
		return p.frames[i-1].Function[strings.LastIndex(p.frames[i-1].Function, "/")+1:]
	}
	return ""
}

// String returns the user's innermost call and its callers, and then the calls inside that one.
func (p part) String() string {
	if p.stack == nil {
		return ""
	}
	var b strings.Builder
	write := func(frames []runtime.Frame) {
		for _, f := range frames {
			fmt.Fprintf(&b, "%s\n\t%s:%d\n", f.Function, f.File, f.Line)
		}
	}
	own := max(p.own(), 0)
	write(p.frames[own:])
	if p.isCut() {
		b.WriteString("(any further callers are not in Go's goroutine profile)\n")
	}
	if own > 0 {
		fmt.Fprintf(&b, "\nInside the call at %s, innermost first:\n", p.site())
		write(p.frames[:own])
	}
	return b.String()
}

var tracebackCall = regexp.MustCompile(`(?m)^(\S+)\(.*\)\n\t(.+):(\d+)`)

// parseTraceback reads what runtime/debug.Stack has written.
func parseTraceback(traceback string) part {
	s := new(stack)
	for _, call := range tracebackCall.FindAllStringSubmatch(traceback, -1) {
		line, _ := strconv.Atoi(call[3])
		s.frames = append(s.frames, runtime.Frame{Function: call[1], File: call[2], Line: line})
	}
	return part{stack: s}
}
