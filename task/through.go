package task

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/cotask/cotask/internal/failure/errlist"
	"github.com/cotask/cotask/internal/failure/errtree"
	"github.com/cotask/cotask/internal/failure/unwind"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
)

// A Policy is middleware for tasks of any type, such as a circuit breaker or a rate limit. Apply a
// Policy to a task with [Task.Through]. Package [github.com/cotask/cotask/task/policy] has
// ready-made policies.
//
// A policy runs the task by calling call, with ctx or with a context derived from ctx. The error
// that the policy returns becomes the task's error. A policy may call call again, but only after
// the previous call has returned.
//
// A policy can refuse to run the task, by returning an error without calling call. The task's error
// then also matches [ErrRefused]. It matches [ErrNotStarted] too, unless the policy has let an
// earlier attempt of the same task through.
//
// The task's value is the value from the last call. If a call succeeds and the policy then returns
// an error or calls again, the value from that call is discarded. A policy cannot supply a value of
// its own. So if a policy returns nil although its last call did not succeed, the task fails. The
// exception is a task that has no value, such as one from [NewVoid].
//
// If the task panics, call returns the panic as an error, so that the policy can count it as a
// failure. Any further calls do not run the task. The panic continues after the policy has
// returned, whatever the policy returns.
type Policy func(ctx context.Context, call func(context.Context) error) error

// ErrRefused matches the error of an attempt that a [Policy] refused, by returning an error without
// running the task.
var ErrRefused = errors.New("refused by a policy")

// Through makes the task run through the policy p. Each time p calls its call argument, the body
// runs, with the modifiers to the left of Through. Through adds no span to the trace.
func (t *Task[T]) Through(p Policy) *Task[T] {
	_, isVoid := any(t).(*Task[struct{}])
	t.modifiableWith("Through", p == nil, "policy").Wrap(&through{policy: p, isVoid: isVoid})
	return t
}

type through struct {
	sched.Modifier
	policy Policy
	isVoid bool        // the task has no value, so the policy may succeed without it
	passed atomic.Bool // the policy has made a call, in this attempt or another
}

// A passage is one run of a policy. With Abandon to its right, several can overlap.
type passage struct {
	*through
	task      *sched.Task
	state     atomic.Uint32
	callEnded atomic.Pointer[sched.Event] // set if the policy has returned during a call

	// Only the call that is under way touches these, or the modifier once the policy has returned.
	last   error // of the latest call
	called bool
}

// The states of a passage.
const (
	idle uint32 = iota
	calling
	over
)

var errNoValue = errors.New("its policy returned nil, though no call had succeeded")

func (m *through) Attempt(ctx context.Context, t *sched.Task) error {
	p, returned := &passage{through: m, task: t}, false
	defer func() {
		if !returned { // a panic in the policy, or a Goexit
			p.close(ctx)
			sched.LogDisplaced(ctx, p.last)
		}
	}()
	err := m.policy(ctx, p.call)
	returned = true
	p.close(ctx)
	return p.conclude(ctx, err)
}

func (p *passage) call(ctx context.Context) error {
	if !p.state.CompareAndSwap(idle, calling) {
		if p.state.Load() == over { // from a goroutine that the policy has left behind, where a panic would be fatal
			return fmt.Errorf("task: the policy of task %q called it after returning", p.task.Name)
		}
		panic(fmt.Sprintf("task: the policy of task %q called it twice at once", p.task.Name))
	}
	defer p.release()
	ctx = p.task.Frame().TakeCleanups(ctx)
	if !unwind.Is(p.last) {
		p.last = p.task.Drop(ctx, nil) // the value of the last call
	}
	if p.last == nil {
		p.called = true
		p.passed.Store(true)
		p.last = p.Inner.Attempt(ctx, p.task)
	}
	return unwind.Unmark(p.last)
}

func (p *passage) release() {
	if !p.state.CompareAndSwap(calling, idle) {
		p.callEnded.Load().Set()
	}
}

// close refuses further calls, and waits for one that is under way on another goroutine.
func (p *passage) close(ctx context.Context) {
	if p.state.CompareAndSwap(idle, over) {
		return
	}
	p.callEnded.Store(new(sched.Event))
	if p.state.Swap(over) == calling {
		_ = p.callEnded.Load().Wait(sched.Wait[struct{}]{Site: sched.Locate(ctx), Op: string(promise.OpAwait), Insist: true})
	}
}

// conclude returns the error of an attempt whose policy has returned err.
func (p *passage) conclude(ctx context.Context, err error) error {
	switch t := p.task; {
	case unwind.Is(p.last):
		if !errtree.Is(err, unwind.Unmark(p.last)) {
			sched.LogDisplaced(ctx, err)
		}
		return p.last
	case t.Value == sched.Made && err != nil:
		return t.Drop(ctx, err)
	case err == nil && (p.isVoid || t.Value == sched.Made):
		t.Value = sched.Made
		return nil
	case err == nil:
		err = errlist.Combine(p.last, fmt.Errorf("task %q has no value: %w", t.Name, errNoValue))
	}
	if p.called {
		return err
	}
	p.task.Promise.ClearValue() // an earlier attempt may have returned one with its error
	err = refusal{errtree.Wrapper{Err: err}}
	if !p.passed.Load() {
		return sched.NotStarted(err)
	}
	return err
}

type refusal struct{ errtree.Wrapper }

func (refusal) Is(target error) bool { return target == ErrRefused }
