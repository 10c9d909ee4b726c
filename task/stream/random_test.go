package stream_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/stream"
)

var chains = flag.Uint64("chains", 400, "how many chains TestRandomChains runs")

// A token is a value that must be finished with exactly once.
type token struct {
	ends      atomic.Int64
	owed      atomic.Int64 // calls of OnDone
	succeeded atomic.Bool  // by what OnDone was told
	used      atomic.Bool  // by the function of a Map, or dropped by a Filter
}

func (v *token) done(err error) {
	v.owed.Add(-1)
	v.succeeded.Store(err == nil)
}

// awaited marks v as one whose source has an OnDone.
func (v *token) awaited() *token {
	v.owed.Add(1)
	return v
}

func (v *token) use() {
	v.used.Store(true)
	v.end()
}

func (v *token) end() { v.ends.Add(1) }

type tokens = *stream.Stream[*token]

// A chain is one random pipeline, with an account of its values and failures.
type chain struct {
	t        *testing.T
	random   *rand.Rand // only while it is being built
	pipes    context.Context
	stop     func()
	graceful *cancel.Source
	races    bool // it has a First, which drops errors

	mu       sync.Mutex
	values   []*token
	failures []string
	kept     []context.Context
}

func (c *chain) newToken() *token {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.values = append(c.values, new(token))
	return c.values[len(c.values)-1]
}

// A mood is what a user's function does at each call. It is seeded, whatever the schedule.
type mood func(ctx context.Context) error

func (c *chain) newMood() mood {
	var calls atomic.Uint64
	seed, oddAt, odd := c.random.Uint64(), c.random.Uint64N(120), c.random.IntN(6)
	return func(ctx context.Context) error {
		call := calls.Add(1)
		if call == oddAt {
			return c.misbehave(odd)
		}
		switch rand.New(rand.NewPCG(seed, call)).IntN(8) {
		case 0:
			runtime.Gosched()
		case 1:
			return task.Sleep(ctx, time.Duration(call%3)*time.Second)
		}
		return nil
	}
}

func (c *chain) misbehave(how int) error {
	switch how {
	case 0:
		c.stop()
		return nil
	case 1:
		c.graceful.Cancel(nil)
		return nil
	case 2:
		runtime.Goexit()
	}
	if how != 3 && c.races {
		return errBoom
	}
	c.mu.Lock()
	failure := fmt.Sprintf("failure #%d#", len(c.failures))
	c.failures = append(c.failures, failure)
	c.mu.Unlock()
	if how == 3 {
		panic(failure)
	}
	return errors.New(failure)
}

// maker returns a function that makes a value. With undo, that knows how to release itself.
func (c *chain) maker(undo bool) func(context.Context) (*token, error) {
	before, after := c.newMood(), c.newMood()
	return func(ctx context.Context) (*token, error) {
		if err := before(ctx); err != nil {
			return nil, err
		}
		v := c.newToken()
		task.Defer(ctx, time.Hour, after)
		if undo {
			task.Undo(ctx, 0, func(context.Context) error { v.end(); return nil })
		}
		return v, nil
	}
}

func (c *chain) source() tokens {
	n, mood := c.random.IntN(25), c.newMood()
	switch c.random.IntN(4) {
	case 0:
		return stream.From(func(yield func(*token, error) bool) {
			for range n {
				if err := mood(context.Background()); err != nil {
					yield(nil, err)
					return
				} else if !yield(c.newToken().awaited(), nil) {
					return
				}
			}
		}).OnDiscard((*token).end).OnDone((*token).done)
	case 1:
		return stream.Generate("generate", func(ctx context.Context, yield func(*token) error) (err error) {
			for i := 0; i < n && err == nil; i++ {
				if err = mood(ctx); err == nil {
					err = yield(c.newToken().awaited())
				}
			}
			return err
		}).OnDiscard((*token).end).OnDone((*token).done)
	case 2:
		tasks := make([]*task.Task[*token], n%6)
		for i := range tasks {
			tasks[i] = task.New("task", c.maker(true))
		}
		return stream.Completed(tasks...)
	}
	w, s := stream.Pipe[*token](c.pipes, c.random.IntN(4)-1)
	s.OnDiscard((*token).end).OnDone((*token).done)
	go func() {
		defer w.Close(nil)
		for range n {
			if v := c.newToken().awaited(); w.Send(context.Background(), v) != nil {
				v.end()
				v.done(stream.ErrClosed)
			}
		}
	}()
	return s
}

// remake is a Map that finishes with the tokens in each value, and makes a new one.
func remake[A any](c *chain, in *stream.Stream[A], parts func(A) []*token) tokens {
	undo, limit, running := c.random.IntN(2) == 0, []int{1, 2, 5, task.NoLimit}[c.random.IntN(4)], new(atomic.Int64)
	mapping, create := []func(string, int, *stream.Stream[A], func(context.Context, A) (*token, error)) tokens{
		stream.Map[A, *token], stream.MapUnordered[A, *token],
		func(name string, limit int, in *stream.Stream[A], fn func(context.Context, A) (*token, error)) tokens {
			seen := 0
			return stream.MapByKey(name, limit, in, func(A) int { seen++; return seen * seen % 3 }, fn)
		},
	}[c.random.IntN(3)], c.maker(undo)
	s := mapping("map", limit, in, func(ctx context.Context, value A) (*token, error) {
		defer running.Add(-1)
		assert.True(c.t, running.Add(1) <= int64(limit) || limit < 0)
		for _, v := range parts(value) {
			v.use()
		}
		c.mu.Lock()
		c.kept = append(c.kept, ctx)
		c.mu.Unlock()
		return create(ctx)
	})
	if !undo {
		s.OnDiscard((*token).end)
	}
	return s
}

func (c *chain) build(depth int) tokens {
	if depth == 0 {
		return c.source()
	}
	in, r := c.build(depth-1), c.random
	switch r.IntN(15) {
	case 0:
		return stream.Merge(in, c.build(r.IntN(depth)))
	case 1:
		return stream.Concat(in, c.build(r.IntN(depth)))
	case 2:
		return remake(c, stream.Zip(in, c.build(r.IntN(depth))), func(p stream.Pair[*token, *token]) []*token { return []*token{p.First, p.Second} })
	case 3:
		return remake(c, stream.Batch(1+r.IntN(4), time.Duration(r.IntN(2))*time.Second, in), func(batch []*token) []*token { return batch })
	case 4:
		var seen atomic.Int64
		return stream.Filter(in, func(v *token) bool {
			keep := seen.Add(1)%3 > 0
			v.used.CompareAndSwap(false, !keep)
			return keep
		})
	case 10:
		c.races = true
		return stream.First(in, c.build(r.IntN(depth)))
	case 11:
		return in.IdleTimeout(5*time.Second, 2*time.Second)
	case 5:
		return in.Take(r.IntN(20))
	case 6:
		return in.ReadAhead(r.IntN(5) - 1)
	case 7:
		return in.Until(c.graceful.Token())
	case 8:
		create := c.maker(true)
		return stream.FlatMap("flat", 1+r.IntN(3), in, func(_ context.Context, v *token) (tokens, error) {
			v.use()
			return stream.Map("inner", 2, count(2, nil), func(ctx context.Context, _ int) (*token, error) { return create(ctx) }), nil
		})
	case 9:
		lag, mood := r.IntN(3), c.newMood()
		return stream.Generate("tee", func(ctx context.Context, yield func(*token) error) error {
			var taken sync.Map
			each := func(ctx context.Context, in tokens) error {
				return stream.ForEach(ctx, in, func(ctx context.Context, v *token) error {
					v.used.Store(true)
					if _, again := taken.LoadOrStore(v, true); again {
						return mood(ctx)
					}
					return yield(v)
				})
			}
			return stream.Tee(ctx, lag, in, each, each)
		}).OnDiscard((*token).end)
	}
	return remake(c, in, func(v *token) []*token { return []*token{v} })
}

func TestRandomChainsGiveEveryValueOneOwnerAndLoseNoFailure(t *testing.T) {
	for seed := range *chains {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			testkit.Bubble(t, func(t *testing.T, ctx context.Context) { runChain(ctx, t, rand.New(rand.NewPCG(seed, 0))) })
		})
	}
}

func runChain(ctx context.Context, t *testing.T, r *rand.Rand) {
	logs := testkit.Logs(t)
	pipes, closePipes := context.WithCancel(ctx) // a Generate that never runs does not know its input
	defer closePipes()
	if r.IntN(3) == 0 {
		ctx = testkit.Watched(ctx)
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	c := &chain{t: t, random: r, pipes: pipes, stop: stop, graceful: cancel.NewSource()}
	s, mood, breakAt := c.build(1+r.IntN(4)), c.newMood(), r.IntN(30)
	on := []executor.Executor{executor.Default(), executor.Default(), executor.NewSerial("serial"), executor.NewParallel("pool", 2)}[r.IntN(4)]

	ended := task.AllTry(ctx, task.NewVoid("loop", func(ctx context.Context) error {
		for v, err := range s.All(ctx) {
			if err != nil {
				return err
			}
			v.use()
			if err, breakAt = mood(ctx), breakAt-1; err != nil || breakAt == 0 {
				logs.Add(fmt.Sprint(err)) // a panic may be raised in place of the return
				return nil
			}
		}
		return nil
	}).On(on))[0].Err()
	for _, kept := range c.kept {
		assert.Error(t, kept.Err(), "a call's context outlives the stream")
	}
	if ctx.Err() == nil {
		assert.NotErrorIs(t, ended, context.Canceled)
	}
	closePipes()
	synctest.Wait()

	for i, v := range c.values {
		assert.EqualValues(t, 1, v.ends.Load(), "value %d of %d", i, len(c.values))
		assert.Zero(t, v.owed.Load(), "calls of OnDone for value %d", i)
		assert.True(t, v.used.Load() || !v.succeeded.Load(), "value %d has succeeded, though nobody got it", i)
	}
	for _, failure := range c.failures {
		assert.Contains(t, fmt.Sprint(ended, logs), failure)
	}
}
