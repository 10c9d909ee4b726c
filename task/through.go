package task

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/cotask/cotask/internal/errlist"
	"github.com/cotask/cotask/internal/errtree"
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
	t.modifiableWith("Through", p == nil, "policy").Wrap(&through[T]{policy: p})
	return t
}

type through[T any] struct {
	sched.Modifier
	policy Policy
	passed atomic.Bool // the policy has made a call, in this attempt or another
}

// A passage is one run of a policy. With Abandon to its right, several can overlap.
type passage[T any] struct {
	modifier  *through[T]
	task      *sched.Task
	state     atomic.Uint32
	callEnded atomic.Pointer[sched.Event] // set if the policy has returned during a call

	// Only the call that is under way touches these, or the modifier once the policy has returned.
	last     sched.Outcome // of the latest call
	called   bool
	hasValue bool
}

// The states of a passage.
const (
	idle uint32 = iota
	calling
	over
)

var errNoValue = errors.New("its policy returned nil, though no call had succeeded")

func (m *through[T]) Attempt(ctx context.Context, t *sched.Task) sched.Outcome {
	p, returned := &passage[T]{modifier: m, task: t, last: sched.Returned(nil)}, false
	defer func() {
		if !returned { // a panic in the policy, or a Goexit
			p.close(ctx)
			p.drop(ctx, sched.Returned(nil))
			sched.LogDisplaced(ctx, p.last)
		}
	}()
	err := m.policy(ctx, p.call)
	returned = true
	p.close(ctx)
	return p.conclude(ctx, err)
}

func (p *passage[T]) call(ctx context.Context) error {
	if !p.state.CompareAndSwap(idle, calling) {
		if p.state.Load() == over { // from a goroutine that the policy has left behind, where a panic would be fatal
			return fmt.Errorf("task: the policy of task %q called it after returning", p.task.Name)
		}
		panic(fmt.Sprintf("task: the policy of task %q called it twice at once", p.task.Name))
	}
	defer p.release()
	ctx = p.task.Frame().TakeCleanups(ctx)
	if p.drop(ctx, sched.Returned(nil)) || p.last.Unwound() {
		return p.last.Err()
	}
	p.called, p.last = true, sched.Returned(nil)
	p.modifier.passed.Store(true)
	p.last = p.modifier.Inner.Attempt(ctx, p.task)
	p.hasValue = p.last.Err() == nil
	return p.last.Err()
}

func (p *passage[T]) release() {
	if !p.state.CompareAndSwap(calling, idle) {
		p.callEnded.Load().Set()
	}
}

// close refuses further calls, and waits for one that is under way on another goroutine.
func (p *passage[T]) close(ctx context.Context) {
	if p.state.CompareAndSwap(idle, over) {
		return
	}
	p.callEnded.Store(new(sched.Event))
	if p.state.Swap(over) == calling {
		_ = p.callEnded.Load().Wait(sched.Wait[struct{}]{Site: sched.Locate(ctx), Op: string(promise.OpAwait), Insist: true})
	}
}

// drop discards the value, if there is one, and makes why the outcome. It reports whether the
// result is a failure.
func (p *passage[T]) drop(ctx context.Context, why sched.Outcome) bool {
	if !p.hasValue {
		return false
	}
	p.hasValue = false
	p.last = p.task.Promise.Drop(ctx, why)
	return p.last.Err() != nil
}

// conclude returns the outcome of a policy that has returned err.
func (p *passage[T]) conclude(ctx context.Context, err error) sched.Outcome {
	switch {
	case p.last.Unwound():
		if err != nil && !errtree.Is(err, p.last.Err()) {
			sched.LogDisplaced(ctx, sched.Returned(err))
		}
		return p.last
	case p.hasValue && err != nil:
		p.drop(ctx, sched.Returned(err))
		return p.last
	case p.hasValue:
		return p.last
	}
	if _, void := any((*T)(nil)).(*struct{}); err == nil && !void {
		err = errlist.Combine(p.last.Err(), fmt.Errorf("task %q has no value: %w", p.task.Name, errNoValue))
	}
	if err == nil || p.called {
		return sched.Returned(err)
	}
	p.task.Promise.(sched.Typed[T]).SetValue(*new(T)) // an earlier attempt may have returned one with its error
	err = (refusal{errtree.Wrapper{Err: err}})
	if !p.modifier.passed.Load() {
		err = sched.NotStarted(err)
	}
	return sched.Returned(err)
}

type refusal struct{ errtree.Wrapper }

func (refusal) Is(target error) bool { return target == ErrRefused }
