package task

import (
	"cmp"
	"context"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/errtree"
	"github.com/cotask/cotask/internal/sched"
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
	at, err := promise.AwaitTransform(ctx, promise.OpSubmit)
	w := submission{member: m, inside: s.group.Contains(at.Site)}
	if err == nil {
		err = s.submit(at.Site, w, true)
	}
	return s.explainRefusal(at.Context(), w.inside, err)
}

// A submission is a call of Submit or TrySubmit.
type submission struct {
	member  *member
	inside  bool  // the context is a member's or the body's
	holdsUp bool  // the caller may be part of a member, or of what one waits for
	err     error // once it has waited
}

func (s *Scope) submit(from sched.Site, w submission, mayWait bool) error {
	s.prepare(w.member, new(from.HandOff(&s.group.Region, !w.inside)))
	s.mu.Lock()
	w.err = s.offer(w)
	s.mu.Unlock()
	defer func() {
		if w.err != nil { // hooks that have heard of the member must hear of its end
			w.member.Refuse(w.err)
		}
	}()
	if w.err != ErrScopeFull || !mayWait {
		return w.err
	}
	if holder := from.Holder(); holder != nil {
		w.holdsUp = holder.Run != nil || holder.Under(&s.mu)
		defer holder.AwaitPlaces(from)
		defer holder.Stall(&s.group, &s.mu).End()
	}
	s.awaitRoom(from, &w)
	return w.err
}

// awaitRoom sets w.err, even if an executor panics.
func (s *Scope) awaitRoom(from sched.Site, w *submission) {
	s.mu.Lock()
	if w.err = s.offer(*w); w.err != ErrScopeFull {
		s.mu.Unlock()
		return
	}
	s.places.watch()
	w.err = ErrScopeClosed // unless it is offered again
	line := &s.places.submitters
	if w.holdsUp {
		line = &s.places.insiders
	}
	answer, err := line.WaitWith(&s.mu, sched.Wait[submission]{Site: from, Op: promise.OpSubmit, Value: *w},
		sched.Mishaps[submission]{Undo: func(answer submission) { w.err = answer.err }})
	w.err = cmp.Or(err, answer.err)
}

// TrySubmit is Submit, but returns ErrScopeFull instead of waiting. It ignores the
// cancellation of ctx, so a handler can use it after its client has gone.
func (s *Scope) TrySubmit(ctx context.Context, name string, body func(context.Context) error) error {
	m := newVoidMember("Scope.TrySubmit", name, body)
	s.mustBeUsable("TrySubmit", m)
	site := sched.Locate(ctx)
	w := submission{member: m, inside: s.group.Contains(site)}
	return s.explainRefusal(context.Background(), w.inside, s.submit(site, w, false))
}

// offer accepts the member if it can. s.mu is held.
func (s *Scope) offer(w submission) error {
	switch {
	case s.closing && !w.inside || s.group.Cancelled():
		return ErrScopeClosed
	case !s.places.hasRoom() && (!w.holdsUp || !s.places.mayBeStuck()):
		return ErrScopeFull
	case !s.group.Add():
		return ErrScopeClosed
	}
	s.accept(w.member)
	return nil
}

// explainRefusal makes the error of a cancelled scope match ErrScopeClosed. For a
// caller that shares the cancellation it is also an echo, which can be returned
// without burying the failure behind it.
func (s *Scope) explainRefusal(ctx context.Context, inside bool, err error) error {
	if err == nil || !s.group.Cancelled() {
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
		return closedBy(cancel.Err(s.group.Context()))
	}
	return err
}

type closedError struct{ errtree.Wrapper }

func closedBy(why error) error { return closedError{errtree.Wrapper{Err: why}} }

func (e closedError) Error() string        { return ErrScopeClosed.Error() + ": " + e.Wrapper.Error() }
func (e closedError) Is(target error) bool { return target == ErrScopeClosed }
