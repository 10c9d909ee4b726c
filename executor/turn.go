package executor

import (
	"context"
	"sync/atomic"

	"github.com/cotask/cotask/internal/list"
)

// A Turn is a task's request to run on an executor.
//
// An [Executor] calls Grant. The other methods are low-level: they are the
// task's side of the exchange, and package promise calls them.
type Turn struct {
	executor Executor
	state    atomic.Uint32
	urgent   atomic.Bool   // the task is cancelled, and goes to the front
	start    func()        // read by the Grant that leaves state unstarted
	granted  chan struct{} // written to by the Grant that leaves state blocked

	// Set by Queue.Add and not by Init, so that a policy can wrap a Queue.
	queue atomic.Pointer[Queue]
	line  *list.List[Turn] // guarded by queue.mu, as is node
	node  list.Node[Turn]
}

const (
	unused    uint32 = iota
	unstarted        // queued, with no goroutine
	queued           // its goroutine has yet to block
	blocked
	granted // and stays so after End
	withdrawn
)

// Grant lets the task run, and never blocks or calls back into the executor.
// It returns false if the request was withdrawn; no Done follows then.
func (t *Turn) Grant() bool {
	for {
		state := t.state.Load()
		if state != unstarted && state != queued && state != blocked {
			return false
		}
		if !t.state.CompareAndSwap(state, granted) {
			continue
		}
		switch state {
		case unstarted:
			start := t.start
			t.start = nil
			go start()
		case blocked:
			t.granted <- struct{}{}
		}
		return true
	}
}

// Init ties a new Turn to e.
func (t *Turn) Init(e Executor) { t.executor = e }

// Executor returns the executor given to Init.
func (t *Turn) Executor() Executor { return t.executor }

// Start asks for a first turn, on which run is called on a new goroutine.
func (t *Turn) Start(run func()) {
	t.start = run
	t.state.Store(unstarted)
	t.executor.Add(t)
}

// Request asks for a turn for a goroutine that will Wait for it.
// An urgent request goes ahead of a Queue's others.
func (t *Turn) Request(urgent bool) {
	if t.urgent.Load() != urgent {
		t.urgent.Store(urgent)
	}
	t.state.Store(queued)
	t.executor.Add(t)
}

// Granted reports whether the latest request has been granted.
func (t *Turn) Granted() bool { return t.state.Load() == granted }

// Wait blocks until the request is granted, which becomes urgent if ctx ends.
func (t *Turn) Wait(ctx context.Context) {
	if t.block(ctx) {
		return
	}
	t.urgent.Store(true)
	if q := t.queue.Load(); q != nil {
		q.promote(t)
	}
	<-t.granted
}

// WaitOrWithdraw blocks until the request is granted, and returns true,
// or until ctx ends and it is withdrawn.
func (t *Turn) WaitOrWithdraw(ctx context.Context) bool {
	if t.block(ctx) {
		return true
	}
	if t.withdrawFrom(blocked) {
		return false
	}
	<-t.granted
	return true
}

// block waits for a grant and returns true, or for ctx. In that case the caller
// must still withdraw, or receive from t.granted.
func (t *Turn) block(ctx context.Context) bool {
	if t.Granted() {
		return true
	}
	if t.granted == nil {
		t.granted = make(chan struct{}, 1)
	}
	if !t.state.CompareAndSwap(queued, blocked) {
		return true
	}
	select {
	case <-t.granted:
		return true
	case <-ctx.Done():
		return false
	}
}

// Withdraw takes back the request made by Start, unless it has been granted.
// A withdrawn Turn cannot be used again: a policy may still hold it.
func (t *Turn) Withdraw() bool { return t.withdrawFrom(unstarted) }

func (t *Turn) withdrawFrom(state uint32) bool {
	if !t.state.CompareAndSwap(state, withdrawn) {
		return false
	}
	t.start = nil
	if q := t.queue.Load(); q != nil {
		q.remove(t)
	}
	return true
}

// End gives up a granted turn.
func (t *Turn) End() { t.executor.Done(t) }
