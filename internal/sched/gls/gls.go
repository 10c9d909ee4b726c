// Package gls knows what the runtime does not tell: which goroutine is calling, and how
// much stack it has used.
//
// An executor's turn belongs to a goroutine, and the context that a caller passes may be
// another task's. So a Table attaches a value to the calling goroutine.
package gls

import (
	"sync"
	"sync/atomic"
)

// ID returns a number that no other live goroutine has.
func ID() uintptr { return self() }

const slotBits = 9

// A Table maps goroutines to values. The zero value is empty.
//
// The runtime reuses goroutine identities, so a goroutine must clear its entry
// before it exits.
type Table[T any] struct {
	slots [1 << slotBits]slot[T]

	// entries lets Get skip a slow identity look-up. It is unused when Fast:
	// every core would be writing to it.
	entries atomic.Int64
}

type slot[T any] struct {
	owner atomic.Uintptr
	value *T // only the owner touches it

	spills  atomic.Int64 // how many entries spilled has
	spilled sync.Map     // the goroutines that have found the slot taken

	_ [56]byte // fills two cache lines
}

func (t *Table[T]) slot(id uintptr) *slot[T] {
	return &t.slots[uint64(id)*0x9E3779B97F4A7C15>>(64-slotBits)]
}

// Get returns the calling goroutine's value, or nil.
func (t *Table[T]) Get() *T {
	if !Fast && t.entries.Load() == 0 {
		return nil
	}
	id := self()
	s := t.slot(id)
	if s.owner.Load() == id {
		return s.value
	}
	if s.spills.Load() == 0 {
		return nil
	}
	found, _ := s.spilled.Load(id)
	value, _ := found.(*T)
	return value
}

// Set gives a value to the calling goroutine, which must have none.
func (t *Table[T]) Set(value *T) {
	if !Fast {
		t.entries.Add(1)
	}
	id := self()
	s := t.slot(id)
	if s.owner.CompareAndSwap(0, id) {
		s.value = value
	} else {
		s.spilled.Store(id, value)
		s.spills.Add(1)
	}
}

// Clear removes the calling goroutine's value, which it must have.
func (t *Table[T]) Clear() {
	if !Fast {
		t.entries.Add(-1)
	}
	id := self()
	s := t.slot(id)
	if s.owner.Load() == id {
		s.value = nil
		s.owner.Store(0)
	} else {
		s.spilled.Delete(id)
		s.spills.Add(-1)
	}
}
