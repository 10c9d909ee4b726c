package session

import (
	"slices"
	"time"
)

// A ping may have to wait for all that a window has let go. So a window starts small, grows while bytes
// get through without delay, and shrinks when they begin to queue up somewhere.
const (
	smallestWindow = 32 << 10
	largestWindow  = 1 << 20 // in case the link slows down all at once

	// smallestGrant keeps the window from crumbling into many tiny pieces.
	smallestGrant = 8 << 10
)

// A flow counts the bytes of large messages in one direction of a session, since that opened.
type flow struct {
	session   *Session
	wanted    uint64 // that are ready to go; it falls if a message is withdrawn
	allowed   uint64 // that the window has let go
	done      uint64 // that have arrived
	allowedAt time.Duration
	isListed  bool
}

// excess returns a-b, or zero if b is more.
func excess(a, b uint64) uint64 { return a - min(a, b) }

func (f *flow) inFlight() uint64 { return excess(min(f.allowed, f.wanted), f.done) }
func (f *flow) waiting() uint64  { return excess(f.wanted, f.allowed) }

// holdsUpLink is false if the bytes that f has in flight are stuck at the peer's end. That is so if the
// peer is silent, or if it lags while a frame that was sent well after them has reached someone else.
func (f *flow) holdsUpLink() bool {
	s := f.session
	return s.state < Lagging || s.state == Lagging && s.endpoint.heardAt < f.allowedAt+longestTick
}

// A window shares one direction of an Endpoint's link among its sessions, which take turns.
type window struct {
	flows []*flow                    // those that have bytes waiting or in flight; the next to be served is first
	allow func(s *Session, n uint64) // is told that n more bytes may go

	growth uint64 // its size, less smallestWindow
	usedAt time.Duration
}

func (w *window) size() uint64 { return smallestWindow + w.growth }

// arrive notes that n more bytes of f have arrived, and adjusts the size of w.
func (w *window) arrive(f *flow, n int) {
	s, bytes := f.session, uint64(n) //nolint:gosec // a length
	f.done += bytes
	w.usedAt = s.endpoint.now()
	switch {
	case s.roundTrip.latest-s.roundTrip.shortest > 2*s.tickTime():
		w.growth = excess(w.growth, bytes)
	case f.waiting() > 0: // otherwise a larger window is not needed, and has not been tried
		w.growth = min(w.growth+2*bytes, largestWindow-smallestWindow)
	}
}

// want sets how many bytes f has ready. Call it too when some have arrived.
func (w *window) want(f *flow, wanted uint64) {
	f.wanted = wanted
	if !f.isListed && f.wanted > f.done {
		if s := f.session; s.endpoint.now()-w.usedAt > s.lease/3 { // the link may have changed since
			w.growth = 0
		}
		f.isListed = true
		w.flows = append(w.flows, f)
	}
	if f.isListed {
		w.share()
	}
}

// share gives out the room that the window has. No session gets more than half, or is charged for more,
// so that one which is slow or has just died leaves some to the others.
func (w *window) share() {
	room := w.size()
	half := room / 2
	w.flows = slices.DeleteFunc(w.flows, func(f *flow) bool {
		if f.holdsUpLink() {
			room = excess(room, min(f.inFlight(), half))
		}
		f.isListed = f.wanted > f.done && f.session.state != Closed
		return !f.isListed
	})
	var served []*flow
	w.flows = slices.DeleteFunc(w.flows, func(f *flow) bool {
		n := min(f.waiting(), room, excess(half, f.inFlight()))
		if n == 0 || n < min(f.waiting(), smallestGrant) || f.session.state != Live {
			return false
		}
		room -= n
		f.allowed, f.allowedAt = f.allowed+n, f.session.endpoint.now()
		served = append(served, f)
		w.allow(f.session, n)
		return true
	})
	w.flows = append(w.flows, served...)
}

// probe is for a flow whose session lags. It pings a session that waits for room, since an answer would
// show that f does not hold up the link.
func (w *window) probe(f *flow) {
	if f.inFlight() == 0 || !f.holdsUpLink() {
		return
	}
	if i := slices.IndexFunc(w.flows, func(other *flow) bool { return other.session.state == Live && other.waiting() > 0 }); i >= 0 {
		w.flows[i].session.Ping()
	}
}
