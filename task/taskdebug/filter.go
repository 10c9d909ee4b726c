package taskdebug

import (
	"fmt"
	"regexp"
	"slices"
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
	return slices.ContainsFunc(fields, func(field string) bool { return strings.Contains(normal(field), string(f)) })
}

func (f filter) matchesTask(t *Task) bool {
	return f.matches(t.title(), t.Name+" "+tag(t.ID), t.Defined, t.Detail, t.Executor, t.Cause, t.TraceID) || f.matches(t.badges()...) ||
		t.Branch && f.matches("branch of "+t.Name)
}

func (f filter) matchesRequest(r *Request) bool {
	return f.matches(string(r.Why), r.TraceID) || slices.ContainsFunc(r.Tasks, func(t EndedTask) bool {
		return f.matches(title(t.Name, t.ID), t.Defined, t.Error) || f.matches(t.badges()...)
	})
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
