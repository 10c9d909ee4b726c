package remote

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/cotask/cotask/task/remote/internal/session"
)

// A callerSession is a worker's end of its session with one caller. All its methods need the worker's lock.
type callerSession struct {
	worker  *worker
	session *session.Session
	runs    map[uint64]*run // by number
	claims  uint64          // how many it has made
	turns   int             // how many the pools have for this caller

	// isSlow is set once the caller has lagged, lost a slot by that, and come back. From then on it keeps
	// its slots while it lags, or it might send the same argument again and again.
	isSlow bool

	// Check keeps these.
	lastState  session.State
	lastClaims uint64
	usedAt     time.Time // a session that has not been used for a lease is closed
}

func (w *worker) sessionWith(callerID string, lease time.Duration) *callerSession {
	c := w.callers[callerID]
	if c == nil {
		c = &callerSession{worker: w, runs: map[uint64]*run{}, usedAt: time.Now()}
		c.session = w.endpoint.Open(callerID, lease, c)
		w.callers[callerID] = c
	}
	return c
}

func (c *callerSession) send(m message) { c.session.SendUrgent(m.encode(), nil) }

// claim reserves a slot, and asks the caller for a call.
func (c *callerSession) claim(p *pool, ticket uint64, isNested bool) *run {
	w := c.worker
	if c.claims == 0 {
		c.send(message{kind: kindHello, text: []byte(w.name)})
	}
	c.claims++
	r := &run{caller: c, number: c.claims, slot: slot{pool: p}, streak: streak{began: time.Now()}}
	c.runs[r.number] = r
	w.runs++
	r.slot.setUse(reserved)

	m := message{kind: kindClaim, run: r.number, number: ticket, text: []byte(p.definition.name)}
	if isNested {
		m.kind = kindNestedClaim
	}
	c.send(m)
	c.session.Ping() // so that the session lags if no answer comes
	return r
}

// Receive implements session.Handler.
func (c *callerSession) Receive(data []byte) {
	m := decodeMessage(data)
	r := c.runs[m.run]
	switch {
	case r == nil:
		return
	case r.stage == claimed && (m.kind == kindCall || m.kind == kindCallOfMany):
		r.begin(m)
	case r.stage == claimed && m.kind == kindRefusal:
		r.slot.pool.forgetDebts(c)
		r.dismiss()
	case m.kind == kindCancel:
		var cause failure
		_ = json.Unmarshal(m.text, &cause) // which toJSON has made
		cause.Permanent = false            // that is about the call which caused the cancellation
		r.interrupt(r.slot.pool.definition.errorOf(&cause, ""))
	}
	r.slot.pool.dispatch()
}

var errCallerLost = fmt.Errorf("%w: the caller is lost, or has given this worker up", context.Canceled)

// Check implements session.Handler.
func (c *callerSession) Check() {
	w, s := c.worker, c.session
	state := s.State()
	if state == session.Closed {
		delete(w.callers, s.Peer())
	}
	if state != session.Live || c.lastState != session.Live {
		// The caller gives a body up after a whole lease, and by then it must have been cancelled.
		isLost := state == session.Closed || s.Silence() >= s.Lease()*2/3
		for _, r := range c.runsInOrder() {
			r.follow(state, isLost)
		}
		for _, p := range w.pools {
			p.dispatch()
		}
	}
	c.lastState = state

	if len(c.runs) > 0 || c.turns > 0 || c.claims != c.lastClaims {
		c.usedAt, c.lastClaims = time.Now(), c.claims
	} else if time.Since(c.usedAt) >= s.Lease() || state > session.Live && s.IsSettled() {
		// An idle session is also closed as soon as it lags, so that a caller which has exited is not pinged for a lease.
		s.Close()
	}
}

// interrupt cancels the bodies that have begun, and gives back the other calls.
func (c *callerSession) interrupt(cause error) {
	for _, r := range c.runsInOrder() {
		r.interrupt(cause)
	}
}

func (c *callerSession) runsInOrder() []*run {
	all := make([]*run, 0, len(c.runs))
	for _, number := range slices.Sorted(maps.Keys(c.runs)) {
		all = append(all, c.runs[number])
	}
	return all
}
