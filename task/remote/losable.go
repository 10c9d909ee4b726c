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
	victims     []victim
}

type victim struct {
	worker *worker
	caller *caller // of the same Cluster
}

// include adds w, which has not begun to serve.
func (l *loss) include(w *worker, c *caller) (exclude func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.hasHappened {
		w.cutOff()
	}
	l.victims = append(l.victims, victim{w, c})
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.victims = slices.DeleteFunc(l.victims, func(v victim) bool { return v.worker == w })
	}
}

func (l *loss) happen() {
	l.mu.Lock()
	victims := l.victims
	l.hasHappened, l.victims = true, nil
	l.mu.Unlock()
	for _, v := range victims {
		v.worker.cutOff()
		if v.caller.broker.isReliable() {
			v.caller.distrust(v.worker.id)
		}
	}
}
