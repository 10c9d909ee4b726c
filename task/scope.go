package task

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"sync"
	"sync/atomic"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/container"
	"github.com/cotask/cotask/internal/failure/cancelerr"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/internal/sched/merge"
	"github.com/cotask/cotask/promise"
)

var (
	// ErrScopeClosed matches the error that Submit and TrySubmit return when the scope has been
	// cancelled or is shutting down.
	ErrScopeClosed = errScopeClosed

	// ErrScopeFull is the error that TrySubmit returns when the scope is at its [Limit] and its
	// [Backlog] is full.
	ErrScopeFull = errScopeFull
)

var errScopeClosed, errScopeFull = sched.ErrScopeClosed, sched.ErrScopeFull

// A Scope is a group of tasks to which you can add more while it runs, much like an errgroup.Group.
// Use [Scoped] to make a scope for a block of code, or [NewScope] to make one for a server's
// background work. The zero Scope is not usable. A Scope is safe for concurrent use.
//
// Each task in a scope gets a goroutine of its own when it starts. The task runs on the executor of
// the goroutine that added it.
//
// For more about scopes, see https://github.com/cotask/cotask/blob/main/docs/scopes.md.
type Scope struct {
	group    sched.Group
	ctx      context.Context // the one that Go and Start begin members under
	reporter *reporter       // nil in Scoped

	limit, backlog int // as the options have set them
	keepGoing      bool
	hasNoSlots     atomic.Bool // the limit is zero, and SetLimit has not raised it

	mu      sync.Mutex // guards the rest, and the reporter
	cutOff  int        // how many members a cancellation has stopped, other than an orderly one
	orderly bool       // Cancel(nil) is what has cancelled the scope
	unread  container.List[started]
}

// A ScopeOption configures the scope that [Scoped] or [NewScope] makes.
type ScopeOption func(*Scope)

// Limit lets at most n tasks in the scope be in flight at once. The scope has n slots, and a task
// needs a slot to start. The default is [NoLimit]. Adding a task to a scope whose limit is 0
// panics.
//
// A task normally keeps its slot until it finishes. But tasks that wait for each other could then
// deadlock. So a task gives up its slot while it does nothing but wait for other tasks in the same
// scope, in [Scope.Submit] or [Future.Await]. During those calls, the task should not hold a lock
// that another task in the scope may want.
//
// In two rare cases the scope exceeds the limit to avoid a deadlock:
//
//   - Some code has no slot to give up: the shared call of a tasksync.Flight, the scope's onError
//     function, and a goroutine that a task has started with a go statement. When such code waits
//     for a task in the scope, that task starts at once.
//   - A task that has given up its slot needs one again if the call in which it waits is cancelled.
//     All such tasks share one extra slot.
//
// For the details, see https://github.com/cotask/cotask/blob/main/docs/scopes.md.
func Limit(n int) ScopeOption { return func(s *Scope) { s.limit = n } }

// KeepGoing makes [Scoped] carry on after an error, as the zero errgroup.Group does. An error from
// a task or from the body does not cancel the rest, and Scoped returns all the errors at the end. A
// panic still cancels the rest.
//
// A scope made with [NewScope] always carries on, and does not need this option.
func KeepGoing() ScopeOption { return func(s *Scope) { s.keepGoing = true } }

// Backlog lets up to n tasks queue for a slot when the scope is at its [Limit]. Once the queue is
// full, [Scope.Submit] waits and [Scope.TrySubmit] returns [ErrScopeFull]. The default is 0.
// Backlog panics if n is negative.
//
// [Scope.Go] and [Task.Start] queue their tasks even if the backlog is full.
func Backlog(n int) ScopeOption {
	if n < 0 {
		panic(fmt.Sprintf("task: Backlog of %d", n))
	}
	return func(s *Scope) { s.backlog = n }
}

func newScope(call string, opts []ScopeOption) *Scope {
	s := &Scope{limit: NoLimit}
	for _, opt := range opts {
		if opt == nil {
			panic("task: " + call + " with a nil option")
		}
		opt(s)
	}
	return s
}

// applyLimit is for a scope whose group has just been opened at a site.
func (s *Scope) applyLimit(at sched.Site) {
	if s.limit >= 0 {
		s.group.BoundMembers(at, s.limit, s.backlog)
		s.hasNoSlots.Store(s.limit == 0)
	}
}

// Scoped calls body with a new [Scope], and returns when body and every task in the scope have
// finished. It does the job of both errgroup.WithContext and Group.Wait.
//
// When body or a task fails, Scoped cancels the rest, whether or not anybody is waiting for that
// task. The [KeepGoing] option turns this off. Errors and panics are reported as in [Join].
//
// If Scoped fails, it discards the value of each [Future] that nobody has read; see
// [Task.OnDiscard] and [Undo]. A function added with [Scope.Go], [Scope.Submit] or
// [Scope.TrySubmit] has no value to discard. Once such a function has succeeded, its Undo cleanups
// never run.
//
// Cleanups that body registers with [Defer] run after all the tasks have finished.
//
// Cancellation: if ctx is already cancelled, body is not called. If ctx is cancelled later, Scoped
// still waits for body and every task. Its error is as for Join.
func Scoped(ctx context.Context, body func(context.Context, *Scope) error, opts ...ScopeOption) error {
	if body == nil {
		panic("task: Scoped with a nil body")
	}
	b := &scopeBody{Scope: newScope("Scoped", opts), body: body}
	at, err := promise.AwaitTransform(ctx, promise.OpScope)
	if err != nil {
		return sched.NotStarted(err)
	}
	b.group.Open(sched.Site(at), sched.ScopeRole)
	defer b.group.Close()
	b.applyLimit(sched.Site(at))

	b.promise.InitVoid("Scoped", b.run)
	t := sched.TaskOf(&b.promise)
	t.Claim("Scoped", &sched.Frame{Role: sched.ItemRole})
	t.Promise.Run(sched.Locate(b.group.Context()), nil)
	t.Deliver()
	return sched.Raise(t.Err)
}

// A scopeBody runs the body of Scoped and the wait for the members as one item, so that the body's
// cleanups come after both.
type scopeBody struct {
	*Scope
	body    func(context.Context, *Scope) error
	promise promise.TaskPromise[struct{}]
}

func (b *scopeBody) run(ctx context.Context) error {
	b.ctx = ctx
	defer b.group.LogFailures() // any are left only if the body has called runtime.Goexit
	b.callAndJoin(sched.Locate(ctx))
	return sched.Raise(b.conclude(false))
}

func (b *scopeBody) callAndJoin(at sched.Site) {
	defer b.discardUnreadOnFailure()
	defer b.group.Join(at, string(promise.OpScope))
	at.Frame().Catch(func() error { return b.body(b.ctx, b.Scope) }, func(err error) { b.failed(b.ctx, at.Frame(), err) })
}

// NewScope returns a [Scope] for background work. The caller must call [Scope.Wait] when the scope
// is no longer needed, usually at shutdown. Cancelling ctx cancels the tasks in the scope. If the
// tasks should be allowed to finish after ctx is cancelled, pass context.WithoutCancel(ctx).
//
// A task that fails or panics does not cancel the others. The scope calls onError at once with the
// task's name and error. It also calls onError for each task that a cancellation stops or removes
// from the queue, except as described at [Scope.Cancel] and [Future.Cancel]. If onError is nil, the
// errors are logged with [log/slog].
//
// The scope makes one call of onError at a time. A task that has failed counts against the scope's
// [Limit] until onError is called for it.
func NewScope(ctx context.Context, onError func(name string, err error), opts ...ScopeOption) *Scope {
	s, at := newScope("NewScope", opts), sched.Locate(ctx)
	s.group.Open(at, sched.ScopeRole)
	s.group.Outlive()
	s.applyLimit(at)
	s.ctx, s.reporter = s.group.Context(), &reporter{scope: s, onError: onError}
	return s
}

// Go adds a task that calls body to the scope. Go never blocks. If the scope is at its [Limit], the
// task is queued, and that queue has no bound.
//
// As with errgroup, body always runs. If the scope is cancelled first, body runs with a cancelled
// context.
//
// Go is for the code that made the scope, and for the tasks in the scope. It panics if [Scope.Wait]
// or [Scoped] has already returned. Other code, such as a request handler, should use
// [Scope.Submit] or [Scope.TrySubmit], which return an error instead.
func (s *Scope) Go(name string, body func(context.Context) error) {
	job := s.newMember("Go", name, body)
	job.Insist = true
	s.add("Go", job)
}

// SetLimit changes the scope's limit to n. Lowering the limit does not interrupt any task. Queued
// tasks start again once fewer than n tasks are in flight.
//
// SetLimit panics if n is neither positive nor [NoLimit]. It also panics if the scope was made
// without a limit. To start with no limit and set one later, make the scope with
// Limit(math.MaxInt).
func (s *Scope) SetLimit(n int) {
	s.mustBeMade("SetLimit")
	if s.limit < 0 {
		panic("task: Scope.SetLimit on a scope made with no Limit, which has not counted its tasks; begin with Limit(math.MaxInt)")
	}
	if n == NoLimit {
		n = math.MaxInt
	} else if n < 1 {
		panic(fmt.Sprintf("task: Scope.SetLimit(%d); for no limit, use task.NoLimit", n))
	}
	s.hasNoSlots.Store(false)
	s.group.SetLimit(n)
}

// Cancel cancels every task in the scope, and makes further submissions fail with [ErrScopeClosed].
// It does not wait for the tasks.
//
// A nil cause asks for an orderly stop. A task that returns the cancellation error then does not
// count as failed, and is reported to onError only if it never began. Any other cause becomes the
// error that [Scoped] or [Scope.Wait] returns.
func (s *Scope) Cancel(cause error) {
	s.mustBeMade("Cancel")
	if cause != nil && (s.reporter == nil || !s.group.Finished()) {
		s.group.Failures().Add(s.group.Context(), cancelerr.WithoutEchoes(cause, s.group.Context()))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.orderly = s.orderly || cause == nil && !s.group.Cancelled()
	s.group.Cancel(cancelerr.Cause(cause))
	merge.NoteCancel()
}

// Wait closes the scope to submissions from outside, and waits until all its tasks have finished.
// The tasks in the scope can still add more tasks, and Wait waits for those too. For a scope made
// with [NewScope], Wait does not return the errors of the tasks, because those go to onError.
//
// Wait may be called more than once. It panics if it is called from a task in the scope or from
// onError, where it would wait for itself.
//
// Cancellation: unlike other functions in this package, Wait does not fail at once if ctx is
// already cancelled. When ctx is cancelled, Wait cancels the tasks and keeps waiting for them. It
// then returns the cancellation error if any task was cut off. For a scope made with NewScope, that
// error says how many. For a graceful shutdown, pass a context with a deadline.
func (s *Scope) Wait(ctx context.Context) error {
	s.mustBeMade("Wait")
	at := sched.Locate(ctx)
	if name, ok := s.caller(at); ok {
		panic(fmt.Sprintf("task: Scope.Wait in the scope's own task %q, which would wait for itself", name))
	}
	s.group.Seal() // first, so that no member can slip in after the cut
	cutOff := func() {
		if !s.group.Finished() { // else it would only reach contexts that were kept
			s.group.Cancel(cancelerr.Cause(cancel.Err(ctx)))
		}
	}
	if at.Cancelled() {
		cutOff()
	} else {
		defer sched.AfterFunc(ctx, cutOff)()
	}
	if s.reporter != nil {
		defer s.group.Close()
	}
	s.group.Join(at, string(promise.OpScope))
	return sched.Raise(s.conclude(true))
}

// caller returns the member of s that a wait at a site would hold up, if there is one. It looks at
// the goroutine too, since a member may be using a captured outer context.
func (s *Scope) caller(at sched.Site) (name string, ok bool) {
	if member := s.group.MemberAt(at); member != nil {
		return member.Name(), true
	}
	return s.group.CallingJob()
}

// Stats returns how many of the scope's tasks are in flight, and how many are queued for a slot. A
// task that has failed counts as in flight until onError is called for it.
func (s *Scope) Stats() executor.Stats {
	s.mustBeMade("Stats")
	return s.group.Stats()
}

// conclude returns the result of a scope that has been joined. With keepFailure, a failure stays
// recorded for the next Wait.
func (s *Scope) conclude(keepFailure bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	g := &s.group
	if g.Failed() {
		if err := g.Failures().Take(g.Context()); err != nil {
			if keepFailure {
				g.Failures().Add(context.Background(), err)
			}
			return err
		}
	}
	if s.cutOff == 0 {
		return nil
	}
	// A member may have seen the parent's cancellation before the scope has.
	why := cmp.Or(g.Failures().Cancellation(g.Context()), g.Failures().Cancellation(g.Outer))
	if s.reporter != nil {
		why = fmt.Errorf("%d of the scope's tasks were cut off: %w", s.cutOff, why)
	}
	return why
}

func (s *Scope) mustBeMade(call string) {
	if s == nil || s.ctx == nil {
		panic("task: " + call + " on a Scope not made by Scoped or NewScope")
	}
}
