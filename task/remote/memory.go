package remote

import (
	"bytes"
	"context"
	"slices"
	"sync"

	"github.com/cotask/cotask/internal/container"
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

type listener struct{ handle func([]byte) }

type memoryQueue struct {
	entries container.List[entry]
	pulls   []chan *entry
}

// An entry is a ticket in a memory, and its delivery.
type entry struct {
	broker   *memory
	queue    *memoryQueue
	position uint64
	ticket   []byte
	node     container.Node[entry] // in queue.entries
}

func newMemory() *memory {
	return &memory{listeners: map[string][]*listener{}, queues: map[string]*memoryQueue{}, entries: map[uint64]*entry{}}
}

func (*memory) isReliable() bool          { return true }
func (*memory) lifetime() context.Context { return context.Background() }
func (*memory) maxPayload() int           { return defaultMaxPayload }

func (b *memory) listen(address, _ string, handle func([]byte)) (stop func(), err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	l := &listener{handle}
	b.listeners[address] = append(b.listeners[address], l)
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.listeners[address] = slices.DeleteFunc(b.listeners[address], func(other *listener) bool { return other == l })
		if len(b.listeners[address]) == 0 {
			delete(b.listeners, address)
		}
	}, nil
}

func (b *memory) listenersAt(address string) []*listener {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.listeners[address])
}

func (b *memory) tell(address string, data []byte) {
	for _, l := range b.listenersAt(address) {
		l.handle(bytes.Clone(data))
	}
}

func (b *memory) listenForFrames(id string, handle func([]byte), _ func(string)) (stop func(), err error) {
	return b.listen(framesFor(id), "", handle)
}

func (b *memory) sendFrame(_, to string, frame []byte) { b.tell(framesFor(to), frame) }

func (b *memory) ask(address string, data []byte) error {
	listeners := b.listenersAt(address)
	if len(listeners) == 0 {
		return errNobody
	}
	listeners[0].handle(data)
	return nil
}

func (b *memory) exists(name string) (bool, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.queues[name] != nil, nil
}

func (b *memory) push(name string, ticket []byte, stored func(position uint64, err error)) {
	b.mu.Lock()
	b.pushed++
	e := &entry{broker: b, queue: b.queues[name], position: b.pushed, ticket: ticket}
	b.entries[e.position] = e
	e.offer((*container.List[entry]).Push)
	b.mu.Unlock()
	stored(e.position, nil)
}

func (b *memory) holds(_ string, position uint64, _ []byte) (bool, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.entries[position] != nil, nil
}

// offer gives e to the oldest pull, or else puts it at one end of its queue. It needs the broker's lock.
func (e *entry) offer(push func(*container.List[entry], *container.Node[entry], *entry)) {
	if q := e.queue; len(q.pulls) > 0 {
		q.pulls[0] <- e
		q.pulls = q.pulls[1:]
	} else {
		push(&q.entries, &e.node, e)
	}
}

func (e *entry) data() []byte { return e.ticket }

func (e *entry) remove() {
	e.broker.mu.Lock()
	defer e.broker.mu.Unlock()
	delete(e.broker.entries, e.position)
}

func (e *entry) putBack() {
	e.broker.mu.Lock()
	defer e.broker.mu.Unlock()
	e.offer((*container.List[entry]).PushFront)
}

type memoryPuller struct {
	broker *memory
	name   string
	accept func(delivery)
}

func (b *memory) open(name string, accept func(delivery)) (puller, error) {
	return memoryPuller{b, name, accept}, nil
}

func (memoryPuller) close() {}

func (p memoryPuller) declare(context.Context) error {
	p.broker.mu.Lock()
	defer p.broker.mu.Unlock()
	if p.broker.queues[p.name] == nil {
		p.broker.queues[p.name] = new(memoryQueue)
	}
	return nil
}

func (p memoryPuller) pull(_, stopping context.Context, _ int) error {
	b, next := p.broker, make(chan *entry, 1)
	b.mu.Lock()
	q := b.queues[p.name]
	if q.entries.Len() > 0 {
		next <- q.entries.Pop()
	} else {
		q.pulls = append(q.pulls, next)
	}
	b.mu.Unlock()

	defer context.AfterFunc(stopping, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		q.pulls = slices.DeleteFunc(q.pulls, func(other chan *entry) bool { return other == next })
		close(next)
	})()
	if e, ok := <-next; ok {
		p.accept(e)
	}
	return nil
}
