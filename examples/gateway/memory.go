package main

import (
	"context"
	"sync"
	"time"

	"github.com/cotask/cotask/task"
)

// A memoryStore keeps the latest audit records.
type memoryStore struct {
	latency time.Duration

	mu      sync.Mutex
	latest  [1000]record
	written int
}

func (m *memoryStore) write(ctx context.Context, r record) error {
	if err := task.Sleep(ctx, m.latency); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.latest[m.written%len(m.latest)] = r
	m.written++
	return nil
}
