package session

import (
	"math"
	"slices"
	"time"
)

// A ping may have to wait for all that a window has let go. So a window holds about as many bytes as have
// arrived in the last queueTime, beside a minimum that gets it started. It soon grows on a fast link, and stays small on a slow one.
const (
	queueTime      = 250 * time.Millisecond
	smallestWindow = 128 << 10
	largestWindow  = 1 << 20 // in case the link slows down all at once

	// smallestGrant keeps the window from crumbling into many tiny pieces.
	smallestGrant = 16 << 10
)

// A flow counts the bytes of large messages in one direction of a session, since that opened.
type flow struct {
	session  *Session
	wanted   uint64 // that are ready to go; it falls if a message is withdrawn
	allowed  uint64 // that the window has let go
	done     uint64 // that have arrived
	isListed bool
}

// excess returns a-b, or zero if b is more.
func excess(a, b uint64) uint64 { return a - min(a, b) }

func (f *flow) inFlight() uint64 { return excess(min(f.allowed, f.wanted), f.done) }

// A window shares one direction of an Endpoint's link among its sessions, which take turns.
type window struct {
	flows []*flow                    // those that have bytes waiting or in flight; the next to be served is first
	allow func(s *Session, n uint64) // is told that n more bytes may go

	recent   float64 // the bytes that have arrived, each counting for less as it gets older
	recentAt time.Time
}

// arrive notes that n more bytes of f have arrived.
func (w *window) arrive(f *flow, n int) {
	f.done += uint64(n) //nolint:gosec // a length
	w.age()
	w.recent += float64(n)
}

func (w *window) age() {
	now := time.Now()
	w.recent *= math.Exp(-float64(now.Sub(w.recentAt)) / float64(queueTime))
	w.recentAt = now
}

// want sets how many bytes f has ready. Call it too when some have arrived.
func (w *window) want(f *flow, wanted uint64) {
	f.wanted = wanted
	if !f.isListed && f.wanted > f.done {
		f.isListed = true
		w.flows = append(w.flows, f)
	}
	if f.isListed {
		w.share()
	}
}

// share gives out the room that the window has.
func (w *window) share() {
	w.age()
	room := uint64(min(smallestWindow+w.recent, largestWindow))
	sessionShare := room / 2 // which leaves some to the others, even if one peer is slow or has just died
	w.flows = slices.DeleteFunc(w.flows, func(f *flow) bool {
		if f.session.state < Silent {
			room = excess(room, f.inFlight())
		}
		f.isListed = f.wanted > f.done && f.session.state != Closed
		return !f.isListed
	})
	var served []*flow
	w.flows = slices.DeleteFunc(w.flows, func(f *flow) bool {
		waiting := excess(f.wanted, f.allowed)
		n := min(waiting, room, excess(sessionShare, f.inFlight()))
		if n == 0 || n < min(waiting, smallestGrant) || f.session.state >= Silent {
			return false
		}
		room -= n
		f.allowed += n
		served = append(served, f)
		w.allow(f.session, n)
		return true
	})
	w.flows = append(w.flows, served...)
}
