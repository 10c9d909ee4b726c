package explore

import (
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"
)

const neverEnded = "a step never ended. It is blocked where synctest cannot see it: on a sync lock without the tasktest " +
	"command, on a channel or WaitGroup from outside the test function, or in real I/O. Or it never stops computing."

// watch waits, outside the bubble, for the run to be done. It gives up on one that makes no step for as long
// as the explorer's patience, or for a fifth of that if nothing runs.
func (r *Run) watch(done <-chan struct{}) {
	const looks = 10
	if r.Patience == 0 {
		<-done
		return
	}
	if r.watcher == nil {
		r.watcher = time.NewTicker(r.Patience / looks)
	}
	seen, stalled, asleep := int64(-1), 0, 0
	for {
		select {
		case <-done:
			return
		case <-r.watcher.C:
		}
		if now := r.progress.Load(); now != seen {
			seen, stalled, asleep = now, 0, 0
			r.impatient.Store(false)
			continue
		}
		stacks := r.stacks()
		stalled, asleep = stalled+1, asleep+1
		if slices.ContainsFunc(stacks, isAwake.MatchString) {
			asleep = 0
		}
		if stalled == looks/3 {
			r.impatient.Store(true)
		}
		if stalled == looks || asleep == looks/5 {
			stacks = slices.DeleteFunc(stacks, func(stack string) bool { return strings.Contains(firstLine(stack), "(durable)") })
			r.complain(Stuck, fmt.Sprintf("%s\n\n%s\n\nAs far as tasktest knows:", neverEnded, strings.Join(stacks, "\n\n")))
			return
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
func (r *Run) stacks() []string {
	dump := make([]byte, 4<<20)
	return slices.DeleteFunc(strings.Split(string(dump[:runtime.Stack(dump, true)]), "\n\n"), func(stack string) bool {
		match := inBubble.FindStringSubmatch(firstLine(stack))
		return match == nil || match[1] != fmt.Sprint(r.bubble.Load())
	})
}
