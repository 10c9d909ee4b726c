package explore

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
)

// Describe says how a run has failed, and by which steps.
func (e *Explorer) Describe(r *Result) string {
	return cmp.Or(r.problem, "The test's own messages are above.") + "\n" + e.DescribeSteps(r)
}

// A row is one line of a table of steps.
type row struct {
	thread uint32
	text   string
	noted  bool
}

// rowsShown is how many of a table's last rows are printed.
const rowsShown = 80

var padding = regexp.MustCompile(` +\n`)

// DescribeSteps returns a table of the steps of a run.
func (e *Explorer) DescribeSteps(r *Result) string {
	shown, omitsEnd := r.stepsToShow()
	var rows []row
	for _, i := range shown {
		s, notes := &r.steps[i], e.notes(&r.steps[i])
		name, op, where := s.on.name(), s.op, s.where()
		if s.task != "" {
			name = strconv.Quote(s.task)
		}
		if s.wakes {
			op = "wakes from " + op
		}
		if s.task != "" || where != "" || notes != "" { // the others are those of package testing
			rows = append(rows, row{s.thread, fmt.Sprintf("  %d\t%s\t%s\t%s\t%s\n", i, name, op, where, notes), notes != ""})
		}
	}
	rows = abridge(rows)

	if len(rows) == 0 {
		return "No two goroutines could run at the same time."
	}
	var b strings.Builder
	b.WriteString("Each row shows which task or goroutine ran next, and from which line:\n")
	table := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	if len(rows) > rowsShown {
		rows = append([]row{{text: ellipsis}}, rows[len(rows)-rowsShown:]...)
	}
	for _, row := range rows {
		fmt.Fprint(table, row.text)
	}
	_ = table.Flush() // a strings.Builder cannot fail
	if omitsEnd {
		b.WriteString("  Later steps are left out. None of them is a preemption.\n")
	}
	return strings.TrimSpace(padding.ReplaceAllString(b.String(), "\n"))
}

// stepsToShow returns their indexes. After the last detour the schedule is the plain one. If there has been
// a preemption, all that matters of that is how the threads which it involved go on.
func (r *Result) stepsToShow() (shown []int, omitsEnd bool) {
	relevant, involved := r.relevant(), map[uint32]bool{}
	for i := range r.steps {
		s := &r.steps[i]
		if s.isPreemption() {
			involved[s.thread], involved[r.steps[i-1].thread] = true, true
		}
		isLate := relevant > 0 && i >= relevant
		if isLate && len(involved) > 0 && s.thread != r.steps[i-1].thread {
			involved[r.steps[i-1].thread] = false // it has gone on until it blocked
		}
		switch {
		case isLate && (len(involved) > 0 && !involved[s.thread] || len(shown) >= rowsShown):
			omitsEnd = true
		case s.op != opSpare:
			shown = append(shown, i)
		}
	}
	return shown, omitsEnd
}

const ellipsis = "  …\t\t\t\t\n"

// abridge leaves out the middle of each long stretch of one thread's rows.
func abridge(rows []row) (short []row) {
	const head, tail = 2, 3
	for len(rows) > 0 {
		n := 1 + slices.IndexFunc(rows[1:], func(r row) bool { return r.noted || r.thread != rows[0].thread })
		if n == 0 {
			n = len(rows)
		}
		if n > head+tail+1 {
			short = append(append(append(short, rows[:head]...), row{text: ellipsis}), rows[n-tail:n]...)
		} else {
			short = append(short, rows[:n]...)
		}
		rows = rows[n:]
	}
	return short
}

// notes says what is special about a step.
func (e *Explorer) notes(s *step) string {
	var notes []string
	if s.isCase {
		notes = append(notes, fmt.Sprintf("chooses among %d cases that are ready", s.options))
	} else if s.isPreemption() {
		notes = append(notes, "preempts")
	}
	switch {
	case !s.faulted:
	case e.Faults == Failures:
		notes = append(notes, fmt.Sprintf("FAILS HERE with %q", e.FailWith))
	case e.Faults == Timeouts:
		notes = append(notes, "A TIMER FIRES FIRST")
	default:
		notes = append(notes, "CANCELLED HERE")
	}
	return strings.Join(notes, ", ")
}
