package taskdebug

import (
	"fmt"
	"strings"
)

// String returns the snapshot as text for a person to read. The text has the findings, the tree of
// live tasks, the executors, the statistics for each name, the failures and the recent requests. In
// the tree, similar sibling tasks are folded into one line with a count.
//
// Task names are in quotes. A line break in a name is printed as a space, so a name never spans
// lines.
func (s *Snapshot) String() string {
	var q query
	if len(s.Stacks) > 0 {
		q.stacks = items{"all"}
	}
	return s.view(q).text()
}

// A printer writes lines at some depth.
type printer struct {
	*strings.Builder
	indent string
}

func (p printer) line(format string, args ...any) {
	fmt.Fprintf(p, "%s%s\n", p.indent, fmt.Sprintf(format, args...))
}

func (p printer) deeper(levels int) printer {
	return printer{p.Builder, p.indent + strings.Repeat("  ", levels)}
}

func (p printer) stack(text string) {
	for line := range strings.Lines(plainLines(text)) {
		p.line("%s", strings.TrimSuffix(line, "\n"))
	}
}

// count writes a line that has n in it, unless n is zero.
func (p printer) count(format string, n int) {
	if n > 0 {
		p.line(format, n)
	}
}

func (v *view) text() string {
	p := printer{Builder: new(strings.Builder)}
	for _, f := range v.Findings {
		f.write(p, "")
	}
	p.count("findings that the filter hides: %d", v.FindingsFilteredOut)
	for _, f := range v.PastFindings {
		f.write(p, "PAST ")
	}
	matches := ""
	if v.Filter != "" {
		matches = fmt.Sprintf(", of which %d match %s", v.Matches, quote(v.Filter))
	}
	p.line("%d live tasks%s, at %s", len(v.Tasks), matches, stamp(v.Time))
	v.Root.writeChildren(p)
	for _, e := range v.Executors {
		p.line("executor %s: %d running, %d queued", quote(e.Name), e.Running, e.Queued)
	}
	for _, n := range v.Names {
		n.write(p)
	}
	for _, f := range v.Failures {
		f.write(p)
	}
	p.count("requests in this link that are no longer kept: %d", v.LostRequests)
	for _, r := range v.Requests {
		r.write(p)
	}
	p.count("and %d more requests", v.MoreRequests)
	return p.String()
}

func inTrace(id string) string {
	if id == "" {
		return ""
	}
	return ", in trace " + id
}

func (f findingView) write(p printer, prefix string) {
	others := ""
	if f.Count > 1 {
		others = fmt.Sprintf(" (and %d like it)", f.Count-1)
	}
	p.line("%s%s: %s%s", prefix, strings.ToUpper(string(f.Kind)), f.Message, others)
	p.deeper(1).line("at %s%s; %s", f.At, inTrace(f.TraceID), strings.Join(f.When, "; "))
	p.deeper(2).stack(f.Stack)
}

func (g group) writeChildren(p printer) {
	for _, child := range g.Children {
		prefix := ""
		if child.Count > 1 {
			prefix = fmt.Sprintf("%d × ", child.Count)
		}
		if child.Branch {
			prefix += "branch of "
		}
		p.line("%s%s %s; %s", prefix, quote(child.Name), strings.Join(child.Badges(), ", "), strings.Join(child.Details(), "; "))
		for _, s := range child.Stacks {
			p.deeper(1).line("- %d × %s; the oldest is %s", s.Count, s.Heading(), s.Oldest())
			p.deeper(3).stack(s.Text)
		}
		p.deeper(1).count("- and %d with other stacks", child.OmittedStacks)
		child.writeChildren(p.deeper(1))
	}
	p.count("and %d more", g.Omitted)
}

func (n nameView) write(p printer) {
	figures := func(f Figures) string {
		if f.Ended == 0 {
			return "none ended"
		}
		return fmt.Sprintf("%d ended, %s a second, %d failed, p50 %s, p99 %s", f.Ended, number(f.Rate), f.Failed, brief(f.P50), brief(f.P99))
	}
	p.line("name %s: %s", quote(n.Name.Name), strings.Join(append([]string{figures(n.Figures)}, n.Changes()...), "; "))
	p = p.deeper(1)
	p.line("last minute: %s", figures(n.LastMinute))
	p.line("before: %s", figures(n.Before))
	share := func(s Share) string {
		if s.Tasks == 0 {
			return fmt.Sprintf("%s of its time (%s)", percent(s.Fraction), brief(s.Time))
		}
		return fmt.Sprintf("%s of its time (%s in %s tasks)", percent(s.Fraction), brief(s.Time), number(s.Tasks))
	}
	for _, c := range n.Children {
		change := changeOf(c)
		if change != "" {
			change = "; " + change
		}
		p.line("child %s: last minute %s; before %s%s", quote(c.Name), share(c.LastMinute), share(c.Before), change)
	}
}

func (f failureView) write(p printer) {
	at := ""
	if f.At != "" {
		at = " at " + plain(f.At)
	}
	p.line("failure of %s, %d ×, %s%s: %s", quote(f.Task), f.Count, plain(f.Type), at, f.Gist())
	p = p.deeper(1)
	p.line("%s", strings.Join(f.When, "; "))
	p.line("example, from %s%s: %s", stamp(f.Example.Time), inTrace(f.Example.TraceID), plain(f.Example.Error))
	p.deeper(1).stack(f.Example.Stack)
	if f.Request != nil {
		f.Request.write(p)
	}
}

func (r requestView) write(p printer) {
	p.line("request, %s, %s ago, at %s%s", r.Why, r.Ago, stamp(r.Time), inTrace(r.TraceID))
	for _, t := range r.Rows {
		row := p.deeper(t.Depth + 1)
		row.line("%s; %s; %s", strings.Join(append([]string{quote(t.Name)}, t.Badges()...), ", "), t.Times(), t.Defined)
		for _, note := range t.Notes() {
			row.deeper(1).line("- %s", note)
		}
	}
	p.deeper(1).count("and %d that the filter hides", r.FilteredOut)
	p.deeper(1).count("and %d more", r.Omitted)
	p.deeper(2).stack(r.Stack)
}
