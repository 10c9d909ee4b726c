package bubble

import (
	"sync"
	"unsafe"
)

// The race detector does not see the locks here, so it must not see what they guard either. That
// rules out maps and append, whose accesses the runtime reports by itself.

// Hide calls fn, whose synchronization the race detector does not see.
func Hide(fn func()) {
	raceDisable()
	defer raceEnable()
	fn()
}

type hiddenMutex struct{ mu sync.Mutex }

func (m *hiddenMutex) lock()   { raceDisable(); m.mu.Lock() }
func (m *hiddenMutex) unlock() { m.mu.Unlock(); raceEnable() }

// A table is a map that is safe for concurrent use. The zero value is empty.
type table [1 << bucketBits]bucket

const bucketBits = 6

type bucket struct {
	hiddenMutex
	first *entry
}

type entry struct {
	key   uintptr
	value any
	next  *entry
}

func (t *table) bucket(key uintptr) *bucket {
	return &t[uint64(key)*0x9E3779B97F4A7C15>>(64-bucketBits)]
}

//go:norace
func (b *bucket) linkTo(key uintptr) **entry {
	link := &b.first
	for *link != nil && (*link).key != key {
		link = &(*link).next
	}
	return link
}

//go:norace
func (t *table) get(key uintptr) (value any) {
	b := t.bucket(key)
	b.lock()
	if e := *b.linkTo(key); e != nil {
		value = e.value
	}
	b.unlock()
	return value
}

//go:norace
func (t *table) put(key uintptr, value any) {
	b := t.bucket(key)
	b.lock()
	b.first = &entry{key, value, b.first}
	b.unlock()
}

//go:norace
func (t *table) remove(key uintptr) {
	b := t.bucket(key)
	b.lock()
	link := b.linkTo(key)
	*link = (*link).next
	b.unlock()
}

// A Memo remembers numbers, and orders none of its callers. The zero value is empty.
type Memo struct{ table table }

// Get returns what compute has returned for key, or else calls it.
func (m *Memo) Get(key uintptr, compute func() int) int {
	n, known := unbox(m.table.get(key))
	if !known {
		n = compute()
		m.table.put(key, n)
	}
	return n
}

//go:norace
func unbox(value any) (n int, ok bool) {
	n, ok = value.(int)
	return n, ok
}

// A Mailbox takes functions from any goroutine to the one that owns some state. The zero value is empty.
type Mailbox struct {
	hiddenMutex
	first, last *letter
}

type letter struct {
	fn   func()
	next *letter
}

// Post does not block.
//
//go:norace
func (m *Mailbox) Post(fn func()) {
	l := &letter{fn: fn}
	raceRelease(unsafe.Pointer(&m.first)) //nolint:gosec // only its address is used
	m.lock()
	if m.last == nil {
		m.first = l
	} else {
		m.last.next = l
	}
	m.last = l
	m.unlock()
}

// Drain calls the functions that have been posted, in order.
//
//go:norace
func (m *Mailbox) Drain() {
	m.lock()
	l := m.first
	m.first, m.last = nil, nil
	m.unlock()
	raceAcquire(unsafe.Pointer(&m.first)) //nolint:gosec // likewise
	for ; l != nil; l = l.next {
		l.fn()
	}
}
