package container

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestQueueIsASliceThatGivesMemoryBack(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var q Queue[int]
	var model []int
	for i := range 20_000 {
		pops := 3 + 4*(i/2000%2) // of ten, so that it fills and drains in turn
		switch op := random.IntN(10); {
		case op < pops && len(model) > 0:
			require.Equal(t, model[0], q.Pop())
			model = model[1:]
		default:
			q.Push(i)
			model = append(model, i)
		}
		require.Equal(t, len(model), q.Len())
		require.LessOrEqual(t, len(q.ring), max(smallRing, 4*q.Len()))
		if len(model) > 0 {
			at := random.IntN(len(model))
			require.Equal(t, model[at], *q.At(at))
		}
	}
}
