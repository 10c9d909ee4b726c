package taskdebug

import (
	"fmt"
	"regexp"
	"runtime"
	"runtime/pprof"
	"strconv"
	"strings"

	"github.com/cotask/cotask/internal/callsite"
)

// A stack is that of one or more goroutines in a profile.
type stack struct {
	goroutines int
	frames     []runtime.Frame
}

var (
	slotOfEntry  = regexp.MustCompile(`(?m)^# labels: .*"` + regexp.QuoteMeta(slotLabel) + `":"(\d+)"`)
	frameOfEntry = regexp.MustCompile(`(?m)^#\t0x\w+\t+(\S+)\+0x\w+\t+(.*):(\d+)$`)

	// A goroutine that a task has started inherits its label, and has none of these.
	runsATask = regexp.MustCompile(`/cotask/(promise\.\(\*running|internal/sched\.\(\*(Job|Runners)\)\.run)`)
)

// A profile has the entries of a goroutine profile, by slot. Unlike runtime.Stack, taking one lets the program run on.
type profile map[int][]string

func takeProfile() profile {
	var text strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&text, 1) // a strings.Builder cannot fail
	_, entries, _ := strings.Cut(text.String(), "\n")
	p := profile{}
	for entry := range strings.SplitSeq(entries, "\n\n") {
		if match := slotOfEntry.FindStringSubmatch(entry); match != nil && runsATask.MatchString(entry) {
			slot, _ := strconv.Atoi(match[1])
			p[slot] = append(p[slot], entry)
		}
	}
	return p
}

// stackOf returns the stack of the goroutine that o is on. Of several in its slot, that is one which
// runs o's body, and of those the rarest, since a culprit is seldom like the rest.
func (p profile) stackOf(o *observed) (best stack) {
	bestHasBody := false
	for _, entry := range p[o.slot] {
		s := parseStack(entry)
		hasBody := strings.Contains(entry, "\t"+strings.TrimSuffix(runtime.FuncForPC(o.body).Name(), "-fm")+"+")
		if best.frames == nil || hasBody && !bestHasBody || hasBody == bestHasBody && s.goroutines < best.goroutines {
			best, bestHasBody = s, hasBody
		}
	}
	return best
}

func parseStack(entry string) (s stack) {
	_, _ = fmt.Sscan(entry, &s.goroutines)
	for _, match := range frameOfEntry.FindAllStringSubmatch(entry, -1) {
		line, _ := strconv.Atoi(match[3])
		s.frames = append(s.frames, runtime.Frame{Function: match[1], File: match[2], Line: line})
	}
	return s
}

// site returns the innermost call that the user wrote, or "".
func (s stack) site() string {
	for _, f := range s.frames {
		if callsite.IsUsers(f) && !callsite.IsStandard(f) {
			return place(f.File, f.Line)
		}
	}
	return ""
}

func (s stack) String() string {
	var b strings.Builder
	for _, f := range s.frames {
		fmt.Fprintf(&b, "%s\n\t%s:%d\n", f.Function, f.File, f.Line)
	}
	return b.String()
}
