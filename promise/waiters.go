package promise

import "github.com/cotask/cotask/internal/list"

// A promiseWaiter is one goroutine in Frame.Wait.
type promiseWaiter struct {
	Waiter
	node list.Node[promiseWaiter]
}

// Wait parks until f's promise is settled, or returns the cancellation of s.
// It is low-level.
func (f *Frame) Wait(s *Site, op Op) error {
	w := new(promiseWaiter)
	w.Blocker = f
	r := f.lockRare()
	if f.state.Or(eventful)&settled != 0 {
		r.mu.Unlock()
		return nil
	}
	r.waiters.Push(&w.node, w)
	r.mu.Unlock()

	return w.Wait(s, op, func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return !f.Settled() && r.waiters.Remove(&w.node)
	})
}

// publish makes the result visible, and queues the waiters on their executors.
// They stay parked until wakeWaiters.
func (f *Frame) publish() {
	f.state.Or(settled | closed)
	r := f.rare() // a waiter makes it before it looks at settled
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.done != nil {
		select {
		case <-r.done: // Done made it in the meantime
		default:
			close(r.done)
		}
	}
	for w := range r.waiters.All {
		w.Queue()
	}
}

func (f *Frame) wakeWaiters() {
	if r := f.rare(); r != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		for w := r.waiters.Pop(); w != nil; w = r.waiters.Pop() {
			w.Wake()
		}
	}
}
