package taskdebug

import (
	"fmt"
	"strings"
)

// String returns the snapshot as text: the findings, the live tree with like siblings folded
// into counts, the executors, the names and the recent requests. Names are in quotes, and each
// stays on its line.
func (s *Snapshot) String() string { return s.view("", nil).text() }

func (v *view) text() string {
	var b strings.Builder
	for _, f := range v.Findings {
		fmt.Fprintf(&b, "%s: %s", strings.ToUpper(string(f.Kind)), f.Message)
		if f.Count > 1 {
			fmt.Fprintf(&b, " (and %d like it)", f.Count-1)
		}
		fmt.Fprintf(&b, "\n  at %s%s\n", f.At, inTrace(f.TraceID))
		for line := range strings.Lines(f.Stack) {
			b.WriteString("    " + line)
		}
	}
	fmt.Fprintf(&b, "%d live tasks", len(v.Tasks))
	if v.Filter != "" {
		fmt.Fprintf(&b, ", of which %d match %s", v.Matches, quote(v.Filter))
	}
	b.WriteString("\n")
	v.writeChildren(&b, v.Root, "")
	for _, e := range v.Executors {
		fmt.Fprintf(&b, "executor %s: %d running, %d queued\n", quote(e.Name), e.Running, e.Queued)
	}
	for _, n := range v.Names {
		fmt.Fprintf(&b, "name %s: %d ended, %.3g a second, %d failed, p50 %s, p99 %s\n", quote(n.Name), n.Ended, n.Rate, n.Failed, brief(n.P50), brief(n.P99))
	}
	for _, r := range v.Requests {
		r.write(&b)
	}
	if v.MoreRequests > 0 {
		fmt.Fprintf(&b, "and %d more requests\n", v.MoreRequests)
	}
	return b.String()
}

func inTrace(id string) string {
	if id == "" {
		return ""
	}
	return ", in trace " + id
}

func (v *view) writeChildren(b *strings.Builder, parent group, indent string) {
	for _, g := range parent.Children {
		b.WriteString(indent)
		if g.Count > 1 {
			fmt.Fprintf(b, "%d × ", g.Count)
		}
		if g.Branch {
			b.WriteString("branch of ")
		}
		fmt.Fprintf(b, "%s %s; %s\n", quote(g.Name), strings.Join(g.Badges(), ", "), strings.Join(g.Details(), "; "))
		v.writeChildren(b, g, indent+"  ")
	}
	if parent.Omitted > 0 {
		fmt.Fprintf(b, "%sand %d more\n", indent, parent.Omitted)
	}
}

func (r requestView) write(b *strings.Builder) {
	fmt.Fprintf(b, "request, %s, %s ago%s\n", r.Why, r.Ago, inTrace(r.TraceID))
	for _, t := range r.Rows() {
		indent := strings.Repeat("  ", t.Depth+1)
		fmt.Fprintf(b, "%s%s; %s; %s\n", indent, strings.Join(append([]string{quote(t.Name)}, t.Badges()...), ", "), t.Times(), t.Defined)
		for _, note := range t.Notes() {
			fmt.Fprintf(b, "%s  - %s\n", indent, note)
		}
	}
	if r.Omitted > 0 {
		fmt.Fprintf(b, "  and %d more\n", r.Omitted)
	}
}
