package cancel

import (
	"github.com/cotask/cotask/internal/failure/cancelerr"
	"github.com/cotask/cotask/internal/sched/merge"
)

// A Source cancels work that has been given the Source's [Token]. Keep the Source in the code that
// decides when to stop, and hand out only the Token.
//
// Make a Source with [NewSource]; the methods of a zero Source panic. A Source is safe for
// concurrent use. Unlike a [context.CancelFunc], [Source.Cancel] does not have to be called: a
// Source that is never cancelled needs no cleanup.
type Source struct{ ctx *merge.Source }

// NewSource returns a Source that has not been cancelled.
func NewSource() *Source { return &Source{merge.NewSource()} }

// Cancel cancels the Source's token with the given cause. A nil cause means [context.Canceled].
// Only the first call has an effect. That call returns true, and later calls return false.
//
// By the time Cancel returns, every context that was merged with the token has been cancelled, and
// so has every context derived from such a context. Cancel does not wait for the work to stop.
func (s *Source) Cancel(cause error) (first bool) {
	s.mustBeMade("Cancel")
	return s.ctx.Cancel(cancelerr.Cause(cause))
}

// Token returns the token that [Source.Cancel] cancels.
func (s *Source) Token() Token {
	s.mustBeMade("Token")
	return FromContext(s.ctx)
}

func (s *Source) mustBeMade(call string) {
	if s.ctx == nil {
		panic("cancel: Source." + call + " on a Source not made by NewSource")
	}
}
