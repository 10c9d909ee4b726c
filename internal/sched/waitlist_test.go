package sched_test

import (
	"context"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"weak"

	"github.com/stretchr/testify/assert"
	"go.uber.org/goleak"

	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/internal/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A counter serves values to those who wait at it, oldest first.
type counter[T any] struct {
	mu      sync.Mutex
	waiters sched.WaitList[T]
}

func (c *counter[T]) wait(ctx context.Context) (value T, err error) {
	c.mu.Lock()
	return c.waiters.Wait(&c.mu, sched.Wait[T]{Site: sched.Locate(ctx), Op: "wait"})
}

// join returns once a new goroutine is on the list. What that gets is sent on the channel.
func (c *counter[T]) join(ctx context.Context) <-chan T {
	got := make(chan T, 1)
	go func() {
		value, _ := c.wait(ctx)
		got <- value
	}()
	synctest.Wait()
	return got
}

func (c *counter[T]) serve(value T) {
	c.mu.Lock()
	defer c.mu.Unlock()
	*c.waiters.Front() = value
	c.waiters.WakeFront()
}

// A dawdler holds up a wait after it has joined the list, and before it has parked.
type dawdler struct {
	context.Context
	until chan struct{}
}

func (d dawdler) Done() <-chan struct{} {
	<-d.until
	return d.Context.Done()
}

func TestAValueGoesToItsOwnWaiterHoweverLateThatLooks(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		var c counter[string]
		cancelled, stop := context.WithCancel(ctx)
		slow := dawdler{cancelled, make(chan struct{})}
		first, second := c.join(slow), c.join(ctx)
		c.serve("first")
		stop()
		third := c.join(ctx)
		assert.Empty(t, third, "it has not been served")

		close(slow.until)
		c.serve("second")
		c.serve("third")
		assert.Equal(t, []string{"first", "second", "third"}, []string{<-first, <-second, <-third})
	})
}

func TestTheListKeepsNoValueThatItHasHandedOver(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		var c counter[*[64]byte]
		got := c.join(ctx)
		c.serve(new([64]byte))
		value := weak.Make(<-got)
		synctest.Wait()
		runtime.GC()
		assert.Nil(t, value.Value())
		runtime.KeepAlive(&c)
	})
}
