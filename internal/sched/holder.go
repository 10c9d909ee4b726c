package sched

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cotask/cotask/internal/list"
)

// A Holder is a scope's member under a limit, or work that others wait for: a Flight's run,
// or a body that may be abandoned. It counts its strands, in order to tell when all of it is
// waiting for members of a scope. Only then may a member lend its place.
//
// Every method may be called on nil, which is the holder of most goroutines.
type Holder struct {
	// These are set before it is shared.
	Place Place // nil unless it is a member
	Run   any   // the innermost run of shared work that it is part of, or nil
	guess bool  // nothing says that all of above waits for it

	above       atomic.Pointer[Holder] // whoever waits for it, or nil
	everStalled atomic.Bool

	mu      sync.Mutex
	busy    int  // strands that are neither of the next kind nor waiting for other strands
	stalls  int  // strands that wait for a member, or for a holder that is stalled
	stalled bool // all are waiting, and some for a member
	limits  []Limit
	doubted []Place             // above a guess that is stalled
	sponsor *Follower           // the first follower, whose place it runs in
	others  list.List[Follower] // these count as stalled from the first time that it is
	told    int                 // how many of limits the others have heard of
}

// A Limit identifies the places of one scope.
type Limit = *sync.Mutex

// A Place is a member's standing under a limit.
type Place interface {
	Limit() Limit

	// Lend and Reclaim do not block, and repeats are ignored.
	Lend()
	Reclaim()

	// Doubt counts the goroutines that wait for a member with this member's context, and are
	// not its strands. The member may be blocked on them, or may be at work.
	Doubt(delta int)

	// Await parks until a place that is being reclaimed is held again.
	Await(s Site)
}

// Holder returns the holder that a wait at s holds up, or nil. A goroutine that is no strand,
// and only has a holder's context, gets a new one that stands for itself alone.
func (s Site) Holder() *Holder {
	if h := current().holder; h != nil || s.env == nil || s.env.holder == nil {
		return h
	}
	h := &Holder{busy: 1}
	h.suspect(s.env.holder)
	return h
}

// suspect says that above, which may be nil, perhaps waits for h.
func (h *Holder) suspect(above *Holder) {
	if above != nil {
		h.guess, h.Run = true, above.Run
		h.above.Store(above)
	}
}

// Inside returns s as the site of the work of h.
func (s Site) Inside(h *Holder) Site {
	v := new(view).mirror(&s)
	v.holder = h
	return v.site()
}

// PlaceUnder returns the place under limit of the member that h is part of, or nil.
func (h *Holder) PlaceUnder(limit Limit) Place {
	for ; h != nil && h.Place != nil; h = h.above.Load() {
		if h.Place.Limit() == limit {
			return h.Place
		}
		if h.guess {
			break
		}
	}
	return nil
}

// Enter adds a strand, or takes back a Leave. That strand must call AwaitPlaces before it works.
func (h *Holder) Enter() { h.change(1, 0) }

// Leave is for a strand that has ended, or waits for other strands.
func (h *Holder) Leave() { h.change(-1, 0) }

// Stall is for a strand that is going to wait for a member of g, under limit if that is not nil.
func (h *Holder) Stall(g *Group, limit Limit) {
	if limit == nil || g.IsPartOf(h) { // no place of h's is in its way
		h.change(-1, 1)
	} else {
		h.change(-1, 1, limit)
	}
}

// Unstall takes back a Stall, and awaits the places that were lent meanwhile.
func (h *Holder) Unstall(s Site) {
	h.change(1, -1)
	h.AwaitPlaces(s)
}

func (h *Holder) change(busy, stalls int, limits ...Limit) {
	if h != nil {
		h.update(busy, stalls, limits)
	}
}

func (h *Holder) update(busy, stalls int, limits []Limit) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, limit := range limits {
		if !slices.Contains(h.limits, limit) {
			h.limits = append(h.limits, limit)
		}
	}
	was := h.stalled
	h.busy, h.stalls = h.busy+busy, h.stalls+stalls
	if h.stalled = h.busy == 0 && h.stalls > 0; h.stalled {
		h.stall()
	} else if was {
		h.resume()
	}
	if h.stalls == 0 && h.Place != nil {
		h.limits = h.limits[:0]
	}
}

// stall may be repeated, with more limits.
func (h *Holder) stall() {
	h.everStalled.Store(true)
	limits := h.limits
	if h.Place != nil {
		if own := slices.Index(limits, h.Place.Limit()); own >= 0 {
			h.Place.Lend()
			limits = slices.Concat(limits[:own], limits[own+1:])
		}
	}
	h.sponsor.stall(limits)
	if h.Place == nil && h.told < len(limits) {
		h.told = len(limits)
		for f := range h.others.All {
			f.stall(limits)
		}
	}
	if h.guess && len(limits) > 0 {
		h.doubtAbove(limits)
	}
}

func (h *Holder) doubtAbove(limits []Limit) {
	for above := h.above.Load(); above != nil; above = above.above.Load() {
		if p := above.Place; p != nil && slices.Contains(limits, p.Limit()) && !slices.Contains(h.doubted, p) {
			h.doubted = append(h.doubted, p)
			p.Doubt(1)
		}
	}
}

func (h *Holder) resume() {
	if h.Place != nil {
		h.Place.Reclaim()
	}
	h.sponsor.unstall()
	for _, p := range h.doubted {
		p.Doubt(-1)
	}
	h.doubted = nil
}

// AwaitPlaces parks until h has every place that it works in, the outermost first.
func (h *Holder) AwaitPlaces(s Site) {
	if h == nil || !h.everStalled.Load() {
		return
	}
	h.mu.Lock()
	sponsor := h.sponsor
	h.mu.Unlock()
	if sponsor != nil {
		sponsor.from.AwaitPlaces(s)
	}
	if h.Place != nil {
		h.Place.Await(s)
	}
}

// A Follower is a strand of one holder that waits for another, and is stalled when that is.
//
// Only the first follower also goes back to work with it. If all did, a run that more
// members wait for than there are places could never go on.
type Follower struct {
	from, to *Holder
	node     list.Node[Follower] // guarded by to.mu, as is stalled
	stalled  bool
}

// Follow has a strand of h wait for to, using f.
func (h *Holder) Follow(f *Follower, to *Holder) {
	if h == nil {
		return
	}
	f.from, f.to = h, to
	to.mu.Lock()
	defer to.mu.Unlock()
	if to.sponsor == nil && to.told == 0 {
		to.sponsor = f
		to.above.Store(h)
		return
	}
	if to.others.Push(&f.node, f); to.told > 0 {
		f.stall(to.limits[:to.told])
	}
}

// End ends the wait, if Follow began one, and awaits the places that were lent meanwhile.
func (f *Follower) End(s Site) {
	if f.from == nil {
		return
	}
	f.to.mu.Lock()
	if f.to.others.Remove(&f.node); f.to.sponsor == f {
		f.to.sponsor = nil
		f.to.above.Store(nil)
	}
	f.unstall()
	f.to.mu.Unlock()
	f.from.AwaitPlaces(s)
}

func (f *Follower) stall(limits []Limit) {
	switch {
	case f == nil:
	case f.stalled:
		f.from.update(0, 0, limits)
	default:
		f.stalled = true
		f.from.update(-1, 1, limits)
	}
}

func (f *Follower) unstall() {
	if f != nil && f.stalled {
		f.stalled = false
		f.from.update(1, -1, nil)
	}
}
