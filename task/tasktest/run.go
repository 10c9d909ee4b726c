package tasktest

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cotask/cotask/internal/bubble"
	"github.com/cotask/cotask/internal/callsite"
	"github.com/cotask/cotask/internal/sched"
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
	raced   bool // the detector reports a race only once, so it would not fail again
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
	isCase          bool // it only chooses which case the last step's select tries first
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

// run runs the function once, in a bubble of its own.
func (e *explorer) run(fault int, pick strategy) *result {
	e.made++
	s := &scheduler{explorer: e, pick: pick, frozen: make(chan struct{}), realTicks: time.Tick(realTick), selects: map[callsite.Site]int{}}
	s.result.fault, s.threads = fault, map[*bubble.Goroutine]*thread{}
	races := bubble.Races()

	// On another goroutine, as synctest.Test reports a failure with FailNow.
	ending := make(chan trycontainer.Try[struct{}], 1)
	go func() {
		ended, closeRun := trycontainer.Recovered[struct{}](nil, nil), func() {}
		defer func() { closeRun(); ending <- ended }()
		ended = trycontainer.Catch(func() (struct{}, error) {
			synctest.Test(e.t, func(t *testing.T) {
				var number uintptr
				number, closeRun = bubble.Open(s)
				s.bubble.Store(number)
				s.test(t, e.fn)
			})
			return struct{}{}, nil
		})
	}()
	ended, finished := s.watch(ending)

	s.mu.Lock()
	defer s.mu.Unlock()
	s.readMail()
	r := s.result
	r.raced = bubble.Races() > races && ended.Err() != nil
	if p, panicked := ended.Err().(*trycontainer.PanicError); panicked && r.problem == "" {
		r.problem = fmt.Sprintf("goroutines are left over (%v):\n\n%s", p.Value, strings.Join(s.stacks(), "\n\n"))
	} else if r.raced && r.problem == "" {
		r.problem = "The race detector has reported a data race."
	}
	r.failed = r.problem != "" || ended.Err() != nil
	if r.failed && finished {
		s.unlockAll()
	}
	return &r
}

// test is the main function of the bubble.
func (s *scheduler) test(t *testing.T, fn func(*testing.T, context.Context)) {
	// Not t.Context, whose end would stop the very leaks that are looked for.
	ctx, cancel := context.WithCancelCause(context.Background())
	s.t, s.cancel, s.changed, s.over = t, cancel, make(chan struct{}, 1), make(chan struct{})
	s.main = &bubble.Goroutine{Run: s, Thread: s.newThread()}
	s.main.Enter()
	var loop sync.WaitGroup
	loop.Go(s.loop)

	t.Cleanup(func() { // runs after the test's own
		s.main.Leave()
		s.mail.Post(func() { s.ended = true })
		s.notify()
		loop.Wait()
		if s.result.problem != "" {
			time.Sleep(time.Hour) // so that what was cancelled can unwind
		}
	})
	test := task.NewVoid("test", func(ctx context.Context) error { fn(t, ctx); return nil })
	sched.TaskOf(test.Promise()).Code = callsite.Func(fn)
	result := test.AwaitTry(promise.WithHooks(ctx, s.hooks()))
	if result.Unwound() {
		t.Error(result.Err())
	}
}
