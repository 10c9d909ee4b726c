package tasksync_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/tasksync"
)

// A history records concurrent calls. Its clock is a counter, since a bubble's stands still.
type history struct {
	clock atomic.Int64
	mu    sync.Mutex
	ops   []porcupine.Operation
}

type call struct {
	name string
	arg  int
}

type reply struct {
	value int
	err   error
}

func (h *history) do(client int, c call, fn func() (int, error)) reply {
	began := h.clock.Add(1)
	value, err := fn()
	op := porcupine.Operation{ClientId: client, Input: c, Call: began, Output: reply{value, err}, Return: h.clock.Add(1)}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.ops = append(h.ops, op)
	return reply{value, err}
}

// A client makes random calls. Each wait gets a context that is cancelled already, at
// about the same moment, or a little later.
type client struct {
	*history
	id     int
	random *rand.Rand
}

func (c client) wait(ctx context.Context, what call, fn func(context.Context) (int, error)) reply {
	ctx, stop := context.WithTimeout(ctx, time.Duration(c.random.IntN(4)))
	defer stop()
	if c.random.IntN(3) == 0 {
		go stop()
	}
	return c.do(c.id, what, func() (int, error) { return fn(ctx) })
}

func (c client) pause() { time.Sleep(time.Duration(c.random.IntN(2))) }

func isCancellation(err error) bool {
	return errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)
}

func checkLinearizable(t *testing.T, model porcupine.Model, setUp func() (step func(context.Context, client))) {
	for seed := range uint64(60) {
		h := new(history)
		testkit.Bubble(t, func(_ *testing.T, ctx context.Context) {
			step := setUp()
			var clients sync.WaitGroup
			for id := range 4 {
				c := client{h, id, rand.New(rand.NewPCG(seed, uint64(id)))}
				clients.Go(func() {
					for range 20 {
						step(ctx, c)
					}
				})
			}
			clients.Wait()
			step(ctx, client{h, -1, nil}) // checks that all is as it should be at rest
		})
		require.True(t, porcupine.CheckOperations(model, h.ops), "seed %d", seed)
	}
}

var errBusy = errors.New("busy")

// A lock is any of the three, as a semaphore of the given size.
type lock struct {
	size    int
	weights []int
	acquire func(context.Context, int) error
	try     func(int) bool
	release func(int)
}

func TestLocksAreLinearizableUnderRandomCancellation(t *testing.T) {
	for name, build := range map[string]func() lock{
		"Mutex": func() lock {
			m := new(tasksync.Mutex)
			return lock{1, []int{1}, func(ctx context.Context, _ int) error { return m.Lock(ctx) }, func(int) bool { return m.TryLock() }, func(int) { m.Unlock() }}
		},
		"RWMutex": func() lock {
			m := new(tasksync.RWMutex)
			return lock{100, []int{1, 1, 100},
				func(ctx context.Context, n int) error {
					return map[int]func(context.Context) error{1: m.RLock, 100: m.Lock}[n](ctx)
				},
				func(n int) bool { return map[int]func() bool{1: m.TryRLock, 100: m.TryLock}[n]() },
				func(n int) { map[int]func(){1: m.RUnlock, 100: m.Unlock}[n]() }}
		},
		"Semaphore": func() lock {
			s := tasksync.NewSemaphore(3)
			return lock{3, []int{1, 2, 3}, func(ctx context.Context, n int) error { return s.Acquire(ctx, int64(n)) },
				func(n int) bool { return s.TryAcquire(int64(n)) }, func(n int) { s.Release(int64(n)) }}
		},
	} {
		size := build().size
		model := porcupine.Model{
			Init: func() any { return 0 },
			Step: func(state, input, output any) (bool, any) {
				held, c, r := state.(int), input.(call), output.(reply)
				switch {
				case c.name == "release":
					return true, held - c.arg
				case r.err != nil: // a Try may fail because someone is waiting
					return r.err == errBusy || isCancellation(r.err), held
				}
				return held+c.arg <= size, held + c.arg
			},
		}
		t.Run(name, func(t *testing.T) {
			checkLinearizable(t, model, func() func(context.Context, client) {
				l := build()
				return func(ctx context.Context, c client) {
					if c.random == nil {
						assert.True(t, l.try(size), "a permit was lost")
						return
					}
					useLock(ctx, c, l)
				}
			})
		})
	}
}

func useLock(ctx context.Context, c client, l lock) {
	n := l.weights[c.random.IntN(len(l.weights))]
	var r reply
	if c.random.IntN(4) == 0 {
		r = c.do(c.id, call{"try", n}, func() (int, error) { return 0, map[bool]error{false: errBusy}[l.try(n)] })
	} else {
		r = c.wait(ctx, call{"acquire", n}, func(ctx context.Context) (int, error) { return 0, l.acquire(ctx, n) })
	}
	if r.err == nil {
		c.pause()
		c.do(c.id, call{"release", n}, func() (int, error) { l.release(n); return 0, nil })
	}
}

type queueState struct {
	items  string // a rune for each, so that states can be compared
	closed bool
}

func queueModel(capacity int) porcupine.Model {
	return porcupine.Model{
		Init: func() any { return queueState{} },
		Step: func(state, input, output any) (bool, any) {
			q, c, r := state.(queueState), input.(call), output.(reply)
			items := []rune(q.items)
			switch {
			case isCancellation(r.err):
				return true, q
			case c.name == "close":
				return true, queueState{q.items, true}
			case r.err == tasksync.ErrClosed:
				return q.closed, q
			case r.err == errBoom:
				return q.closed && len(items) == 0, q
			case r.err == tasksync.ErrFull:
				return !q.closed && len(items) == capacity, q
			case r.err == tasksync.ErrEmpty:
				return !q.closed && len(items) == 0, q
			case c.name == "put":
				return !q.closed && len(items) != capacity, queueState{items: q.items + string(rune(c.arg))} //nolint:gosec // small
			}
			return len(items) > 0 && int(items[0]) == r.value, queueState{string(items[min(1, len(items)):]), q.closed}
		},
	}
}

func TestAQueueIsLinearizableUnderRandomCancellation(t *testing.T) {
	for _, capacity := range []int{1, 3, task.NoLimit} {
		checkLinearizable(t, queueModel(capacity), func() func(context.Context, client) {
			q := tasksync.NewQueue[int](capacity)
			var unique atomic.Int64
			return func(ctx context.Context, c client) {
				if c.random == nil {
					for c.do(0, call{name: "get"}, q.TryGet).err == nil {
						continue
					}
					return
				}
				put := call{"put", int(unique.Add(1))}
				switch dice := c.random.IntN(100); {
				case dice == 0:
					c.do(c.id, call{name: "close"}, func() (int, error) { q.Close(errBoom); return 0, nil })
				case dice < 10:
					c.do(c.id, put, func() (int, error) { return 0, q.TryPut(put.arg) })
				case dice < 20:
					c.do(c.id, call{name: "get"}, q.TryGet)
				case dice < 55:
					c.wait(ctx, put, func(ctx context.Context) (int, error) { return 0, q.Put(ctx, put.arg) })
				default:
					c.wait(ctx, call{name: "get"}, q.Get)
				}
			}
		})
	}
}
