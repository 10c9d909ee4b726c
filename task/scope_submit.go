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
	return s.submit(ctx, "Submit", newVoidMember("Scope.Submit", name, body), true)
}

// TrySubmit is Submit, but returns ErrScopeFull instead of waiting. It ignores the
// cancellation of ctx, so a handler can use it after its client has gone.
func (s *Scope) TrySubmit(ctx context.Context, name string, body func(context.Context) error) error {
	return s.submit(ctx, "TrySubmit", newVoidMember("Scope.TrySubmit", name, body), false)
}

// Submit is Scope.Submit for a task, modifiers and all, and returns its Future. The task has a
// context of its own, as under Start. With an error it is settled, and has never begun.
func (t *Task[T]) Submit(ctx context.Context, s *Scope) (*Future[T], error) {
	return t.submit(ctx, "Submit", s, true)
}

// TrySubmit is to Task.Submit what Scope.TrySubmit is to Scope.Submit.
func (t *Task[T]) TrySubmit(ctx context.Context, s *Scope) (*Future[T], error) {
	return t.submit(ctx, "TrySubmit", s, false)
}

func (t *Task[T]) submit(ctx context.Context, call string, s *Scope, mayWait bool) (*Future[T], error) {
	f := t.futureIn(call, s)
	if err := s.submit(ctx, call, f.member, mayWait); err != nil {
		return nil, err
	}
	return f, nil
}

// A submission is a call of Submit or TrySubmit.
type submission struct {
	member  *member
	inside  bool  // the context is a member's or the body's
	holdsUp bool  // the caller may be part of a member, or of what one waits for
	err     error // once it has waited
}

func (s *Scope) submit(ctx context.Context, call string, m *member, mayWait bool) error {
	s.mustBeUsable(call, m)
	from, region := sched.Locate(ctx), &s.group.Region
	if m.stopper != nil {
		region = s.claimStarted(call, m)
	}
	w := submission{member: m, inside: s.group.Contains(from), err: sched.ErrInterrupted}
	s.prepare(m, new(from.HandOff(region, !w.inside)))
	defer func() {
		if w.err == nil {
			return
		}
		if m.stopper != nil {
			defer region.Close()
		}
		m.Refuse(w.err)
		if m.Task.Outcome().Unwound() { // in Finally
			_, _ = m.Task.Outcome().Raise()
		}
	}()
	caller := context.Background() // TrySubmit ignores the cancellation
	if mayWait {
		at, err := promise.AwaitTransform(ctx, promise.OpSubmit)
		from, caller = at.Site, at.Context()
		if err != nil {
			w.err = err
			return s.explainRefusal(caller, w.inside, err)
		}
	}
	s.mu.Lock()
	w.err = s.offer(w)
	s.mu.Unlock()
	if w.err == ErrScopeFull && mayWait {
		s.awaitRoom(from, &w)
	}
	return s.explainRefusal(caller, w.inside, w.err)
}

// awaitRoom sets w.err, even if an executor panics.
func (s *Scope) awaitRoom(from sched.Site, w *submission) {
	if holder := from.Holder(); holder != nil {
		w.holdsUp = holder.Run != nil || holder.Under(&s.mu)
		defer holder.AwaitPlaces(from)
		defer holder.Stall(&s.group, &s.mu).End()
	}
	s.mu.Lock()
	w.err = s.offer(*w)
	if w.err != ErrScopeFull {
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
