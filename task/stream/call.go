package stream

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/cotask/cotask/promise"
)

// A call is the context in which a stream's task makes one value. It is not cancelled
// with the task, so that a value which has been delivered is out of reach of whatever
// happens to the stream afterwards.
//
// It is a Region, but one that is made only if somebody asks for more than Err: a Region
// costs more than the rest of an item's way through Map.
type call struct {
	from   *calls
	region atomic.Pointer[promise.Region]
}

// calls makes the calls of one task, and is what they have in common.
type calls struct {
	task   promise.Site   // their values
	outer  promise.Site   // their cancellation
	closed promise.Region // of every call that ended without needing its own
	unused []call
}

func newCalls(task, outer promise.Site) *calls {
	c := &calls{task: task, outer: outer}
	c.closed.OpenBeside(&c.task, &c.outer)
	c.closed.Close()
	return c
}

// next returns a new call. It is not safe for concurrent use.
func (c *calls) next() *call {
	if len(c.unused) == 0 {
		c.unused = make([]call, 16) // few, since a context that is kept holds on to them all
	}
	next := &c.unused[0]
	next.from, c.unused = c, c.unused[1:]
	return next
}

func (c *call) open() *promise.Region {
	if c.region.Load() == nil {
		r := new(promise.Region)
		r.OpenBeside(&c.from.task, &c.from.outer)
		c.region.CompareAndSwap(nil, r)
	}
	return c.region.Load()
}

func (c *call) cancel(why error) { c.open().Signal().Cancel(why) }

// delivered ends the context, unless it is kept. c may be nil.
func (c *call) delivered() {
	if c != nil && !c.region.CompareAndSwap(nil, &c.from.closed) {
		c.region.Load().Close()
	}
}

// abandon ends the context of a value that will never be delivered. c may be nil.
func (c *call) abandon() {
	if c != nil {
		c.cancel(errStageFailed)
		c.open().Release()
	}
}

func (c *call) Deadline() (time.Time, bool) { return c.from.outer.Context().Deadline() }
func (c *call) Done() <-chan struct{}       { return c.open().Context().Done() }
func (c *call) Value(key any) any           { return c.open().Context().Value(key) }
func (c *call) String() string              { return "call of " + c.from.task.Frame().String() }

func (c *call) Err() error {
	if c.region.Load() == nil && c.from.outer.Context().Err() == nil {
		return nil
	}
	return c.open().Context().Err()
}

var _ context.Context = (*call)(nil)
