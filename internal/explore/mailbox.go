package explore

import (
	"sync"
	"unsafe"
)

// The race detector does not see the locks here, so it must not see what they guard either. That
// rules out maps and append, whose accesses the runtime reports by itself.

// hide calls fn, whose synchronization the race detector does not see.
func hide(fn func()) {
	raceDisable()
	fn()
	raceEnable()
}

type hiddenMutex struct{ mu sync.Mutex }

func (m *hiddenMutex) lock()   { raceDisable(); m.mu.Lock() }
func (m *hiddenMutex) unlock() { m.mu.Unlock(); raceEnable() }

// A mailbox takes letters from the goroutines of a run to its loop.
type mailbox struct {
	hiddenMutex
	first, last *letter
	closed      bool
	awaited     bool          // the loop is waiting on bell
	bell        chan struct{} // with room for one
}

// A letter is a function for the loop to call, or else says that a goroutine has stopped.
type letter struct {
	fn      func()
	stopped *Goroutine
	next    *letter
}

// post has the loop call fn before its next step.
func (m *mailbox) post(fn func()) { m.send(&letter{fn: fn}, false) }

// send does not block. An urgent letter wakes a loop that is waiting for time to pass, and is refused once
// the run is over.
//
//go:norace
func (m *mailbox) send(l *letter, urgent bool) (accepted bool) {
	raceRelease(unsafe.Pointer(&m.first)) //nolint:gosec // only its address is used
	m.lock()
	defer m.unlock()
	if m.closed {
		return false
	}
	l.next = nil
	if m.last == nil {
		m.first = l
	} else {
		m.last.next = l
	}
	m.last = l
	if urgent && m.awaited {
		m.awaited = false
		m.bell <- struct{}{}
	}
	return true
}

// await returns the channel that the next urgent letter will ring. The caller must receive from that
// before it calls await again, or else end the run.
//
//go:norace
func (m *mailbox) await() <-chan struct{} {
	m.lock()
	defer m.unlock()
	m.awaited = m.first == nil
	if !m.awaited { // something outside the run has woken a goroutine
		m.bell <- struct{}{}
	}
	return m.bell
}

// take returns the first of the letters that have been sent, which are linked in order.
//
//go:norace
func (m *mailbox) take(closes bool) *letter {
	m.lock()
	l := m.first
	m.first, m.last, m.closed = nil, nil, m.closed || closes
	m.unlock()
	raceAcquire(unsafe.Pointer(&m.first)) //nolint:gosec // likewise
	return l
}

// A table finds goroutines by a number. It is safe for concurrent use, and its zero value is empty.
type table struct {
	hiddenMutex
	buckets [32]*entry
}

type entry struct {
	key       uint64
	goroutine *Goroutine
	next      *entry
}

//go:norace
func (t *table) linkTo(key uint64) **entry {
	link := &t.buckets[key*golden>>59]
	for *link != nil && (*link).key != key {
		link = &(*link).next
	}
	return link
}

//go:norace
func (t *table) get(key uint64) *Goroutine {
	t.lock()
	defer t.unlock()
	if e := *t.linkTo(key); e != nil {
		return e.goroutine
	}
	return nil
}

// put is for a key that the table does not have.
//
//go:norace
func (t *table) put(key uint64, g *Goroutine) {
	t.lock()
	defer t.unlock()
	*t.linkTo(key) = &entry{key: key, goroutine: g}
}

//go:norace
func (t *table) remove(key uint64) {
	t.lock()
	defer t.unlock()
	link := t.linkTo(key)
	*link = (*link).next
}

// golden scatters the bits of a number that is multiplied by it.
const golden = 0x9E3779B97F4A7C15
