package sched

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cotask/cotask/internal/list"
)

// A Holder is a scope's member under a limit, or work that others wait for: a Flight's run,
// or a body that may be abandoned. It counts its strands, in order to tell when it is stalled:
// none is at work, and some wait for members of a scope. Only then may a member lend its place.
//
// Holders wait for each other by way of Followers. A stall is passed on to those at once. The
// end of one is passed on only by AwaitPlaces, once the holder has its own place back, since
// until then it is still waiting for a member.
//
// Every method may be called on nil, which is the holder of most goroutines.
type Holder struct {
	// These are set before it is shared.
	Place Place // nil unless it is a member
	Run   any   // the innermost run of shared work that it is part of, or nil

	owing atomic.Bool // it has stalled, and AwaitPlaces has yet to finish since

	mu      sync.Mutex
	busy    int   // strands at work, and followers of holders that are
	waits   tally // what the rest wait for, other than each other
	doubts  tally // what goroutines wait for that have its context, but are not its strands
	stalls  int   // how often owing has been set
	lent    bool
	doubted bool

	// The work is done in the place of the first follower. If it took those of all, a run that
	// more members wait for than there are places could never go on. So once it has stalled,
	// the others stay so.
	sponsor *Follower
	others  list.List[Follower]
	told    []Limit // to the others
}

// A Limit identifies the places of one scope. It is nil for any scope that has no limit.
type Limit = *sync.Mutex

// followed stands among a holder's waits for one on a run, of which it is not the sponsor. Its
// place may be the very one that the sponsor needs, so it is to spare.
var followed = new(sync.Mutex)

// A Place is a member's standing under a limit.
type Place interface {
	Limit() Limit

	// Lend, Spare and Reclaim do not block, and repeats are ignored. A place that is
	// to spare is lent only once another member needs it in order to go on.
	Lend()
	Spare()
	Reclaim()

	// Seize is Reclaim for work that cannot be made to wait. It may exceed the limit.
	Seize()

	// Doubt says whether the member may be waiting for another, though it has not lent its place:
	// a goroutine that is not one of its strands waits with its context.
	Doubt(bool)

	// Await parks until a place that is being reclaimed is held again.
	Await(s Site)

	Standing() Standing
}

// A Standing is whether a member has its place.
type Standing uint8

// The standings.
const (
	Elsewhere Standing = iota // it has lent it, or has ended
	InQueue
	InPlace
)

// Holder returns the holder that a wait at s holds up, or nil. A goroutine that is no strand,
// and only has a holder's context, gets a new one that stands for itself alone.
func (s Site) Holder() *Holder {
	if h := current().holder; h != nil || s.env == nil || s.env.holder == nil {
		return h
	}
	h := &Holder{busy: 1}
	h.doubtIn(s.env.holder)
	return h
}

// doubtIn makes the stalls of a new h the doubts of outer, whose context it has.
func (h *Holder) doubtIn(outer *Holder) {
	h.Run, h.sponsor = outer.Run, &Follower{from: outer, to: h, unsure: true}
}

// background returns the holder for the context of work that h, which may be nil, starts and
// need not wait for. That work is no part of a run, and so may call for the run's result.
func (h *Holder) background() *Holder {
	if h == nil || h.Run != nil {
		return nil
	}
	return h
}

// Inside returns s as the site of the work of h.
func (s Site) Inside(h *Holder) Site {
	v := new(view).mirror(&s)
	v.holder = h
	return v.site()
}

// Enter adds a strand, or takes back a Leave. That strand must call AwaitPlaces before it works.
func (h *Holder) Enter() { h.addStrands(1) }

// Leave is for a strand that has ended, or waits for other strands.
func (h *Holder) Leave() { h.addStrands(-1) }

func (h *Holder) addStrands(n int) {
	if h != nil {
		h.change(func() { h.busy += n })
	}
}

// A Stall is one strand's wait for a member.
type Stall struct {
	holder *Holder
	limits []Limit // none if the member is another strand of the same holder
}

// Stall is for a strand that is going to wait for a member of g, which has that limit.
func (h *Holder) Stall(g *Group, limit Limit) Stall {
	w := Stall{holder: h}
	if !g.IsPartOf(h) {
		w.limits = []Limit{limit}
	}
	h.change(func() { h.busy--; h.waits.add(w.limits, 1) })
	return w
}

// End ends the wait, and has the places that were lent meanwhile reclaimed. Anyone may call it,
// once. The strand must then call AwaitPlaces before it works.
func (w Stall) End() {
	h := w.holder
	h.change(func() { h.busy++; h.waits.add(w.limits, -1) })
	for h != nil && h.Place == nil && h.owing.Load() {
		h = h.resumeSponsor()
	}
}

// Under reports whether h is, or works for, a member under limit.
func (h *Holder) Under(limit Limit) bool {
	for h != nil && (h.Place == nil || h.Place.Limit() != limit) {
		h.mu.Lock()
		f := h.sponsor
		h.mu.Unlock()
		h = nil
		if f != nil {
			h = f.from
		}
	}
	return h != nil
}

// change calls fn, and then tells the place and the followers what has become of h.
func (h *Holder) change(fn func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	fn()
	var own Limit
	if h.Place != nil {
		own = h.Place.Limit()
		h.tellPlace(own)
	}
	stalled := h.stalled()
	if stalled {
		h.owe()
	}
	if h.Place != nil && h.sponsor == nil {
		return
	}
	var waits []Limit
	doubts := h.doubts.except(own)
	if stalled {
		waits = h.waits.except(own)
	}
	switch f := h.sponsor; {
	case f == nil:
	case f.unsure:
		f.set(false, nil, slices.Concat(waits, doubts))
	case stalled:
		f.set(true, waits, doubts)
	default:
		f.set(f.idle, f.waits, doubts)
	}
	if h.Place != nil || len(waits)+len(doubts) == 0 {
		return
	}
	if news := slices.Concat(waits, doubts, []Limit{followed}); !slices.Equal(news, h.told) {
		h.told = news
		for f := range h.others.All {
			f.set(true, news, nil)
		}
	}
}

func (h *Holder) stalled() bool { return h.busy == 0 && len(h.waits) > 0 }

func (h *Holder) owe() {
	h.stalls++
	h.owing.Store(true)
}

func (h *Holder) tellPlace(own Limit) {
	switch {
	case h.stalled() && h.waits.has(own):
		h.lent = true
		h.Place.Lend()
	case h.stalled() && h.waits.has(followed):
		h.lent = true
		h.Place.Spare()
	case h.lent && h.busy > 0:
		h.lent = false
		h.Place.Reclaim()
	}
	if h.doubted != (h.doubts.has(own) || h.doubts.has(followed)) {
		h.doubted = !h.doubted
		h.Place.Doubt(h.doubted)
	}
}

// AwaitPlaces parks until h has every place that it works in, the innermost first.
func (h *Holder) AwaitPlaces(s Site) {
	for again := h != nil; again && h.owing.Load(); {
		again = h.repay(s)
	}
}

// repay reports whether h is still at work, and so may have got a new sponsor meanwhile.
func (h *Holder) repay(s Site) bool {
	h.mu.Lock()
	stalls := h.stalls
	h.mu.Unlock()
	var above *Holder
	func() {
		defer func() { above = h.resumeSponsor() }() // even if an executor panics
		if h.Place != nil {
			h.Place.Await(s)
		}
	}()
	above.AwaitPlaces(s)
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.stalls == stalls && !h.stalled() {
		h.owing.Store(false)
	}
	return !h.stalled()
}

// seize has h, and those in whose places it works, take them back without waiting.
func (h *Holder) seize() {
	for ; h != nil; h = h.resumeSponsor() {
		if h.Place != nil {
			h.Place.Seize()
		}
	}
}

// resumeSponsor returns the holder in whose place h is at work again, or nil.
func (h *Holder) resumeSponsor() *Holder {
	h.mu.Lock()
	defer h.mu.Unlock()
	f := h.sponsor
	if f == nil || f.unsure || h.stalled() {
		return nil
	}
	f.set(false, nil, f.doubts)
	return f.from
}

// A Follower is a strand of one holder that waits for another, and is stalled when that is.
type Follower struct {
	from, to *Holder
	unsure   bool // it is no strand of from: see Place.Doubt

	// to.mu guards these. All but the first are what from has been told.
	node          list.Node[Follower]
	idle          bool
	waits, doubts []Limit
}

// Follow has a strand of h wait for to, using f. No holder may come to follow itself.
func (h *Holder) Follow(f *Follower, to *Holder) {
	f.from, f.to = h, to
	to.change(func() {
		if to.sponsor == nil {
			to.sponsor = f
		} else if to.others.Push(&f.node, f); to.told != nil {
			f.set(true, to.told, nil)
		}
	})
}

// End ends the wait. The strand must call AwaitPlaces before it works.
func (f *Follower) End() {
	to := f.to
	to.change(func() {
		f.set(false, nil, nil)
		if to.others.Remove(&f.node) {
			return
		}
		to.sponsor = to.others.Pop()
		if to.sponsor != nil && to.sponsor.idle && to.busy > 0 {
			to.sponsor.set(false, nil, nil)
			if !to.owing.Load() { // it is at work, and cannot wait
				to.sponsor.from.seize()
			}
			to.owe()
		}
	})
}

func (f *Follower) set(idle bool, waits, doubts []Limit) {
	if idle == f.idle && slices.Equal(waits, f.waits) && slices.Equal(doubts, f.doubts) {
		return
	}
	h := f.from
	h.change(func() {
		if idle && !f.idle {
			h.busy--
		} else if f.idle && !idle {
			h.busy++
		}
		h.waits.add(waits, 1)
		h.waits.add(f.waits, -1)
		h.doubts.add(doubts, 1)
		h.doubts.add(f.doubts, -1)
	})
	f.idle, f.waits, f.doubts = idle, waits, doubts
}

// A tally counts waits by their limits. It has one or two, as a rule.
type tally []tallied

type tallied struct {
	limit Limit
	n     int
}

func (t tally) index(limit Limit) int {
	return slices.IndexFunc(t, func(e tallied) bool { return e.limit == limit })
}

func (t tally) has(limit Limit) bool { return t.index(limit) >= 0 }

func (t *tally) add(limits []Limit, n int) {
	for _, limit := range limits {
		if i := t.index(limit); i < 0 {
			*t = append(*t, tallied{limit, n})
		} else if (*t)[i].n += n; (*t)[i].n == 0 {
			*t = slices.Delete(*t, i, i+1)
		}
	}
}

// except returns the limits in t, but for own unless that is nil.
func (t tally) except(own Limit) (limits []Limit) {
	for _, e := range t {
		if own == nil || e.limit != own {
			limits = append(limits, e.limit)
		}
	}
	return limits
}
