package taskdebug

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// mostRequests is how many the page and the text show at once, besides those that have been opened.
const mostRequests = 30

// A view is a snapshot as the page and the text show it.
type view struct {
	*Snapshot
	Filter string

	Findings, PastFindings []findingView
	FindingsFilteredOut    int // of those that are not over

	Root    group
	Matches int

	Names    []nameView
	Failures []failureView

	Requests     []requestView
	MoreRequests int
	LostRequests int // that the query names, and that are no longer kept
}

// A findingView is a finding, which may be over.
type findingView struct {
	Finding
	Item string // stays the same once it is over, so that its stack stays open
	When []string
}

type nameView struct {
	Name
	Item   string
	IsOpen bool
}

type failureView struct {
	*Failure
	Item    string
	IsOpen  bool
	When    []string
	Request *requestView // the example's; may be nil
}

func (s *Snapshot) view(q query) *view {
	v := &view{Snapshot: s, Filter: q.typed}
	var chosen []*Task
	v.Root, v.Matches, chosen = s.fold(q)
	v.addFindings(q.filter, chosen)
	for _, n := range s.Names {
		if q.filter.matches(quote(n.Name)) || slices.ContainsFunc(n.Children, func(c Child) bool { return q.filter.matches(quote(c.Name)) }) {
			item := "name-" + digest(n.Name)
			v.Names = append(v.Names, nameView{n, item, q.open.has(item)})
		}
	}
	v.addFailures(q)
	v.addRequests(q)
	return v
}

func (v *view) ago(t time.Time) string { return brief(max(v.Time.Sub(t), 0).Round(time.Second)) }

// moment returns a time, and how long ago it was.
func (v *view) moment(t time.Time) string { return stamp(t) + " (" + v.ago(t) + " ago)" }

func (v *view) addFindings(by filter, chosen []*Task) {
	item := func(f Finding) string { return "finding-" + digest(string(f.Kind), withoutIDs(f.Task)) }
	for _, f := range v.Snapshot.Findings {
		if by.matchesFinding(&f, chosen) {
			v.Findings = append(v.Findings, findingView{f, item(f), []string{"since " + v.moment(f.Since)}})
		}
	}
	v.FindingsFilteredOut = len(v.Snapshot.Findings) - len(v.Findings)
	for _, f := range v.Snapshot.PastFindings {
		if !by.matchesFinding(&f.Finding, chosen) {
			continue
		}
		when := []string{"began " + v.moment(f.Since), "lasted " + brief(f.Until.Sub(f.Since).Round(time.Second/10)), "described as it was at " + stamp(f.Seen)}
		if f.Times > 1 {
			when = append(when, fmt.Sprintf("%d times since %s", f.Times, stamp(f.First)))
		}
		v.PastFindings = append(v.PastFindings, findingView{f.Finding, item(f.Finding), when})
	}
}

func (v *view) addFailures(q query) {
	for i := range v.Snapshot.Failures {
		f := &v.Snapshot.Failures[i]
		if !q.filter.matchesFailure(f) {
			continue
		}
		shown := failureView{Failure: f, Item: "failure-" + digest(f.Task, f.Type, f.Message, f.At), When: []string{"last " + v.moment(f.Last), "first " + v.moment(f.First)}}
		shown.IsOpen = q.open.has(shown.Item)
		if r := f.Example.Request; r != nil {
			tasks := q.filter.tasksOf(r)
			if len(tasks) == 0 { // the filter has matched something that only the kind has, such as the type
				tasks = r.Tasks
			}
			shown.Request = new(v.request(r, tasks))
			if r.Stack == f.Example.Stack {
				shown.Request.Stack = "" // it is shown above the waterfall
			}
		}
		v.Failures = append(v.Failures, shown)
	}
}

func (v *view) addRequests(q query) {
	for i := range v.Recent {
		r := &v.Recent[i]
		switch tasks := q.filter.tasksOf(r); {
		case len(tasks) == 0:
		case len(v.Requests) < mostRequests || slices.Contains(q.open, r.item()):
			v.Requests = append(v.Requests, v.request(r, tasks))
		default:
			v.MoreRequests++
		}
	}
	for _, item := range q.open {
		if strings.HasPrefix(item, requestPrefix) && !slices.ContainsFunc(v.Recent, func(r Request) bool { return r.item() == item }) {
			v.LostRequests++
		}
	}
}

// Failed counts the tasks that have failed lately, whatever the filter.
func (v *view) Failed() (n int) {
	for _, name := range v.Snapshot.Names {
		n += name.Failed
	}
	return n
}

// Slower returns the names that have become slower, whatever the filter. It is short enough for one line.
func (v *view) Slower() string {
	const most = 5
	var names []string
	for _, n := range v.Snapshot.Names {
		if n.Slowdown > 0 {
			names = append(names, quote(n.Name))
		}
	}
	if len(names) > most {
		names = append(names[:most], fmt.Sprintf("and %d more", len(names)-most))
	}
	return strings.Join(names, ", ")
}

// Changes says what stands out in the last minute.
func (n nameView) Changes() (changes []string) {
	if n.Slowdown > 0 {
		changes = append(changes, fmt.Sprintf("%s (mean %s, was %s)", slower(n.Slowdown), brief(n.LastMinute.Mean), brief(n.Before.Mean)))
	}
	switch {
	case len(n.Children) == 0 || n.Children[0].growth() == 0:
	case n.Children[0].Name == ownTime:
		changes = append(changes, "its own time "+changeOf(n.Children[0]))
	default:
		changes = append(changes, "child "+quote(n.Children[0].Name)+" "+changeOf(n.Children[0]))
	}
	return changes
}

// changeOf says what stands out about c, or returns "".
func changeOf(c Child) string {
	switch {
	case c.New:
		return "is new"
	case c.Slowdown > 0:
		return slower(c.Slowdown)
	}
	return ""
}

// Gist is the message of a failure, with its numbers if there has been only one.
func (f failureView) Gist() string {
	if f.Count == 1 {
		return short(f.Example.Error)
	}
	return plain(f.Message)
}
