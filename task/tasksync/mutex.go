package tasksync

import (
	"context"

	"github.com/cotask/cotask/internal/observe/watched"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
)

// A Mutex is a mutual exclusion lock whose Lock method can be cancelled. It may be held while its
// holder waits for something else, such as a database. The zero value is an unlocked mutex.
//
// A Mutex is fair: waiters get the lock in order of arrival. As with a [sync.Mutex], a holder must
// not lock it a second time, and any goroutine may unlock it.
type Mutex struct{ permits permits }

// Lock locks m. If m is already locked, Lock waits until m is available.
//
// If ctx is already cancelled, or is cancelled while Lock waits, Lock returns the cancellation
// error and has not locked m.
func (m *Mutex) Lock(ctx context.Context) error { return m.permits.lock(ctx, 1) }

// TryLock locks m if m is unlocked and nobody is waiting for it, and reports whether it did. It
// never waits.
func (m *Mutex) TryLock() bool { return m.permits.tryLock(1) }

// Unlock unlocks m. If callers are waiting, the caller that has waited longest gets the lock.
// Unlock panics if m is not locked.
func (m *Mutex) Unlock() { m.permits.unlock("Mutex.Unlock", 1) }

// An RWMutex is a [Mutex] that can be held by any number of readers or by one writer. The zero
// value is an unlocked mutex.
//
// Readers and writers get the lock in order of arrival, so a reader that arrives behind a waiting
// writer waits too. For that reason, a reader that already holds the lock must not call RLock
// again: the second call could deadlock.
type RWMutex struct{ permits permits }

// A reader takes one of an RWMutex's permits, and a writer all of them.
const allReaders = 1 << 62

// Lock locks m for writing. If m is already locked for reading or writing, Lock waits until m is
// available.
//
// If ctx is already cancelled, or is cancelled while Lock waits, Lock returns the cancellation
// error and has not locked m.
func (m *RWMutex) Lock(ctx context.Context) error { return m.permits.lock(ctx, allReaders) }

// TryLock locks m for writing if m is unlocked and nobody is waiting for it, and reports whether it
// did. It never waits.
func (m *RWMutex) TryLock() bool { return m.permits.tryLock(allReaders) }

// Unlock unlocks m for writing. It panics if m is not locked for writing.
func (m *RWMutex) Unlock() { m.permits.unlock("RWMutex.Unlock", allReaders) }

// RLock locks m for reading. It waits for any writer that holds m or is already waiting for m.
//
// If ctx is already cancelled, or is cancelled while RLock waits, RLock returns the cancellation
// error and has not locked m.
func (m *RWMutex) RLock(ctx context.Context) error {
	return m.permits.share(ctx, OpRLock, 1, allReaders)
}

// TryRLock locks m for reading if no writer holds m or is waiting for it, and reports whether it
// did. It never waits.
func (m *RWMutex) TryRLock() bool { return m.permits.tryShare(1, allReaders) }

// RUnlock undoes one successful call of RLock or TryRLock. It panics if m is not locked for
// reading.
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
