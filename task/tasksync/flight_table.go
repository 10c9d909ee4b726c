package tasksync

// A runTable finds the runs in progress by key. The zero value is empty.
type runTable[K comparable, V any] struct {
	first *run[K, V] // so that a Lazy, or a Flight with one run at a time, needs no map
	rest  map[K]*run[K, V]
}

func (t *runTable[K, V]) find(key K) *run[K, V] {
	if t.first != nil && t.first.key == key {
		return t.first
	}
	return t.rest[key]
}

func (t *runTable[K, V]) add(r *run[K, V]) {
	switch key := r.key; {
	case key != r.key: // a NaN could never be found or deleted again
	case t.first == nil:
		t.first = r
	case t.rest == nil:
		t.rest = map[K]*run[K, V]{key: r}
	default:
		t.rest[key] = r
	}
}

// remove does nothing if r has been removed already, even if its key has a new run.
func (t *runTable[K, V]) remove(r *run[K, V]) {
	if t.first == r {
		t.first = nil
	} else if t.rest[r.key] == r {
		delete(t.rest, r.key)
	}
}
