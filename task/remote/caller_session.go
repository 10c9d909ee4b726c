package remote

import (
	"context"
	"encoding/json"
	"log/slog"
	"maps"
	"slices"

	"github.com/cotask/cotask/task/remote/internal/session"
)

// A workerSession is a caller's end of its session with one worker. All its methods need the caller's lock.
type workerSession struct {
	caller    *caller
	session   *session.Session
	name      string              // the worker's host and process
	attempts  map[uint64]*attempt // those that the worker has claimed and not ended, by run
	isCounted bool                // as lost
}

func (c *caller) accept(s *session.Session) session.Handler {
	w := &workerSession{caller: c, session: s, attempts: map[uint64]*attempt{}}
	c.workers[w] = struct{}{}
	return w
}

// Receive implements session.Handler.
func (w *workerSession) Receive(data []byte) {
	switch m := decodeMessage(data); m.kind {
	case kindHello:
		w.name = string(m.text)
	case kindClaim, kindNestedClaim:
		w.answerClaim(m)
	case kindResult, kindFailure, kindGiveBack:
		w.endRun(m)
	}
}

func (w *workerSession) answerClaim(claim message) {
	var a *attempt
	q := w.caller.queues[string(claim.text)]
	// In a silent session the claim may be old, and its worker dead by now. A call that was sent there would
	// fail with ErrWorkerLost, although its body had never begun.
	if q != nil && w.session.State() != session.Silent {
		a = q.next(w.session.Peer(), claim.kind == kindNestedClaim)
	}
	if a == nil {
		w.refuse(claim.run)
	} else {
		w.grant(claim.run, a)
	}
	if q != nil {
		q.noteClaim(claim.number, a != nil)
	}
}

func (w *workerSession) refuse(run uint64) {
	w.session.SendUrgent(message{kind: kindRefusal, run: run}.encode(), nil)
}

func (w *workerSession) grant(run uint64, a *attempt) {
	a.queue.remove(a)
	a.worker, a.run, w.attempts[run] = w, run, a
	call := message{kind: kindCall, run: run, text: a.background, payload: a.argument}
	if a.queue.waiting.Len() > 0 {
		call.kind = kindCallOfMany
	}
	if !a.deadline.IsZero() {
		call.number = uint64(w.caller.endpoint.Clock(a.deadline)) //nolint:gosec // it has not passed
	}
	a.message = w.session.Send(call.encode(), a)
}

// takeBack reports whether the call of a will never reach the worker. If so, the worker's claim is refused.
func (w *workerSession) takeBack(a *attempt) bool {
	if !a.message.Withdraw() {
		return false
	}
	delete(w.attempts, a.run)
	w.refuse(a.run)
	return true
}

func (w *workerSession) endRun(m message) {
	a := w.attempts[m.run]
	if a == nil {
		return
	}
	delete(w.attempts, m.run)
	if wake := a.wake; len(w.attempts) == 0 && m.kind != kindGiveBack && wake != nil {
		// This process may exit as soon as the task wakes, and the worker must hear first that its results have arrived.
		a.wake = nil
		w.session.Confirm(wake)
	}
	var f *failure
	if m.kind == kindFailure {
		f = new(failure)
		_ = json.Unmarshal(m.text, f) // which toJSON has made
	}
	switch {
	case m.kind == kindGiveBack:
		a.message.Withdraw() // the rest of the argument is not needed
		a.requeue()
	case a.Ready():
		w.logLateEnding(a, f)
	case f != nil && f.ByWorker && a.ctx.Err() == nil:
		w.lose(a)
	default:
		a.end(ending{result: m.payload, failure: f})
	}
}

// logLateEnding is for an idempotent call whose task has not waited for it.
func (w *workerSession) logLateEnding(a *attempt, f *failure) {
	if f != nil && f.Echo {
		return
	}
	attributes := []any{"task", a.definition.name, "worker", w.name}
	if f != nil {
		attributes = append(attributes, "error", f.Text)
	}
	w.caller.endpoint.AfterUnlock(func() { slog.ErrorContext(a.ctx, "remote: a body has ended after its call timed out", attributes...) })
}

func (w *workerSession) lose(a *attempt) {
	if !w.isCounted {
		w.isCounted = true
		w.caller.endpoint.AfterUnlock(func() { w.caller.metrics.lostWorkers.Add(context.Background(), 1) })
	}
	a.end(ending{isLost: true})
}

// Check implements session.Handler.
func (w *workerSession) Check() {
	state := w.session.State()
	if state < session.Silent {
		return
	}
	// The newest come first, so that those which go back to the front of their queue end up in order.
	for _, run := range slices.Backward(slices.Sorted(maps.Keys(w.attempts))) {
		switch a := w.attempts[run]; {
		case w.takeBack(a):
			a.requeue()
		case state == session.Closed:
			w.lose(a)
		case a.isOverdue:
			a.end(ending{isUnanswered: true})
		}
	}
	if state == session.Closed {
		delete(w.caller.workers, w)
	}
}
