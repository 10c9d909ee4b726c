package executor

import (
	"context"
	"sync"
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
	shared   bool          // by Start, with whoever may withdraw it
	start    func()        // read by the Grant that leaves state unstarted
	granted  chan struct{} // written to by the Grant that leaves state blocked

	// Set by Queue.Add and not by NewTurn, so that a policy can wrap a Queue.
	queue atomic.Pointer[Queue]
	line  *list.List[Turn] // guarded by the queue's lock, as is node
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

// spareTurns holds Turns that were used once, for a hop to an idle Queue. Those
// have no channel, which would tie them to a synctest bubble.
var spareTurns = sync.Pool{New: func() any { return new(Turn) }}

// NewTurn returns a Turn on e that has asked for nothing yet. It is low-level.
func NewTurn(e Executor) *Turn {
	t := spareTurns.Get().(*Turn)
	t.executor = e
	return t
}

// Executor returns the executor given to NewTurn.
func (t *Turn) Executor() Executor { return t.executor }

// Start asks for a first turn, on which run is called on a new goroutine.
func (t *Turn) Start(run func()) {
	t.start, t.shared = run, true
	t.ask(unstarted, false)
	t.executor.Add(t)
}

// Request asks for a turn for a goroutine that will Wait for it.
// An urgent request goes ahead of a Queue's others.
func (t *Turn) Request(urgent bool) {
	t.ask(queued, urgent)
	t.executor.Add(t)
}

func (t *Turn) ask(state uint32, urgent bool) {
	if t.urgent.Load() != urgent {
		t.urgent.Store(urgent)
	}
	t.state.Store(state)
}

// Granted reports whether the latest request has been granted.
func (t *Turn) Granted() bool { return t.state.Load() == granted }

// Wait blocks until the request is granted, which becomes urgent if ctx ends.
// Unless it is nil, pause is called after each wake-up, for a test scheduler.
func (t *Turn) Wait(ctx context.Context, pause func()) {
	if t.Granted() {
		return
	}
	done := ctx.Done()
	if !t.block() {
		return
	}
	if pause != nil {
		defer pause()
	}
	if done != nil && t.grantedBefore(done, pause) {
		return
	}
	if ctx.Err() != nil {
		t.expedite()
	}
	<-t.granted
}

func (t *Turn) grantedBefore(done <-chan struct{}, pause func()) bool {
	select {
	case <-t.granted:
		return true
	case <-done:
	}
	if pause != nil {
		pause()
	}
	return false
}

func (t *Turn) expedite() {
	t.urgent.Store(true)
	if q := t.queue.Load(); q != nil {
		q.promote(t)
	}
}

// WaitOrWithdraw blocks until the request is granted, and returns true,
// or until ctx ends and it is withdrawn. For pause, see Wait.
func (t *Turn) WaitOrWithdraw(ctx context.Context, pause func()) bool {
	if !t.block() {
		return true
	}
	if pause != nil {
		defer pause()
	}
	if t.grantedBefore(ctx.Done(), pause) {
		return true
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

// Requeue is Request and then End.
func (t *Turn) Requeue() {
	if q, ok := t.executor.(*Queue); ok {
		q.rotate(t)
		return
	}
	t.Request(false)
	t.End()
}

// Retire is End for a task's last turn.
func (t *Turn) Retire() {
	t.End()

	// A policy of the user's might hold on to t, and so might a Grant that came
	// from a queue and has yet to return.
	if _, ours := t.executor.(*Queue); ours && !t.shared && t.queue.Load() == nil {
		t.executor = nil
		spareTurns.Put(t)
	}
}
