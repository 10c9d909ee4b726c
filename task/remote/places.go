package remote

import (
	"context"
	"slices"
	"time"
)

// A station is the places that a worker has for one definition.
type station struct {
	worker     *worker
	definition *definition
	held       int
	freed      chan struct{}

	guest   *place // the last that was let in above the limit
	invites bool   // one may be
}

const largestPull = 256

// room and take need the worker's lock.
func (s *station) room() int {
	if s.definition.limit < 0 {
		return largestPull
	}
	return min(max(s.definition.limit-s.held, 0), largestPull)
}

func (s *station) take(via []string) *place {
	s.held++
	if !slices.Contains(via, s.worker.id) {
		via = append(via, s.worker.id)
	}
	return &place{station: s, via: via}
}

// awaitRoom returns zero if ctx has ended.
func (s *station) awaitRoom(ctx context.Context) int {
	for ctx.Err() == nil {
		s.worker.mu.Lock()
		room, mayStall := s.room(), s.mayHaveGuest()
		s.worker.mu.Unlock()
		if room > 0 {
			return room
		}
		var stall <-chan time.Time
		if mayStall {
			stall = time.After(stallTime)
		}
		select {
		case <-stall:
			s.worker.invite(true, s)
		case <-s.freed:
		case <-ctx.Done():
		}
	}
	return 0
}

// A place is one body's. Its context has it.
type place struct {
	station *station
	via     []string // the workers that wait for it, and this one
	calls   int      // that the body waits for
	left    bool
}

type placeKey struct{}

// placeIn returns nil outside a body.
func placeIn(ctx context.Context) *place {
	p, _ := ctx.Value(placeKey{}).(*place)
	return p
}

func (p *place) lineage() []string {
	if p == nil {
		return nil
	}
	return p.via
}

func (p *place) lend() (takeBack func()) {
	if p == nil {
		return func() {}
	}
	p.change(func() { p.calls++ })
	nudge(p.station.worker.stirred)
	return func() { p.change(func() { p.calls-- }) }
}

func (p *place) leave() { p.change(func() { p.left = true }) }

func (p *place) isHeld() bool { return !p.left && p.calls == 0 }

func (p *place) change(fn func()) {
	s, w := p.station, p.station.worker
	count := func(by int) {
		if p.calls > 0 {
			w.calling += by
		}
		if p.isHeld() {
			s.held += by
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	before := w.calling
	count(-1)
	fn()
	count(+1)
	s.invites = false
	nudge(s.freed)
	if before == 0 && w.calling > 0 {
		for _, other := range w.stations {
			nudge(other.freed)
		}
	}
}
