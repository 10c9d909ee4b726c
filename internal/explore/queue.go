package explore

import "slices"

// The threads that are ready stand in the plain order. Spares come first, then the thread that took the last
// step unless it yields, then the rest by how long they have waited, and last any that a timer has overtaken.
// Always picking the first is the plain schedule.

// A queue is a slice with room at its front, where most changes are.
type queue struct {
	buffer []*Thread
	head   int
}

func (q *queue) len() int           { return len(q.buffer) - q.head }
func (q *queue) threads() []*Thread { return q.buffer[q.head:] }

func (q *queue) remove(i int) {
	copy(q.buffer[q.head+1:], q.buffer[q.head:q.head+i])
	q.head++
}

func (q *queue) insert(i int, th *Thread) {
	if q.head > 0 && i <= q.len()/2 {
		copy(q.buffer[q.head-1:], q.buffer[q.head:q.head+i])
		q.head--
		q.buffer[q.head+i] = th
		return
	}
	if len(q.buffer) == cap(q.buffer) && q.head > q.len() {
		q.buffer, q.head = q.buffer[:copy(q.buffer, q.threads())], 0
	}
	q.buffer = slices.Insert(q.buffer, q.head+i, th)
}

// spares returns how many of the ready threads are spare goroutines. They are at the front.
func (r *Run) spares() (n int) {
	for ready := r.ready.threads(); n < len(ready) && ready[n].spare; {
		n++
	}
	return n
}

func (r *Run) enqueue(th *Thread) {
	th.since = r.taken
	if th.spare || th == r.last && !th.yields {
		r.ready.insert(r.spares(), th)
	} else {
		r.enqueueAtBack(th)
	}
}

func (r *Run) enqueueAtBack(th *Thread) {
	ready := r.ready.threads()
	i := len(ready)
	for i > 0 && !ready[i-1].spare && (ready[i-1].overtaken || ready[i-1] == r.last && r.last.yields && r.last.since == r.taken) {
		i--
	}
	r.ready.insert(i, th)
}

// requeueLast is for when another thread has been picked. The last one then waits like any other.
func (r *Run) requeueLast() {
	ready, i := r.ready.threads(), r.spares()
	if i < len(ready) && ready[i] == r.last && !r.last.overtaken {
		r.ready.remove(i)
		r.enqueueAtBack(r.last)
	}
}

// isOffered reports whether th is among the offered threads. th may be nil.
func (r *Run) isOffered(th *Thread, offered []*Thread) bool {
	isReady := th != nil && th.on.paused && th.on.stop.thread == th && th.on.stop.kind != settling
	return isReady && (len(offered) > 1 || offered[0] == th)
}

// After fairShare steps in a row, a thread is taken to be polling for another.
const fairShare = 100

// offer returns the ready threads that may take the next step, and the index of the first in the queue.
// Go's scheduler starves no goroutine. A schedule that did would make a livelock of correct code, so a
// strategy gets no choice when one has waited too long.
func (r *Run) offer() (from int, offered []*Thread) {
	ready := r.ready.threads()
	front := ready[:min(len(ready), r.spares()+2)] // which has the last thread, and the one that has waited longest
	if i := slices.Index(front, r.starved); i >= 0 && !r.starved.yields {
		return i, ready[i : i+1]
	}
	r.starved = nil
	for i, th := range front {
		if r.taken-th.since > fairShare*(len(ready)+1) {
			r.starved = th
			return i, ready[i : i+1]
		}
	}
	return 0, ready
}
