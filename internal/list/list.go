// Package list is an intrusive doubly linked list. Unlike container/list it
// allocates nothing: a node lives inside the thing that it lists.
package list

// A List is a queue of nodes. The zero value is empty.
type List[T any] struct {
	front, back *Node[T]
	len         int
}

// A Node is a place in at most one List.
type Node[T any] struct {
	prev, next *Node[T]
	value      *T // nil while not listed
}

// Listed reports whether n is in a list.
func (n *Node[T]) Listed() bool { return n.value != nil }

// Len returns the number of nodes.
func (l *List[T]) Len() int { return l.len }

// Front returns the oldest value, or nil.
func (l *List[T]) Front() *T {
	if l.front == nil {
		return nil
	}
	return l.front.value
}

// Back returns the last value, or nil.
func (l *List[T]) Back() *T {
	if l.back == nil {
		return nil
	}
	return l.back.value
}

// Push lists value at the back, using n.
func (l *List[T]) Push(n *Node[T], value *T) {
	n.prev, n.value = l.back, value
	if l.back == nil {
		l.front = n
	} else {
		l.back.next = n
	}
	l.back = n
	l.len++
}

// PushFront lists value ahead of the others, using n.
func (l *List[T]) PushFront(n *Node[T], value *T) {
	n.next, n.value = l.front, value
	if l.front == nil {
		l.back = n
	} else {
		l.front.prev = n
	}
	l.front = n
	l.len++
}

// Pop removes and returns the oldest value, or nil.
func (l *List[T]) Pop() *T {
	value := l.Front()
	if value != nil {
		l.Remove(l.front)
	}
	return value
}

// Remove unlists n and reports whether it was listed.
// It must not be in another list.
func (l *List[T]) Remove(n *Node[T]) bool {
	if !n.Listed() {
		return false
	}
	if n.prev == nil {
		l.front = n.next
	} else {
		n.prev.next = n.next
	}
	if n.next == nil {
		l.back = n.prev
	} else {
		n.next.prev = n.prev
	}
	*n = Node[T]{}
	l.len--
	return true
}

// All yields the values, oldest first. Only the value in hand may be removed meanwhile.
func (l *List[T]) All(yield func(*T) bool) {
	for n := l.front; n != nil; {
		next := n.next // yield may remove n
		if !yield(n.value) {
			return
		}
		n = next
	}
}
