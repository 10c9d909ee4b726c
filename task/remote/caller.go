package remote

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/task"
)

// A caller keeps the record of a Cluster's calls, and answers their workers.
type caller struct {
	broker broker
	id     string
	lease  time.Duration
	issued atomic.Uint64

	known   sync.Map      // a set of names
	looking chan struct{} // held by the one that is in look
	missed  miss          // guarded by that

	mu        sync.Mutex // guards the rest, and the tickets
	tickets   map[uint64]*ticket
	nested    map[waiter]map[uint64]*ticket // those that a body waits for, until they are claimed
	withdrawn map[uint64]uint64             // where in the queue they are, by ticket
	pushes    uint64
	watchdog  *time.Timer // nil unless there is a ticket, or one that is withdrawn
	tidying   bool
}

func newCaller(b broker, lease time.Duration) (*caller, error) {
	c := &caller{
		broker: b, id: rand.Text(), lease: lease, looking: make(chan struct{}, 1),
		tickets: map[uint64]*ticket{}, nested: map[waiter]map[uint64]*ticket{}, withdrawn: map[uint64]uint64{},
	}
	_, err := b.listen(peer(c.id), "", c.handle)
	if err == nil {
		_, err = b.listen(everyCaller, "", c.handle)
	}
	return c, err
}

// A ticket is one sending of a call, which at most one worker may run. It is a promise.Awaiter and a Blocker.
type ticket struct {
	caller     *caller
	id         uint64
	definition *definition
	ctx        context.Context
	deadline   time.Time
	via        []string
	frame      []byte
	done       chan struct{}

	position, pushed uint64 // in the queue, and among the caller's pushes; zero until it is there
	ticks            int    // of the watchdog, since it was pushed or its worker was heard from
	wake             func()

	// These are zero until it is claimed.
	run                uint64
	worker, workerName string

	stopped error    // why its task no longer wants it,
	cause   *failure // as its worker is told

	// Once it is done, the worker is lost if both are nil.
	result *message
	unsent error // why it never ran
}

func (t *ticket) Ready() bool {
	select {
	case <-t.done:
		return true
	default:
		return false
	}
}

func (t *ticket) Suspend(wake func()) (abort func() bool) {
	t.caller.mu.Lock()
	t.wake = wake
	t.caller.mu.Unlock()
	if t.Ready() {
		wake()
	}
	return nil
}

func (*ticket) Result() (struct{}, error) { return struct{}{}, nil }

func (*ticket) Holder() uint64 { return 0 }

func (t *ticket) String() string {
	t.caller.mu.Lock()
	defer t.caller.mu.Unlock()
	if t.run == 0 {
		return "queued for a worker"
	}
	return "on worker " + t.workerName
}

// isQueued and isClaimable need the lock.
func (t *ticket) isQueued() bool { return t.run == 0 && !t.Ready() }

func (t *ticket) isClaimable() bool {
	return t.isQueued() && t.ctx.Err() == nil && (t.deadline.IsZero() || time.Until(t.deadline) > 0)
}

func (c *caller) admit(t *ticket) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.tickets[t.id] = t
	c.nest(t)
	if c.watchdog == nil {
		c.watchdog = firstBeat(c.lease, c.tick)
	}
}

func (c *caller) hasLeftQueue(t *ticket) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !t.isQueued()
}

// push queues t, unless an earlier try has got through.
func (c *caller) push(ctx context.Context, t *ticket) error {
	if c.hasLeftQueue(t) {
		return nil
	}
	position, err := c.broker.push(ctx, t.definition.name, t.frame)
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil && t.isQueued() {
		c.pushes++
		t.position, t.pushed, t.ticks = position, c.pushes, 0
	}
	return err
}

// settle needs the lock. Waking may call a user's executor, so that is left for the returned function.
func (c *caller) settle(t *ticket) (wake func()) {
	delete(c.tickets, t.id)
	c.unnest(t)
	close(t.done)
	if t.wake == nil {
		return func() {}
	}
	return t.wake
}

// withdraw reports whether t was still queued. If a worker has it, that is told to cancel it.
func (c *caller) withdraw(t *ticket, why error) bool {
	cause := t.definition.failureOf(cmp.Or(cancel.Err(t.ctx), why), mostCause)
	c.mu.Lock()
	withdrawn := t.isQueued()
	if withdrawn {
		t.unsent = why
		if t.position != 0 && len(c.withdrawn) < mostWithdrawn {
			c.withdrawn[t.id] = t.position
		}
		c.settle(t)
	}
	t.cause, t.stopped = cause, why
	settled := t.Ready()
	c.mu.Unlock()
	if !settled {
		c.broker.tell(peer(t.worker), message{Kind: kindCancel, From: c.id, claim: claim{t.id, t.run, cause}}.frame())
	}
	return withdrawn
}

func (c *caller) handle(frame []byte) (answer []byte) {
	m, err := parse(frame)
	switch {
	case errors.Is(err, ErrVersion):
		c.refuse(m.Ticket, task.Permanent(fmt.Errorf("the worker has %w", err)))
	case err != nil:
	case m.Kind == kindClaim && m.Run != 0:
		return c.grant(m).frame()
	case m.Kind == kindPing:
		return c.pong(m).frame()
	case m.Kind == kindResult:
		return c.receive(m).frame()
	case m.Kind == kindInvitation:
		for _, frame := range c.invitedBy(m) {
			c.broker.tell(peer(m.From), frame)
		}
	}
	return nil
}

// refuse fails a call that is still queued.
func (c *caller) refuse(id uint64, why error) {
	c.mu.Lock()
	if t := c.tickets[id]; t != nil && t.isQueued() {
		t.unsent = why
		defer c.settle(t)()
	}
	c.mu.Unlock()
}

// held returns the ticket that has been granted to the claim, or nil. It needs the lock.
func (c *caller) held(by claim) *ticket {
	if t := c.tickets[by.Ticket]; t != nil && t.run != 0 && t.run == by.Run {
		t.ticks = 0
		return t
	}
	return nil
}

// grant says yes to the first claim, and again if that is repeated.
func (c *caller) grant(m *message) (answer message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.withdrawn, m.Ticket)
	if t := c.tickets[m.Ticket]; t != nil && t.isClaimable() {
		t.run, t.worker, t.workerName = m.Run, m.From, m.Worker
		c.unnest(t)
	}
	t := c.held(m.claim)
	answer.Refused = t == nil
	if t != nil && !t.deadline.IsZero() {
		answer.TimeLeft = max(time.Until(t.deadline), 1)
	}
	return answer
}

// pong repeats each cancellation, in case it was lost.
func (c *caller) pong(m *message) (answer message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, running := range m.Claims {
		if t := c.held(running); t == nil {
			answer.Claims = append(answer.Claims, running)
		} else if t.cause != nil {
			running.Failure = t.cause
			answer.Claims = append(answer.Claims, running)
		}
	}
	return answer
}

func (c *caller) receive(m *message) (answer message) {
	c.mu.Lock()
	t := c.held(m.claim)
	if t != nil {
		t.result = m
		defer c.settle(t)()
	}
	c.mu.Unlock()
	return message{Refused: t == nil}
}
