package policy

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cotask/cotask/internal/container"
	"github.com/cotask/cotask/internal/failure/errtree"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/task"
)

// A Keyed has a policy for each key that is in use. Make one with [PerKey]. It is safe for concurrent use.
type Keyed[K comparable] struct {
	idle      time.Duration
	newPolicy func(K) task.Policy
	epoch     time.Time // times are kept as durations since this, because time.Since is quicker than time.Now

	mu      sync.Mutex
	entries container.Map[K, *keyEntry[K]]
	unused  container.List[keyEntry[K]] // the entries that have no call in them, oldest first
}

// PerKey returns a set of policies with one for each key, such as a breaker for each host or a rate limit
// for each tenant. newPolicy makes a key's policy when a call first needs it.
//
// A key's policy is forgotten once no call has been in it for idle, and the next call gets a new one. A
// call is in the policy while it waits or runs there, and until its task.Keeps are released. Choose an
// idle that is longer than the policy has to remember: the time for which a breaker stays open, or the time
// in which a limiter earns its whole burst.
//
// There is no goroutine or timer. The calls themselves remove the idle policies, so while calls keep
// coming, memory follows the number of keys that were used within idle. PerKey panics unless idle is positive.
func PerKey[K comparable](idle time.Duration, newPolicy func(K) task.Policy) *Keyed[K] {
	if newPolicy == nil {
		panic("policy: PerKey with a nil function")
	}
	if idle <= 0 {
		panic(fmt.Sprintf("policy: PerKey with an idle time of %v", idle))
	}
	return &Keyed[K]{idle: idle, newPolicy: newPolicy, epoch: time.Now()}
}

// For returns a policy that runs each call under the policy that key has at that time. So the result
// may be kept for as long as you like.
func (k *Keyed[K]) For(key K) task.Policy {
	if k.newPolicy == nil {
		panic("policy: For on a Keyed not made by PerKey")
	}
	if !container.IsFindable(key) {
		panic("policy: For of a key that is not equal to itself")
	}
	return func(ctx context.Context, call func(context.Context) error) error {
		frame, e := sched.Locate(ctx).Enclose(), k.enter(key)
		defer frame.End(e)
		return e.get()(frame, call)
	}
}

// A keyEntry is the policy of one key.
type keyEntry[K comparable] struct {
	keyed *Keyed[K]
	key   K

	making sync.Mutex // held while the policy is made, so that this holds up no other key
	policy atomic.Pointer[task.Policy]

	// Guarded by keyed.mu.
	calls       int
	unusedSince time.Duration
	node        container.Node[keyEntry[K]]
}

// maxForgotten is how many idle policies one call removes, since every other call waits meanwhile.
const maxForgotten = 1024

// enter counts a call into the entry for key.
func (k *Keyed[K]) enter(key K) *keyEntry[K] {
	now := time.Since(k.epoch)
	k.mu.Lock()
	defer k.mu.Unlock()
	isExpired := func(e *keyEntry[K]) bool {
		return e != nil && e.calls == 0 && (now-e.unusedSince).Abs() >= k.idle // the clock goes back between synctest bubbles
	}
	for n := 0; n < maxForgotten && isExpired(k.unused.Front()); n++ {
		k.entries.Delete(k.unused.Pop().key)
	}
	e := k.entries.Get(key)
	if isExpired(e) {
		k.unused.Remove(&e.node)
		e = nil
	}
	if e == nil {
		e = &keyEntry[K]{keyed: k, key: key}
		k.entries.Put(key, e)
	}
	k.unused.Remove(&e.node)
	e.calls++
	return e
}

// FinishClosing implements sched.Closer. It counts out a call that has returned, and is no longer kept.
func (e *keyEntry[K]) FinishClosing() {
	k := e.keyed
	now := time.Since(k.epoch)
	k.mu.Lock()
	defer k.mu.Unlock()
	e.calls--
	if e.calls == 0 {
		e.unusedSince = now
		k.unused.Push(&e.node, e)
	}
}

// get returns the policy, and makes it if need be. Unlike with a sync.Once, a call after a panic tries again.
func (e *keyEntry[K]) get() task.Policy {
	if policy := e.policy.Load(); policy != nil {
		return *policy
	}
	e.making.Lock()
	defer e.making.Unlock()
	if e.policy.Load() == nil {
		policy := e.keyed.newPolicy(e.key)
		if policy == nil {
			panic(fmt.Sprintf("policy: the function of PerKey returned nil for the key %q", errtree.Sprint(e.key)))
		}
		e.policy.Store(&policy)
	}
	return *e.policy.Load()
}
