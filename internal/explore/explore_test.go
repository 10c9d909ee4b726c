package explore

import (
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/internal/sched/gls"
)

// Package tasktest and the command's e2e module test whole runs.

func TestATokenSurvivesBeingPrinted(t *testing.T) {
	for _, s := range []Schedule{
		{},
		{Detours: []Detour{{0, 1}, {70, 12}}, Fault: Fault{Point: 1}, Chance: 9},
		{Draw: &Draw{Strategy: Racing, Seed: 1 << 63, Stream: 1 << 40, Choices: 30}, Fault: Fault{Point: 5}},
	} {
		token := Token{Test: 1 << 31, Digest: 0, Schedule: s}
		parsed, err := ParseToken(token.String())
		require.NoError(t, err)
		assert.Equal(t, token, parsed)
	}
}

func TestALongScheduleIsPrintedAsItsDraw(t *testing.T) {
	drawn, short := Schedule{Draw: new(Draw)}, Schedule{Detours: make([]Detour, 5)}
	assert.Equal(t, short, Shorter(drawn, short))
	assert.Equal(t, drawn, Shorter(drawn, Schedule{Detours: make([]Detour, 5000)}))
}

// yielders is a test whose threads pass safe points, and yield at some.
func yielders(_ *testing.T, r *Run) {
	r.Begin()
	var wg sync.WaitGroup
	for n := range 4 {
		proceed := r.Fork(Place{Op: opStart})
		wg.Go(func() {
			r.Enter()
			defer r.Leave()
			proceed()
			for i := range 10 {
				r.SafePoint(Place{Op: []string{"check", opYield}[i*n%3%2]}, time.Time{})
			}
		})
	}
	wg.Wait()
}

func TestARunsOwnSegmentsRepeatIt(t *testing.T) {
	e := Explorer{Test: yielders, GoroutineID: gls.ID}
	for i := range 50 {
		drawn := e.Run(t, e.Draw(MixedStrategy(i), 1, uint64(i)))
		require.Positive(t, drawn.Choices)
		assert.Equal(t, drawn.Digest, e.Run(t, Schedule{Segments: drawn.Trace().Segments}).Digest)
	}
}

func TestTheQueueBehavesAsASliceAndStaysSmall(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var q queue
	var model []*Thread
	for range 20_000 {
		if len(model) > random.IntN(20) {
			i := random.IntN(len(model))
			q.remove(i)
			model = slices.Delete(model, i, i+1)
		} else {
			i, th := random.IntN(len(model)+1), new(Thread)
			q.insert(i, th)
			model = slices.Insert(model, i, th)
		}
		require.True(t, slices.Equal(model, q.threads()))
	}
	assert.Less(t, cap(q.buffer), 200)
}
