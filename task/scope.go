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
	// ErrScopeClosed matches the error of a submission to a scope that is
	// cancelled or shutting down.
	ErrScopeClosed = errScopeClosed

	// ErrScopeFull is the error of TrySubmit when there is no room.
	ErrScopeFull = errScopeFull
)

var errScopeClosed, errScopeFull = sched.ErrScopeClosed, sched.ErrScopeFull

// A Scope owns a set of tasks, its members, that can grow while it runs.
// [Scoped] makes one for a block of code, and [NewScope] for a server's lifetime.
// It is safe for concurrent use.
//
// Each member has a goroutine of its own once it begins, and inherits the
// executor of the goroutine that added it.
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

// A ScopeOption configures a Scope.
type ScopeOption func(*Scope)

// Limit lets at most n members be in flight; the default is NoLimit.
//
// While all of a member is waiting for others, in Submit or in Await on a Future, it lends
// its slot, so members that wait for each other do not hang. It should hold no lock meanwhile
// that the borrower may want.
//
// The run of a Flight, the scope's onError, and a goroutine that a member has started with go have no slot
// to lend. The member that one of those waits for starts at once, above the limit. Lenders whose waits
// are cancelled share one more slot.
func Limit(n int) ScopeOption { return func(s *Scope) { s.limit = n } }

// KeepGoing makes an error in a Scoped, of a member or the body, cancel nobody, as in
// errgroup's zero Group. Scoped returns them all. A panic still cancels the rest.
func KeepGoing() ScopeOption { return func(s *Scope) { s.keepGoing = true } }

// Backlog lets n members queue for the limit before Submit waits and TrySubmit
// refuses; the default is 0. It panics if n is negative.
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

// Scoped calls body with a new scope, and returns when the body and every member
// have ended. It is errgroup's WithContext and Wait in one.
//
// The first failure, of the body or of a member, cancels the rest, whether or not
// anyone awaits that member. Errors, panics and cancellation are as for Join.
// The value of each Future that nobody has read is then discarded. A member that Go or
// Submit added has no value, so once it has succeeded nothing undoes it.
// Cleanups that the body adds with Defer run after the members have ended.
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

// NewScope returns a scope that lives until its Wait returns, which the caller
// must see to. Cancelling ctx cancels the members.
//
// A member's failure or panic cancels nobody. It goes to onError at once, as does
// each member that is withdrawn or cut off, one call at a time. If onError is
// nil they are logged. A member that has failed keeps its slot until that call begins.
func NewScope(ctx context.Context, onError func(name string, err error), opts ...ScopeOption) *Scope {
	s, at := newScope("NewScope", opts), sched.Locate(ctx)
	s.group.Open(at, sched.ScopeRole)
	s.group.Outlive()
	s.applyLimit(at)
	s.ctx, s.reporter = s.group.Context(), &reporter{scope: s, onError: onError}
	return s
}

// Go adds a member. It never blocks: beyond the limit, members queue without
// bound. As under errgroup, body always runs, even if the scope is cancelled first.
//
// Go is for the scope's owner and members, and panics once Wait has returned.
// Anyone else should use Submit.
func (s *Scope) Go(name string, body func(context.Context) error) {
	job := s.newMember("Go", name, body)
	job.Insist = true
	s.add("Go", job)
}

// SetLimit changes the limit of a scope that was made with one. A lower limit interrupts
// nobody: members begin again once fewer than n are in flight. It panics unless n is at least
// 1, or NoLimit.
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

// Cancel cancels the members and closes the scope to submissions. It does not wait.
//
// With a nil cause it is an orderly stop: members that return the cancellation
// have not failed. Any other cause becomes the result of Scoped or Wait.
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

// Wait closes the scope to submissions from outside, and waits for the members,
// those that they add included. It may be repeated. It panics in a member,
// and in onError.
//
// Cancellation: Wait is no safe point. When ctx ends it cancels the members and
// still waits, and its error says how many that cut off. Give it a deadline for a
// graceful shutdown.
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

// Stats returns how many members are in flight, and how many queue for the limit.
// One that has failed is in flight until onError is called for it.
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
