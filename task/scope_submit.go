package task

import (
	"context"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/errtree"
	"github.com/cotask/cotask/promise"
)

// Submit adds a member once there is room: a free place, or one in the backlog.
// Anyone may call it. The member takes its values and trace from ctx, and its
// cancellation from the scope alone, so it may outlive the caller.
//
// The error matches ErrScopeClosed if the scope is cancelled, or if Wait has
// begun and ctx is not a member's or the body's.
//
// Cancellation: with an error, body never runs.
func (s *Scope) Submit(ctx context.Context, name string, body func(context.Context) error) error {
	m := newVoidMember("Scope.Submit", name, body)
	s.mustBeUsable("Submit", m)
	site, err := promise.AwaitTransform(ctx, promise.OpSubmit)
	inside := s.memberAt(site.Frame()) != nil
	if err == nil {
		err = s.submit(&site, inside, m)
	}
	return s.explainRefusal(site.Context(), inside, err)
}

func (s *Scope) submit(site *promise.Site, inside bool, m *member) (err error) {
	s.prepare(site, inside, m)
	defer func() { m.refuse(err) }()
	s.mu.Lock()
	if err := s.offer(inside, m); err != ErrScopeFull {
		s.mu.Unlock()
		return err
	}
	w := &scopeWait{from: s.caller(site), inside: inside, submitted: m, ctx: site.Context()}
	w.enter(&s.submitters)
	s.watch()
	s.lend(w, nil)
	s.mu.Unlock()

	switch err := s.park(w, site, promise.OpSubmit); {
	case w.submitted == nil:
		return nil // accepted, even if cancelled while regaining a place
	case err != nil:
		return err
	}
	return ErrScopeClosed
}

// TrySubmit is Submit, but returns ErrScopeFull instead of waiting. It ignores the
// cancellation of ctx, so a handler can use it after its client has gone.
func (s *Scope) TrySubmit(ctx context.Context, name string, body func(context.Context) error) error {
	m := newVoidMember("Scope.TrySubmit", name, body)
	s.mustBeUsable("TrySubmit", m)
	site := promise.Locate(ctx)
	inside := s.memberAt(site.Frame()) != nil
	s.prepare(&site, inside, m)
	s.mu.Lock()
	err := s.offer(inside, m)
	s.mu.Unlock()
	m.refuse(err)
	return s.explainRefusal(context.Background(), inside, err)
}

func (s *Scope) prepare(site *promise.Site, inside bool, m *member) {
	m.scope, m.origin = s, new(origin)
	m.origin.site, m.origin.tracer = site.HandOff(&s.region, tracerAt(*site), !inside)
	m.Frame().Claim()
	m.bind()
}

// refuse settles a member that was prepared in vain, unless why is nil, so that hooks
// which have heard of it hear of its end.
func (m *member) refuse(why error) {
	if why != nil {
		m.task.Skip(m.site(), why).ValueOr(struct{}{})
	}
}

// offer accepts m if it can. s.mu is held.
func (s *Scope) offer(inside bool, m *member) error {
	switch {
	case s.closing && !inside || s.region.Signal().Err() != nil:
		return ErrScopeClosed
	case !s.hasRoom():
		return ErrScopeFull
	case !s.census.add():
		return ErrScopeClosed
	}
	s.accept(m)
	return nil
}

// explainRefusal makes the error of a cancelled scope match ErrScopeClosed. For a
// caller that shares the cancellation it is also an echo, which can be returned
// without burying the failure behind it.
func (s *Scope) explainRefusal(ctx context.Context, inside bool, err error) error {
	if err == nil || s.region.Signal().Err() == nil {
		return err
	}
	switch {
	case cancel.Is(ctx, err):
		return closedBy(err)
	case err != ErrScopeClosed:
		return err
	case ctx.Err() != nil:
		return closedBy(cancel.Err(ctx))
	case inside:
		return closedBy(cancel.Err(s.region.Context()))
	}
	return err
}

type closedError struct{ errtree.Wrapper }

func closedBy(why error) error { return closedError{errtree.Wrapper{Err: why}} }

func (e closedError) Error() string        { return ErrScopeClosed.Error() + ": " + e.Wrapper.Error() }
func (e closedError) Is(target error) bool { return target == ErrScopeClosed }
