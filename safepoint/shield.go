package safepoint

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/promise"
)

// Shield returns a context with the values of ctx and no deadline, which is
// cancelled grace after ctx is, or grace from now if ctx is cancelled already.
// Call the CancelFunc when the shielded work is done.
//
// Running out of grace is a failure of its own, and no echo of ctx's
// cancellation. The error matches both that and context.DeadlineExceeded.
func Shield(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	site := promise.Locate(ctx)
	s := &shield{outer: ctx, grace: grace}
	s.region.OpenShielded(&site)
	if ctx.Err() != nil {
		s.startClock()
	} else if ctx.Done() != nil {
		s.stopWatch = context.AfterFunc(ctx, s.startClock)
	}
	return s.region.Context(), s.lower
}

type shield struct {
	region    promise.Region
	grace     time.Duration
	stopWatch func() bool

	mu    sync.Mutex
	outer context.Context // nil once lowered
	clock *time.Timer
}

func (s *shield) startClock() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.outer == nil {
		return
	}
	cause := cancel.Reason(context.Canceled, graceError{s.grace, cancel.Err(s.outer)})
	if s.grace <= 0 {
		s.region.Signal().Cancel(cause)
		return
	}
	s.clock = time.AfterFunc(s.grace, func() { s.region.Signal().Cancel(cause) })
}

func (s *shield) lower() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopWatch != nil {
		s.stopWatch()
	}
	if s.clock != nil {
		s.clock.Stop()
	}
	s.outer, s.stopWatch, s.clock = nil, nil, nil
	s.region.Signal().Cancel(nil)
}

type graceError struct {
	grace time.Duration
	after error
}

func (e graceError) Error() string {
	return fmt.Sprintf("%v of grace ran out after: %v", e.grace, e.after)
}
func (e graceError) Is(target error) bool { return target == context.DeadlineExceeded }
func (e graceError) Unwrap() error        { return e.after }
