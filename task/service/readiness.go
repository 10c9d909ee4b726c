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

// Readiness returns a part and an HTTP handler, which together tell a load balancer whether to send
// requests to this process. Serve the handler at the path of the readiness probe. List the part
// last, so that it starts last and stops first.
//
// The handler answers 200 from the moment the part starts until the part begins to stop. Before and
// after that, the handler answers 503.
//
// When the part stops, it waits for the duration drain, so that load balancers notice the 503
// before any listener closes. Choose a drain that is a little longer than your load balancers need
// to stop sending requests. Readiness panics if drain is negative.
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
