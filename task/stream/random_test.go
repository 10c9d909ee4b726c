package stream_test

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/stream"
)

var chains = flag.Uint64("chains", 150, "how many chains TestRandomChainsOfMaps runs")

const chainItems = 300

// A randomMap is a stage with random settings, which keeps account of its items.
type randomMap struct {
	limit, readAhead int
	ordered          bool
	failure          error
	calls            [chainItems]func(context.Context) error // nil for a quick one

	running                                  testkit.Gauge
	read, called, made, delivered, discarded atomic.Int64
	failed, unwound                          atomic.Bool
}

func newRandomMap(r *rand.Rand) *randomMap {
	m := &randomMap{limit: 1 + r.IntN(8), readAhead: r.IntN(2) * r.IntN(20), ordered: r.IntN(4) > 0, failure: errors.New("a stage's own")}
	odd := []func(context.Context) error{
		func(context.Context) error { runtime.Gosched(); return nil },
		func(ctx context.Context) error { return task.Sleep(ctx, time.Second) },
		func(ctx context.Context) error { task.Keep(ctx)(); return ctx.Err() },
		func(ctx context.Context) error { return loopError(stream.Map(ctx, "inner", 2, count(9, nil), same)) },
	}
	for range r.IntN(3) * r.IntN(chainItems/4) {
		m.calls[r.IntN(chainItems)] = odd[r.IntN(len(odd))]
	}
	endings := []func(context.Context) error{
		func(context.Context) error { m.failed.Store(true); return m.failure },
		func(context.Context) error { m.unwound.Store(true); panic("boom") },
		func(context.Context) error { m.unwound.Store(true); runtime.Goexit(); return nil },
	}
	if ending := r.IntN(3 * len(endings)); ending < len(endings) {
		m.calls[r.IntN(chainItems)] = endings[ending]
	}
	return m
}

func (m *randomMap) over(t *testing.T, ctx context.Context, in ints) ints {
	mapping := stream.MapUnordered[int, int]
	if m.ordered {
		mapping = stream.Map[int, int]
	}
	in = stream.Filter(in, func(int) bool {
		const notYetCounted = 1
		assert.LessOrEqual(t, int(m.read.Add(1)-m.delivered.Load()), m.limit+m.readAhead+notYetCounted)
		return true
	})
	out := mapping(ctx, "m", m.limit, in, m.call, stream.ReadAhead[int](m.readAhead), stream.OnDiscard(func(int) { m.discarded.Add(1) }))
	return stream.Filter(out, func(int) bool { m.delivered.Add(1); return true })
}

func (m *randomMap) call(ctx context.Context, i int) (int, error) {
	m.called.Add(1)
	m.running.Enter()
	defer m.running.Leave()
	if m.calls[i] != nil {
		if err := m.calls[i](ctx); err != nil {
			return 0, err
		}
	}
	m.made.Add(1)
	return i, nil
}

func TestRandomChainsOfMaps(t *testing.T) {
	testkit.Logs(t) // of what a panic displaces
	for seed := range *chains {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			testkit.Bubble(t, func(t *testing.T, ctx context.Context) { runRandomChain(t, ctx, rand.New(rand.NewPCG(seed, 0))) })
		})
	}
}

func runRandomChain(t *testing.T, ctx context.Context, r *rand.Rand) {
	upstream, stopUpstream := context.WithCancel(ctx)
	defer stopUpstream()
	downstream, stopDownstream := context.WithCancel(ctx)
	defer stopDownstream()

	chain, maps, ordered := count(chainItems, nil), make([]*randomMap, 1+r.IntN(3)), true
	for i := range maps {
		maps[i] = newRandomMap(r)
		chain, ordered = maps[i].over(t, upstream, chain), ordered && maps[i].ordered
	}
	if stop := r.IntN(8); stop < 2 {
		maps[0].calls[r.IntN(chainItems)] = func(context.Context) error { []func(){stopUpstream, stopDownstream}[stop](); return nil }
	}
	on := []executor.Executor{executor.Default(), executor.NewParallel("p", 2)}[r.IntN(5)/4]
	got, leaveAt := 0, r.IntN(4*chainItems)
	ending := testkit.Ending(func() error {
		return task.Join(ctx, task.NewVoid("loop", func(context.Context) error {
			return stream.ForEach(downstream, chain, func(_ context.Context, i int) error {
				assert.True(t, !ordered || i == got, "item %d in place of %d", i, got)
				if got++; got == leaveAt {
					return errBoom
				}
				return nil
			})
		}).On(on))
	})

	err, unwound := ending.Err(), false
	for _, m := range maps {
		assert.Equal(t, m.read.Load(), m.called.Load())
		assert.Equal(t, m.made.Load(), m.delivered.Load()+m.discarded.Load())
		assert.LessOrEqual(t, m.running.Peak(), m.limit)
		assert.True(t, ending.Unwound() || m.failed.Load() == errors.Is(err, m.failure), "a failure was lost: %v", err)
		unwound = unwound || m.unwound.Load()
	}
	assert.Equal(t, unwound, ending.Unwound())
	assert.True(t, err != nil || got == chainItems, "it looked complete")
	if cmp.Or(upstream.Err(), downstream.Err()) == nil {
		assert.NotErrorIs(t, err, context.Canceled)
	}
}
