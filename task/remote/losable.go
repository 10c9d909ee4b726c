package remote

import (
	"context"
	"slices"
	"sync"
)

// Losable is for tests of what happens when a worker dies. It returns a context to give to [Cluster.Serve],
// or to a service that has a [Cluster.Worker], and a function that loses each worker under that context.
//
// A lost worker behaves like a process that has crashed. It sends nothing more, its bodies are cancelled,
// and Serve returns nil once they have ended. Its callers notice after a lease, which passes on fake time
// if the Cluster is from [InMemory].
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
