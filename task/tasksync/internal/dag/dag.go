// Package dag keeps a directed graph free of cycles while edges are added and removed
// concurrently. Package tasksync uses it for the runs of shared work that wait for each other.
//
// Searching the graph for each new edge would take quadratic time. So each vertex has a rank, and
// every edge leads to a higher rank. A new edge that does so cannot close a cycle, and needs no
// search. For any other, only the vertices whose ranks are in the way are searched, and then given
// new ranks.
package dag

import (
	"sync/atomic"

	"github.com/cotask/cotask/internal/container"
)

// A Vertex is one point of a graph. The zero value has no edges.
type Vertex[T any] struct {
	Value T // set before the vertex is shared

	component atomic.Pointer[component] // nil until it has had an edge; its lock guards the rest
	rank      int64
	edges     [2]container.List[Edge[T]] // those that leave it, by direction
}

// An Edge leads from one vertex to another. The zero value is in no graph.
type Edge[T any] struct {
	ends  [2]*Vertex[T]              // where it leads in each direction
	links [2]container.Node[Edge[T]] // links[d] is in edges[d] of the vertex that it leaves in direction d
}

// The directions in which an edge can be followed.
const (
	forward = iota
	backward
)

// Add puts e in the graph and returns nil, unless that would close a cycle. In that case it
// returns the values on a path that leads back, beginning with to's and ending with from's.
func (e *Edge[T]) Add(from, to *Vertex[T]) (cycle []T) {
	defer lockBoth(&from.component, &to.component).mu.Unlock()
	if cycle := rankInOrder(from, to); cycle != nil {
		return cycle
	}
	e.ends = [2]*Vertex[T]{forward: to, backward: from}
	from.edges[forward].Push(&e.links[forward], e)
	to.edges[backward].Push(&e.links[backward], e)
	return nil
}

// Remove takes e out of the graph, if it was added.
func (e *Edge[T]) Remove() {
	from, to := e.ends[backward], e.ends[forward]
	if from == nil {
		return
	}
	defer lockBoth(&from.component, &to.component).mu.Unlock()
	from.edges[forward].Remove(&e.links[forward])
	to.edges[backward].Remove(&e.links[backward])
}
