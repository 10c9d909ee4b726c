package task

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/gls"
	"github.com/cotask/cotask/internal/lazyctx"
	"github.com/cotask/cotask/internal/list"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
)

var (
	// ErrScopeClosed matches the error of a submission to a scope that is
	// cancelled or shutting down.
	ErrScopeClosed = errors.New("scope is closed")

	// ErrScopeFull is the error of TrySubmit when there is no room.
	ErrScopeFull = errors.New("scope is full")
)

// A Scope owns a set of tasks, its members, that can grow while it runs.
// [Scoped] makes one for a block of code, and [NewScope] for a server's lifetime.
// It is safe for concurrent use.
//
// Each member has a goroutine of its own once it begins, and inherits the
// executor of the goroutine that added it.
type Scope struct {
	group    sched.Group
	site     sched.Site // where Go and Start begin members
	reporter *reporter  // nil in Scoped
	places   places

	keepGoing bool

	concluding sync.Mutex // makes conclude atomic

	mu      sync.Mutex // guards the next four, and places
	cutOff  int        // members that a cancellation stopped, other than an orderly one
	orderly bool       // Cancel(nil) is what cancelled the scope
	closing bool       // Wait has begun
	unread  list.List[unreadValue]

	// Every member writes these, so they are far from the fields that Go reads.
	roster  sync.Mutex // guards running, and who the reporter is calling for
	running list.List[member]
}

// A ScopeOption configures a Scope.
type ScopeOption func(*Scope)

// Limit lets at most n members be in flight; the default is NoLimit.
//
// While all of a member is waiting for others, in Submit or in Await on a Future, it lends
// its place, so members that wait for each other do not hang. It should hold no lock meanwhile
// that the borrower may want.
func Limit(n int) ScopeOption { return func(s *Scope) { s.places.limit = n } }

// KeepGoing makes an error in a Scoped, of a member or the body, cancel nobody, as in
// errgroup's zero Group. Scoped returns them all. A panic still cancels the rest.
func KeepGoing() ScopeOption { return func(s *Scope) { s.keepGoing = true } }

// Backlog lets n members queue for the limit before Submit waits and TrySubmit
// refuses; the default is 0. It panics if n is negative.
func Backlog(n int) ScopeOption {
	if n < 0 {
		panic(fmt.Sprintf("task: Backlog of %d", n))
	}
	return func(s *Scope) { s.places.backlog = n }
}

func openScope(at sched.Site, outlives bool, opts []ScopeOption) *Scope {
	s := new(Scope)
	s.places.scope, s.places.limit = s, NoLimit
	for _, opt := range opts {
		opt(s)
	}
	s.places.first = s.places.limit
	s.group.Open(at, outlives)
	s.group.Hold() // until close
	s.site = s.group.Inner
	return s
}

// Scoped calls body with a new scope, and returns when the body and every member
// have ended. It is errgroup's WithContext and Wait in one.
//
// The first failure, of the body or of a member, cancels the rest, whether or not
// anyone awaits that member. Errors, panics and cancellation are as for Join.
// The value of each Future that nobody has read is then discarded. A member that Go or
// Submit added has no value, so once it has succeeded nothing undoes it.
// Clean-ups that the body adds with Defer run after the members have ended.
func Scoped(ctx context.Context, body func(context.Context, *Scope) error, opts ...ScopeOption) error {
	if body == nil {
		panic("task: Scoped with a nil body")
	}
	at, err := promise.AwaitTransform(ctx, promise.OpScope)
	if err != nil {
		return sched.NotStarted(err)
	}
	s := openScope(at.Site, false, opts)
	succeeded := false
	defer func() {
		if !succeeded {
			s.group.Release()
		}
		s.group.Close()
	}()

	// An anonymous task holds the clean-ups.
	t := NewVoid("Scoped", func(ctx context.Context) error { return s.runBody(ctx, body) })
	t.core().ClaimOwn(&sched.Frame{Kind: sched.Anonymous})
	t.runnable().Run(&s.group.Inner, nil)
	_, err = t.take().Raise()
	succeeded = err == nil
	return err
}

func (s *Scope) runBody(ctx context.Context, body func(context.Context, *Scope) error) error {
	s.site = sched.Locate(ctx)
	joined := false
	defer func() {
		if !joined { // Goexit, or a panic in an executor
			defer s.group.Failures().Log(ctx)
			defer s.discardUnreadOnFailure(ctx)
			s.join(s.site)
		}
	}()
	s.callBody(ctx, body)
	s.join(s.site)
	joined = true
	s.discardUnreadOnFailure(ctx)
	_, err := s.conclude().Raise()
	return err
}

func (s *Scope) callBody(ctx context.Context, body func(context.Context, *Scope) error) {
	returned := false
	defer func() {
		if !returned {
			s.judge(nil, s.site.Frame().Recovered(recover()))
		}
	}()
	err := body(ctx, s)
	returned = true
	if err != nil {
		s.judge(nil, sched.Failed(err))
	}
}

// NewScope returns a scope that lives until its Wait returns, which the caller
// must see to. Cancelling ctx cancels the members.
//
// A member's failure or panic cancels nobody. It goes to onError at once, as does
// each member that is withdrawn or cut off, one call at a time. If onError is
// nil they are logged. A member that has failed keeps its place until that call begins.
func NewScope(ctx context.Context, onError func(name string, err error), opts ...ScopeOption) *Scope {
	s := openScope(sched.Locate(ctx), true, opts)
	s.reporter = &reporter{scope: s, onError: onError}
	return s
}

// Go adds a member. It never blocks: beyond the limit, members queue without
// bound. As under errgroup, body always runs, even if the scope is cancelled first.
//
// Go is for the scope's owner and members, and panics once Wait has returned.
// Anyone else should use Submit.
func (s *Scope) Go(name string, body func(context.Context) error) {
	m := newVoidMember("Scope.Go", name, body)
	m.Insist = true
	s.adopt("Go", m)
}

// SetLimit changes the limit of a scope that was made with one. A lower limit interrupts
// nobody: members begin again once fewer than n are in flight. It panics unless n is at least
// 1, or NoLimit.
func (s *Scope) SetLimit(n int) {
	if !s.places.limited() || s.group.Above() == nil {
		panic("task: Scope.SetLimit on a scope made with no Limit, which has not counted its members; begin with Limit(math.MaxInt)")
	}
	if n == NoLimit {
		n = math.MaxInt
	} else if n < 1 {
		panic(fmt.Sprintf("task: Scope.SetLimit(%d); for no limit, use task.NoLimit", n))
	}
	s.places.change(func() { s.places.limit, s.places.former = n, max(s.places.limit, s.places.former) })
}

// Cancel cancels the members and closes the scope to submissions. It does not wait.
//
// With a nil cause it is an orderly stop: members that return the cancellation
// have not failed. Any other cause becomes the result of Scoped or Wait.
func (s *Scope) Cancel(cause error) {
	if ctx := s.group.Context(); cause != nil && (s.group.Unsettled() > 0 || s.reporter == nil) {
		s.group.Failures().Add(ctx, sched.Real(sched.Failed(cause), ctx))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.group.Cancel(lazyctx.Because(cause)) {
		s.orderly = cause == nil
	}
}

// Wait closes the scope to submissions from outside, and waits for the members,
// those that they add included. It may be repeated. It panics in a member,
// and in onError.
//
// Cancellation: Wait is no safe point. When ctx ends it cancels the members and
// still waits, and its error says how many that cut off. Give it a deadline for a
// graceful shutdown.
func (s *Scope) Wait(ctx context.Context) error {
	site := sched.Locate(ctx)
	if name, ok := s.caller(site); ok {
		panic(fmt.Sprintf("task: Scope.Wait in member %q, which would wait for itself", name))
	}
	s.close() // first, so that no member can slip in after the cut
	cutOff := func() {
		if s.group.Unsettled() > 0 { // else it would only reach contexts that were kept
			s.group.Cancel(lazyctx.Because(cancel.Err(ctx)))
		}
	}
	if ctx.Err() != nil {
		cutOff()
	} else {
		defer sched.AfterFunc(ctx, cutOff)()
	}
	if s.reporter != nil {
		defer s.group.Close()
	}
	s.join(site)
	_, err := s.conclude().Raise()
	return err
}

// caller returns the member of s that a wait at site would hold up, if there is one. It may
// use a captured outer context, as errgroup's functions must.
func (s *Scope) caller(site sched.Site) (name string, ok bool) {
	self := gls.ID()
	s.roster.Lock()
	defer s.roster.Unlock()
	if r := s.reporter; r != nil && r.goroutine == self {
		return r.current, true
	}
	for m := range s.running.All {
		if m.goroutine == self {
			return m.Frame().Name(), true
		}
	}
	f := s.group.MemberAt(site)
	return f.Name(), f != nil && !f.Settled()
}

// close refuses outsiders from now on.
func (s *Scope) close() {
	s.mu.Lock()
	wasOpen := !s.closing
	s.closing = true
	s.places.turnAway(func(w submission) bool { return !w.inside })
	s.mu.Unlock()
	if wasOpen {
		s.group.Unhold()
	}
}

// join closes s, and waits until every member is wholly over.
func (s *Scope) join(site sched.Site) {
	s.close()
	defer s.places.stopWatching()
	s.group.Join(site, promise.OpScope)
}

// Stats returns how many members are in flight, and how many queue for the limit.
// One that has failed is in flight until onError is called for it.
func (s *Scope) Stats() executor.Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.places.limited() {
		return executor.Stats{Running: s.places.taken, Queued: s.places.queue.Len()}
	}
	running := s.group.Unsettled()
	if !s.closing {
		running--
	}
	if r := s.reporter; r != nil && r.draining {
		running += r.pending.Len() - 1
	}
	return executor.Stats{Running: max(running, 0)}
}

// conclude returns the result of a scope that has been joined.
func (s *Scope) conclude() sched.Outcome {
	s.concluding.Lock()
	defer s.concluding.Unlock()
	ctx := s.group.Context()
	if !s.group.Flawless() {
		if o := s.group.Failures().Outcome(ctx); o.Err() != nil {
			s.group.Failures().Add(context.Background(), o) // for the next Wait
			return o
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cutOff == 0 {
		return sched.Failed(nil)
	}
	// A member may have seen the parent's cancellation before the scope has.
	why := cmp.Or(s.group.Failures().Cancellation(ctx), s.group.Failures().Cancellation(s.group.Above()))
	if s.reporter != nil {
		why = fmt.Errorf("%d of the scope's members were cut off: %w", s.cutOff, why)
	}
	return sched.Failed(why)
}
