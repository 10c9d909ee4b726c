package tasksync

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/cotask/cotask/internal/observe/watched"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
)

// ErrTooMany matches the error that [Semaphore.Acquire] returns when it is asked for more permits
// than the semaphore has in total.
var ErrTooMany = errors.New("tasksync: more permits than the semaphore has")

// A Semaphore has a fixed number of permits that callers acquire and release. A caller may take
// several permits at once, for example one for each megabyte of memory that it needs. Make a
// Semaphore with [NewSemaphore].
//
// Callers get their permits in order of arrival. A large request at the front of the queue holds up
// the smaller requests behind it, so that the large request cannot starve.
type Semaphore struct {
	size    uint64
	permits permits
	holders // points to permits.holders, so that a bulkhead can tell the debug page of a permit that it passes on
}

type holders = sched.Sealed[*watched.Holders]

// NewSemaphore returns a Semaphore with n permits. It panics if n is negative.
func NewSemaphore(n int64) *Semaphore {
	s := &Semaphore{size: count("NewSemaphore", n)}
	*sched.SealedContent(&s.holders) = &s.permits.holders
	return s
}

// Acquire takes n permits, and waits until they are available if necessary. If n is more than the
// semaphore has in total, Acquire returns an error that matches [ErrTooMany] at once. It panics if
// n is negative.
//
// If ctx is already cancelled, or is cancelled while Acquire waits, Acquire returns the
// cancellation error and has taken no permits.
func (s *Semaphore) Acquire(ctx context.Context, n int64) error {
	want := count("Semaphore.Acquire", n)
	if want > s.size {
		return fmt.Errorf("%w: %d of %d", ErrTooMany, n, s.size)
	}
	return s.permits.share(ctx, OpAcquire, want, s.size)
}

// TryAcquire takes n permits if they are available and nobody is waiting, and reports whether it
// did. It never waits. It panics if n is negative.
func (s *Semaphore) TryAcquire(n int64) bool {
	return s.permits.tryShare(count("Semaphore.TryAcquire", n), s.size)
}

// Release gives back n permits. It panics, and changes nothing, if n is negative or if fewer than n
// permits are held.
func (s *Semaphore) Release(n int64) {
	given := count("Semaphore.Release", n)
	s.permits.holders.Give(given, s.permits.held)
	ok, waiters := s.permits.giveBack(given, s.size)
	if waiters {
		s.permits.lockAndGrant(s.size)
	} else if !ok {
		panic(fmt.Sprintf("tasksync: Semaphore.Release of %d, which is more than are held", n))
	}
}

func count(call string, n int64) uint64 {
	if n < 0 {
		panicNegative(call, n)
	}
	return uint64(n)
}

func panicNegative(call string, n int64) { panic(fmt.Sprintf("tasksync: %s of %d", call, n)) }

// permits is a fair semaphore, and the whole of each lock. The methods take the
// size, so that the locks' zero values work.
type permits struct {
	// state is the permits held, shifted left, with the contended bit. While that is
	// set nobody takes permits except under mu, so nobody overtakes a waiter.
	state atomic.Uint64

	holders watched.Holders

	mu      sync.Mutex
	waiters sched.WaitList[uint64] // how many each wants
}

const contended = 1

func (p *permits) held() uint64 { return p.state.Load() >> 1 }

// share takes n permits for a caller that others may hold permits beside.
func (p *permits) share(ctx context.Context, op promise.Op, n, size uint64) error {
	at, err := promise.AwaitTransform(ctx, op)
	if err != nil {
		return err
	}
	site := sched.Site(at)
	if !p.tryAcquire(n, size) {
		p.holders.BeforeWait(n)
		err = p.wait(sched.Wait[uint64]{Site: site, Op: string(op), Value: n}, size)
	}
	if err == nil && site.Hooks() != nil {
		p.holders.Take(n, size)
	}
	return err
}

func (p *permits) tryShare(n, size uint64) bool {
	taken := p.tryAcquire(n, size)
	if taken {
		p.holders.Take(n, size)
	}
	return taken
}

func (p *permits) tryAcquire(n, size uint64) bool {
	for {
		state := p.state.Load()
		if state&contended != 0 || state>>1+n > size {
			return false
		}
		if p.state.CompareAndSwap(state, state+n<<1) {
			return true
		}
	}
}

func (p *permits) wait(w sched.Wait[uint64], size uint64) error {
	n := w.Value
	p.mu.Lock()
	if p.waiters.Len() == 0 {
		// A release either comes before this, and shows in the state, or sees the bit.
		if held := p.state.Or(contended) >> 1; held+n <= size {
			p.state.Add(n<<1 - contended)
			p.mu.Unlock()
			return nil
		}
	}
	w.Blocker = p
	_, err := p.waiters.WaitOr(&p.mu, w, func() { p.grant(size) }) // a waiter that leaves may have been holding up others
	return err
}

// release gives back n permits, and returns true, if between n and most are held.
func (p *permits) release(n, most, size uint64) bool {
	ok, waiters := p.giveBack(n, most)
	if waiters {
		p.lockAndGrant(size)
	}
	return ok
}

// giveBack is the part of release that is small enough to be inlined.
func (p *permits) giveBack(n, most uint64) (ok, waiters bool) {
	for {
		state := p.state.Load()
		if held := state >> 1; held < n || held > most {
			return false, false
		}
		if p.state.CompareAndSwap(state, state-n<<1) {
			return true, state&contended != 0
		}
	}
}

func (p *permits) lockAndGrant(size uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.grant(size)
}

// grant serves waiters from the front. p.mu is held.
func (p *permits) grant(size uint64) {
	for want := p.waiters.Front(); want != nil; want = p.waiters.Front() {
		if p.held()+*want > size {
			return
		}
		p.state.Add(*want << 1)
		if p.waiters.Len() == 1 {
			p.state.And(^uint64(contended)) // first, or the waiter's own Try could fail
		}
		p.waiters.WakeFront()
	}
	p.state.And(^uint64(contended))
}
