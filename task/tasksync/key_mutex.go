package tasksync

import (
	"context"
	"sync"

	"github.com/cotask/cotask/internal/container"
)

// A KeyMutex is a separate [Mutex] for each key, such as an account ID or a file name. It uses no
// memory for a key that nobody holds or waits for. The zero value has every key unlocked.
//
// Lock and TryLock panic on a key that is not equal to itself, such as a NaN, because that key
// could never be unlocked.
type KeyMutex[K comparable] struct {
	mu    sync.Mutex
	locks container.Map[K, *keyLock]
}

type keyLock struct {
	Mutex
	users int // the holder and the waiters; KeyMutex.mu guards it
}

// Lock locks key. If key is already locked, Lock waits until key is available.
//
// If ctx is already cancelled, or is cancelled while Lock waits, Lock returns the cancellation
// error and has not locked key.
func (m *KeyMutex[K]) Lock(ctx context.Context, key K) error {
	l, locked := m.use("Lock", key), false
	defer func() {
		if !locked {
			m.leave(key, l)
		}
	}()
	err := l.Lock(ctx)
	locked = err == nil
	return err
}

// TryLock locks key if key is unlocked and nobody is waiting for it, and reports whether it did. It
// never waits.
func (m *KeyMutex[K]) TryLock(key K) bool {
	l := m.use("TryLock", key)
	locked := l.TryLock()
	if !locked {
		m.leave(key, l)
	}
	return locked
}

// Unlock unlocks key. If callers are waiting for key, the caller that has waited longest gets the
// lock. Unlock panics if key is not locked.
func (m *KeyMutex[K]) Unlock(key K) {
	l := m.find(key)
	if l == nil {
		panic("tasksync: KeyMutex.Unlock of a key that is not locked")
	}
	l.permits.unlock("KeyMutex.Unlock", 1)
	m.leave(key, l)
}

func (m *KeyMutex[K]) find(key K) *keyLock {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.locks.Get(key)
}

func (m *KeyMutex[K]) use(call string, key K) *keyLock {
	if !container.IsFindable(key) {
		panic("tasksync: KeyMutex." + call + " of a key that is not equal to itself, and so could not be unlocked")
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	l := m.locks.Get(key)
	if l == nil {
		l = new(keyLock)
		m.locks.Put(key, l)
	}
	l.users++
	return l
}

func (m *KeyMutex[K]) leave(key K, l *keyLock) {
	m.mu.Lock()
	defer m.mu.Unlock()
	l.users--
	if l.users == 0 {
		m.locks.Delete(key)
	}
}
