// Package service starts the parts of a program in order, supervises them, and stops them in
// reverse.
//
//	err := service.RunUntilSignal(ctx,
//		service.Consumer("orders", consumeOrders),
//		service.Every("clean up", time.Minute, cleanUp),
//		service.Part{Name: "background jobs", Stop: jobs.Wait},
//		service.HTTP("api", server, listener),
//	)
//
// Each part is a task, so it is traced, is on the debug page, and can be tested with tasktest.
package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"go.uber.org/multierr"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/failure/report"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/tasksync"
)

// A Part is something that a service runs. It needs a Name, and Run or Stop or both, unless
// [InOrder] or [Together] has made it.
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
	// the earlier parts are stopped regardless, and the delay is an error. Zero means 10 s, or no
	// limit for a part that is made of others.
	Grace time.Duration

	// ReadyWithin is how long the part may take to become ready, restarts included. After that it has
	// failed, and the service stops. Zero means no limit; a part that takes 30 s is then logged, once.
	ReadyWithin time.Duration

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
	every      *every    // nil unless Every has made the part; its Run keeps a schedule, so a restart needs no delay
	isConsumer bool      // Run has to last until the stop, which then waits for it
	group      *group    // nil unless the part is made of others

	// See withSource. Both are zero in a part that the user has made.
	source  uintptr
	builtIn []uintptr
}

// ErrReturned is the failure of a Consumer that returned nil before the service had begun to stop,
// or of a part with Restart that called ready and then did so.
var ErrReturned = errors.New("it returned before the service stopped")

const (
	defaultGrace   = 10 * time.Second
	defaultHealthy = time.Minute
)

func (p Part) validate() {
	switch r := p.Restart; {
	case p.Name == "":
		panic("service: Run of a part with no Name")
	case p.group != nil && (p.Run != nil || p.Stop != nil || r.MaxAttempts != 0):
		panic(fmt.Sprintf("service: Run of part %q, which is made of others; give Run, Stop and Restart to those", p.Name))
	case p.group == nil && p.Run == nil && p.Stop == nil:
		panic(fmt.Sprintf("service: Run of part %q, which has neither Run nor Stop", p.Name))
	case min(p.Grace, p.ReadyWithin, p.Healthy, r.InitialDelay, r.MaxDelay) < 0:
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
	ctx = context.WithValue(ctx, serverKey{}, nil) // if a handler has called Run, hide its server from Stopping
	s := &service{outside: ctx, periodic: make(map[*every]bool)}
	defer s.closeListeners()
	whole := s.plan(InOrder("", parts...), nil)
	s.up, s.stop = context.WithCancel(ctx)
	defer s.stop()
	returned := false
	defer func() {
		if !returned { // a part has called runtime.Goexit
			report.Displaced(ctx, s.failures)
		}
	}()
	err := task.Scoped(context.WithoutCancel(ctx), func(ctx context.Context, scope *task.Scope) error {
		s.scope = scope
		whole.start(s.up)
		_ = s.unfinished.Wait(s.up)
		s.stop()
		whole.stop(context.WithoutCancel(ctx), time.Time{})
		return nil
	})
	returned = true
	if s.up.Err() == context.DeadlineExceeded {
		whole.failUnready("by the service's deadline")
	}
	return multierr.Append(s.failures, err)
}

// A service is one call of Run.
type service struct {
	outside    context.Context // the one that Run was given, which belongs to no part's task
	up         context.Context // ends when the service begins to stop
	stop       context.CancelFunc
	scope      *task.Scope
	unfinished tasksync.WaitGroup // parts that run, or have a Stop
	listeners  []io.Closer
	periodic   map[*every]bool // the parts from Every that plan has seen

	mu       sync.Mutex
	failures error
}

// plan returns the instance of p, with those of any parts that it is made of.
func (s *service) plan(p Part, parent *instance) *instance {
	in := &instance{Part: p, service: s, parent: parent, stopping: cancel.NewSource(), runs: cancel.NewSource()}
	if p.listener != nil {
		s.listeners = append(s.listeners, p.listener)
	}
	if p.every != nil {
		if s.periodic[p.every] {
			panic(fmt.Sprintf("service: Run of part %q twice; call Every once for each", p.Name))
		}
		s.periodic[p.every] = true
	}
	if p.group == nil {
		in.Grace, in.Healthy = cmp.Or(p.Grace, defaultGrace), cmp.Or(p.Healthy, defaultHealthy)
		return in
	}
	for _, member := range p.group.parts {
		member.validate()
		in.members = append(in.members, s.plan(member, in))
	}
	return in
}

func (s *service) closeListeners() {
	for _, listener := range s.listeners {
		_ = listener.Close()
	}
}

// lateError returns an error that matches context.DeadlineExceeded. It also wraps its text as a
// second error. Otherwise cancel.Is would take it for the caller's own deadline, and drop it.
func lateError(text string) error {
	return fmt.Errorf("%w: %w", errors.New(text), context.DeadlineExceeded)
}

// fail stops the service with err as a failure of the part, unless err is nil.
func (in *instance) fail(err error) {
	if err == nil {
		return
	}
	for part := in; part.parent != nil; part = part.parent {
		err = fmt.Errorf("part %q: %w", part.Name, err)
	}
	s := in.service
	defer s.stop()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failures = multierr.Append(s.failures, err)
}
