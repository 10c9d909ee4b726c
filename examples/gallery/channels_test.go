package gallery

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/cotask/cotask/task"
)

// Bugs with channels, contexts and timers. All but the last are plain Go, and need the tasktest command.

func roomIf(fixed bool, n int) int {
	if fixed {
		return n
	}
	return 0
}

// The caller times out, and nobody takes the worker's result.
func senderLeftAfterTimeout(_ *testing.T, _ context.Context, fixed bool) {
	result := make(chan int, roomIf(fixed, 1))
	go func() { result <- 1 }()
	select {
	case <-result:
	case <-time.After(time.Second):
	}
}

// The caller returns at the first error, which may not be the last result.
func senderLeftAfterEarlyReturn(_ *testing.T, _ context.Context, fixed bool) {
	results := make(chan error, roomIf(fixed, 2))
	for _, err := range []error{nil, errors.New("failed")} {
		go func() { results <- err }()
	}
	for range 2 {
		if <-results != nil {
			return
		}
	}
}

// The consumer leaves when it is cancelled, and the producer never looks.
func producerIgnoresCancellation(_ *testing.T, ctx context.Context, fixed bool) {
	items, done := make(chan int), map[bool]<-chan struct{}{true: ctx.Done()}[fixed]
	go func() {
		defer close(items)
		for i := range 2 {
			select {
			case items <- i:
			case <-done:
				return
			}
		}
	}()
	for range items {
		if ctx.Err() != nil {
			return
		}
	}
}

// The channel is closed between a sender's check and its send.
func closeRacesSend(_ *testing.T, _ context.Context, fixed bool) {
	var mu sync.Mutex
	events, closed := make(chan int, 1), false
	together(func() {
		mu.Lock()
		open := !closed
		if fixed {
			defer mu.Unlock()
		} else {
			mu.Unlock()
		}
		if open {
			events <- 1
		}
	}, func() {
		mu.Lock()
		defer mu.Unlock()
		closed = true
		close(events)
	})
}

// Two callers both find the channel open.
func closedTwice(_ *testing.T, _ context.Context, fixed bool) {
	done := make(chan struct{})
	stop := func() {
		select {
		case <-done:
		default:
			close(done)
		}
	}
	if fixed {
		stop = sync.OnceFunc(stop)
	}
	together(stop, stop)
}

// With an item and the stop both ready, select may take the stop.
func selectDropsAnItem(t *testing.T, _ context.Context, fixed bool) {
	items, stop, handled := make(chan int, 1), make(chan struct{}), 0
	together(func() { items <- 1; close(stop) }, func() {
		for {
			select {
			case <-items:
				handled++
			case <-stop:
				if fixed {
					handled += len(items)
				}
				return
			}
		}
	})
	assert.Equal(t, 1, handled)
}

// A send that must not block finds nobody waiting yet.
func wakeUpDropped(_ *testing.T, _ context.Context, fixed bool) {
	wake := make(chan struct{}, roomIf(fixed, 1))
	together(func() { <-wake }, func() {
		select {
		case wake <- struct{}{}:
		default:
		}
	})
}

// Both callers see one item in the buffer.
func lenThenReceive(_ *testing.T, _ context.Context, fixed bool) {
	idle := make(chan int, 1)
	idle <- 1
	take := func() {
		if fixed {
			select {
			case <-idle:
			default:
			}
		} else if len(idle) > 0 {
			<-idle
		}
	}
	together(take, take)
}

// The server stops between a client's check and its request.
func requestToAStoppedServer(_ *testing.T, _ context.Context, fixed bool) {
	var running atomic.Bool
	running.Store(true)
	requests, stop, stopped := make(chan int), make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for {
			select {
			case <-requests:
			case <-stop:
				return
			}
		}
	}()
	together(func() {
		if running.Load() {
			select {
			case requests <- 1:
			case <-map[bool]chan struct{}{true: stopped}[fixed]:
			}
		}
	}, func() { running.Store(false); close(stop) })
}

// Each side tells the other something before it listens.
func bothSendFirst(_ *testing.T, _ context.Context, fixed bool) {
	inboxes := [2]chan int{make(chan int, roomIf(fixed, 1)), make(chan int, roomIf(fixed, 1))}
	var spoken atomic.Bool
	peer := func(self int) {
		if !spoken.Load() {
			spoken.Store(true)
			inboxes[1-self] <- self
		} else {
			<-inboxes[self]
		}
	}
	together(func() { peer(0) }, func() { peer(1) })
}

// The timer fires although Stop is about to be called, and the job is finished twice.
func timerFiresBeforeStop(t *testing.T, _ context.Context, fixed bool) {
	var finished atomic.Int64
	timer := time.AfterFunc(time.Second, func() { finished.Add(1) })
	if timer.Stop() || !fixed {
		finished.Add(1)
	}
	time.Sleep(time.Minute)
	assert.EqualValues(t, 1, finished.Load())
}

// The charge goes through, its answer is late, and the retry has a new key.
func chargedTwice(t *testing.T, ctx context.Context, fixed bool) {
	charges, key := map[int]bool{}, 0
	var ledger row
	_, err := task.NewVoid("charge", func(ctx context.Context) error {
		if !fixed {
			key++
		}
		charges[key] = true
		return ledger.set(ctx, 1)
	}).Timeout(time.Second).Retry(task.RetryPolicy{MaxAttempts: 2}).Await(ctx)
	assert.NoError(t, err)
	assert.Len(t, charges, 1)
}
