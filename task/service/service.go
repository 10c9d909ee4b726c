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
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"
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
	// Stop has returned, or run out of grace. It is called once, and only if the part has been ready.
	Stop func(ctx context.Context) error

	// Grace is how long Stop may take, and then again how long Run may take to return. After that
	// the earlier parts are stopped regardless, and the delay is an error. Zero means 10 s.
	Grace time.Duration

	// Restart says how a Run that has failed is run again. MaxAttempts is how many runs may fail
	// in a row; zero means that there is no restart. Unlike Task.Retry, it goes on after a panic or
	// a task.Permanent error, unless RetryIf refuses. If OnRetry is nil, those failures are logged.
	Restart task.RetryPolicy

	// Healthy is how long a run must have been ready for the count and the delay of Restart to
	// begin again. Zero means a minute.
	Healthy time.Duration

	listener io.Closer // of a server, to be closed even if that never starts
}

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
// nor a failure that a restart followed.
func Run(ctx context.Context, parts ...Part) error {
	for _, p := range parts {
		if p.validate(); p.listener != nil {
			defer p.listener.Close()
		}
	}
	up, stop := context.WithCancel(ctx)
	defer stop()
	s := &service{stop: stop}
	lasting := context.WithValue(context.WithoutCancel(ctx), outsideKey{}, ctx)
	err := task.Scoped(lasting, func(ctx context.Context, scope *task.Scope) error {
		var started []*instance
		for _, p := range parts {
			if up.Err() != nil {
				break
			}
			started = append(started, s.start(scope, p))
			_ = started[len(started)-1].ready.Wait(up)
		}
		_ = s.unfinished.Wait(up)
		for _, in := range slices.Backward(started) {
			in.stop(context.WithoutCancel(ctx), scope)
		}
		return nil
	})
	return multierr.Append(s.failures, err)
}

// RunUntilSignal is Run, and also stops on SIGINT or SIGTERM. A second signal ends the process
// at once. It cannot be used in a synctest bubble.
func RunUntilSignal(ctx context.Context, parts ...Part) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	defer context.AfterFunc(ctx, stop)()
	return Run(ctx, parts...)
}

// outsideKey is for the context that Run was given, which belongs to no part's task.
type outsideKey struct{}

// A service is one call of Run.
type service struct {
	stop       context.CancelFunc
	unfinished tasksync.WaitGroup // parts that run, or have a Stop

	mu       sync.Mutex
	failures error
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
