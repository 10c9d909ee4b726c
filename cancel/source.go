package cancel

import (
	"github.com/cotask/cotask/internal/failure/cancelerr"
	"github.com/cotask/cotask/internal/sched/merge"
)

// A Source cancels the work that holds its [Token].
// It is safe for concurrent use, and needs no cleanup if it never fires.
type Source struct{ ctx *merge.Source }

// NewSource returns a Source that has not been cancelled.
func NewSource() *Source { return &Source{merge.NewSource()} }

// Cancel fires the token, and returns true for the one call that did so.
// A nil cause means context.Canceled.
//
// When Cancel returns, every context merged with the token is cancelled, and so
// is every context derived from those.
func (s *Source) Cancel(cause error) (first bool) {
	s.mustBeMade("Cancel")
	return s.ctx.Cancel(cancelerr.Cause(cause))
}

// Token returns the token that Cancel fires.
func (s *Source) Token() Token {
	s.mustBeMade("Token")
	return FromContext(s.ctx)
}

func (s *Source) mustBeMade(call string) {
	if s.ctx == nil {
		panic("cancel: Source." + call + " on a Source not made by NewSource")
	}
}
