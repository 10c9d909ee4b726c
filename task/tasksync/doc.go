// Package tasksync provides locks, signals and queues whose waiting can be cancelled, and types
// that let concurrent callers share one call to a backend.
//
// A goroutine that waits for a [sync.Mutex] cannot give up. In this package, every method that
// waits takes a context, and returns an error if the context is cancelled first:
//
//	if err := mu.Lock(ctx); err != nil {
//		return err // mu was not locked
//	}
//	defer mu.Unlock()
//
// A sync.Mutex is still the right lock for a short stretch of code that does not wait. Use the
// locks of this package when you hold a lock while you wait for something else, or when waiting for
// the lock should be cancellable. The package works both inside and outside tasks.
//
// # Choosing a type
//
//   - [Mutex], [RWMutex], [KeyMutex] and [Semaphore] control access to data or to a resource.
//   - [Event], [Latch], [WaitGroup] and [Cond] wait for something to happen.
//   - [Queue] passes values from producers to consumers.
//   - [Flight] lets concurrent callers with the same key share one call of a function. [Memo] also
//     remembers the outcome for each key, and [Lazy] makes a single value on first use.
//   - [Batcher] combines concurrent lookups of different keys into one call.
//
// Make a Semaphore, a Latch or a Batcher with its New function, and set the field L of a Cond. The
// zero values of the other types are ready to use. No value may be copied after first use.
//
// # Waiting and cancellation
//
// Every method that waits follows these rules, unless its own documentation says otherwise:
//
//   - The method is a safe point: if the context is already cancelled, the method returns the
//     cancellation error at once, even if it would not have had to wait.
//   - A call that returns an error has had no effect. It has taken no lock or permit, and has
//     neither added a value to a queue nor removed one.
//   - A waiter whose context is cancelled before the lock, permit or value becomes available does
//     not get it. If the context is cancelled afterwards, the call succeeds.
//   - Waiters are served in order of arrival.
//   - An executor limits how many tasks run code at the same moment. A task does not count against
//     that limit while it waits here.
//   - In a [testing/synctest] bubble, the fake clock can advance while the method waits. A
//     goroutine that waits for a sync.Mutex stops that clock.
//
// The manual has more: https://github.com/cotask/cotask/blob/main/docs/tasksync.md
package tasksync

import "github.com/cotask/cotask/promise"

// These constants name the operations of this package that wait. Hooks, which observe running
// tasks, receive them to tell what a task is waiting for.
const (
	OpLock      promise.Op = "lock"      // Mutex.Lock, RWMutex.Lock and KeyMutex.Lock
	OpRLock     promise.Op = "rlock"     // RWMutex.RLock
	OpAcquire   promise.Op = "acquire"   // Semaphore.Acquire
	OpEvent     promise.Op = "event"     // Event.Wait
	OpLatch     promise.Op = "latch"     // Latch.Wait
	OpWaitGroup promise.Op = "waitgroup" // WaitGroup.Wait, Flight.Wait and Batcher.Wait
	OpCond      promise.Op = "cond"      // Cond.Wait
	OpPut       promise.Op = "put"       // Queue.Put
	OpGet       promise.Op = "get"       // Queue.Get
	OpFlight    promise.Op = "flight"    // Flight.Do, Lazy.Get and Memo.Do
	OpBatch     promise.Op = "batch"     // Batcher.Get
)
