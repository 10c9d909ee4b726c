package tasktest

import (
	"context"
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/trycontainer"
)

// A result is how one run went.
type result struct {
	steps   []step
	fault   int
	points  int    // the safe points at which a fault could be injected
	problem string // what the checks found, as against the test's own assertions
	failed  bool
	stuck   bool // its goroutines cannot be stopped, so it must not be run again
}

// A step is one thread's run from one point to its next.
type step struct {
	point
	thread          int
	choice, options int
	offered         uint32 // the fingerprint of the options
	unforced        bool   // the thread that took the last step could have taken this one
	spareFirst      bool   // the plain choice is a spare
	faulted         bool
}

func (s step) isPreemption() bool { return s.unforced && s.choice != 0 && !s.spareFirst }
func (s step) isDetour() bool     { return s.choice != 0 }

func (r *result) choices() []int {
	choices := make([]int, len(r.steps))
	for i, s := range r.steps {
		choices[i] = s.choice
	}
	return choices
}

func (r *result) digest() string {
	offers := make([]uint32, len(r.steps))
	for i, s := range r.steps {
		offers[i] = s.offered
	}
	return digest(offers)
}

// patience is how long one step may take, in real time.
var patience = 10 * time.Second

// run runs the function once, in a bubble of its own.
func (e *explorer) run(fault int, pick strategy) *result {
	e.made++
	s := &scheduler{options: &e.options, pick: pick, fault: fault, byGoroutine: map[uintptr]*thread{}}
	var bubble string

	// On another goroutine, as synctest.Test reports a failure with FailNow.
	ending := make(chan trycontainer.Try[struct{}], 1)
	go func() {
		ended := trycontainer.Recovered[struct{}](nil, nil)
		defer func() { ending <- ended }()
		ended = trycontainer.Catch(func() (struct{}, error) {
			synctest.Test(e.t, func(t *testing.T) { bubble = thisBubble(); s.test(t, e.fn) })
			return struct{}{}, nil
		})
	}()
	ended, finished := s.await(ending)

	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.result
	r.fault = fault
	switch p, panicked := ended.Err().(*trycontainer.PanicError); {
	case !finished:
		r.stuck, r.problem = true, "a step never ended. Is a sync.Mutex held across a safe point, or is there real I/O?"+s.describeTasks()
	case panicked && r.problem == "":
		r.problem = fmt.Sprintf("goroutines are left over (%v):\n\n%s", p.Value, goroutinesIn(bubble))
	}
	r.failed = r.problem != "" || ended.Err() != nil
	return &r
}

// await gives up on a run that is blocked where synctest cannot see it, except in a
// replay, which may be under a debugger.
func (s *scheduler) await(ending <-chan trycontainer.Try[struct{}]) (ended trycontainer.Try[struct{}], finished bool) {
	ticker := time.NewTicker(patience)
	defer ticker.Stop()
	for seen := int64(-1); ; {
		select {
		case ended = <-ending:
			return ended, true
		case <-ticker.C:
		}
		now := s.progress.Load()
		if now == seen && *replayFlag == "" {
			return ended, false
		}
		seen = now
	}
}

// test is the main function of the bubble.
func (s *scheduler) test(t *testing.T, fn func(*testing.T, context.Context)) {
	// Not t.Context, whose end would stop the very leaks that are looked for.
	ctx, cancel := context.WithCancelCause(context.Background())
	s.t, s.cancel, s.changed = t, cancel, make(chan struct{}, 1)
	var loop sync.WaitGroup
	loop.Go(s.loop)

	t.Cleanup(func() { // runs after the test's own
		s.mu.Lock()
		s.ended = true
		s.notify()
		s.mu.Unlock()
		loop.Wait()
		if s.result.problem != "" {
			time.Sleep(time.Hour) // so that what was cancelled can unwind
		}
	})
	result := task.NewVoid("test", func(ctx context.Context) error { fn(t, ctx); return nil }).AwaitTry(promise.WithHooks(ctx, s.hooks()))
	if result.Unwound() {
		t.Error(result.Err())
	}
}

var bubbleName = regexp.MustCompile(`synctest bubble \d+\b`)

func thisBubble() string {
	var header [80]byte
	return string(bubbleName.Find(header[:runtime.Stack(header[:], false)]))
}

func goroutinesIn(bubble string) string {
	dump := make([]byte, 4<<20)
	stacks := strings.Split(string(dump[:runtime.Stack(dump, true)]), "\n\n")
	return strings.Join(slices.DeleteFunc(stacks, func(stack string) bool { return bubbleName.FindString(stack) != bubble }), "\n\n")
}
