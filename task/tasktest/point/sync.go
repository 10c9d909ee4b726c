package point

import (
	"sync"

	"github.com/cotask/cotask/internal/bubble"
)

// A goroutine that blocks on a real lock would keep the bubble from ever being idle. So in a run it
// waits in the scheduler, and takes the real lock once that is free.

// Mutex is sync's, with methods that are points.
type Mutex sync.Mutex

// RWMutex is sync's, with methods that are points.
type RWMutex sync.RWMutex

// WaitGroup is sync's, with methods that are points.
type WaitGroup sync.WaitGroup

// Cond is sync's, with methods that are points.
type Cond sync.Cond

// Once is sync's, with methods that are points.
type Once sync.Once

func (m *Mutex) real() *sync.Mutex     { return (*sync.Mutex)(m) }
func (m *RWMutex) real() *sync.RWMutex { return (*sync.RWMutex)(m) }

func (m *Mutex) whole() bubble.Lock {
	return bubble.Lock{Key: m, Try: m.real().TryLock, TryUnlock: func() bool {
		return unlockUnless(m.real().TryLock, m.real().Unlock, m.real().Unlock)
	}}
}

func (m *RWMutex) whole() bubble.Lock {
	return bubble.Lock{Key: m, Try: m.real().TryLock, TryUnlock: func() bool {
		return unlockUnless(m.real().TryRLock, m.real().RUnlock, m.real().Unlock)
	}}
}

func (m *RWMutex) shared() bubble.Lock {
	return bubble.Lock{Key: m, Shared: true, Try: m.real().TryRLock, TryUnlock: func() bool {
		return unlockUnless(m.real().TryLock, m.real().Unlock, m.real().RUnlock)
	}}
}

// unlockUnless calls unlock, unless probe can take the lock, and so shows that this would end the process.
func unlockUnless(probe func() bool, undoProbe, unlock func()) bool {
	if probe() {
		undoProbe()
		return false
	}
	unlock()
	return true
}

func release(g *bubble.Goroutine, op string, l bubble.Lock) {
	g.Run.Pass(g, op)
	if !l.TryUnlock() {
		panic("sync: " + op + " of a mutex that is not locked")
	}
	g.Run.Release(g, l)
}

// Lock is sync's.
func (m *Mutex) Lock() {
	if g := bubble.Current(); g != nil {
		g.Run.Acquire(g, "Lock", m.whole(), true)
		return
	}
	m.real().Lock()
}

// TryLock is sync's.
func (m *Mutex) TryLock() bool {
	if g := bubble.Current(); g != nil {
		return g.Run.Acquire(g, "TryLock", m.whole(), false)
	}
	return m.real().TryLock()
}

// Unlock is sync's.
func (m *Mutex) Unlock() {
	if g := bubble.Current(); g != nil {
		release(g, "Unlock", m.whole())
		return
	}
	m.real().Unlock()
}

// Lock is sync's.
func (m *RWMutex) Lock() {
	if g := bubble.Current(); g != nil {
		g.Run.Acquire(g, "Lock", m.whole(), true)
		return
	}
	m.real().Lock()
}

// TryLock is sync's.
func (m *RWMutex) TryLock() bool {
	if g := bubble.Current(); g != nil {
		return g.Run.Acquire(g, "TryLock", m.whole(), false)
	}
	return m.real().TryLock()
}

// Unlock is sync's.
func (m *RWMutex) Unlock() {
	if g := bubble.Current(); g != nil {
		release(g, "Unlock", m.whole())
		return
	}
	m.real().Unlock()
}

// RLock is sync's.
func (m *RWMutex) RLock() {
	if g := bubble.Current(); g != nil {
		g.Run.Acquire(g, "RLock", m.shared(), true)
		return
	}
	m.real().RLock()
}

// TryRLock is sync's.
func (m *RWMutex) TryRLock() bool {
	if g := bubble.Current(); g != nil {
		return g.Run.Acquire(g, "TryRLock", m.shared(), false)
	}
	return m.real().TryRLock()
}

// RUnlock is sync's.
func (m *RWMutex) RUnlock() {
	if g := bubble.Current(); g != nil {
		release(g, "RUnlock", m.shared())
		return
	}
	m.real().RUnlock()
}

// Wait is sync's.
func (wg *WaitGroup) Wait() {
	if g := bubble.Current(); g != nil {
		g.Run.Block(g, "WaitGroup.Wait", 1, func(int) { (*sync.WaitGroup)(wg).Wait() })
		return
	}
	(*sync.WaitGroup)(wg).Wait()
}

// Add is sync's.
func (wg *WaitGroup) Add(delta int) { (*sync.WaitGroup)(At("WaitGroup.Add", wg)).Add(delta) }

// Done is sync's.
func (wg *WaitGroup) Done() { (*sync.WaitGroup)(At("WaitGroup.Done", wg)).Done() }

// Go is sync's.
func (wg *WaitGroup) Go(fn func()) {
	(*sync.WaitGroup)(At("WaitGroup.Add", wg)).Go(Go(fn))
	Here("go")
}

// Wait is sync's.
func (c *Cond) Wait() {
	g := bubble.Current()
	if g == nil {
		(*sync.Cond)(c).Wait()
		return
	}
	g.Run.Pass(g, "Cond.Wait")
	wait := g.Run.Listen(g, c)
	Unlocker(c.L).Unlock()
	wait()
	Locker(c.L).Lock()
}

// Signal is sync's.
func (c *Cond) Signal() {
	c.notify("Cond.Signal", false)
	(*sync.Cond)(c).Signal()
}

// Broadcast is sync's.
func (c *Cond) Broadcast() {
	c.notify("Cond.Broadcast", true)
	(*sync.Cond)(c).Broadcast()
}

func (c *Cond) notify(op string, all bool) {
	if g := bubble.Current(); g != nil {
		g.Run.Pass(g, op)
		g.Run.Notify(c, all)
	}
}

// Do is sync's.
func (o *Once) Do(fn func()) {
	if g := bubble.Current(); g != nil {
		defer alone(g, o)()
	}
	(*sync.Once)(o).Do(fn)
}

// alone keeps other goroutines from the lock inside a Once.
func alone(g *bubble.Goroutine, once any) (leave func()) {
	l := bubble.Lock{Key: once}
	g.Run.Acquire(g, "Once.Do", l, true)
	return func() { g.Run.Release(g, l) }
}

// OnceFunc is for the result of sync.OnceFunc.
func OnceFunc(fn func()) func() {
	return func() {
		if g := bubble.Current(); g != nil {
			defer alone(g, &fn)()
		}
		fn()
	}
}

// OnceValue is for the result of sync.OnceValue.
func OnceValue[T any](fn func() T) func() T {
	return func() T {
		if g := bubble.Current(); g != nil {
			defer alone(g, &fn)()
		}
		return fn()
	}
}

// OnceValues is for the result of sync.OnceValues.
func OnceValues[T, U any](fn func() (T, U)) func() (T, U) {
	return func() (T, U) {
		if g := bubble.Current(); g != nil {
			defer alone(g, &fn)()
		}
		return fn()
	}
}
