package session

import "time"

// A State says how well the peer answers. Each state but Closed can lead back to Live.
type State int

const (
	// Opening means that the peer has not answered yet.
	Opening State = iota

	// Live means that the peer answers promptly.
	Live

	// Lagging means that the peer owes an answer, and nothing has come from it for a quarter of a second.
	// It may be dead, or only slow.
	Lagging

	// Silent means that the Silence has reached a third of the lease. What is on its way to or from
	// the peer no longer counts against the windows.
	Silent

	// Closed means that either end has closed the session, or that nothing has arrived for a whole lease.
	Closed
)

const longestTick = 250 * time.Millisecond

// State returns the state of s.
func (s *Session) State() State { return s.state }

// Lease returns how long s lasts if nothing arrives.
func (s *Session) Lease() time.Duration { return s.lease }

// Silence returns the time since s sent the latest frame that the peer is known to have read.
func (s *Session) Silence() time.Duration {
	if s.timer == nil {
		return 0
	}
	return s.endpoint.now() - s.heardAt
}

// Ping asks the peer for a frame, which also confirms the messages that it has received.
func (s *Session) Ping() {
	if s.state != Closed {
		s.flags |= wantsAnswer
		s.sendFrameSoon()
	}
}

// Confirm tells the peer now which messages have arrived. Otherwise that waits for the next frame.
func (s *Session) Confirm() {
	if s.state != Closed {
		s.sendFrameSoon()
	}
}

// FramesReceived returns a number that grows whenever anything arrives.
func (s *Session) FramesReceived() uint64 { return s.lastFrame.number }

// Distrust starts the timer that watches the peer. Only a Reliable endpoint has sessions without one.
func (s *Session) Distrust() {
	if s.timer == nil && s.state != Closed {
		s.heardAt = s.endpoint.now()
		s.timer = time.AfterFunc(s.tickTime(), s.tick)
	}
}

func (s *Session) tickTime() time.Duration { return min(s.lease/30, longestTick) }

// tick counts ticks and not time, so that a process which has been frozen reads what has arrived in the
// meantime before it blames its peer.
func (s *Session) tick() {
	s.endpoint.Lock()
	defer s.endpoint.Unlock()
	if s.state == Closed {
		return
	}
	s.quietTicks++
	if time.Duration(s.quietTicks-1)*s.tickTime() >= s.lease {
		s.Close()
		return
	}
	s.timer.Reset(s.tickTime())

	// Pings are repeated at each tick until one is answered, so that the end of an outage is noticed at once.
	if s.peerNumber == 0 || s.Silence() >= s.lease/6-s.tickTime() {
		s.Ping()
	}
	s.become(s.judge())
}

func (s *Session) isOwedAnAnswer() bool { return s.lastQuestion > s.lastFrame.echoedNumber }

func (s *Session) noteQuestion(now time.Duration) {
	if !s.isOwedAnAnswer() {
		s.waitingSince = now
	}
	s.lastQuestion = s.framesSent
}

func (s *Session) noteArrival(h *header) {
	s.quietTicks, s.waitingSince, s.heardAt = 0, s.endpoint.now(), max(s.heardAt, h.echoedClock)
	if state := s.judge(); state != s.state && s.state != Closed {
		s.become(state)
	}
}

func (s *Session) judge() State {
	switch {
	case s.Silence() >= s.lease/3:
		return Silent
	case s.peerNumber == 0:
		return Opening
	case s.isOwedAnAnswer() && s.endpoint.now()-s.waitingSince >= longestTick:
		return Lagging
	}
	return Live
}

func (s *Session) become(state State) {
	if s.state == Closed {
		return
	}
	e, changed := s.endpoint, state != s.state
	s.state = state
	if state == Closed {
		delete(e.sessions, s.number)
		if s.timer != nil {
			s.timer.Stop()
		}
	}
	if changed {
		e.sending.share()
		e.receiving.share()
	}
	s.handler.Check()
}
