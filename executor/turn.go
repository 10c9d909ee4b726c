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

	watch *watch // the waiting goroutine's alone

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
	if !t.block() {
		return
	}
	if done := ctx.Done(); done != nil && !t.watches(ctx, done) {
		select {
		case <-t.granted:
			return
		case <-done:
		}
	}
	if ctx.Err() != nil {
		t.expedite()
	}
	<-t.granted
}

// A watch saves a task that waits again and again under one context from a select
// each time, which would be most of the cost of a yield.
type watch struct {
	done  <-chan struct{}
	waits int
	stop  func() bool // nil until it has proved worth it
}

// watches reports whether expedite will be called when ctx ends.
func (t *Turn) watches(ctx context.Context, done <-chan struct{}) bool {
	const worthIt = 4
	if t.watch == nil {
		t.watch = new(watch)
	}
	w := t.watch
	if w.done != done {
		t.Retire()
		w.done = done
	}
	if w.waits++; w.waits == worthIt {
		w.stop = context.AfterFunc(ctx, t.expedite)
	}
	return w.stop != nil
}

// Retire lets go of the contexts given to Wait. Call it when the task has ended.
func (t *Turn) Retire() {
	if w := t.watch; w != nil {
		if w.stop != nil {
			w.stop()
		}
		*w = watch{}
	}
}

func (t *Turn) expedite() {
	t.urgent.Store(true)
	if q := t.queue.Load(); q != nil {
		q.promote(t)
	}
}

// WaitOrWithdraw blocks until the request is granted, and returns true,
// or until ctx ends and it is withdrawn.
func (t *Turn) WaitOrWithdraw(ctx context.Context) bool {
	if !t.block() {
		return true
	}
	select {
	case <-t.granted:
		return true
	case <-ctx.Done():
	}
	if t.withdrawFrom(blocked) {
		return false
	}
	<-t.granted
	return true
}

// block reports whether the request has yet to be granted. If so, the caller must
// receive from t.granted, or withdraw.
func (t *Turn) block() bool {
	if t.Granted() {
		return false
	}
	if t.granted == nil {
		t.granted = make(chan struct{}, 1)
	}
	return t.state.CompareAndSwap(queued, blocked)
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
