package taskdebug

import (
	"fmt"
	"sync"
	"time"

	"github.com/cotask/cotask/internal/sched"
)

// A standstill is the members of one scope that has a Limit.
type standstill struct {
	queued, holders int
	oldest          *Task // of the queued
	culprit         *Task // of what the holders are doing, the wait that has lasted longest
	moving          bool
}

// stalledLimits finds members that have long been queued, while nothing has stirred in those that
// hold the places.
func (in *inquiry) stalledLimits() []Finding {
	limit := in.monitor.limits.Stalled
	scopes := map[sync.Locker]*standstill{}
	for i := range in.tasks {
		task := &in.tasks[i]
		if task.State != Queued || in.seen[task.ID].frame != nil {
			continue
		}
		if scope, isQueued, _ := in.standing(task); isQueued {
			if scopes[scope] == nil {
				scopes[scope] = &standstill{oldest: task}
			}
			scopes[scope].queued++
		}
	}
	for i := 0; i < len(in.tasks) && len(scopes) > 0; i++ {
		if scope, _, hasPlace := in.standing(&in.tasks[i]); hasPlace && scopes[scope] != nil {
			scopes[scope].holders++
			in.inspect(scopes[scope], &in.tasks[i], limit)
		}
	}

	var all tally[*standstill]
	for _, s := range scopes {
		if !s.moving && s.culprit != nil && s.oldest.InState >= limit {
			all.add(s.culprit.Name+"\x00"+s.culprit.Defined, s, s.oldest.InState)
		}
	}
	return all.findings(func(s *standstill) Finding {
		return in.finding(StalledLimit, s.culprit, fmt.Sprintf(
			"task %s has been %s for %s in a place under a Limit, all %d of whose holders are parked; %d members are queued, %s for %s",
			s.culprit.title(), s.culprit.doing(), brief(s.culprit.InState), s.holders, s.queued, s.oldest.title(), brief(s.oldest.InState)))
	})
}

// standing is sched.PlaceInfo.Standing for a task, which may be no member of a scope with a limit.
func (in *inquiry) standing(task *Task) (scope sync.Locker, isQueued, hasPlace bool) {
	place := sched.Locate(in.seen[task.ID].ctx).Place()
	if parent := in.byID[task.ParentID]; place == nil || parent != nil && place == sched.Locate(in.seen[parent.ID].ctx).Place() {
		return nil, false, false
	}
	return place.Standing()
}

// inspect looks at a holder and all below it.
func (in *inquiry) inspect(s *standstill, holder *Task, limit time.Duration) {
	for pending := []*Task{holder}; len(pending) > 0 && !s.moving; {
		task := pending[len(pending)-1]
		pending = append(pending[:len(pending)-1], in.children[task.ID]...)
		s.moving = task.State == Running || task.InState < limit
		if task.State == Parked && len(in.children[task.ID]) == 0 && (s.culprit == nil || task.InState > s.culprit.InState) {
			s.culprit = task
		}
	}
}
