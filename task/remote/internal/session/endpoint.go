package session

import (
	"runtime"
	"sync"
	"time"

	"github.com/cotask/cotask/task/remote/internal/varint"
)

// A Config says how an Endpoint reaches its peers.
type Config struct {
	// ID is the address at which the peers reach this Endpoint. It has at most 64 bytes.
	ID string

	// Publish sends a frame to the Endpoint with that ID, which gives it to Receive. Publish may block, and
	// may lose the frame. It must not keep the slice.
	Publish func(peer string, frame []byte)

	// LargestFrame returns the most bytes that Publish takes.
	LargestFrame func() int

	// Accept returns the Handler for a session that a peer has opened, and Lease is that session's lease.
	// If Accept is nil, peers cannot open sessions.
	Accept func(*Session) Handler
	Lease  time.Duration

	// Reliable says that Publish loses nothing and that no peer fails. Sessions then set no timers, which
	// would keep a test that has hung on fake time from being noticed. See [Session.Distrust].
	Reliable bool
}

// An Endpoint is one end of many sessions.
//
// One lock guards the Endpoint and its sessions, and the user of this package keeps its own state under the
// same lock. Hold it for every call of a method of a Session or a Message, and for [Endpoint.Open].
type Endpoint struct {
	config Config
	epoch  time.Time // when its clock read zero

	mu                 sync.Mutex
	afterUnlock        []func()
	sessions           map[uint64]*Session // by number
	lastNumber         uint64
	sending, receiving window
	heardAt            time.Duration // when the latest frame that any peer has echoed was sent

	pending []*Session // those that have a frame to send
	writing bool       // a goroutine runs write
	written sync.Cond  // signals that it has ended
	buffer  []byte     // belongs to that goroutine
}

// NewEndpoint returns an Endpoint that has no sessions.
func NewEndpoint(config Config) *Endpoint {
	e := &Endpoint{config: config, epoch: time.Now(), sessions: map[uint64]*Session{}}
	e.written.L = &e.mu
	e.sending.allow = (*Session).cutPieces
	e.receiving.allow = func(s *Session, _ uint64) { s.sendFrameSoon() } // which carries the permit
	return e
}

// Lock takes the lock.
func (e *Endpoint) Lock() { e.mu.Lock() }

// Unlock releases the lock, and then calls the functions that were given to AfterUnlock.
func (e *Endpoint) Unlock() {
	calls := e.afterUnlock
	e.afterUnlock = nil
	e.mu.Unlock()
	for _, fn := range calls {
		fn()
	}
}

// AfterUnlock is for work that must not be done under the lock, because it may block or run a user's code.
func (e *Endpoint) AfterUnlock(fn func()) { e.afterUnlock = append(e.afterUnlock, fn) }

// Clock returns what the clock of e reads at t. A peer gives that reading to [Session.Until].
func (e *Endpoint) Clock(t time.Time) time.Duration { return t.Sub(e.epoch) }

func (e *Endpoint) now() time.Duration { return time.Since(e.epoch) }

// Open begins a session with a peer. Messages may be sent once the peer has answered.
func (e *Endpoint) Open(peer string, lease time.Duration, handler Handler) *Session {
	s := e.newSession(peer, lease)
	s.handler, s.pingAfter = handler, lease/10
	s.Ping()
	return s
}

func (e *Endpoint) newSession(peer string, lease time.Duration) *Session {
	e.lastNumber++
	s := &Session{endpoint: e, peer: peer, number: e.lastNumber, lease: lease}
	s.out.session, s.in.session = s, s
	e.sessions[s.number] = s
	if !e.config.Reliable {
		s.Distrust()
	}
	return s
}

// Receive handles a frame from a peer, and keeps the slice. It ignores anything else. Call it without the lock.
func (e *Endpoint) Receive(frame []byte) {
	r := varint.Reader{Rest: frame}
	h := readHeader(&r)
	if r.Failed || h.from == 0 {
		return
	}
	e.Lock()
	defer e.Unlock()
	s := e.sessions[h.to]
	isFinal := h.flags&(closes|isUnknown) != 0
	if h.to == 0 && !isFinal && e.config.Accept != nil {
		s = e.newSession(h.sender, e.config.Lease)
		// This end seldom has to ping, because the opener pings more often and its frames serve both ends.
		s.handler, s.pingAfter = e.config.Accept(s), s.lease/4
	}
	switch {
	case s != nil && s.peer == h.sender && (s.peerNumber == 0 || s.peerNumber == h.from):
		s.receive(&h, &r)
	case !isFinal:
		// The session has closed here, or the peer has accepted a repeated opening as a second session.
		(&Session{endpoint: e, peer: h.sender, number: h.to, peerNumber: h.from, flags: isUnknown}).sendFrameSoon()
	}
}

// write sends frames until no session has one. It runs on a goroutine of its own, so that all the
// messages that are sent in the meantime share a frame, and so that nobody else waits for the network.
func (e *Endpoint) write() {
	runtime.Gosched() // the goroutines that are ready to run may have messages too
	e.mu.Lock()
	defer e.mu.Unlock()
	for len(e.pending) > 0 {
		s := e.pending[0]
		e.pending[0] = nil
		e.pending = e.pending[1:]
		s.isPending = false
		e.buffer = s.appendFrame(e.buffer[:0])
		whenSent := s.whenSent
		s.whenSent = nil
		e.mu.Unlock()
		e.config.Publish(s.peer, e.buffer)
		for _, fn := range whenSent {
			fn()
		}
		e.mu.Lock()
	}
	e.writing = false
	e.written.Broadcast()
}

// Flush waits until every frame that is due has been given to Publish. Call it without the lock.
func (e *Endpoint) Flush() {
	e.mu.Lock()
	defer e.mu.Unlock()
	for e.writing {
		e.written.Wait()
	}
}
