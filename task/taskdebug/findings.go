package taskdebug

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// A Finding is a problem that a [Monitor] has detected, such as a deadlock. It names the task that
// is most likely to blame. If several similar tasks have the same problem, one Finding stands for
// them all and describes the worst case.
type Finding struct {
	// Kind says which problem this is.
	Kind Kind `json:"kind"`

	// TaskID is the ID of the task that is to blame.
	TaskID uint64 `json:"task_id,string"`

	// Task is the name of the task that is to blame.
	Task string `json:"task"`

	// Count is the number of similar cases that this Finding stands for, including the one that it
	// describes.
	Count int `json:"count"`

	// Message describes the problem for a person to read.
	Message string `json:"message"`

	// Since is when the problem began.
	Since time.Time `json:"since"`

	// Deadline is set only for a [Cycle] that a context's deadline is going to end. It is the time
	// of that deadline.
	Deadline time.Time `json:"deadline,omitzero"`

	// At is the file:line at which the task is waiting. If that line is unknown, At is where the
	// task's body is defined. For [UnreleasedKeep], At is the call of task.Keep, or the task's body
	// if the result is a response from package taskhttp.
	At string `json:"at"`

	// Stack is the task's stack, in the same format as the Text of a [Stack]. For [UnreleasedKeep],
	// it is the stack of the call of task.Keep. Stack is empty if the Monitor could not tell for
	// certain which goroutine's stack is the task's.
	Stack string `json:"stack,omitempty"`

	// TraceID is the ID of the task's OpenTelemetry trace, or empty if there is none.
	TraceID string `json:"trace_id,omitempty"`
}

// A Kind says which problem a [Finding] reports.
type Kind string

// These are the kinds of finding, the most serious first. [Limits] says how long each problem other
// than a Cycle must last before it is reported.
const (
	// Cycle means that tasks are deadlocked: each task is waiting for the next.
	Cycle Kind = "cycle"

	// HeldTurn means that a task has been blocking or computing without giving up its executor's
	// turn, so that other tasks cannot use that turn.
	HeldTurn Kind = "held turn"

	// StalledLimit means that tasks are queued behind a scope's Limit, and all the tasks that have
	// a slot are waiting.
	StalledLimit Kind = "stalled limit"

	// IgnoredCancellation means that a task was cancelled but has not returned.
	IgnoredCancellation Kind = "ignored cancellation"

	// UnreleasedKeep means that a task called task.Keep and nothing has released it. The usual
	// cause is a response body or sql.Rows that was not closed.
	UnreleasedKeep Kind = "unreleased Keep"
)

// finding blames culprit for something that has lasted so long.
func (in *inquiry) finding(culprit *observed, lasted time.Duration, message string) Finding {
	p := in.evidence(culprit)
	return Finding{
		TaskID: culprit.ID, Task: culprit.Name, Message: message, Since: in.ago(lasted),
		At: cmp.Or(p.site(), culprit.Defined), Stack: p.String(), TraceID: culprit.TraceID,
	}
}

// likeness is the same for tasks that are instances of one thing, even if they have ids in their names.
func (t *Task) likeness() string { return withoutIDs(t.Name) + "\x00" + t.Defined }

func (in *inquiry) heldTurns() []lead {
	limit, all := in.monitor.limits.Turn, tally[*observed]{}
	for _, o := range in.tasks {
		calleeIsToBlame := o.above != nil && o.above.TurnHeld >= limit
		if o.TurnHeld >= limit && !calleeIsToBlame {
			all.add(o.likeness(), o, o.TurnHeld)
		}
	}
	return all.leads(HeldTurn, func(o *observed) Finding {
		return in.finding(o, o.TurnHeld, fmt.Sprintf(
			"task %s has held a turn of executor %s for %s without waiting in cotask", o.title(), quote(o.Executor), brief(o.TurnHeld)))
	})
}

func (in *inquiry) ignoredCancellations() []lead {
	all := tally[*observed]{}
	for _, o := range in.tasks {
		if o.CancelledFor < in.monitor.limits.Cancelled || o.CleaningUp {
			continue
		}
		isVictim := o.State == Parked && slices.ContainsFunc(o.children, func(child *observed) bool { return child.Cause != "" })
		if !isVictim {
			all.add(o.likeness(), o, o.CancelledFor)
		}
	}
	return all.leads(IgnoredCancellation, func(o *observed) Finding {
		message := fmt.Sprintf("task %s is still %s, %s after it was cancelled (%s)", o.title(), o.doing(), brief(o.CancelledFor), plain(o.Cause))
		if o.owner != nil {
			message += ", and holds up " + o.owner.title()
		}
		return in.finding(o, o.CancelledFor, message)
	})
}
