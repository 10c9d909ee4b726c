package merge

import (
	"context"
	"sync"

	"github.com/cotask/cotask/internal/container"
)

// A Source is a context that is cancelled by hand. Unlike other tokens, it cancels the
// contexts that were merged with it before its own Cancel returns.
type Source struct {
	context.Context
	cancel context.CancelCauseFunc

	mu        sync.Mutex // held throughout Cancel, so that a second caller waits for the first
	listeners container.List[listener]
}

// A listener is the place of one merged context in the list of a Source.
type listener struct {
	node container.Node[listener]
	fire func()
}

// NewSource returns a Source that has not been cancelled.
func NewSource() *Source {
	s := new(Source)
	s.Context, s.cancel = context.WithCancelCause(context.Background())
	return s
}

// Cancel cancels s, and reports whether this call was the first.
func (s *Source) Cancel(cause error) (first bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	first = s.Err() == nil
	s.cancel(cause)
	for l := s.listeners.Pop(); l != nil; l = s.listeners.Pop() {
		l.fire()
	}
	NoteCancel()
	return first
}

// onCancel has Cancel call fire. If s is cancelled already, it calls fire at once.
func (s *Source) onCancel(fire func()) (stop func() bool) {
	l := &listener{fire: fire}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.Err() != nil {
		fire()
	} else {
		s.listeners.Push(&l.node, l)
	}
	return func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.listeners.Remove(&l.node)
	}
}
