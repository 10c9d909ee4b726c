package dag

import (
	"container/heap"
	"slices"
)

// spacing is the distance between new ranks where nothing is in the way. It leaves room to put
// other vertices in between later.
const spacing = 1 << 20

// rankInOrder changes ranks so that from's is lower than to's, or else returns the path from to
// back to from.
//
// It can either raise to and what follows it, or lower from and what leads to it. It works on both
// by turns and takes whichever is ready first, so that joining a small graph to a large one
// costs only as much as the small one.
func rankInOrder[T any](from, to *Vertex[T]) (cycle []T) {
	switch {
	case from.rank < to.rank:
		return nil
	case from != to && to.edges[forward].Len() == 0: // such as a new vertex
		to.rank = from.rank + spacing
		return nil
	}
	raise, lower := newMove(to, from, forward), newMove(from, to, backward)
	for {
		m := raise
		if lower.costAfterStep() < raise.costAfterStep() {
			m = lower
		}
		m.step()
		if _, found := m.cameFrom[m.anchor]; found {
			return m.pathToAnchor()
		}
		if room := m.room(); room > 0 {
			m.apply(room)
			return nil
		}
	}
}

// A move is a plan to carry a vertex past the anchor, together with the vertices that have to stay
// ahead of it. It gathers those in order of rank, until there is room for them all between the
// anchor and the next one.
type move[T any] struct {
	direction int
	anchor    *Vertex[T]
	moved     []*Vertex[T]              // in order of rank, in the move's direction
	next      []*Vertex[T]              // a heap of those that edges from moved lead to
	cameFrom  map[*Vertex[T]]*Vertex[T] // has a key for each of moved and next
	cost      int                       // the vertices and edges that it has visited
}

func newMove[T any](start, anchor *Vertex[T], direction int) *move[T] {
	return &move[T]{direction: direction, anchor: anchor, next: []*Vertex[T]{start}, cameFrom: map[*Vertex[T]]*Vertex[T]{start: nil}}
}

// sign is 1 for a move to higher ranks, and -1 for one to lower ranks.
func (m *move[T]) sign() int64 { return [...]int64{forward: 1, backward: -1}[m.direction] }

// lead returns how far v is past the anchor. It is negative if v is short of it.
func (m *move[T]) lead(v *Vertex[T]) int64 { return m.sign() * (v.rank - m.anchor.rank) }

func (m *move[T]) costAfterStep() int { return m.cost + 1 + m.next[0].edges[m.direction].Len() }

// step adds the next vertex to the move.
func (m *move[T]) step() {
	m.cost = m.costAfterStep()
	v := heap.Pop(m).(*Vertex[T])
	m.moved = append(m.moved, v)
	for e := range v.edges[m.direction].All {
		beyond := e.ends[m.direction]
		if _, seen := m.cameFrom[beyond]; !seen {
			m.cameFrom[beyond] = v
			heap.Push(m, beyond)
		}
	}
}

// room returns the distance at which the moved vertices can be placed, or zero if they do not fit.
// The more there are, the more it demands. Packing them tightly would only have them moved again.
func (m *move[T]) room() int64 {
	if len(m.next) == 0 {
		return spacing
	}
	count := int64(len(m.moved))
	if distance := m.lead(m.next[0]) / (count + 1); distance >= count {
		return min(distance, spacing)
	}
	return 0
}

// apply gives the moved vertices their new ranks. No vertex is moved backwards, since it could then
// fall behind a neighbour that the move has not visited.
func (m *move[T]) apply(distance int64) {
	for i, v := range m.moved {
		v.rank = m.anchor.rank + m.sign()*max(m.lead(v), int64(i+1)*distance)
	}
}

// pathToAnchor returns the values between the move's first vertex and the anchor, in the direction
// of the edges.
func (m *move[T]) pathToAnchor() (path []T) {
	for v := m.anchor; v != nil; v = m.cameFrom[v] {
		path = append(path, v.Value)
	}
	if m.direction == forward {
		slices.Reverse(path)
	}
	return path
}

// These make m.next a heap.

func (m *move[T]) Len() int           { return len(m.next) }
func (m *move[T]) Less(i, j int) bool { return m.lead(m.next[i]) < m.lead(m.next[j]) }
func (m *move[T]) Swap(i, j int)      { m.next[i], m.next[j] = m.next[j], m.next[i] }
func (m *move[T]) Push(v any)         { m.next = append(m.next, v.(*Vertex[T])) }

func (m *move[T]) Pop() any {
	last := m.next[len(m.next)-1]
	m.next = m.next[:len(m.next)-1]
	return last
}
