// Package tasksync has locks, queues and shared work for tasks.
//
// They differ from those of package sync in how they wait. Every wait here
//
//   - takes a context, and is a safe point: it fails if that is cancelled already;
//   - has had no effect if it fails: no lock, permit or item is taken or given;
//   - gives up the executor's turn meanwhile;
//   - is first come, first served;
//   - lets testing/synctest's fake time go on, which a sync.Mutex does not.
//
// A waiter whose context was cancelled before a lock, permit or item came free does not
// get it. One that is cancelled afterwards has it.
//
// [Mutex], [RWMutex], [KeyMutex] and [Semaphore] guard things. [Event], [Latch], [WaitGroup]
// and [Cond] signal. [Queue] passes items. [Flight], [Lazy] and [Memo] let callers share one
// run of a function, and a [Batcher] gathers their look-ups into one call.
//
// Each zero value is ready to use, except that of a Semaphore, a Latch or a Batcher.
// None may be copied after first use. They work outside tasks too.
package tasksync

import "github.com/cotask/cotask/promise"

// The waits of this package, as hooks see them.
const (
	OpLock      promise.Op = "lock"      // Mutex.Lock, RWMutex.Lock and KeyMutex.Lock
	OpRLock     promise.Op = "rlock"     // RWMutex.RLock
	OpAcquire   promise.Op = "acquire"   // Semaphore.Acquire
	OpEvent     promise.Op = "event"     // Event.Wait
	OpLatch     promise.Op = "latch"     // Latch.Wait
	OpWaitGroup promise.Op = "waitgroup" // the Wait of a WaitGroup, a Flight or a Batcher
	OpCond      promise.Op = "cond"      // Cond.Wait
	OpPut       promise.Op = "put"       // Queue.Put
	OpGet       promise.Op = "get"       // Queue.Get
	OpFlight    promise.Op = "flight"    // Flight.Do, Lazy.Get and Memo.Do
	OpBatch     promise.Op = "batch"     // Batcher.Get
)
