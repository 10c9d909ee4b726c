package runtime

// A tasktestTimer is the part of a timer that says which run has set it.
type tasktestTimer struct {
	run       *tasktestRun
	nested    *tasktestNestedBubble
	id, order uint32 // for the goroutine that it starts
	listed    bool
}

type tasktestTimerLink struct {
	timer *timer
	next  *tasktestTimerLink
}

// tasktestSetTimer is called before t is set or reset, and returns when it is to fire.
func tasktestSetTimer(t *timer, when int64) int64 {
	tasktestMoveTimer(t)
	self := tasktestSelf()
	if self == nil {
		return when
	}
	r, own := self.run, &t.tasktest
	own.nested, own.id, own.order = self.nested, self.nextID(), r.order.Add(1)
	if r.tracksTimers && !own.listed {
		r.listTimer(t)
	}
	if in := when - r.bubble.now; r.unchanged && self.nested == nil && in > 0 && when < maxWhen-tasktestGrain {
		return r.bubble.now + (in+tasktestGrain-1)/tasktestGrain*tasktestGrain
	}
	return when
}

func (r *tasktestRun) listTimer(t *timer) {
	if _, class := r.caller(); class != tasktestLibrary { // which announces its timers itself
		link := &tasktestTimerLink{timer: t}
		lock(&r.mu)
		link.next, r.timers, t.tasktest.listed = r.timers, link, true
		unlock(&r.mu)
	}
}

// tasktestReadTimer is called before a receive from the channel of t.
func tasktestReadTimer(t *timer) {
	if t.tasktest.run != nil || tasktestUnchanged(getg()) != nil {
		tasktestMoveTimer(t)
	}
}

// tasktestMoveTimer puts a timer that has crossed the edge of a run on the caller's clock, with the
// time that it had left.
func tasktestMoveTimer(t *timer) {
	bubble := getg().bubble
	from, to := t.tasktest.run, tasktestRunOf(bubble)
	if from == to || from == nil && t.isFake && t.when != 0 {
		return
	}
	then, now := nanotime(), nanotime()
	if from != nil {
		then = from.bubble.now
	}
	if bubble != nil {
		now = bubble.now
	}

	t.lock()
	when, heap := t.when, t.ts
	if t.state&timerHeaped != 0 && t.state&timerZombie == 0 {
		t.state |= timerModified | timerZombie
		heap.zombies.Add(1)
	}
	t.when = 0
	t.unlock()
	if heap != nil {
		heap.lock()
		heap.adjust(then, true) // which removes zombies
		heap.unlock()
	}

	t.lock()
	t.isFake, t.tasktest = bubble != nil, tasktestTimer{run: to}
	if when > 0 {
		t.when = now + min(max(when-then, 0), maxWhen-now)
	}
	add := t.needsAdd()
	t.unlock()
	if add {
		t.maybeAdd()
	}
}

// tasktestClockOf returns the bubble whose clock t is on, when the caller may use t.
func tasktestClockOf(t *timer) *synctestBubble {
	if t.isFake {
		return getg().bubble
	}
	return nil
}

// tasktestTieBreak orders the timers that are due at one instant.
func tasktestTieBreak(t *timer) uint32 {
	if t.tasktest.run != nil {
		return t.tasktest.order
	}
	return cheaprand()
}

func tasktestFire(t *timer, bubble *synctestBubble) {
	if r := tasktestRunOf(bubble); r != nil {
		r.firing = t
	}
}

func (r *tasktestRun) Timers(visit func(in int64)) {
	const most = 32 // so that a step costs no more with thousands of timers
	for at, visited := &r.timers, 0; *at != nil && visited < most; {
		t := (*at).timer
		in := t.when - r.bubble.now
		if in <= 0 && t.when > 0 && t.period > 0 { // a ticker that nobody waits for
			in = t.period + in%t.period
		}
		if t.tasktest.run == r && in > 0 {
			visit(in)
			at, visited = &(*at).next, visited+1
			continue
		}
		if t.tasktest.run == r {
			t.tasktest.listed = false
		}
		*at = (*at).next
	}
}

const (
	// tasktestTick is about what a call of time.Now takes. An unchanged test may expect that two calls differ.
	tasktestTick = 50

	// Its timers are rounded up to tasktestGrain, so that a timeout and a sleep of one length still end
	// together, and race, although context.WithTimeout has looked at the clock twice.
	tasktestGrain = 1000
)

// tasktestNow returns what time.Now is to say, or zero outside a run.
func tasktestNow() int64 {
	gp := getg()
	r := tasktestRunOf(gp.bubble)
	if r == nil {
		return 0
	}
	var nested *tasktestNestedBubble
	switch {
	case gp.tasktest != nil:
		nested = gp.tasktest.nested
	case gp == gp.m.g0:
		nested = r.firing.tasktest.nested
	default: // the scheduler
		return r.bubble.now
	}
	if nested != nil {
		return r.bubble.now + nested.offset
	}
	if r.unchanged {
		r.ticks += tasktestTick
	}
	return r.bubble.now + r.ticks
}

func (r *tasktestRun) HasTimer(within int64) bool {
	next := r.bubble.timers.wakeTime()
	return next > 0 && next-r.bubble.now < within
}
