package taskdebug

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A filter is what the reader has typed or pasted, made ready to match. The empty one matches all.
type filter string

var traceparent = regexp.MustCompile(`\b[0-9a-f]{2}-([0-9a-f]{32})-[0-9a-f]{16}-[0-9a-f]{2}\b`)

func newFilter(text string) filter {
	if match := traceparent.FindStringSubmatch(normal(text)); match != nil {
		return filter(match[1])
	}
	return filter(normal(text))
}

func normal(text string) string {
	return strings.ToLower(strings.Join(strings.Fields(plain(text)), " "))
}

func (f filter) matches(fields ...string) bool {
	return f == "" || slices.ContainsFunc(fields, func(field string) bool { return strings.Contains(normal(field), string(f)) })
}

func (f filter) matchesTask(t *Task) bool {
	return f.matches(t.title(), t.Name+" "+tag(t.ID), t.Defined, t.Detail, t.Executor, t.Cause, t.TraceID) || f.matches(t.badges()...) ||
		t.Branch && f.matches("branch of "+t.Name)
}

// matchesFinding reports whether a finding mentions the filter, or a task among those that it has chosen.
func (f filter) matchesFinding(finding *Finding, chosen []*Task) bool {
	if f.matches(string(finding.Kind), finding.Message, finding.At, finding.Stack, finding.TraceID) {
		return true
	}
	var mentioned []uint64
	for _, match := range tagInMessage.FindAllStringSubmatch(finding.Message, -1) {
		short, _ := strconv.ParseUint(match[1], 16, 64)
		mentioned = append(mentioned, short)
	}
	return slices.ContainsFunc(chosen, func(t *Task) bool { return t.Name == finding.Task || slices.Contains(mentioned, t.ID>>tagShift) })
}

var tagInMessage = regexp.MustCompile(`" #([0-9a-f]{6})\b`)

func (f filter) matchesFailure(x *Failure) bool {
	return f.matches(quote(x.Task), x.Type, x.Message, x.At, x.Example.Error, x.Example.Stack, x.Example.TraceID)
}

// tasksOf returns the tasks of r that match, with their ancestors and descendants. It returns
// them all if the request as a whole matches.
func (f filter) tasksOf(r *Request) (tasks []EndedTask) {
	if f.matches(string(r.Why), r.TraceID, r.Stack) {
		return r.Tasks
	}
	var ancestors []EndedTask // of the task at hand, which have yet to be added
	matchDepth := -1          // of the match that the task at hand is below, if there is one
	for _, t := range r.Tasks {
		if t.Depth <= matchDepth {
			matchDepth = -1
		}
		ancestors = slices.DeleteFunc(ancestors, func(a EndedTask) bool { return a.Depth >= t.Depth })
		ancestors = append(ancestors, t)
		if matchDepth < 0 && (f.matches(title(t.Name, t.ID), t.Defined, t.Error) || f.matches(t.badges()...)) {
			matchDepth = t.Depth
		}
		if matchDepth >= 0 {
			tasks, ancestors = append(tasks, ancestors...), ancestors[:0]
		}
	}
	return tasks
}

// badges returns the words that the page sets off in a task's row.
func (t *Task) badges() []string {
	badges := []string{t.doing()}
	if t.Cause != "" {
		badges = append(badges, "cancelled")
	}
	if t.CleaningUp {
		badges = append(badges, "cleaning up")
	}
	return badges
}

func (t EndedTask) badges() (badges []string) {
	if t.Outcome != "ok" {
		badges = append(badges, strings.Replace(t.Outcome, "canceled", "cancelled", 1))
	}
	if t.Hedge {
		badges = append(badges, "hedge")
	}
	if t.Attempts > 1 {
		badges = append(badges, fmt.Sprint(t.Attempts, " attempts"))
	}
	return badges
}
