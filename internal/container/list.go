package container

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
	*n = Node[T]{prev: l.back, value: value}
	l.join(n.prev, n)
	l.back = n
	l.len++
}

// PushFront lists value ahead of the others, using n.
func (l *List[T]) PushFront(n *Node[T], value *T) {
	*n = Node[T]{next: l.front, value: value}
	l.join(n, n.next)
	l.front = n
	l.len++
}

// join makes next follow prev. Nil stands for the ends of the list.
func (l *List[T]) join(prev, next *Node[T]) {
	if prev == nil {
		l.front = next
	} else {
		prev.next = next
	}
	if next == nil {
		l.back = prev
	} else {
		next.prev = prev
	}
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
// It must not be in another list. If it is in none, l may be nil.
func (l *List[T]) Remove(n *Node[T]) bool {
	if !n.Listed() {
		return false
	}
	l.join(n.prev, n.next)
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
