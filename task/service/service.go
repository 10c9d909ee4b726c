// Package service starts the components of a program in order, supervises them, and stops them in
// reverse order.
//
// Each component, such as a database pool, a queue consumer or an HTTP server, is called a part.
// List each part after the parts that it depends on, and pass the list to [RunUntilSignal]:
//
//	err := service.RunUntilSignal(ctx,
//		service.Part{Name: "database", Stop: closeDatabase},
//		service.Consumer("orders", consumeOrders),
//		service.Every("delete expired sessions", time.Minute, deleteExpiredSessions),
//		service.HTTP("api", server, listener),
//	)
//
// On SIGINT or SIGTERM, or when a part fails, this service first lets the HTTP server finish its
// requests, and closes the database last. [Run] does the same without handling signals, which suits
// tests.
//
// # Parts
//
// [HTTP], [GRPC], [Consumer], [Every] and [Readiness] return the common kinds of part. For anything
// else, write a [Part] with a Run function, a Stop function, or both. The service starts a part
// only when the previous part has reported that it is ready. A part that fails stops the whole
// service, unless you set its Restart field.
//
// Each part runs as a task, so it appears in traces and on the page of package taskdebug, and you
// can test it with package tasktest.
//
// # Stopping
//
// The service stops its parts one at a time, from the last to the first. For each part, it takes
// three steps:
//
//   - It cancels the token that [Stopping] returns. A token is a [cancel.Token]: a cancellation
//     signal that is separate from any context. Long-running work can watch the token and end by
//     itself.
//   - It calls the part's Stop function, and waits for Stop to return.
//   - It cancels the context of the part's Run function, and waits for Run to return.
//
// Each of the last two steps may take as long as the part's grace period, which is 10 seconds by
// default. To limit the total time, group the parts with [InOrder] or [Together] and give the group
// a grace period of its own.
//
// The manual has more: https://github.com/cotask/cotask/blob/main/docs/services.md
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

// A Part is one component of a service, such as a database pool or a server. A Part must have a
// Name. It must also have Run, Stop or both, unless it is a group made by [InOrder] or [Together].
//
// You may set further fields, such as Grace, on a Part that a function of this package has
// returned.
type Part struct {
	// Name identifies the part in errors, logs and traces.
	Name string

	// Run starts the part and does its work until ctx is cancelled. Run calls ready when the next
	// part may start.
	//
	// A Run that only has to set something up can return nil instead of calling ready. The part is
	// then ready, and ctx stays valid until the part is stopped. A part without a Run is ready
	// immediately.
	//
	// If Run returns an error or panics, the service stops, unless Restart applies.
	Run func(ctx context.Context, ready func()) error

	// Stop, if set, shuts the part down gracefully, as [http.Server.Shutdown] does. The context of
	// Stop has a deadline at the end of the grace period. The service cancels the context of Run
	// when Stop returns or reaches that deadline.
	//
	// The service calls Stop once, and only if the part has been ready. That includes a part that
	// became ready after the service had begun to stop.
	Stop func(ctx context.Context) error

	// Grace is the part's grace period. Stop may take this long, and Run may then take this long
	// again to return. If the part takes longer, the service records an error. After the second
	// period, the service stops the earlier parts even if this part is still running.
	//
	// Zero means 10 seconds. For a group made by [InOrder] or [Together], Grace limits the time
	// that the whole group takes to stop, and zero means no limit.
	Grace time.Duration

	// ReadyWithin limits how long the part may take to become ready, including any restarts. A part
	// that exceeds the limit has failed, and the service stops.
	//
	// Zero means no limit. The service then logs one warning if the part is still not ready after
	// 30 seconds.
	ReadyWithin time.Duration

	// Restart tells the service to call Run again after a failure. Restart.MaxAttempts is the
	// number of consecutive failures at which the service gives up, or [task.NoLimit]. The zero
	// value means that the part is never restarted.
	//
	// Unlike [task.Task.Retry], the service also restarts after a panic or a [task.Permanent]
	// error, unless Restart.RetryIf returns false. A failure that leads to a restart is passed to
	// Restart.OnRetry, or is logged if OnRetry is nil.
	//
	// When Restart is set, a Run that has called ready is expected to keep running until the
	// service stops. If that Run returns nil earlier, it has failed with [ErrReturned].
	Restart task.RetryPolicy

	// Healthy is how long a call of Run must stay ready for the service to forget the part's
	// earlier failures. The count of failures and the restart delay then start again from the
	// beginning. Zero means one minute.
	Healthy time.Duration

	listener   io.Closer // of a server, to be closed even if that never starts
	every      *every    // nil unless Every has made the part; its Run keeps a schedule, so a restart needs no delay
	isConsumer bool      // Run has to last until the stop, which then waits for it
	group      *group    // nil unless the part is made of others

	// See withSource. Both are zero in a part that the user has made.
	source  uintptr
	builtIn []uintptr
}

// ErrReturned is the error of a part that should have run until the service stopped, but returned
// nil earlier. It applies to the function of a [Consumer], and to a Run that has called ready in a
// [Part] whose Restart is set.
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

// Run starts the parts in order, each when the previous part is ready. It begins to stop when any
// of these happens:
//
//   - ctx is cancelled or reaches its deadline;
//   - a part fails and is not restarted;
//   - the Run function of every part has returned, and no part has a Stop function.
//
// Run then stops the parts that it has started, in reverse order. It returns only when all of them
// have ended, even if a part exceeds its grace period.
//
// After a clean shutdown, Run returns nil. Otherwise the error wraps every failure, each prefixed
// with the name of its part. A panic in a part is included as a *trycontainer.PanicError. If ctx
// reaches its deadline during startup, the error names the first part that never became ready. The
// following are not failures: the cancellation of ctx, an error after which the part was restarted,
// and the error of a child process that died of SIGTERM or SIGINT during the shutdown.
//
// Run panics if a part is invalid, for example if it has no Name or has a negative duration.
//
// Cancellation: cancelling ctx begins the orderly shutdown. The parts see the values of ctx but not
// its cancellation, so each part keeps working until the service stops that part.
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
