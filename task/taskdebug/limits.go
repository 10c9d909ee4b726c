package taskdebug

import (
	"fmt"
	"sync"
	"time"

	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
)

// A standstill is the members of one scope that has a Limit.
type standstill struct {
	queued, holders int
	oldest          *observed // of the queued
	culprit         *observed // of what the holders are doing, the wait that has lasted longest
	moving          bool
}

// stalledLimits finds members that have long been queued, while nothing has stirred in those that
// hold the slots.
func (in *inquiry) stalledLimits() []lead {
	limit := in.monitor.limits.Stalled
	scopes := map[sync.Locker]*standstill{}
	for _, task := range in.tasks {
		if task.State != Queued || task.frame != nil {
			continue
		}
		if scope, isQueued, _ := task.underLimit(); isQueued {
			if scopes[scope] == nil {
				scopes[scope] = &standstill{oldest: task}
			}
			scopes[scope].queued++
		}
	}
	for i := 0; i < len(in.tasks) && len(scopes) > 0; i++ {
		if scope, _, hasSlot := in.tasks[i].underLimit(); hasSlot && scopes[scope] != nil {
			scopes[scope].holders++
			scopes[scope].inspect(in.tasks[i], limit)
		}
	}

	all := tally[*standstill]{}
	for _, s := range scopes {
		if !s.moving && s.culprit != nil && s.oldest.InState >= limit {
			all.add(s.culprit.likeness(), s, s.oldest.InState)
		}
	}
	return all.leads(StalledLimit, func(s *standstill) Finding {
		return in.finding(s.culprit, min(s.culprit.InState, s.oldest.InState), fmt.Sprintf(
			"task %s has been %s for %s in a slot under a Limit, all %d of whose holders are parked; the queue has %d, and %s has been in it for %s",
			s.culprit.title(), s.culprit.doing(), brief(s.culprit.InState), s.holders, s.queued, s.oldest.title(), brief(s.oldest.InState)))
	})
}

// underLimit is sched.SlotInfo.Standing for a task, which may be no member of a scope with a limit.
func (o *observed) underLimit() (scope sync.Locker, isQueued, hasSlot bool) {
	slot := sched.Locate(o.ctx).Slot()
	if slot == nil || o.owner != nil && slot == sched.Locate(o.owner.ctx).Slot() {
		return nil, false, false
	}
	return slot.Standing()
}

// inspect looks at a holder and all below it.
func (s *standstill) inspect(holder *observed, limit time.Duration) {
	for pending := []*observed{holder}; len(pending) > 0 && !s.moving; {
		task := pending[len(pending)-1]
		pending = append(pending[:len(pending)-1], task.children...)
		s.moving = task.State == Running || task.Op == promise.OpBlocking || task.InState < limit
		if task.State == Parked && len(task.children) == 0 && (s.culprit == nil || task.InState > s.culprit.InState) {
			s.culprit = task
		}
	}
}
