package stream

import (
	"context"
	"math"

	"github.com/cotask/cotask/internal/container"
	"github.com/cotask/cotask/internal/failure/report"
	"github.com/cotask/cotask/internal/failure/unwind"
	"github.com/cotask/cotask/internal/observe/callsite"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
)

// A call is the context in which one value is made, and that value's origin.
//
// It is cancelled with the loop's own context, and by its stage only while it runs. So a value
// that has been delivered is out of reach of whatever happens to the stream afterwards.
type call struct {
	region sched.Region
	frame  sched.Frame
	node   container.Node[call]
	number int
}

func (c *call) taken() { c.frame.HandOver() }

func (c *call) delivered() {
	c.frame.DropUndos()
	c.region.Close()
}

func (c *call) discard(t *team) {
	defer c.region.Close()
	t.undone(c.frame.Name(), c.frame.Discard())
}

// undone records how the discarding of a value of the named task has ended.
func (t *team) undone(name string, err error) {
	switch {
	case err == nil:
	case t.hasLostRace() && !unwind.Is(err):
		report.Failure(t.Outer, name, err)
	default:
		t.Failures().Record(name, 0, err, context.Background())
	}
}

// calls is those of one stage that are running, oldest first. Its buffer's lock guards it.
type calls struct {
	stage   context.Context
	running container.List[call]
	last    int // the calls after this one are cancelled
}

// watchCalls returns calls that are all cancelled when ctx is, until t has ended.
func watchCalls[T any](ctx context.Context, t *team, b *buffer[T]) *calls {
	cs := &calls{stage: ctx, last: math.MaxInt}
	stop := sched.AfterFunc(ctx, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		cs.cancelAfter(-1)
	})
	t.cleanups = append(t.cleanups, func(*team) { stop() })
	return cs
}

func (cs *calls) begin(c *call) {
	cs.running.Push(&c.node, c)
	cs.cancelAfter(cs.last)
}

func (cs *calls) end(c *call) { cs.running.Remove(&c.node) }

func (cs *calls) cancelAfter(number int) {
	cs.last = min(cs.last, number)
	for c := cs.running.Back(); c != nil && c.number > cs.last; c = cs.running.Back() {
		cs.end(c)
		c.region.Cancel(causeOfStop(cs.stage))
	}
}

// A caller calls a user's function again and again, each time as an item, which
// gives the call cleanups of its own.
type caller[A, B any] struct {
	name    string
	body    func(context.Context) error
	promise promise.TaskPromise[struct{}]
	code    uintptr // of the function
	arg     A
	result  B
}

func newCaller[A, B any](name string, fn func(context.Context, A) (B, error)) *caller[A, B] {
	c := &caller[A, B]{name: name, code: callsite.Func(fn)}
	c.body = func(ctx context.Context) (err error) {
		arg := c.arg
		c.arg = *new(A)
		c.result, err = fn(ctx, arg)
		return err
	}
	return c
}

// prepare returns the task for the next call, which has the new frame as its context.
func (c *caller[A, B]) prepare(frame *sched.Frame, arg A) *sched.Task {
	c.promise, c.arg, frame.Role = promise.TaskPromise[struct{}]{}, arg, sched.ItemRole
	c.promise.InitVoid(c.name, c.body)
	t := sched.TaskOf(&c.promise)
	t.Code = c.code
	t.Claim(c.name, frame)
	return t
}

// take returns the result, and lets go of it.
func (c *caller[A, B]) take() (result B) {
	result, c.result = c.result, result
	return result
}
