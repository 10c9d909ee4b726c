package taskdebug

import (
	"fmt"
	"strings"
)

// String returns the snapshot as text: the findings, the tree with like siblings folded
// into counts, and the executors. Names and causes are quoted.
func (s *Snapshot) String() string { return s.text("") }

func (s *Snapshot) text(filter string) string {
	var b strings.Builder
	for _, f := range s.Findings {
		fmt.Fprintf(&b, "%s: %s", strings.ToUpper(string(f.Kind)), f.Message)
		if f.Count > 1 {
			fmt.Fprintf(&b, " (and %d like it)", f.Count-1)
		}
		b.WriteString("\n")
		for line := range strings.Lines(f.Stack) {
			b.WriteString("    " + line)
		}
	}
	root, matches := s.fold(filter)
	fmt.Fprintf(&b, "%d live tasks", len(s.Tasks))
	if filter != "" {
		fmt.Fprintf(&b, ", of which %d match %q", matches, filter)
	}
	b.WriteString("\n")
	s.writeChildren(&b, root, "")
	for _, e := range s.Executors {
		fmt.Fprintf(&b, "executor %q: %d running, %d queued\n", e.Name, e.Running, e.Queued)
	}
	return b.String()
}

func (s *Snapshot) writeChildren(b *strings.Builder, parent group, indent string) {
	for _, g := range parent.Children {
		b.WriteString(indent)
		if g.Count > 1 {
			fmt.Fprintf(b, "%d × ", g.Count)
		}
		if g.Branch {
			b.WriteString("branch of ")
		}
		fmt.Fprintf(b, "%q %s; %s\n", g.Name, g.Doing(), strings.Join(g.Details(s.Time), "; "))
		s.writeChildren(b, g, indent+"  ")
	}
	if parent.Omitted > 0 {
		fmt.Fprintf(b, "%sand %d more\n", indent, parent.Omitted)
	}
}
