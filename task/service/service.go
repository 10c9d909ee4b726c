// Package service starts the parts of a program in order, supervises them, and stops them in
// reverse.
//
//	err := service.RunUntilSignal(ctx,
//		service.Part{Name: "consumer", Run: consume, Restart: task.RetryPolicy{MaxAttempts: 5}},
//		service.Every("clean up", time.Minute, cleanUp),
//		service.Part{Name: "background jobs", Stop: jobs.Wait},
//		service.HTTP("api", server, listener),
//	)
//
// Each part is a task, so it is traced, is on the debug page, and can be tested with tasktest.
package service

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"go.uber.org/multierr"

	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/tasksync"
)

// A Part is something that a service runs. It needs a Name, and Run or Stop or both.
type Part struct {
	Name string

	// Run does the work until ctx ends, and calls ready once the next part may start. If it
	// returns nil the part is ready too, and ctx lasts until the part is stopped. An error or a
	// panic stops the service, unless the part is restarted.
	Run func(ctx context.Context, ready func()) error

	// Stop, if set, winds the work down, as http.Server.Shutdown does. Run's context ends once
	// Stop has returned, or run out of grace. It is called once, and only if the part has been ready,
	// even if that was only after the service had begun to stop.
	Stop func(ctx context.Context) error

	// Grace is how long Stop may take, and then again how long Run may take to return. After that
	// the earlier parts are stopped regardless, and the delay is an error. Zero means 10 s.
	Grace time.Duration

	// Restart says how a Run that has failed is run again. MaxAttempts is how many runs may fail
	// in a row; zero means that there is no restart. Unlike Task.Retry, it goes on after a panic or
	// a task.Permanent error, unless RetryIf refuses. If OnRetry is nil, those failures are logged.
	//
	// With Restart, a Run that has called ready is expected to last until the service stops. If it
	// returns nil before that, it has failed with ErrReturned.
	Restart task.RetryPolicy

	// Healthy is how long a run must have been ready for the count and the delay of Restart to
	// begin again. Zero means a minute.
	Healthy time.Duration

	listener   io.Closer // of a server, to be closed even if that never starts
	isPeriodic bool      // Run waits for its own schedule, so a restart needs no delay
}

// ErrReturned is the failure of a part with Restart whose Run called ready, and then returned nil
// before the service had begun to stop.
var ErrReturned = errors.New("it returned before the service stopped")

const (
	defaultGrace   = 10 * time.Second
	defaultHealthy = time.Minute
)

func (p Part) validate() {
	switch r := p.Restart; {
	case p.Name == "":
		panic("service: Run of a part with no Name")
	case p.Run == nil && p.Stop == nil:
		panic(fmt.Sprintf("service: Run of part %q, which has neither Run nor Stop", p.Name))
	case min(p.Grace, p.Healthy, r.InitialDelay, r.MaxDelay) < 0:
		panic(fmt.Sprintf("service: Run of part %q, which has a negative duration", p.Name))
	case r.MaxAttempts < task.NoLimit,
		r.MaxAttempts == 0 && (r.InitialDelay+r.MaxDelay > 0 || r.RetryIf != nil || r.OnRetry != nil || r.Budget != nil):
		panic(fmt.Sprintf("service: Run of part %q, whose Restart has MaxAttempts %d", p.Name, r.MaxAttempts))
	}
}

// Run starts the parts in order, each once the last is ready. It stops those that it has started,
// in reverse, when ctx ends, when one fails for good, or when all have returned and none has a
// Stop. It returns when they have all ended.
//
// The error holds each failure, with its part's name. A panic is among them, as a
// *trycontainer.PanicError. After a clean stop it is nil: it has neither the cancellation of ctx,
// nor a failure that a restart followed, nor a command that died of SIGTERM or SIGINT during the
// stop. If ctx reaches its deadline during start-up, the error names the first part that never
// became ready.
func Run(ctx context.Context, parts ...Part) error {
	for _, p := range parts {
		p.validate()
		if p.listener != nil {
			defer p.listener.Close()
		}
	}
	s := &service{outside: ctx}
	s.up, s.stop = context.WithCancel(ctx)
	defer s.stop()
	var started []*instance
	lasting := context.WithValue(context.WithoutCancel(ctx), serviceKey{}, s)
	err := task.Scoped(lasting, func(ctx context.Context, scope *task.Scope) error {
		for _, p := range parts {
			if s.up.Err() != nil {
				break
			}
			started = append(started, s.start(scope, p))
			_ = started[len(started)-1].ready.Wait(s.up)
		}
		_ = s.unfinished.Wait(s.up)
		s.stop()
		for _, in := range slices.Backward(started) {
			in.stop(context.WithoutCancel(ctx), scope)
		}
		return nil
	})
	if s.up.Err() == context.DeadlineExceeded {
		s.failFirstUnready(parts, started)
	}
	return multierr.Append(s.failures, err)
}

// A service is one call of Run.
type service struct {
	outside    context.Context // the one that Run was given, which belongs to no part's task
	up         context.Context // ends when the service begins to stop
	stop       context.CancelFunc
	unfinished tasksync.WaitGroup // parts that run, or have a Stop

	mu       sync.Mutex
	failures error
}

type serviceKey struct{}

// serviceOf returns the service that has called a part with ctx, or nil if the part was called directly.
func serviceOf(ctx context.Context) *service {
	s, _ := ctx.Value(serviceKey{}).(*service)
	return s
}

// failFirstUnready names the part that held up the start, unless its own failure has done so.
func (s *service) failFirstUnready(parts []Part, started []*instance) {
	i := slices.IndexFunc(started, func(in *instance) bool { return !in.ready.IsSet() })
	text := "it was not ready by the service's deadline"
	switch {
	case i >= 0 && !started[i].failed:
		s.fail(parts[i].Name, lateError(text))
	case i < 0 && len(started) < len(parts):
		if len(started) > 0 {
			text += fmt.Sprintf(", which passed while part %q was starting", started[len(started)-1].Name)
		}
		s.fail(parts[len(started)].Name, lateError(text))
	}
}

// lateError returns an error that matches context.DeadlineExceeded. It also wraps its text as a
// second error. Otherwise cancel.Is would take it for the caller's own deadline, and drop it.
func lateError(text string) error {
	return fmt.Errorf("%w: %w", errors.New(text), context.DeadlineExceeded)
}

// fail stops the service, unless err is nil.
func (s *service) fail(part string, err error) {
	if err == nil {
		return
	}
	defer s.stop()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failures = multierr.Append(s.failures, fmt.Errorf("part %q: %w", part, err))
}
