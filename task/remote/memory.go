package remote

import (
	"container/list"
	"context"
	"slices"
	"sync"
	"time"
)

// A memory is the broker of InMemory. It calls listeners on the sender's goroutine, and serves pulls in
// turn, so that a test goes the same way each time.
type memory struct {
	mu        sync.Mutex
	listeners map[string][]*listener
	queues    map[string]*memoryQueue
	entries   map[uint64]*entry // by position
	pushed    uint64
}

type listener struct{ handle func([]byte) []byte }

type memoryQueue struct {
	entries list.List // of *entry
	pulls   []chan *entry
}

type entry struct {
	position uint64
	frame    []byte
	queue    *memoryQueue
	element  *list.Element // nil if it has never had to wait
}

func newMemory() *memory {
	return &memory{listeners: map[string][]*listener{}, queues: map[string]*memoryQueue{}, entries: map[uint64]*entry{}}
}

func (*memory) largestFrame() int { return 1 << 20 } // NATS's default

func (b *memory) listen(address, _ string, handle func([]byte) []byte) (stop func(), err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	l := &listener{handle}
	b.listeners[address] = append(b.listeners[address], l)
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.listeners[address] = slices.DeleteFunc(b.listeners[address], func(other *listener) bool { return other == l })
	}, nil
}

func (b *memory) listenersAt(address string) []*listener {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.listeners[address])
}

func (b *memory) tell(address string, frame []byte) {
	for _, l := range b.listenersAt(address) {
		l.handle(frame)
	}
}

func (b *memory) ask(address string, frame []byte, _ time.Duration) ([]byte, error) {
	if listeners := b.listenersAt(address); len(listeners) > 0 {
		return listeners[0].handle(frame), nil
	}
	return nil, errNobody
}

func (b *memory) declare(_ context.Context, name string) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.queues[name] == nil {
		b.queues[name] = new(memoryQueue)
	}
	return nil
}

func (b *memory) exists(_ context.Context, name string) (bool, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.queues[name] != nil, nil
}

func (b *memory) push(_ context.Context, name string, frame []byte) (position uint64, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.pushed++
	e := &entry{position: b.pushed, frame: frame, queue: b.queues[name]}
	b.entries[e.position] = e
	e.offer(e.queue.entries.PushBack)
	return e.position, nil
}

// offer gives e to the oldest pull, or else has it wait.
func (e *entry) offer(wait func(any) *list.Element) {
	if q := e.queue; len(q.pulls) > 0 {
		q.pulls[0] <- e
		q.pulls = q.pulls[1:]
	} else {
		e.element = wait(e)
	}
}

func (b *memory) holds(_ context.Context, position uint64, _ []byte) (bool, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.entries[position] != nil, nil
}

func (b *memory) remove(_ context.Context, position uint64) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if e := b.entries[position]; e != nil && e.element != nil {
		e.queue.entries.Remove(e.element)
	}
	delete(b.entries, position)
	return nil
}

type memoryTap struct {
	broker *memory
	name   string
	accept func(delivery)
}

func (b *memory) open(name string, accept func(delivery)) (tap, error) {
	return memoryTap{b, name, accept}, nil
}

func (memoryTap) close() {}

func (t memoryTap) pull(ctx context.Context, _ int) error {
	b, next := t.broker, make(chan *entry, 1)
	b.mu.Lock()
	q := b.queues[t.name]
	if q.entries.Len() > 0 {
		next <- q.entries.Remove(q.entries.Front()).(*entry)
	} else {
		q.pulls = append(q.pulls, next)
	}
	b.mu.Unlock()

	defer context.AfterFunc(ctx, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		q.pulls = slices.DeleteFunc(q.pulls, func(other chan *entry) bool { return other == next })
		close(next)
	})()
	if e, ok := <-next; ok {
		t.accept(delivery{frame: e.frame, done: func() { _ = b.remove(ctx, e.position) }, handBack: func() {
			b.mu.Lock()
			defer b.mu.Unlock()
			e.offer(q.entries.PushFront)
		}})
	}
	return nil
}
