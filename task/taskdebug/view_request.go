package taskdebug

import (
	"fmt"
	"strings"
	"time"
)

// A requestView is a request with the rows of its waterfall that the filter has left.
type requestView struct {
	*Request
	Root        EndedTask
	Stack       string // the request's, unless that is shown elsewhere
	Rows        []endedView
	FilteredOut int // tasks
	Item, Ago   string
}

func (v *view) request(r *Request, tasks []EndedTask) requestView {
	shown := requestView{Request: r, Root: r.Tasks[0], Stack: r.Stack, FilteredOut: len(r.Tasks) - len(tasks), Item: r.item(), Ago: v.ago(r.Time)}
	for _, t := range tasks {
		shown.Rows = append(shown.Rows, endedView{t, max(shown.Root.Duration, 1)})
	}
	return shown
}

// An endedView is one row of a waterfall.
type endedView struct {
	EndedTask
	scale time.Duration
}

// Indent stops at a depth that leaves room for the name.
func (t endedView) Indent() string { return strings.Repeat("\u2002", min(t.Depth, 12)) }

// Badges are those of the filter.
func (t endedView) Badges() []string { return t.badges() }

// Percent returns d as a share of the request's time.
func (t endedView) Percent(d time.Duration) string {
	return fmt.Sprintf("%.2f%%", 100*float64(d)/float64(t.scale))
}

// Times says how the task's were spent.
func (t endedView) Times() string {
	return fmt.Sprintf("%s from %s: running %s, queued %s, parked %s", brief(t.Duration), brief(t.Start), brief(t.TimeRunning), brief(t.TimeQueued), brief(t.TimeParked))
}

// Notes says what went wrong, in order.
func (t endedView) Notes() (notes []string) {
	for i, r := range t.Retries {
		notes = append(notes, fmt.Sprintf("attempt %d failed at %s: %s", i+1, brief(r.At), plain(r.Error)))
	}
	if t.CancelledBy != "" {
		notes = append(notes, "cancelled by "+quote(t.CancelledBy))
	}
	if t.Error != "" {
		notes = append(notes, plain(t.Error))
	}
	return notes
}
