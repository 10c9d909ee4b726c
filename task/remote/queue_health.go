package remote

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sort"
	"time"

	"github.com/cotask/cotask/task"
)

// health is what a queue knows about the stream. While calls wait, a timer runs check, which replaces the
// tickets that NATS has lost, or finds out when an outage is over.
type health struct {
	exists     bool // the broker has the queue, as far as is known; no ticket is pushed until then
	hasExisted bool

	trouble            error // of the latest request, if that has failed
	failedAt, workedAt time.Time
	pause              time.Duration // until the next check, while the queue is not known to exist

	timer      *time.Timer
	checkAt    time.Time // zero unless the timer is set
	checkUpTo  uint64    // the latest ticket when the timer was set; later ones are too new to be missed
	isChecking bool

	question *question // nil unless whyLate is asking
}

// startTime is how long a call of an unknown name waits for a worker that may be starting.
const startTime = 2 * time.Second

// succeed, fail, failIfHopeless and planCheck need the caller's lock.
func (q *queue) succeed() { q.trouble, q.workedAt = nil, time.Now() }

func (q *queue) fail(err error) {
	if !errors.Is(err, ErrUnknownName) {
		err = fmt.Errorf("it could not be queued: %w", err)
	}
	q.exists, q.trouble, q.failedAt = false, err, time.Now()
	for _, number := range q.unpushed {
		delete(q.tickets, number)
	}
	q.unpushed = nil
	q.pause = min(max(2*q.pause, 2*time.Millisecond), retryPause)
	for a := range q.waiting.All {
		q.failIfHopeless(a)
	}
	q.planCheck()
}

// failIfHopeless ends a call that has been in trouble for too long. One that was queued before the trouble
// began waits for it to pass, if it can pass.
func (q *queue) failIfHopeless(a *attempt) {
	if q.trouble == nil {
		return
	}
	waited := q.failedAt.Sub(a.queuedAt)
	switch {
	case errors.Is(q.trouble, errUnusable) && waited >= 0,
		errors.Is(q.trouble, ErrUnknownName) && waited >= startTime,
		!a.wasQueued && a.queuedAt.After(q.workedAt) && waited >= longestOutage:
		a.end(ending{whyNotStarted: q.trouble})
	}
}

func (q *queue) planCheck() {
	if q.isChecking || q.waiting.Len() == 0 || q.exists && (q.caller.broker.isReliable() || !q.checkAt.IsZero()) {
		return
	}
	delay := q.pause
	if q.exists {
		delay = min(q.caller.lease/6, ackWait)
	}
	at := time.Now().Add(delay)
	if !q.checkAt.IsZero() && !at.Before(q.checkAt) {
		return
	}
	q.checkAt, q.checkUpTo = at, q.caller.lastTicket
	if q.timer == nil {
		q.timer = time.AfterFunc(delay, q.check)
	} else {
		q.timer.Reset(delay)
	}
}

func (q *queue) check() {
	e := q.caller.endpoint
	e.Lock()
	q.checkAt = time.Time{}
	if q.isChecking || q.waiting.Len() == 0 {
		e.Unlock()
		return
	}
	q.isChecking = true
	existed, hasExisted := q.exists, q.hasExisted
	stored := maps.Clone(q.tickets)
	maps.DeleteFunc(stored, func(number, position uint64) bool { return number > q.checkUpTo || position == 0 })
	e.Unlock()

	var gone []uint64
	var err error
	if !existed {
		err = q.lookUp(hasExisted)
	}
	if err == nil {
		gone, err = q.missingTickets(stored)
	}

	e.Lock()
	defer e.Unlock()
	q.isChecking = false
	for _, number := range gone {
		delete(q.tickets, number)
	}
	if err != nil {
		q.fail(err)
		return
	}
	if !existed {
		q.exists, q.hasExisted, q.trouble = true, true, nil
	}
	if q.exists && len(gone) < len(stored) {
		q.succeed()
	}
	q.advance()
}

var errNoQueue = errors.New("NATS has lost the queue, and no worker has made it again")

// lookUp returns nil if the broker has the queue. Otherwise it asks a worker to make it, since a worker that
// is full pulls nothing, and would not notice that it has gone.
func (q *queue) lookUp(hasExisted bool) error {
	b := q.caller.broker
	if exists, err := b.exists(q.name); exists || err != nil {
		return err
	}
	if b.ask(serversOf(q.name), []byte(queueIsMissing)) == nil || hasExisted {
		return errNoQueue
	}
	return ErrUnknownName
}

// missingTickets returns the oldest tickets, as far as they have gone from the stream. A worker drops those
// of a caller that does not answer, and a server may restart without its files. A ticket that is missing from
// further back is found once it has become the oldest.
func (q *queue) missingTickets(positions map[uint64]uint64) (gone []uint64, err error) {
	numbers := slices.Sorted(maps.Keys(positions))
	isThere := func(i int) (found bool) {
		if err == nil {
			found, err = q.caller.broker.holds(q.name, positions[numbers[i]], q.ticket(numbers[i]))
		}
		return found
	}
	if len(numbers) == 0 || isThere(0) {
		return nil, nil
	}
	first := 1 + sort.Search(len(numbers)-1, func(i int) bool { return isThere(1 + i) })
	if err != nil {
		return nil, err
	}
	return numbers[:first], nil
}

// A question to the workers is shared by all the calls that time out while it is open.
type question struct {
	answered chan struct{}
	err      error
}

// whyLate says why a call has timed out in the queue.
func (q *queue) whyLate(ctx context.Context) string {
	e := q.caller.endpoint
	e.Lock()
	open := q.question
	if open == nil {
		open = &question{answered: make(chan struct{})}
		q.question = open
		go func() {
			open.err = q.caller.broker.ask(serversOf(q.name), nil)
			e.Lock()
			q.question = nil
			e.Unlock()
			close(open.answered)
		}()
	}
	e.Unlock()

	why := "no worker answers"
	_ = task.Blocking(context.WithoutCancel(ctx), func() error {
		select {
		case <-open.answered:
			switch {
			case open.err == nil:
				why = "no worker had room for it"
			case errors.Is(open.err, errNobody):
				why = "no worker serves it"
			case errors.Is(open.err, errUnusable):
				why = fmt.Sprintf("no worker has taken it (%v)", open.err)
			}
		case <-time.After(askTime): // the connection is stuck
		}
		return nil
	})
	return why
}
