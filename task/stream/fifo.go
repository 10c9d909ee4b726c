package stream

import "slices"

// A fifo is a queue on a ring, which allocates only to grow.
type fifo[T any] struct {
	ring      []T // its length is zero or a power of two
	head, len int
}

func (f *fifo[T]) at(i int) *T { return &f.ring[(f.head+i)&(len(f.ring)-1)] }

func (f *fifo[T]) push(v T) {
	if f.len == len(f.ring) {
		f.ring = slices.Concat(f.ring[f.head:], f.ring[:f.head], make([]T, max(f.len, 1)))
		f.head = 0
	}
	f.len++
	*f.at(f.len - 1) = v
}

func (f *fifo[T]) pop() (v T) {
	v, *f.at(0) = *f.at(0), v
	f.head, f.len = (f.head+1)&(len(f.ring)-1), f.len-1
	return v
}
