package promise

import (
	"context"
	"slices"

	"github.com/cotask/cotask/internal/report"
	"github.com/cotask/cotask/trycontainer"
)

func (s Site) awaitHooks(op Op) (context.Context, error) {
	info := s.frame.Task().Info()
	for i := range s.hooks.list {
		if await := s.hooks.list[i].Await; await != nil {
			ctx, err := await(s.ctx, info, op)
			if err != nil {
				return s.ctx, err
			}
			s.ctx = mustDerive(ctx, "Await")
		}
	}
	return s.ctx, nil
}

func (s *Site) suspendHooks(op Op, blocker Blocker) {
	if s.hooks != nil && s.hooks.parking {
		s.callSuspend(op, blocker)
	}
}

func (s *Site) resumeHooks() {
	if s.hooks != nil && s.hooks.parking {
		s.callResume()
	}
}

func (s *Site) callSuspend(op Op, blocker Blocker) {
	info := s.frame.Task().Info()
	info.Blocker = blocker
	for i := range s.hooks.list {
		if suspend := s.hooks.list[i].Suspend; suspend != nil {
			suspend(s.ctx, info, op)
		}
	}
}

func (s *Site) callResume() {
	info := s.frame.Task().Info()
	for i := range s.hooks.list {
		if resume := s.hooks.list[i].Resume; resume != nil {
			resume(s.ctx, info)
		}
	}
}

func (s *Site) keepHooks() (released []func()) {
	if s.hooks == nil {
		return nil
	}
	for i := range s.hooks.list {
		if keep := s.hooks.list[i].Keep; keep != nil {
			if fn := keep(s.ctx, s.frame.Task().Info()); fn != nil {
				released = append(released, fn)
			}
		}
	}
	return released
}

func mustDerive(ctx context.Context, hook string) context.Context {
	if ctx == nil {
		panic("promise: the " + hook + " hook returned a nil context")
	}
	return ctx
}

func (s Site) queueHooks(info Info) {
	for i := range s.hooks.list {
		if queue := s.hooks.list[i].Queue; queue != nil {
			s.logPanic(info, func() { queue(s.ctx, info) })
		}
	}
}

// Branch calls the Branch hooks. The caller must call ended, unless it is nil.
func (s Site) Branch() (ended func()) {
	if s.hooks == nil || !s.hooks.parking {
		return nil
	}
	info := s.frame.Task().Info()
	if t := s.frame.Task(); t != nil && t.rare() != nil && t.rare().home != nil {
		info.Executor = t.rare().home // an abandonable body has yet to hop there
	}
	var ends []func()
	for i := range s.hooks.list {
		if branch := s.hooks.list[i].Branch; branch != nil {
			s.logPanic(info, func() { ends = append(ends, branch(s.ctx, info)) })
		}
	}
	return func() {
		for _, end := range slices.Backward(ends) {
			if end != nil {
				s.logPanic(info, end)
			}
		}
	}
}

// logPanic calls a hook at a moment when no task could take the panic as its own.
func (s Site) logPanic(info Info, hook func()) {
	if err := trycontainer.Catch(func() (_ struct{}, _ error) { hook(); return }).Err(); err != nil {
		report.Failure(s.ctx, info.Name, err)
	}
}
