package cancel

import (
	"context"
	"sync"
)

// A Source cancels the work that holds its [Token].
// It is safe for concurrent use, and needs no clean-up if it never fires.
type Source struct {
	ctx  Context
	once sync.Once // makes a second Cancel wait until the first has spread

	mu     sync.Mutex
	merged map[*Context]struct{}
}

// NewSource returns a Source that has not been cancelled.
func NewSource() *Source {
	s := new(Source)
	s.ctx.Init(context.Background())
	return s
}

// Cancel fires the token, and returns true for the one call that did so.
// A nil cause means context.Canceled.
//
// When Cancel returns, every context merged with the token is cancelled, and so
// is every context derived from those.
func (s *Source) Cancel(cause error) (first bool) {
	s.mustBeMade("Cancel")
	s.once.Do(func() {
		first = s.ctx.Cancel(cause)
		s.mu.Lock()
		merged := s.merged
		s.merged = nil
		s.mu.Unlock()
		for c := range merged {
			c.settle(nil)
		}
	})
	return first
}

// Token returns the token that Cancel fires.
func (s *Source) Token() Token {
	s.mustBeMade("Token")
	return Token{ctx: &s.ctx, source: s}
}

func (s *Source) mustBeMade(call string) {
	if s.ctx.parent == nil {
		panic("cancel: Source." + call + " on a Source not made by NewSource")
	}
}

// notify has Cancel settle c. The caller must then check for an earlier Cancel.
func (s *Source) notify(c *Context) (stop func() bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.merged == nil {
		s.merged = make(map[*Context]struct{})
	}
	s.merged[c] = struct{}{}
	return func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.merged, c)
		return true
	}
}
