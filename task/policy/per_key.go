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

// A Keyed is a set of policies, with one policy for each key that is in use. Make a Keyed with
// [PerKey], and get the policy for a key with [Keyed.For]. A Keyed is safe for concurrent use.
type Keyed[K comparable] struct {
	idle      time.Duration
	newPolicy func(K) task.Policy
	epoch     time.Time // times are kept as durations since this, because time.Since is quicker than time.Now

	mu      sync.Mutex
	entries container.Map[K, *keyEntry[K]]
	unused  container.List[keyEntry[K]] // the entries that have no call in them, oldest first
}

// PerKey returns a set of policies with one policy for each key, such as a breaker for each host or
// a rate limit for each tenant. It calls newPolicy to make a key's policy when a task first needs
// that key. PerKey panics if newPolicy is nil or idle is not positive.
//
// A key's policy is forgotten once no task has used it for the idle time, and the next task for
// that key gets a new policy. A task uses the policy while it waits or runs inside the policy, and
// until every [task.Keep] that it made has been released. Choose an idle time that is longer than
// the policy needs to remember anything. For a breaker, that is the time for which it stays open.
// For a rate limiter, it is the time to refill the whole burst.
//
// There is no goroutine or timer to stop, because the tasks themselves remove the idle policies. As
// long as tasks keep coming, memory use is proportional to the number of keys that were used within
// the idle time.
func PerKey[K comparable](idle time.Duration, newPolicy func(K) task.Policy) *Keyed[K] {
	if newPolicy == nil {
		panic("policy: PerKey with a nil function")
	}
	if idle <= 0 {
		panic(fmt.Sprintf("policy: PerKey with an idle time of %v", idle))
	}
	return &Keyed[K]{idle: idle, newPolicy: newPolicy, epoch: time.Now()}
}

// For returns the policy for key, to be passed to [task.Task.Through]. The returned policy looks up
// key each time that it runs a task, so it stays valid however long you keep it. For panics if key
// is not equal to itself, as a NaN is not.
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
