package container

// A Queue is a ring of items, oldest first. The zero value is empty.
type Queue[T any] struct {
	ring      []T // its length is zero or a power of two
	head, len int
}

// smallRing is a size that is never worth shrinking.
const smallRing = 16

// Len returns the number of items.
func (q *Queue[T]) Len() int { return q.len }

// At returns the item with i before it. The pointer is good until q is changed.
func (q *Queue[T]) At(i int) *T { return &q.ring[(q.head+i)&(len(q.ring)-1)] }

// Push adds v at the back.
func (q *Queue[T]) Push(v T) {
	q.grow()
	*q.At(q.len - 1) = v
}

// Pop removes the oldest item, which must exist.
func (q *Queue[T]) Pop() (v T) {
	v, *q.At(0) = *q.At(0), v
	q.head, q.len = (q.head+1)&(len(q.ring)-1), q.len-1
	if len(q.ring) > smallRing && q.len < len(q.ring)/4 {
		q.resize(len(q.ring) / 2)
	}
	return v
}

func (q *Queue[T]) grow() {
	if q.len == len(q.ring) {
		q.resize(max(2*q.len, 1))
	}
	q.len++
}

func (q *Queue[T]) resize(size int) {
	ring := make([]T, size)
	n := copy(ring[:q.len], q.ring[q.head:])
	copy(ring[n:q.len], q.ring)
	q.ring, q.head = ring, 0
}
