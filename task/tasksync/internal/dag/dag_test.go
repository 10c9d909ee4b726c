package dag_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task/tasksync/internal/dag"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type arc struct{ from, to int }

func newVertices(n int) []dag.Vertex[int] {
	vertices := make([]dag.Vertex[int], n)
	for i := range vertices {
		vertices[i].Value = i
	}
	return vertices
}

func reaches(edges map[arc]*dag.Edge[int], n, from, to int) bool {
	seen := []int{from}
	for i := 0; i < len(seen); i++ {
		for next := range n {
			if edges[arc{seen[i], next}] != nil && !slices.Contains(seen, next) {
				seen = append(seen, next)
			}
		}
	}
	return slices.Contains(seen, to)
}

func TestAnEdgeIsRefusedExactlyWhenItClosesACycle(t *testing.T) {
	for seed := range uint64(20) {
		r := rand.New(rand.NewPCG(seed, 0))
		n := 2 + r.IntN(15)
		vertices, edges := newVertices(n), map[arc]*dag.Edge[int]{}
		for range 2000 {
			a := arc{r.IntN(n), r.IntN(n)}
			if e := edges[a]; e != nil {
				e.Remove()
				delete(edges, a)
				continue
			}
			e := new(dag.Edge[int])
			cycle := e.Add(&vertices[a.from], &vertices[a.to])
			require.Equal(t, reaches(edges, n, a.to, a.from), cycle != nil, "seed %d", seed)
			if cycle == nil {
				edges[a] = e
				continue
			}
			require.Equal(t, a, arc{cycle[len(cycle)-1], cycle[0]})
			for i := range len(cycle) - 1 {
				require.Contains(t, edges, arc{cycle[i], cycle[i+1]})
			}
		}
	}
}

func TestOfTheEdgesOfARingThatAreAddedAtOnceExactlyOneIsRefused(t *testing.T) {
	const n = 16
	for range 300 {
		vertices := newVertices(n)
		var refused atomic.Int64
		var adding sync.WaitGroup
		for i := range n {
			adding.Go(func() {
				if new(dag.Edge[int]).Add(&vertices[i], &vertices[(i+1)%n]) != nil {
					refused.Add(1)
				}
			})
		}
		adding.Wait()
		require.EqualValues(t, 1, refused.Load())
	}
}

// shapes give the vertices that vertex i of n has edges to. Those beyond the last are left out.
var shapes = map[string]func(r *rand.Rand, i, n int) []int{
	"chain": func(_ *rand.Rand, i, _ int) []int { return []int{i + 1} },
	"band":  func(r *rand.Rand, i, _ int) []int { return []int{i + 1, i + 2 + r.IntN(20), i + 2 + r.IntN(20)} },
	"grid": func(_ *rand.Rand, i, n int) []int {
		side := int(math.Sqrt(float64(n)))
		return []int{i + 1, i + side, i + side + 1}
	},
	"layers": func(r *rand.Rand, i, n int) []int {
		width := n / 20
		below := func() int { return (i/width+1)*width + r.IntN(width) }
		return []int{below(), below(), below(), below(), below()}
	},
	"random": func(r *rand.Rand, i, n int) []int {
		later := func() int { return i + 1 + r.IntN(n-i) }
		return []int{later(), later(), later(), later(), later()}
	},
	"hub": func(_ *rand.Rand, i, n int) []int { return []int{max(n/2, i+1), i + 1} },
}

// orders give the sequence in which the vertices add their edges.
var orders = map[string]func(r *rand.Rand, needs [][]int) []int{
	"from the top": func(r *rand.Rand, needs [][]int) []int { return slices.Sorted(slices.Values(r.Perm(len(needs)))) },
	"from the bottom": func(r *rand.Rand, needs [][]int) []int {
		return slices.SortedFunc(slices.Values(r.Perm(len(needs))), func(a, b int) int { return b - a })
	},
	"at random": func(r *rand.Rand, needs [][]int) []int { return r.Perm(len(needs)) },
	"as they are found": func(r *rand.Rand, needs [][]int) []int {
		order, found := []int{}, make([]bool, len(needs))
		for i := range len(needs) / 20 {
			order, found[i] = append(order, i), true
		}
		for done := 0; done < len(order); done++ {
			next := done + r.IntN(len(order)-done)
			order[done], order[next] = order[next], order[done]
			for _, v := range needs[order[done]] {
				if !found[v] {
					order, found[v] = append(order, v), true
				}
			}
		}
		return order
	},
}

// bytesPerEdge stands for the work, since a search allocates for each vertex that it visits.
func bytesPerEdge(t *testing.T, shape, order string, n int) float64 {
	r, needs := rand.New(rand.NewPCG(1, 2)), make([][]int, n)
	for i := range needs {
		needs[i] = slices.DeleteFunc(shapes[shape](r, i, n), func(v int) bool { return v >= n })
	}
	vertices, sequence, edges := newVertices(n), orders[order](r, needs), 0
	bytes := testkit.Allocated(func() {
		for _, from := range sequence {
			for _, to := range needs[from] {
				edges++
				if new(dag.Edge[int]).Add(&vertices[from], &vertices[to]) != nil {
					t.Fatal("a cycle was found where there is none")
				}
			}
		}
	})
	return bytes / float64(edges)
}

func TestTheCostOfAnEdgeHardlyGrowsWithTheGraph(t *testing.T) {
	for shape := range shapes {
		for order := range orders {
			small, large := bytesPerEdge(t, shape, order, 500), bytesPerEdge(t, shape, order, 5000)
			assert.Less(t, large/small, 3.0, "%s, %s", shape, order)
		}
	}
}
