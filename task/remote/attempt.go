package remote

import (
	"cmp"
	"context"
	"time"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/container"
	"github.com/cotask/cotask/task/remote/internal/session"
)

// An attempt is one sending of a call, whose body at most one worker begins. It waits in its queue, is
// claimed by a worker, and ends. If the worker gives it back, it waits in the queue again.
//
// It is a promise.Awaiter and a Blocker. The caller's lock guards what changes.
type attempt struct {
	*call
	done chan struct{} // closed when it has ended
	wake func()
	via  []string // the IDs of the workers whose bodies wait for it

	// These are for the time in the queue.
	queuedAt    time.Time
	wasQueued   bool                      // a worker has claimed it before
	node        container.Node[attempt]   // in queue.waiting
	nestedNodes []container.Node[attempt] // in queue.nested, one for each worker in via

	// These are set while a worker has it, and stay so if it ends there.
	worker  *workerSession
	run     uint64
	message *session.Message

	stopped   error // why its task no longer wants it
	isOverdue bool  // it is idempotent and past its deadline, so it does not wait for a silent worker
	ending
}

// An ending says how an attempt has ended. The zero value is a success with an empty result.
type ending struct {
	result        []byte
	failure       *failure
	whyNotStarted error // nil unless the body has never begun
	isLost        bool
	isUnanswered  bool // the worker did not answer after the deadline
}

func (a *attempt) Ready() bool {
	select {
	case <-a.done:
		return true
	default:
		return false
	}
}

func (a *attempt) Suspend(wake func()) (abort func() bool) {
	a.endpoint.Lock()
	a.wake = wake
	a.endpoint.Unlock()
	if a.Ready() {
		wake()
	}
	return nil
}

func (*attempt) Result() (struct{}, error) { return struct{}{}, nil }

func (*attempt) Holder() uint64 { return 0 }

func (a *attempt) String() string {
	a.endpoint.Lock()
	defer a.endpoint.Unlock()
	if a.worker == nil {
		return "queued for a worker"
	}
	return "on worker " + a.worker.name
}

// Sent implements session.Observer. Once an argument is on its way, it no longer holds up other calls.
func (a *attempt) Sent() { a.releaseMemory() }

// Confirmed implements session.Observer.
func (*attempt) Confirmed() {}

// isWanted is false once the context of a has ended, even if its task has not noticed yet.
func (a *attempt) isWanted() bool {
	return a.ctx.Err() == nil && (a.deadline.IsZero() || time.Until(a.deadline) > 0)
}

// end needs the lock. It does nothing if a has ended already.
func (a *attempt) end(how ending) {
	if a.Ready() {
		return
	}
	a.queue.remove(a)
	a.releaseMemory()
	a.ending = how
	close(a.done)
	if a.wake != nil {
		a.endpoint.AfterUnlock(a.wake) // which may call a user's executor
	}
}

// requeue is for an attempt that a worker has claimed, and whose body has not begun. It needs the lock.
func (a *attempt) requeue() {
	if a.stopped != nil {
		a.end(ending{whyNotStarted: a.stopped})
		return
	}
	a.worker, a.message, a.queuedAt, a.wasQueued = nil, nil, time.Now(), true
	a.queue.add(a, (*attemptList).PushFront)
}

// stop withdraws a, or has its worker cancel the body.
func (a *attempt) stop(why error) {
	cause := a.definition.failureOf(cmp.Or(cancel.Err(a.ctx), why), mostCause)
	a.endpoint.Lock()
	defer a.endpoint.Unlock()
	a.stopped = why
	switch {
	case a.Ready():
	case a.worker == nil || a.worker.takeBack(a):
		a.end(ending{whyNotStarted: why})
	default:
		a.worker.session.SendUrgent(message{kind: kindCancel, run: a.run, text: toJSON(cause)}.encode(), nil)
	}
}

// answerTime is how long past its deadline an idempotent call waits for a sign of life from its worker, beside
// the time that the link needs.
const answerTime = 100 * time.Millisecond

// limitWait ends a, which has been stopped, if its worker does not answer once the deadline has passed.
// It returns a function that releases its timer.
func (a *attempt) limitWait() (release func()) {
	ctx, release := context.WithCancel(context.Background())
	go func() {
		if !pause(ctx, time.Until(a.deadline)) {
			return
		}
		a.endpoint.Lock()
		s := a.worker.session
		before, patience := s.LastFrame(), answerTime+s.AnswerTime()
		a.isOverdue = true
		s.Ping()
		a.endpoint.Unlock()

		pause(ctx, patience)
		a.endpoint.Lock()
		defer a.endpoint.Unlock()
		if s.LastFrame() == before {
			a.end(ending{isUnanswered: true})
		}
	}()
	return release
}

// pause reports whether d has passed before ctx has ended.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
