package service

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/cotask/cotask/internal/observe/callsite"
	"github.com/cotask/cotask/task"
)

// Readiness returns a part, and a handler for the readiness probe of a load balancer. List the part last.
//
// The handler answers 200 from when the part starts until it begins to stop, and 503 before and after.
// The part's stop takes drain, so that load balancers notice before any listener closes. Make that a little
// longer than they need to take the process out. Readiness panics if drain is negative.
func Readiness(drain time.Duration) (Part, http.Handler) {
	if drain < 0 {
		panic(fmt.Sprintf("service: Readiness with a drain of %v", drain))
	}
	r := &readiness{drain: drain}
	return Part{Name: "readiness", Run: r.run, Stop: r.stop, Grace: drain + defaultGrace}.withSource(callsite.Caller()), r
}

type readiness struct {
	drain   time.Duration
	isReady atomic.Bool
}

func (r *readiness) run(context.Context, func()) error {
	r.isReady.Store(true)
	return nil
}

func (r *readiness) stop(ctx context.Context) error {
	r.isReady.Store(false)
	return task.Sleep(ctx, r.drain)
}

func (r *readiness) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	if !r.isReady.Load() {
		http.Error(w, "not ready", http.StatusServiceUnavailable)
		return
	}
	_, _ = fmt.Fprintln(w, "ready")
}
