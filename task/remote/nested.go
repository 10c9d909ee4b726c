package remote

import "time"

// A worker whose bodies wait for calls of their own may be the only one that serves those, and yet take
// nothing from the queue: it drains, or its places are held by bodies that wait for the same calls. Then it
// invites them, and their callers send them straight to it.

// A waiter is a worker that waits for calls of one name.
type waiter struct{ worker, name string }

// nest and unnest need the caller's lock.
func (c *caller) nest(t *ticket) {
	for _, worker := range t.via {
		w := waiter{worker, t.definition.name}
		if c.nested[w] == nil {
			c.nested[w] = map[uint64]*ticket{}
		}
		c.nested[w][t.id] = t
	}
}

func (c *caller) unnest(t *ticket) {
	for _, worker := range t.via {
		w := waiter{worker, t.definition.name}
		delete(c.nested[w], t.id)
		if len(c.nested[w]) == 0 {
			delete(c.nested, w)
		}
	}
}

// invitedBy returns the calls that a worker waits for, as far as it has room.
func (c *caller) invitedBy(m *message) (frames [][]byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for name, room := range m.Room {
		for _, t := range c.nested[waiter{m.From, name}] {
			if room <= 0 {
				break
			}
			if t.isClaimable() {
				frames, room = append(frames, t.frame), room-1
			}
		}
	}
	return frames
}

// stallTime is how long a worker waits for something to stir before it invites calls again, or above its limit.
const stallTime = time.Second

// invite offers the room that the stations have. If it has stalled, each that is full offers one place more.
func (w *worker) invite(stalled bool, stations ...*station) {
	room := map[string]int{}
	w.mu.Lock()
	for _, s := range stations {
		s.invites = s.invites || stalled && s.mayHaveGuest()
		room[s.definition.name] = s.room()
		if s.invites {
			room[s.definition.name] = max(s.room(), 1)
		}
	}
	w.mu.Unlock()
	w.broker.tell(everyCaller, message{Kind: kindInvitation, From: w.id, Room: room}.frame())
}

// mayHaveGuest needs the worker's lock.
func (s *station) mayHaveGuest() bool {
	return s.worker.calling > 0 && s.room() == 0 && (s.guest == nil || !s.guest.isHeld())
}
