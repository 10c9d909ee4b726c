package remote

import (
	"context"
	"slices"
	"sync"
)

// Losable lets a test simulate the death of a worker. Pass the returned context to [Cluster.Serve],
// or to a service that includes a [Cluster.Worker]. Calling lose then makes every worker that runs
// under that context behave as if its process had crashed.
//
// A lost worker sends nothing more, and its bodies are cancelled. Serve returns nil once those
// bodies have returned. The callers notice the loss after a [Lease]. With a Cluster from [InMemory]
// in a [testing/synctest] bubble, the lease passes on fake time.
func Losable(ctx context.Context) (_ context.Context, lose func()) {
	l := new(loss)
	return context.WithValue(ctx, lossKey{}, l), l.happen
}

type lossKey struct{}

// A loss is the workers under one Losable.
type loss struct {
	mu          sync.Mutex
	hasHappened bool
	workers     []*worker
}

// include adds w, which has not begun to serve.
func (l *loss) include(w *worker) (exclude func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.hasHappened {
		w.cutOff()
	}
	l.workers = append(l.workers, w)
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.workers = slices.DeleteFunc(l.workers, func(other *worker) bool { return other == w })
	}
}

func (l *loss) happen() {
	l.mu.Lock()
	workers := l.workers
	l.hasHappened, l.workers = true, nil
	l.mu.Unlock()
	for _, w := range workers {
		w.cutOff()
		if w.broker.isReliable() {
			w.caller.distrust(w.id)
		}
	}
}
