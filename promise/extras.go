package promise

import (
	"sync"
	"sync/atomic"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/list"
)

// extras points to the parts that only some tasks have. Allocation is most of the
// cost of a task, so they share one word of the Frame. Each part has room for an
// extras inside it, and the first to be attached supplies it.
type extras struct {
	pin     *pin                        // set before it has an owner; nil unless On is outermost
	binding *Binding                    // set before it runs; nil if it is called
	seen    atomic.Pointer[observation] // set before the body begins; nil if nothing watches
	rare    atomic.Pointer[rare]
}

func (e *extras) shared() bool { return e.pin != nil && e == &e.pin.alone }

// attach returns extras that are f's own, which are spare if it had none.
func (f *Frame) attach(spare *extras) *extras {
	for {
		e := f.extras.Load()
		if e != nil {
			if !e.shared() {
				return e
			}
			spare.pin = e.pin
		}
		if f.extras.CompareAndSwap(e, spare) {
			return spare
		}
	}
}

func (f *Frame) binding() *Binding {
	if e := f.extras.Load(); e != nil {
		return e.binding
	}
	return nil
}

func (f *Frame) seen() *observation {
	if e := f.extras.Load(); e != nil {
		return e.seen.Load()
	}
	return nil
}

func (f *Frame) rare() *rare {
	if e := f.extras.Load(); e != nil {
		return e.rare.Load()
	}
	return nil
}

// rare holds what most tasks never need.
type rare struct {
	spare extras

	id       atomic.Uint64     // see Frame.id
	body     uintptr           // see Frame.SetBody; set before the task is owned
	home     executor.Executor // see Frame.executor; set before the task is owned
	kept     atomic.Pointer[keeps]
	launched atomic.Pointer[Frame] // see Frame.Launched

	settling sync.Once // for Resolve and Reject

	mu       sync.Mutex // guards the rest
	cleanups []func() error
	waiters  list.List[promiseWaiter]
	done     chan struct{}
}

func (f *Frame) needRare() *rare {
	if f.rare() == nil {
		r := new(rare)
		f.attach(&r.spare).rare.CompareAndSwap(nil, r)
	}
	return f.rare()
}

func (f *Frame) lockRare() *rare {
	r := f.needRare()
	r.mu.Lock()
	return r
}
