package session

import "time"

// A State says how well the peer answers. Each state but Closed can lead back to Live.
type State int

const (
	// Opening means that the peer has not answered yet.
	Opening State = iota

	// Live means that the peer answers promptly.
	Live

	// Lagging means that the peer owes an answer, and nothing has come from it for a quarter of a second
	// more than its AnswerTime. It may be dead, or only slow.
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

// LastFrame returns the number of the latest frame from the peer, which grows whenever anything arrives.
func (s *Session) LastFrame() uint64 { return s.lastFrame.number }

// AnswerTime returns how long an answer may take on this link, with a margin, if the peer gives it at once.
func (s *Session) AnswerTime() time.Duration { return 2 * s.roundTrip.recentLongest }

// NoteUnreachable says that the network knows of no such peer just now. A session that is Live then lags at once.
func (s *Session) NoteUnreachable() {
	if s.state == Live {
		s.become(Lagging)
	}
}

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

	if s.needsPing() {
		s.Ping()
	}
	s.become(s.judge())
	if s.state == Lagging {
		s.endpoint.sending.probe(&s.out)
		s.endpoint.receiving.probe(&s.in)
	}
}

// needsPing is true at a steady rate, and at each tick while anything is expected of the peer, so that its death
// or the end of an outage is noticed at once. It waits for the last ping's answer, lest pings fill a slow link.
func (s *Session) needsPing() bool {
	if s.endpoint.now()-s.askedAt < min(s.AnswerTime(), s.lease/12) {
		return false
	}
	return s.state != Live || s.isOwedAnAnswer() || s.in.inFlight() > 0 || s.Silence() >= s.pingAfter-s.tickTime()
}

func (s *Session) isOwedAnAnswer() bool { return s.lastQuestion > s.lastFrame.echoedNumber }

func (s *Session) noteQuestion(now time.Duration) {
	if !s.isOwedAnAnswer() {
		s.waitingSince = now
	}
	s.lastQuestion, s.askedAt = s.framesSent, now
}

// measure learns what it can from the times in a frame that has just arrived.
func (s *Session) measure(h *header) {
	e, now := s.endpoint, s.endpoint.now()
	s.quietTicks, s.arrivedAt = 0, now
	s.heardAt, e.heardAt = max(s.heardAt, h.echoedClock), max(e.heardAt, h.echoedClock)
	if h.echoedNumber == 0 {
		return
	}
	trip := &s.roundTrip
	trip.latest = now - h.echoedClock - h.held
	trip.recentLongest = max(trip.latest, trip.recentLongest*7/8)
	if s.lastFrame.echoedNumber == 0 || trip.latest < trip.shortest {
		trip.shortest = trip.latest
	}
}

// rejudge is called when a frame has arrived.
func (s *Session) rejudge() {
	if state := s.judge(); state != s.state {
		s.become(state)
	}
}

func (s *Session) judge() State {
	switch {
	case s.Silence() >= s.lease/3:
		return Silent
	case s.peerNumber == 0:
		return Opening
	case s.state == Lagging && s.quietTicks > 0,
		s.isOwedAnAnswer() && s.endpoint.now()-max(s.waitingSince, s.arrivedAt) >= longestTick+s.AnswerTime():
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
