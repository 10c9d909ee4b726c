package tasksync

import (
	"context"

	"github.com/cotask/cotask/internal/observe/watched"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
)

// A Mutex is a fair lock that may be held across waits. It is not re-entrant, and any
// goroutine may unlock it. The zero value is unlocked.
type Mutex struct{ permits permits }

// Lock locks m, waiting without the executor's turn, and on fake time.
//
// Cancellation: it is a safe point, and with an error m was not locked.
func (m *Mutex) Lock(ctx context.Context) error { return m.permits.lock(ctx, 1) }

// TryLock locks m if it is free and nobody is waiting, and reports whether it did.
func (m *Mutex) TryLock() bool { return m.permits.tryLock(1) }

// Unlock hands m to the oldest waiter. It panics if m is not locked.
func (m *Mutex) Unlock() { m.permits.unlock("Mutex.Unlock", 1) }

// An RWMutex is a Mutex that readers can share. It is fair to both: a reader that
// arrives behind a waiting writer waits too, so it must not already hold the lock.
// The zero value is unlocked.
type RWMutex struct{ permits permits }

// A reader takes one of an RWMutex's permits, and a writer all of them.
const allReaders = 1 << 62

// Lock locks m for writing, waiting without the executor's turn, and on fake time.
//
// Cancellation: it is a safe point, and with an error m was not locked.
func (m *RWMutex) Lock(ctx context.Context) error { return m.permits.lock(ctx, allReaders) }

// TryLock locks m for writing if it is free and nobody is waiting, and reports
// whether it did.
func (m *RWMutex) TryLock() bool { return m.permits.tryLock(allReaders) }

// Unlock panics if m is not locked for writing.
func (m *RWMutex) Unlock() { m.permits.unlock("RWMutex.Unlock", allReaders) }

// RLock locks m for reading, waiting without the executor's turn, and on fake time.
//
// Cancellation: it is a safe point, and with an error m was not locked.
func (m *RWMutex) RLock(ctx context.Context) error {
	return m.permits.share(ctx, OpRLock, 1, allReaders)
}

// TryRLock locks m for reading if no writer holds it or waits, and reports whether it did.
func (m *RWMutex) TryRLock() bool { return m.permits.tryShare(1, allReaders) }

// RUnlock panics if m is not locked for reading.
func (m *RWMutex) RUnlock() {
	m.permits.holders.Give(1, m.permits.held)
	if !m.permits.release(1, allReaders-1, allReaders) {
		panic("tasksync: RWMutex.RUnlock of a mutex that is not locked for reading")
	}
}

// lock takes all the permits.
func (p *permits) lock(ctx context.Context, size uint64) error {
	at, err := promise.AwaitTransform(ctx, OpLock)
	if err == nil && !p.tryAcquire(size, size) {
		err = p.wait(sched.Wait[uint64]{Site: sched.Site(at), Op: string(OpLock), Value: size}, size)
	}
	if holder := watched.TaskAt(sched.Site(at)); holder != nil && err == nil {
		p.holders.Lock(holder)
	}
	return err
}

func (p *permits) tryLock(size uint64) bool {
	locked := p.tryAcquire(size, size)
	if locked {
		p.holders.Lock(nil)
	}
	return locked
}

func (p *permits) unlock(call string, size uint64) {
	p.holders.Unlock()
	if !p.release(size, size, size) {
		panic("tasksync: " + call + " of a mutex that is not locked")
	}
}

// Holder implements promise.Blocker. A task that has ended with the lock has left it to its parent.
func (p *permits) Holder() uint64 { return p.holders.Task().RunningTask().ObservedID() }

// Claims implements watched.Lock.
func (p *permits) Claims() watched.Claims {
	p.mu.Lock()
	defer p.mu.Unlock()
	if want, ok := p.waiters.Oldest(); ok {
		return p.holders.Claims(want)
	}
	return watched.Claims{}
}
