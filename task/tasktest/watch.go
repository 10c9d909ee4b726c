package tasktest

import (
	"flag"
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/cotask/cotask/trycontainer"
)

// patience is how long one step may take, in real time. One in which nothing runs gets a fifth of it.
var patience = 10 * time.Second

const neverEnded = "a step never ended. It is blocked where synctest cannot see it: on a sync lock in code that the tasktest " +
	"command has not instrumented, on a channel or WaitGroup from outside the test function, or in real I/O. Or it never stops computing."

// watch waits, outside the bubble, for the run to end. It gives up on one that makes no step, except in a
// replay with no time limit, which may be under a debugger.
func (s *scheduler) watch(ending <-chan trycontainer.Try[struct{}]) (ended trycontainer.Try[struct{}], finished bool) {
	const looks = 10
	ticker := time.NewTicker(patience / looks)
	defer ticker.Stop()
	seen, stalled, asleep := int64(-1), 0, 0
	for {
		select {
		case ended = <-ending:
			return ended, true
		case <-ticker.C:
		}
		if now := s.progress.Load(); now != seen || *replayFlag != "" && flag.Lookup("test.timeout").Value.String() == "0s" {
			seen, stalled, asleep = now, 0, 0
			s.impatient.Store(false)
			continue
		}
		stacks := s.stacks()
		stalled, asleep = stalled+1, asleep+1
		if slices.ContainsFunc(stacks, isAwake.MatchString) {
			asleep = 0
		}
		if stalled == looks/3 {
			s.impatient.Store(true)
		}
		if stalled == looks || asleep == looks/5 {
			stacks = slices.DeleteFunc(stacks, func(stack string) bool { return strings.Contains(firstLine(stack), "(durable)") })
			s.complain(fmt.Sprintf("%s\n\n%s\n\nAs far as tasktest knows:", neverEnded, strings.Join(stacks, "\n\n")), true)
			return ended, false
		}
	}
}

var (
	isAwake  = regexp.MustCompile(`^goroutine .*\[(running|runnable|syscall|IO wait|GC|preempted|copystack)`)
	inBubble = regexp.MustCompile(`synctest bubble (\d+)`)
)

func firstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return line
}

// stacks returns those of the bubble's goroutines.
func (s *scheduler) stacks() []string {
	dump := make([]byte, 4<<20)
	return slices.DeleteFunc(strings.Split(string(dump[:runtime.Stack(dump, true)]), "\n\n"), func(stack string) bool {
		match := inBubble.FindStringSubmatch(firstLine(stack))
		return match == nil || match[1] != fmt.Sprint(s.bubble.Load())
	})
}
