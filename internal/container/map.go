package container

import "maps"

// A Map gives its memory back once most of its entries have been deleted, which a built-in map
// never does. The zero value is empty.
type Map[K comparable, V any] struct {
	entries map[K]V
	peak    int // the most that entries has held
}

// smallMap is a size that is never worth shrinking.
const smallMap = 64

// Get returns the value for key, or the zero V.
func (m *Map[K, V]) Get(key K) V { return m.entries[key] }

// Put sets the value for key.
func (m *Map[K, V]) Put(key K, value V) {
	if m.entries == nil {
		m.entries = make(map[K]V)
	}
	m.entries[key] = value
	m.peak = max(m.peak, len(m.entries))
}

// Delete removes key.
func (m *Map[K, V]) Delete(key K) {
	delete(m.entries, key)
	if m.peak > smallMap && len(m.entries) < m.peak/8 {
		m.entries, m.peak = maps.Collect(maps.All(m.entries)), len(m.entries)
	}
}

// IsFindable reports whether a map could find key again, which it cannot if key is or holds a NaN. It
// panics if key cannot be hashed, so call it before taking the lock that guards the map.
func IsFindable[K comparable](key K) bool {
	same := key
	return same == key
}
