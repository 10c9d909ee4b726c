package remote

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"
)

// beats is how often in a lease a worker pings, and a caller looks at its tickets.
const beats = 6

// endless is the lease of InMemory. Nobody can be lost there, and beats would keep a test that has hung alive.
const endless = 100 * 365 * 24 * time.Hour

func firstBeat(lease time.Duration, beat func()) *time.Timer {
	timer := time.AfterFunc(lease/beats, beat)
	if lease == endless {
		timer.Stop()
	}
	return timer
}

// tick gives up on the workers that have been silent for a lease. It counts ticks and not time, so
// that a caller which has been frozen reads its mail before it blames anyone.
func (c *caller) tick() {
	var wakes []func()
	queued := map[string][]*ticket{}
	c.mu.Lock()
	for _, t := range c.tickets {
		t.ticks++
		switch {
		case t.run != 0 && t.ticks > beats:
			wakes = append(wakes, c.settle(t))
		case t.run == 0 && t.pushed != 0 && t.ticks > 1 && !c.tidying:
			queued[t.definition.name] = append(queued[t.definition.name], t)
		}
	}
	for _, tickets := range queued {
		slices.SortFunc(tickets, func(a, b *ticket) int { return cmp.Compare(a.pushed, b.pushed) })
	}
	tidies := !c.tidying
	c.tidying = true
	if len(c.tickets)+len(c.withdrawn) > 0 {
		c.watchdog.Reset(c.lease / beats)
	} else {
		c.watchdog = nil
	}
	c.mu.Unlock()

	for _, wake := range wakes {
		wake()
	}
	if tidies {
		for _, tickets := range queued {
			c.requeue(tickets)
		}
		c.removeWithdrawn()
		c.mu.Lock()
		c.tidying = false
		c.mu.Unlock()
	}
}

// requeue pushes again the oldest calls of one name, if they have gone from the queue: a worker drops those
// of a caller that does not answer, and a broker can lose them. Any that are gone from further back become
// the oldest in time.
func (c *caller) requeue(tickets []*ticket) {
	for _, t := range tickets {
		if c.hasLeftQueue(t) {
			continue
		}
		there, err := c.broker.holds(context.Background(), t.position, t.frame)
		if err == nil && !there {
			err = c.push(context.Background(), t)
		}
		if errors.Is(err, errUnusable) {
			c.refuse(t.id, err)
		} else if there || err != nil {
			return
		}
	}
}

// Any more withdrawn calls than this are left for the workers to drop.
const mostWithdrawn = 10_000

// removeWithdrawn only saves room, since a worker that finds one of these is refused. So it tries each
// once, and not so many that requeue has to wait.
func (c *caller) removeWithdrawn() {
	for range mostWithdrawn / 10 {
		var position uint64
		c.mu.Lock()
		for id := range c.withdrawn {
			position = c.withdrawn[id]
			delete(c.withdrawn, id)
			break
		}
		c.mu.Unlock()
		if position == 0 {
			return
		}
		if c.broker.remove(context.Background(), position) != nil {
			c.mu.Lock()
			clear(c.withdrawn)
			c.mu.Unlock()
		}
	}
}
