package session

import "github.com/cotask/cotask/internal/container"

const (
	// smallAllowance is how many bytes a session may have on their way without a permit.
	smallAllowance = 16 << 10

	// framesInAWindow is how many frames fill a window. One is then sent while others are on their way.
	framesInAWindow = 8
)

// A Message is one that has been given to [Session.Send].
type Message struct {
	session  *Session
	observer Observer

	rest     []byte                  // what is not yet in pieces
	node     container.Node[Message] // in session.large
	hasBegun bool                    // it has a piece
	end      uint64                  // how many pieces the session had with its last one; zero until then
}

// An Observer follows one message. Its methods are called under the lock. They may send, but must not
// block, withdraw a message or close a session.
type Observer interface {
	// Sent is called when the whole message is on its way. That may be before Send returns.
	Sent()

	// Confirmed is called when the peer has said that it has the message.
	Confirmed()
}

// A piece is a small message, or a part of a large one.
type piece struct {
	flags    uint64
	data     []byte
	frame    uint64   // the number of the latest frame that carried it
	observer Observer // nil unless it ends a message that has one
}

// Send sends data, and keeps the slice. A message that has to wait for a permit can be overtaken by later ones.
// observer may be nil.
func (s *Session) Send(data []byte, observer Observer) *Message {
	m := &Message{session: s, observer: observer, rest: data}
	switch {
	case s.state == Closed:
	case len(data) <= min(smallAllowance-s.smallInFlight, s.largestPiece()):
		m.addPiece(0, len(data))
	default:
		s.large.Push(&m.node, m)
		s.queuedBytes += uint64(len(data))
		s.Ping() // the answer has the permit
	}
	return m
}

// SendUrgent sends a short message that must not wait for a permit. If there is an observer, only its
// Confirmed is called, and the message must be of a few bytes.
func (s *Session) SendUrgent(data []byte, observer Observer) {
	if len(data) > s.largestPiece() && observer == nil {
		s.Send(data, nil)
	} else if s.state != Closed {
		s.addPiece(piece{data: data, observer: observer})
	}
}

// Withdraw reports whether the peer will never receive m. That is so if it has not been sent to its end,
// or if the peer has closed the session without it. The rest of m is then not sent.
func (m *Message) Withdraw() bool {
	s := m.session
	if s.large.Remove(&m.node) {
		s.queuedBytes -= uint64(len(m.rest))
		m.rest = nil
		s.endpoint.sending.want(&s.out, min(s.queuedBytes, s.out.wanted))
		s.Ping() // which takes back the request for a permit
	}
	return m.end == 0 || s.lastFrame.flags&closes != 0 && m.end > s.confirmed
}

// IsSettled reports whether the peer has confirmed every message.
func (s *Session) IsSettled() bool { return len(s.pieces) == 0 && s.large.Len() == 0 }

// largestPiece returns the most bytes that fit in a frame.
func (s *Session) largestPiece() int {
	frame := min(s.endpoint.config.LargestFrame(), int(s.lastFrame.largestFrame)) //nolint:gosec // a size
	return max(frame-largestHeader, 1)
}

// frameSize returns how many bytes a frame should carry, if there are enough.
func (s *Session) frameSize() int {
	return min(s.largestPiece(), int(max(s.endpoint.sending.size()/framesInAWindow, smallestGrant))) //nolint:gosec // at most a window
}

// cutPieces turns the next n bytes of the large messages into pieces.
func (s *Session) cutPieces(n uint64) {
	for left := int(n); left > 0; { //nolint:gosec // at most a window
		m := s.large.Front()
		size, flags := min(left, len(m.rest), s.frameSize()), uint64(isLarge)
		if !m.hasBegun {
			flags |= isFirst
		}
		if size == len(m.rest) {
			flags |= isLast
			s.large.Pop()
		}
		m.addPiece(flags, size)
		left -= size
	}
}

// addPiece makes a piece of the next size bytes of m.
func (m *Message) addPiece(flags uint64, size int) {
	s, p := m.session, piece{flags: flags, data: m.rest[:size]}
	m.rest, m.hasBegun = m.rest[size:], true
	if len(m.rest) > 0 {
		s.addPiece(p)
		return
	}
	p.observer = m.observer
	s.addPiece(p)
	m.rest, m.end = nil, s.confirmed+uint64(len(s.pieces))
	if m.observer != nil {
		m.observer.Sent()
	}
}

func (s *Session) addPiece(p piece) {
	if p.flags&isLarge == 0 {
		s.smallInFlight += len(p.data)
	}
	s.pieces = append(s.pieces, p)
	s.sendFrameSoon()
}

// takePieces returns the pieces for the frame that is being made.
func (s *Session) takePieces() []piece {
	const flagsAndLength = 4
	first := s.written
	for room := s.frameSize(); s.written < len(s.pieces); s.written++ {
		p := &s.pieces[s.written]
		if len(p.data) > room && s.written > first {
			s.sendFrameSoon() // for the rest
			break
		}
		room -= len(p.data) + flagsAndLength
		p.frame = s.framesSent
		if p.flags&isLarge != 0 || s.smallInFlight > smallAllowance/2 {
			s.flags |= wantsAnswer // which makes room for more
		}
	}
	return s.pieces[first:s.written]
}

// confirm forgets the pieces that the peer has received, and sends the others again if the first of them was lost.
func (s *Session) confirm(h *header) {
	for s.confirmed < h.received && len(s.pieces) > 0 {
		p := s.pieces[0]
		s.pieces[0] = piece{}
		s.pieces, s.confirmed, s.written = s.pieces[1:], s.confirmed+1, max(s.written-1, 0)
		if p.flags&isLarge != 0 {
			s.endpoint.sending.arrive(&s.out, len(p.data))
		} else {
			s.smallInFlight -= len(p.data)
		}
		if p.observer != nil {
			p.observer.Confirmed()
		}
	}
	if s.written > 0 && s.pieces[0].frame <= h.echoedNumber {
		s.written = 0
		s.Ping()
	}
}
