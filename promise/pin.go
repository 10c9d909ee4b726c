package promise

import (
	"github.com/cotask/cotask/executor"
)

// A pin is what On adds to a task.
type pin struct {
	alone    extras // for a task that has no other part; see Frame.attach
	executor executor.Executor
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
