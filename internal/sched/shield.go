package sched

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/cotask/cotask/internal/cancelerr"
	"github.com/cotask/cotask/internal/errtree"
	"github.com/cotask/cotask/internal/lazyctx"
)

// A Shield is the region of safepoint.Shield.
type Shield struct {
	region    Region
	above     context.Context // the signal that it holds off
	grace     time.Duration
	stopWatch func() bool

	mu    sync.Mutex
	outer context.Context // nil once lowered
	clock *time.Timer
}

// NewShield returns a shield that is cancelled grace after ctx is.
func NewShield(ctx context.Context, grace time.Duration) *Shield {
	site, s := Locate(ctx), &Shield{outer: ctx, grace: grace}
	s.above = s.region.enter(&site)
	s.region.signal.Init(context.Background())
	s.region.keptUnder = &s.above
	s.announce(site)
	if site.Cancelled() {
		s.startClock()
	} else if ctx.Done() != nil {
		s.stopWatch = context.AfterFunc(ctx, s.startClock)
	}
	return s
}

// Context returns the context behind the shield.
func (s *Shield) Context() context.Context { return s.region.Context() }

func (s *Shield) startClock() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.outer == nil {
		return
	}
	why := Because(graceError{s.grace, cancelerr.Err(s.outer)})
	if s.grace <= 0 {
		s.region.Cancel(why)
		return
	}
	s.clock = time.AfterFunc(s.grace, func() { s.region.Cancel(why) })
}

// Lower cancels the shield.
func (s *Shield) Lower() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopWatch != nil {
		s.stopWatch()
	}
	if s.clock != nil {
		s.clock.Stop()
	}
	s.outer, s.stopWatch, s.clock = nil, nil, nil
	s.region.Cancel(lazyctx.Canceled)
	s.region.Close()
}

type graceError struct {
	grace time.Duration
	after error
}

func (e graceError) Error() string {
	return fmt.Sprintf("%v of grace ran out after: %s", e.grace, errtree.Text(e.after))
}
func (e graceError) Is(target error) bool { return target == context.DeadlineExceeded }
func (e graceError) Unwrap() error        { return e.after }
