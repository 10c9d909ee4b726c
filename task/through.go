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

// A Policy is a modifier of your own, for tasks of any type. It runs the task by calling call,
// with ctx or a context derived from it, and returns the task's error. Package policy has some.
//
// It may refuse, by returning an error without a call. The task's error then matches
// ErrRefused too and, unless an earlier attempt was let through, ErrNotStarted. It may call again, once the last call has returned.
//
// The value is the last call's. One that the policy drops, by failing or by calling again, is
// discarded. A policy cannot make one up, so unless the task has no value, it is an error to
// return nil when the last call has not succeeded.
//
// A panic in the task comes to the policy as an error, so that it can count a failure. Further
// calls do nothing, and the panic goes on whatever the policy returns.
type Policy func(ctx context.Context, call func(context.Context) error) error

// ErrRefused matches the error of an attempt whose Policy made no call.
var ErrRefused = errors.New("refused by a policy")

// Through runs the task, with the modifiers to its left, inside p. It adds no span.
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
