package session

import (
	"bytes"
	"time"

	"github.com/cotask/cotask/internal/container"
	"github.com/cotask/cotask/task/remote/internal/varint"
)

// A Handler is told what happens in a session. Its methods are called under the lock, and must not block.
type Handler interface {
	// Receive is given each message from the peer, and may keep it.
	Receive(message []byte)

	// Check is called whenever the State has changed, and also several times a second.
	Check()
}

// A Session is one end of an exchange of messages.
type Session struct {
	endpoint           *Endpoint
	handler            Handler
	peer               string
	number, peerNumber uint64 // peerNumber is zero until the peer has answered
	lease              time.Duration
	state              State

	// These are for the next frame.
	isPending bool // s is in the endpoint's list
	flags     uint64
	whenSent  []func()

	// These are about the frames that have been sent and have arrived.
	framesSent uint64
	lastFrame  header // the latest from the peer

	// These are for liveness.go.
	timer        *time.Timer   // nil while the session is trusted
	pingAfter    time.Duration // the Silence at which a session that is idle sends a ping
	heardAt      time.Duration // when the latest frame that the peer has echoed was sent
	lastQuestion uint64        // the number of the latest frame that wanted an answer
	askedAt      time.Duration // when that was sent
	waitingSince time.Duration // when the peer began to owe an answer
	arrivedAt    time.Duration // when the latest frame arrived
	quietTicks   int           // since then
	roundTrip    struct{ latest, shortest, recentLongest time.Duration }

	// These are for send.go.
	large         container.List[Message] // those that have bytes which are not yet in pieces
	queuedBytes   uint64                  // of all the large messages that were not withdrawn
	pieces        []piece                 // those that the peer has not confirmed, in order
	confirmed     uint64                  // how many pieces came before them
	written       int                     // how many of them are in frames
	smallInFlight int                     // bytes of them that needed no permit
	out           flow

	// These are for the messages from the peer.
	received uint64   // pieces
	partial  [][]byte // the pieces so far of a large message
	in       flow
}

// Peer returns the ID of the other end.
func (s *Session) Peer() string { return s.peer }

// Until returns the time that was left until a reading of the peer's [Endpoint.Clock], when the peer sent
// its latest frame.
func (s *Session) Until(clock time.Duration) time.Duration { return clock - s.lastFrame.clock }

// Close ends the session, and tells the peer. Messages that are still on their way may be lost.
func (s *Session) Close() {
	if s.state != Closed {
		s.flags |= closes
		s.sendFrameSoon()
		s.become(Closed)
	}
}

// Confirm tells the peer now which messages have arrived, which otherwise waits for the next frame.
// It calls sent, without the lock, once that frame has been given to Publish.
func (s *Session) Confirm(sent func()) {
	s.whenSent = append(s.whenSent, sent)
	s.sendFrameSoon()
}

func (s *Session) sendFrameSoon() {
	if s.isPending {
		return
	}
	e := s.endpoint
	s.isPending = true
	e.pending = append(e.pending, s)
	if !e.writing {
		e.writing = true
		go e.write()
	}
}

// appendFrame appends the next frame of s to b.
func (s *Session) appendFrame(b []byte) []byte {
	s.framesSent++
	now, firstPiece := s.endpoint.now(), s.confirmed+uint64(s.written) //nolint:gosec // a count
	pieces := s.takePieces()
	if s.flags&wantsAnswer != 0 {
		s.noteQuestion(now)
	}
	h := header{
		sender: s.endpoint.config.ID, from: s.number, to: s.peerNumber, flags: s.flags,
		number: s.framesSent, echoedNumber: s.lastFrame.number, clock: now, echoedClock: s.lastFrame.clock, held: now - s.arrivedAt,
		largestFrame: uint64(s.endpoint.config.LargestFrame()), //nolint:gosec // a size
		received:     s.received, firstPiece: firstPiece, queued: s.queuedBytes, permitted: s.in.allowed,
	}
	s.flags &^= wantsAnswer
	b = h.appendTo(b)
	for _, p := range pieces {
		b = varint.AppendBytes(varint.Append(b, p.flags), p.data)
	}
	return b
}

// receive handles a frame. r is at its first piece.
func (s *Session) receive(h *header, r *varint.Reader) {
	if h.flags&isUnknown != 0 {
		s.become(Closed)
		return
	}
	if h.number <= s.lastFrame.number { // it was held up on a connection that has been replaced
		return
	}
	s.measure(h)
	s.peerNumber, s.lastFrame = h.from, *h
	s.confirm(h)
	s.rejudge()
	for n := h.firstPiece; len(r.Rest) > 0 && s.state != Closed; n++ {
		flags, data := r.Number(), r.Bytes()
		if n == s.received && !r.Failed { // otherwise it has arrived before, or an earlier piece was lost
			s.receivePiece(flags, data)
		}
	}
	if h.flags&closes != 0 {
		s.become(Closed)
	}
	if s.state == Closed {
		return
	}
	if h.flags&wantsAnswer != 0 {
		s.sendFrameSoon()
	}
	s.endpoint.receiving.want(&s.in, h.queued)
	s.endpoint.sending.want(&s.out, min(s.queuedBytes, h.permitted))
}

func (s *Session) receivePiece(flags uint64, data []byte) {
	s.received++
	if flags&isLarge != 0 {
		s.endpoint.receiving.arrive(&s.in, len(data))
		if flags&isFirst != 0 {
			s.partial = nil // what is left there is from a message that was withdrawn
		}
		s.partial = append(s.partial, data)
		if flags&isLast == 0 {
			return
		}
		if len(s.partial) > 1 {
			data = bytes.Join(s.partial, nil)
		}
		s.partial = nil
	}
	s.handler.Receive(data)
}
