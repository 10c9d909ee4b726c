package taskdebug

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// mostRequests is how many the page and the text show at once.
const mostRequests = 30

// A view is a snapshot as the page and the text show it.
type view struct {
	*Snapshot
	Filter       string
	Root         group
	Matches      int
	Names        []Name
	Requests     []requestView
	MoreRequests int
}

// view narrows s by the filter. The groups with the unfolded keys show their members.
func (s *Snapshot) view(text string, unfolded []string) *view {
	f := newFilter(text)
	v := &view{Snapshot: s, Filter: strings.TrimSpace(plain(text))}
	v.Root, v.Matches = s.fold(f, unfolded)
	v.Names = slices.DeleteFunc(slices.Clone(s.Names), func(n Name) bool { return !f.matches(quote(n.Name)) })
	for i := range s.Recent {
		switch r := &s.Recent[i]; {
		case !f.matchesRequest(r):
		case len(v.Requests) < mostRequests:
			v.Requests = append(v.Requests, requestView{r, r.Tasks[0], brief(max(s.Time.Sub(r.Time), 0).Round(time.Second))})
		default:
			v.MoreRequests++
		}
	}
	return v
}

// Failures counts the tasks that have failed lately, whatever the filter.
func (v *view) Failures() (n int) {
	for _, name := range v.Snapshot.Names {
		n += name.Failed
	}
	return n
}

type requestView struct {
	*Request
	Root EndedTask
	Ago  string
}

// An endedView is one row of a waterfall.
type endedView struct {
	EndedTask
	scale time.Duration
}

// Rows returns the waterfall.
func (r requestView) Rows() (rows []endedView) {
	for _, t := range r.Tasks {
		rows = append(rows, endedView{t, max(r.Root.Duration, 1)})
	}
	return rows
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
