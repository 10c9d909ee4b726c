package taskdebug

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// A Finding is something that looks wrong.
type Finding struct {
	Kind    Kind   `json:"kind"`
	TaskID  uint64 `json:"task_id,string"` // the culprit
	Task    string `json:"task"`           // its name
	Count   int    `json:"count"`          // of tasks like it with this finding; it is the worst
	Message string `json:"message"`

	Since    time.Time `json:"since"`             // when the culprit began to do it
	Deadline time.Time `json:"deadline,omitzero"` // that will end a Cycle, if there is one

	// At is the file:line where the culprit waits, or else where its body is. For UnreleasedKeep,
	// this and the stack are of the call of Keep. The stack is in the form of Stack.Text. It is
	// empty if it could not be told for certain from those of other goroutines.
	At      string `json:"at"`
	Stack   string `json:"stack,omitempty"`
	TraceID string `json:"trace_id,omitempty"`
}

// A Kind is a kind of Finding.
type Kind string

// The kinds, the gravest first.
const (
	Cycle               Kind = "cycle"                // tasks wait for each other
	HeldTurn            Kind = "held turn"            // see Limits.Turn
	StalledLimit        Kind = "stalled limit"        // see Limits.Stalled
	IgnoredCancellation Kind = "ignored cancellation" // see Limits.Cancelled
	UnreleasedKeep      Kind = "unreleased Keep"      // see Limits.Keep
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
