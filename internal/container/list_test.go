package container

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAListBehavesAsASlice(t *testing.T) {
	type item struct{ node Node[item] }
	random := rand.New(rand.NewPCG(1, 2))
	var l List[item]
	var model []*item
	items := make([]item, 8)
	for range 2000 {
		it := &items[random.IntN(len(items))]
		switch at := slices.Index(model, it); {
		case at < 0:
			require.False(t, l.Remove(&it.node))
			l.Push(&it.node, it)
			model = append(model, it)
		case random.IntN(2) == 0:
			require.True(t, l.Remove(&it.node))
			model = slices.Delete(model, at, at+1)
		default:
			require.Same(t, model[0], l.Pop())
			model = model[1:]
		}
		require.Equal(t, len(model), l.Len())
		require.True(t, slices.Equal(model, slices.Collect(l.All)))
	}
}
