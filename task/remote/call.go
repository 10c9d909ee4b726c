package remote

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/propagation"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/failure/unwind"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/remote/internal/session"
)

// A call is what the attempts of one task have in common. The methods in this file run in that task.
type call struct {
	queue      *queue
	endpoint   *session.Endpoint // the caller's
	definition *definition
	ctx        context.Context
	deadline   time.Time
	slot       *slot        // of the body that has made the call, or nil
	task       *sched.Frame // the call's own

	argument, background []byte
	memory               int64 // how much of queue.memory it holds; the caller's lock guards it once the call is queued
}

// call has a worker run d, and returns the encoded result.
func (c *caller) call(ctx context.Context, d *definition, encodeArgument func() ([]byte, error)) ([]byte, error) {
	began := time.Now()
	k := &call{queue: c.queueOf(d), endpoint: c.endpoint, definition: d, ctx: ctx, slot: slotIn(ctx), task: sched.Locate(ctx).Task()}
	k.deadline, _ = ctx.Deadline()
	k.background = backgroundOf(ctx, k.slot.workers())
	if err := k.takeArgument(encodeArgument); err != nil {
		return nil, err
	}

	var lost error // about the latest run, if its worker was lost
	for run := 1; ; run++ {
		a := k.attempt(began)
		switch {
		case a.whyNotStarted != nil && lost != nil:
			return nil, k.afterLoss(fmt.Errorf("%w, and the call has not run again: %w", lost, k.explain(a.whyNotStarted)), a.whyNotStarted)
		case a.whyNotStarted != nil:
			return nil, k.notStarted(a.whyNotStarted)
		case a.isUnanswered:
			return nil, cancel.Echo(ctx, fmt.Errorf("remote: %q on %q: the worker does not answer: %w", d.name, a.worker.name, a.stopped))
		case a.failure != nil:
			return nil, a.raise()
		case !a.isLost:
			return a.result, nil
		}
		lost = fmt.Errorf("remote: %q on %q: %w", d.name, a.worker.name, ErrWorkerLost)
		if run == d.runs {
			return nil, task.Permanent(lost)
		}
		if a.stopped != nil {
			return nil, k.afterLoss(lost, a.stopped)
		}
		c.metrics.reruns.Add(ctx, 1, d.label.add...)
		began = time.Now()
	}
}

func propagator() propagation.TextMapPropagator {
	return propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, otel.GetTextMapPropagator())
}

// backgroundOf returns nil if the body has nothing to inherit.
func backgroundOf(ctx context.Context, via []string) []byte {
	trace := propagation.MapCarrier{}
	propagator().Inject(ctx, trace)
	if len(via) == 0 && len(trace) == 0 {
		return nil
	}
	return toJSON(&background{via, trace})
}

const (
	// queueMemory is how many bytes of encoded arguments may wait in one queue. Further calls wait before they encode theirs.
	queueMemory = 32 << 20

	// mostMemory is the most that one call is charged, and what it is charged until its size is known.
	mostMemory = 1 << 20
)

// takeArgument waits until the queue has room for another argument, and encodes this one. A call from a
// body does not wait, because the calls ahead of it might be waiting for that body to end.
func (k *call) takeArgument(encode func() ([]byte, error)) error {
	memory := k.queue.memory
	if k.slot == nil {
		if !memory.TryAcquire(mostMemory) {
			if err := memory.Acquire(k.ctx, mostMemory); err != nil {
				return k.notStarted(err)
			}
		}
		defer func() { // encode may panic
			k.memory = min(int64(len(k.argument)), mostMemory)
			memory.Release(mostMemory - k.memory)
		}()
	}
	argument, err := encode()
	if err != nil {
		return err
	}
	if most := k.queue.caller.broker.maxPayload(); len(argument) > most {
		return tooLarge(k.definition, "argument", len(argument), most)
	}
	k.argument = argument
	return nil
}

// releaseMemory needs the caller's lock.
func (k *call) releaseMemory() {
	if n := k.memory; n > 0 {
		k.memory = 0
		k.endpoint.AfterUnlock(func() { k.queue.memory.Release(n) })
	}
}

// attempt queues the call, and returns once that attempt has ended.
func (k *call) attempt(began time.Time) *attempt {
	a := &attempt{call: k, done: make(chan struct{}), queuedAt: began, via: k.slot.workers()}
	k.endpoint.Lock()
	k.queue.add(a, (*attemptList).Push)
	k.endpoint.Unlock()

	nested := k.slot.beginCall(k.ctx)
	defer nested.end()
	defer func() { // a hook or an executor may panic
		if !a.Ready() {
			a.stop(context.Canceled)
		}
	}()
	_, err := promise.Await(k.ctx, a)
	if err == nil {
		return a
	}
	nested.stopLending()
	a.stop(err)
	if !a.Ready() && k.definition.runs > 1 && !k.deadline.IsZero() {
		defer a.limitWait()()
	}
	if !a.Ready() {
		_, _ = promise.Await(context.WithoutCancel(k.ctx), a)
		<-a.done // in case a hook has refused that wait
	}
	return a
}

// raise ends as the body did.
func (a *attempt) raise() error {
	f, ctx := a.failure, a.ctx
	switch {
	case f.Exited:
		return unwind.Goexit
	case f.Panicked:
		panic(f.panicIn(ctx, a.worker.name))
	}
	err := a.definition.errorOf(f, a.worker.name)
	if !f.Echo {
		return err
	}
	if a.stopped != nil && ctx.Err() == nil { // by a hook
		return a.stopped
	}
	if !a.deadline.IsZero() { // the worker's clock may run faster than this one
		_ = task.Sleep(ctx, min(time.Until(a.deadline), time.Second))
	}
	return cancel.Echo(ctx, err)
}

// afterLoss returns err for an idempotent call that has lost a worker, and was then ended by why. If that is
// its timeout, the error counts as one, so that Retry tries again. Otherwise the loss is a failure of its own.
func (k *call) afterLoss(err, why error) error {
	if k.hasTimedOut(why) {
		return cancel.Echo(k.ctx, err)
	}
	return err
}

func (k *call) hasTimedOut(err error) bool {
	return k.ctx.Err() == context.DeadlineExceeded && cancel.Is(k.ctx, err)
}

func (k *call) notStarted(why error) error {
	err := fmt.Errorf("remote: %q: %w: %w", k.definition.name, task.ErrNotStarted, k.explain(why))
	if cancel.Is(k.ctx, why) {
		return cancel.Echo(k.ctx, err)
	}
	return err
}

// explain adds to the error of a call that was cancelled while it waited for a worker.
func (k *call) explain(err error) error {
	if !cancel.Is(k.ctx, err) {
		return err
	}
	k.endpoint.Lock()
	trouble := k.queue.trouble
	k.endpoint.Unlock()
	switch {
	case errors.Is(trouble, ErrUnknownName):
		return fmt.Errorf("no worker serves it: %w", err)
	case trouble != nil:
		return fmt.Errorf("%w: %w", trouble, err)
	case k.hasTimedOut(err):
		return fmt.Errorf("%s: %w", k.queue.whyLate(k.ctx), err)
	}
	return err
}
