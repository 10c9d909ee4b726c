package task

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/list"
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
	limit, backlog int

	site     promise.Site // where Go and Start begin members
	region   promise.Region
	body     *member   // stands for the body of Scoped; nil in a NewScope
	reporter *reporter // nil in Scoped

	lobby      promise.Lobby
	concluding sync.Mutex // makes conclude atomic
	failures   promise.Failures

	// Every member writes census, so it sits between fields that they do not read.
	census census

	mu      sync.Mutex // guards the rest, and the places of the members
	cutOff  int        // members that a cancellation stopped, other than an orderly one
	orderly bool       // Cancel(nil) is what cancelled the scope
	closing bool       // Wait has begun
	joiners list.List[scopeWait]
	places
}

// A ScopeOption configures a Scope.
type ScopeOption func(*Scope)

// Limit lets at most n members be in flight; the default is NoLimit.
//
// A member that waits in Submit on its scope, or in Await on another member,
// lends its place meanwhile, so members that wait for each other cannot hang.
func Limit(n int) ScopeOption { return func(s *Scope) { s.limit = n } }

// Backlog lets n members queue for the limit before Submit waits and TrySubmit
// refuses; the default is 0. It panics if n is negative.
func Backlog(n int) ScopeOption {
	if n < 0 {
		panic(fmt.Sprintf("task: Backlog of %d", n))
	}
	return func(s *Scope) { s.backlog = n }
}

func openScope(ctx context.Context, opts []ScopeOption) *Scope {
	s := &Scope{limit: NoLimit}
	s.census.Store(unsettledMember + presentMember) // taken back by close
	for _, opt := range opts {
		opt(s)
	}
	outer := promise.Locate(ctx)
	s.site = s.region.Open(&outer)
	s.lobby.Init(s.region.Context())
	return s
}

// Scoped calls body with a new scope, and returns when the body and every member
// have ended. It is errgroup's WithContext and Wait in one.
//
// The first failure, of the body or of a member, cancels the rest, whether or not
// anyone awaits that member. Errors, panics and cancellation are as for Join.
// Clean-ups that the body adds with Defer run after the members have ended.
func Scoped(ctx context.Context, body func(context.Context, *Scope) error, opts ...ScopeOption) error {
	if body == nil {
		panic("task: Scoped with a nil body")
	}
	s := openScope(ctx, opts)
	succeeded := false
	defer func() {
		if !succeeded {
			s.region.Release()
		}
		s.region.Close()
	}()

	// An anonymous task holds the clean-ups, and marks contexts as the body's.
	t := new(voidMember)
	t.promise.InitVoid("Scoped", func(ctx context.Context) error { return s.runBody(ctx, body) })
	t.promise.Frame().MakeAnonymous()
	t.scope, t.task, s.body = s, &t.promise, &t.member
	t.Init(s.body, promise.CurrentExecutor())

	t.promise.Call(s.region.Context(), nil)
	_, err := t.promise.Take()
	succeeded = err == nil
	return err
}

func (s *Scope) runBody(ctx context.Context, body func(context.Context, *Scope) error) error {
	s.site = promise.Locate(ctx)
	joined := false
	defer func() {
		if !joined { // Goexit, or a panic in a hook
			defer s.failures.Log(ctx)
			s.join(s.close(), &s.site)
		}
	}()
	s.callBody(ctx, body)
	s.join(s.close(), &s.site)
	joined = true
	_, err := s.conclude().Raise()
	return err
}

func (s *Scope) callBody(ctx context.Context, body func(context.Context, *Scope) error) {
	returned := false
	defer func() {
		if !returned {
			s.judge(s.body, s.site.Recovered(recover()))
		}
	}()
	err := body(ctx, s)
	returned = true
	if err != nil {
		s.judge(s.body, errorOutcome(err))
	}
}

// NewScope returns a scope that lives until its Wait returns, which the caller
// must see to. Cancelling ctx cancels the members.
//
// A member's failure or panic cancels nobody. It goes to onError at once, as does
// each member that is withdrawn or cut off, one call at a time. If onError is
// nil they are logged.
func NewScope(ctx context.Context, onError func(name string, err error), opts ...ScopeOption) *Scope {
	s := openScope(ctx, opts)
	s.reporter = &reporter{scope: s, onError: onError}
	return s
}

// Go adds a member. It never blocks: beyond the limit, members queue without
// bound. It is for the scope's owner and members, and panics once Wait has
// returned. Anyone else should use Submit.
func (s *Scope) Go(name string, body func(context.Context) error) {
	s.adopt("Go", newVoidMember("Scope.Go", name, body), nil)
}

// Cancel cancels the members and closes the scope to submissions. It does not wait.
//
// With a nil cause it is an orderly stop: members that return the cancellation
// have not failed. Any other cause becomes the result of Scoped or Wait.
func (s *Scope) Cancel(cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if ctx := s.region.Context(); cause != nil && (s.census.unsettled() > 0 || s.body != nil) {
		s.failures.Add(ctx, promise.Real(errorOutcome(cause), ctx))
	}
	if s.region.Signal().Cancel(cause) {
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
	site := promise.Locate(ctx)
	if m := s.caller(&site); m != nil && (!m.Frame().Settled() || m == running.Get()) {
		panic(fmt.Sprintf("task: Scope.Wait in member %q, which would wait for itself", m.Frame().Name()))
	}
	w := s.close() // first, so that no member can slip in after the cut
	cutOff := func() {
		if s.census.unsettled() > 0 { // else it would only reach contexts that were kept
			s.region.Signal().Cancel(cancel.Err(ctx))
		}
	}
	if ctx.Err() != nil {
		cutOff()
	} else {
		defer promise.AfterFunc(ctx, cutOff)()
	}
	if s.body == nil {
		defer s.region.Close()
	}
	s.join(w, &site)
	_, err := s.conclude().Raise()
	return err
}

// Stats returns how many members are in flight, and how many queue for the limit.
func (s *Scope) Stats() executor.Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.limit >= 0:
		return executor.Stats{Running: s.placed, Queued: s.queue.Len()}
	case s.closing:
		return executor.Stats{Running: s.census.unsettled()}
	}
	return executor.Stats{Running: s.census.unsettled() - 1}
}

// conclude returns the result of a scope that has been joined.
func (s *Scope) conclude() promise.Outcome {
	s.concluding.Lock()
	defer s.concluding.Unlock()
	ctx := s.region.Context()
	if o := s.failures.Outcome(ctx); o.Err() != nil {
		s.failures.Add(context.Background(), o) // for the next Wait
		return o
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cutOff == 0 {
		return errorOutcome(nil)
	}
	// A member may have seen the parent's cancellation before the scope has.
	why := cmp.Or(s.failures.Cancellation(ctx), s.failures.Cancellation(s.region.Signal().Parent()))
	if s.body == nil {
		why = fmt.Errorf("%d of the scope's members were cut off: %w", s.cutOff, why)
	}
	return errorOutcome(why)
}
