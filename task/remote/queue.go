package remote

import (
	"container/list"
	"runtime"
	"time"

	"github.com/cotask/cotask/task/tasksync"
)

// A queue has one caller's calls of one name that wait for a worker. It keeps a ticket in the stream for
// each of them, up to mostTickets. A ticket is not tied to a call: a worker that claims with any ticket gets
// the oldest call. So a call that is withdrawn simply leaves its ticket behind.
//
// The methods in this file need the caller's lock, except for push.
type queue struct {
	caller *caller
	name   string
	label  label
	memory *tasksync.Semaphore // bytes of encoded arguments; see takeArgument

	waiting list.List             // of *attempt, the oldest first
	nested  map[string]*list.List // those of them that a body waits for, by the ID of the body's worker

	tickets  map[uint64]uint64 // the position in the stream of each that is not claimed, by number; zero until it is stored
	shortage int               // new calls, less those that were claimed without a ticket, since tickets were last made
	unpushed []uint64          // the tickets that push has yet to publish

	health
}

// mostTickets bounds what a caller that dies leaves in the stream, and how far a burst gets ahead of other callers.
const mostTickets = 256

func newQueue(c *caller, d *definition) *queue {
	return &queue{
		caller: c, name: d.name, label: d.label, memory: tasksync.NewSemaphore(queueMemory),
		nested: map[string]*list.List{}, tickets: map[uint64]uint64{},
	}
}

// add puts a at one end of the queue.
func (q *queue) add(a *attempt, push func(*list.List, any) *list.Element) {
	a.element = push(&q.waiting, a)
	for _, worker := range a.via {
		if q.nested[worker] == nil {
			q.nested[worker] = list.New()
		}
		a.nestedElements = append(a.nestedElements, push(q.nested[worker], a))
	}
	q.shortage++
	q.failIfHopeless(a) // it may have waited for memory all through an outage
	q.advance()
}

// remove does nothing unless a is in the queue.
func (q *queue) remove(a *attempt) {
	if a.element == nil {
		return
	}
	q.waiting.Remove(a.element)
	for i, worker := range a.via {
		q.nested[worker].Remove(a.nestedElements[i])
		if q.nested[worker].Len() == 0 {
			delete(q.nested, worker)
		}
	}
	a.element, a.nestedElements = nil, nil
	waited := time.Since(a.queuedAt)
	q.caller.endpoint.AfterUnlock(func() { q.caller.metrics.queueTime.Record(a.ctx, waited.Seconds(), q.label.record...) })
}

// next returns the oldest attempt that a worker may have, or nil. It removes those that have been cancelled,
// because their tasks may be slow to notice, and until then they would get new tickets over and over.
func (q *queue) next(worker string, onlyNested bool) *attempt {
	from := &q.waiting
	if onlyNested {
		from = q.nested[worker]
	}
	for from != nil && from.Len() > 0 {
		a := from.Front().Value.(*attempt)
		if a.isWanted() {
			return a
		}
		q.remove(a)
	}
	return nil
}

// rejectTicket fails the oldest call, if the ticket is one of this queue's.
func (q *queue) rejectTicket(number uint64, why error) {
	if _, ok := q.tickets[number]; !ok {
		return
	}
	delete(q.tickets, number)
	if a := q.next("", false); a != nil {
		a.end(ending{whyNotStarted: why})
	}
	q.advance()
}

// advance makes the tickets that are missing, and sees to it that they are checked.
func (q *queue) advance() {
	if q.exists {
		// A new call does not count on the ticket of one that was withdrawn, which may be stuck with a worker that has died.
		q.shortage = max(q.shortage, q.waiting.Len()-len(q.tickets))
		n := min(q.shortage, q.waiting.Len(), mostTickets-len(q.tickets))
		if n > 0 && len(q.unpushed) == 0 {
			go q.push()
		}
		for range n {
			q.caller.lastTicket++
			q.tickets[q.caller.lastTicket] = 0
			q.unpushed = append(q.unpushed, q.caller.lastTicket)
		}
		q.shortage = min(q.shortage, 0)
	}
	q.planCheck()
}

// push publishes tickets. It has a goroutine of its own, so that no task waits for the network past its deadline.
func (q *queue) push() {
	runtime.Gosched() // the tasks that are ready to run may have calls too
	e := q.caller.endpoint
	e.Lock()
	numbers := q.unpushed
	q.unpushed = nil
	e.Unlock()
	for _, number := range numbers {
		q.caller.broker.push(q.name, q.ticket(number), func(position uint64, err error) {
			e.Lock()
			defer e.Unlock()
			q.noteStored(number, position, err)
		})
	}
}

func (q *queue) ticket(number uint64) []byte {
	return notice{From: q.caller.id, Ticket: number, Lease: q.caller.lease}.encode()
}

func (q *queue) noteStored(number, position uint64, err error) {
	_, isUnclaimed := q.tickets[number]
	switch {
	case err == nil:
		if isUnclaimed {
			q.tickets[number] = position
		}
		q.pause = 0
		q.succeed()
	case isUnclaimed:
		delete(q.tickets, number)
		if q.exists { // the first failure of a batch stands for all
			q.fail(err)
		}
	}
}
