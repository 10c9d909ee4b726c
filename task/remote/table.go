package remote

import "sync"

// A table is a sync.Map with types.
type table[K comparable, V any] struct{ m sync.Map }

func (t *table[K, V]) store(key K, v V) { t.m.Store(key, v) }

func (t *table[K, V]) load(key K) (V, bool) {
	boxed, ok := t.m.Load(key)
	v, _ := boxed.(V)
	return v, ok
}
