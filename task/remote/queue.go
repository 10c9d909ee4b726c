package remote

import (
	"time"

	"github.com/cotask/cotask/internal/container"
	"github.com/cotask/cotask/task/tasksync"
)

// A queue has one caller's calls of one name that wait for a worker. It keeps a ticket in the stream for
// each of them, up to mostTickets. A ticket is not tied to a call: a worker that claims with any ticket gets
// the oldest call. So a call that is withdrawn simply leaves its ticket behind.
//
// The methods in this file need the caller's lock.
type queue struct {
	caller *caller
	name   string
	label  label
	memory *tasksync.Semaphore // bytes of encoded arguments; see takeArgument

	waiting attemptList             // the oldest first
	nested  map[string]*attemptList // those of them that a body waits for, by the ID of the body's worker

	// These are for tickets.go.
	tickets  map[uint64]uint64 // the position in the stream of each that is not claimed, by number; zero until it is stored
	unpushed []uint64          // those of them that have yet to be published

	// shortage is how many tickets have to be made. A new call adds one. A call that is claimed without a ticket
	// takes one off, since a later call can use the ticket that was made for it. So shortage may be negative.
	shortage int

	health
}

type attemptList = container.List[attempt]

func newQueue(c *caller, d *definition) *queue {
	return &queue{
		caller: c, name: d.name, label: d.label, memory: tasksync.NewSemaphore(queueMemory),
		nested: map[string]*attemptList{}, tickets: map[uint64]uint64{},
	}
}

// A pushFunc is the Push or the PushFront of an attemptList.
type pushFunc func(*attemptList, *container.Node[attempt], *attempt)

// add puts a at one end of the queue.
func (q *queue) add(a *attempt, push pushFunc) {
	push(&q.waiting, &a.node, a)
	q.addNested(a, push)
	q.shortage++
	q.failIfHopeless(a) // it may have waited for memory all through an outage
	q.advance()
}

// addNested lists a under each worker whose body waits for it.
func (q *queue) addNested(a *attempt, push pushFunc) {
	a.nestedNodes = make([]container.Node[attempt], len(a.via))
	for i, worker := range a.via {
		if q.nested[worker] == nil {
			q.nested[worker] = new(attemptList)
		}
		push(q.nested[worker], &a.nestedNodes[i], a)
	}
}

// remove does nothing unless a is in the queue.
func (q *queue) remove(a *attempt) {
	if !q.waiting.Remove(&a.node) {
		return
	}
	for i, worker := range a.via {
		q.nested[worker].Remove(&a.nestedNodes[i])
		if q.nested[worker].Len() == 0 {
			delete(q.nested, worker)
		}
	}
	waited := time.Since(a.queuedAt)
	q.caller.endpoint.AfterUnlock(func() { q.caller.metrics.queueTime.Record(a.ctx, waited.Seconds(), q.label.record...) })
}

// next returns the attempt that a worker may have, or nil. That is the oldest one, but for a nested claim it
// is the newest of those that the worker's bodies wait for, since the older ones may be waiting for that too.
//
// It removes attempts that have been cancelled, because their tasks may be slow to notice, and until then
// they would get new tickets over and over.
func (q *queue) next(worker string, isNested bool) *attempt {
	from, pick := &q.waiting, (*attemptList).Front
	if isNested {
		from, pick = q.nested[worker], (*attemptList).Back
	}
	for from != nil && from.Len() > 0 {
		a := pick(from)
		if a.isWanted() {
			return a
		}
		q.remove(a)
	}
	return nil
}
