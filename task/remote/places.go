package remote

import (
	"context"
	"slices"
)

// A station is the places that a worker has for one definition.
type station struct {
	worker     *worker
	definition *definition
	held       int
	freed      chan struct{}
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
		room := s.room()
		s.worker.mu.Unlock()
		if room > 0 {
			return room
		}
		select {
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

func (p *place) change(fn func()) {
	s, w := p.station, p.station.worker
	count := func(by int) {
		switch {
		case p.left:
		case p.calls > 0:
			w.lent += by
		default:
			s.held += by
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	count(-1)
	fn()
	count(+1)
	nudge(s.freed)
}
