package promise

import (
	"reflect"
	"sync/atomic"

	"github.com/cotask/cotask/executor"
)

// A pin is what On adds to a task. It is immutable, so tasks can share one.
type pin struct {
	alone    extras // for a task that has no other part; see Frame.attach
	executor executor.Executor
}

// queuePins remembers the pins of the Queues in use, which saves a hop its second
// allocation. It is written only when a Queue is new, or two collide.
var queuePins [64]atomic.Pointer[pin]

func pinFor(e executor.Executor) *pin {
	q, ok := e.(*executor.Queue)
	if !ok {
		return newPin(e)
	}
	slot := &queuePins[uint64(reflect.ValueOf(q).Pointer())*0x9E3779B97F4A7C15>>58]
	p := slot.Load()
	if p == nil || p.executor.(*executor.Queue) != q {
		p = newPin(e)
		slot.Store(p)
	}
	return p
}

func newPin(e executor.Executor) *pin {
	p := &pin{executor: e}
	p.alone.pin = p
	return p
}

// setPin binds a task that has no owner yet, or unbinds it if p is nil.
func (f *Frame) setPin(p *pin) {
	switch e := f.extras.Load(); {
	case e != nil && !e.shared():
		e.pin = p
	case p != nil:
		f.extras.Store(&p.alone)
	default:
		f.extras.Store(nil)
	}
}

// Executor returns the executor that f's owner must start it on, or nil if it
// inherits the owner's.
func (f *Frame) Executor() executor.Executor {
	if e := f.extras.Load(); e != nil && e.pin != nil {
		return e.pin.executor
	}
	return nil
}
