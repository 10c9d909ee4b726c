package tasktest

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
	"runtime/debug"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/cotask/cotask/promise"
)

const notDeterministic = "tasktest: the code under test is not deterministic: the same choices led to different steps. " +
	"Look for state that outlives a run, map iteration, random numbers, and goroutines or channels in code that the tasktest command has not instrumented."

// stepsShown is how many of a schedule's last steps are printed.
const stepsShown = 80

var padding = regexp.MustCompile(` +\n`)

// fail reports a run that failed, and ends the test.
func (e *explorer) fail(found *result) {
	e.t.Helper()
	run, shortest, repeats := e.made, found, true
	if !found.stuck && !found.raced {
		e.t.Logf("tasktest: run %d failed; it or a shorter one will now fail again", run)
		if shortest = e.shrink(found); shortest == found {
			again := e.run(found.fault, follow(found.choices()))
			repeats = again.failed && again.digest() == found.digest()
		}
	}
	report := fmt.Sprintf("tasktest: run %d with seed %d failed. %s\nTo replay it:\n  %s", run, e.seed, e.describe(shortest), e.command(shortest))
	if !repeats {
		report += "\n" + notDeterministic + " So the replay may pass."
	}
	e.t.Fatal(report)
}

func (e *explorer) describe(r *result) string {
	return cmp.Or(r.problem, "See the messages above.") + "\nThe schedule: " + e.describeSteps(r)
}

func (e *explorer) describeSteps(r *result) string {
	var b strings.Builder
	b.WriteString("each runs from the place shown to its next\n")
	table := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	for i, s := range r.steps {
		if i < len(r.steps)-stepsShown || i == 0 || s.op == promise.OpSpare || s.isCase { // the first step awaits the test itself
			continue
		}
		var notes []string
		if s.isPreemption() {
			notes = append(notes, "preempts")
		}
		if i+1 < len(r.steps) && r.steps[i+1].isCase && r.steps[i+1].isDetour() {
			notes = append(notes, "prefers another case")
		}
		switch {
		case !s.faulted:
		case e.failIn != nil:
			notes = append(notes, fmt.Sprintf("FAILS HERE with %q", e.failIn.err))
		case e.timesOut:
			notes = append(notes, "A TIMER FIRES FIRST")
		default:
			notes = append(notes, "CANCELLED HERE")
		}
		fmt.Fprintf(table, "  %d\t%s\t%s\t%s\t%s\n", i, s.name(), s.op, s.site, strings.Join(notes, ", "))
	}
	_ = table.Flush() // a strings.Builder cannot fail
	return strings.TrimSpace(padding.ReplaceAllString(b.String(), "\n"))
}

// command returns the go test command that replays r. Its token is the explorer's id, the
// digest of the steps, the fault, and then each detour as step:choice.
func (e *explorer) command(r *result) string {
	token := []string{e.id, r.digest(), strconv.Itoa(r.fault)}
	for i, s := range r.steps {
		if s.isDetour() {
			token = append(token, fmt.Sprint(i, ":", s.choice))
		}
	}
	pattern := strings.Split(e.t.Name(), "/")
	for i, name := range pattern {
		pattern[i] = "^" + regexp.QuoteMeta(name) + "$"
	}
	pkg := "."
	if info, ok := debug.ReadBuildInfo(); ok && strings.Contains(info.Path, "/") {
		pkg = strings.TrimSuffix(info.Path, ".test")
	}
	quoted := strings.ReplaceAll(strings.Join(pattern, "/"), "'", `'\''`)
	command := cmp.Or(os.Getenv("TASKTEST_COMMAND"), "go test") // the command sets it
	if r.raced {
		command += " -race"
	}
	return fmt.Sprintf("%s %s -run '%s' -tasktest.replay=%s", command, pkg, quoted, strings.Join(token, ","))
}

// replayed reports whether there is a replay to do in place of exploring. If it is this
// explorer's, it does it.
func (e *explorer) replayed() bool {
	e.t.Helper()
	if *replayFlag == "" {
		return false
	}
	id, recorded, fault, choices, err := parseToken(*replayFlag, e.maxSteps)
	if err != nil {
		e.t.Fatalf("tasktest: -tasktest.replay=%q is not what a failure printed: %v", *replayFlag, err)
	}
	if id != e.id {
		return true
	}
	r := e.run(fault, follow(choices))
	if r.digest() != recorded {
		e.t.Log("tasktest: the steps differ from those recorded: the code has changed, or is not deterministic")
	}
	if r.failed {
		e.t.Fatal("tasktest: the replay failed. ", e.describe(r))
	}
	return true
}

func parseToken(token string, maxSteps int) (id, recorded string, fault int, choices []int, err error) {
	fields := strings.Split(token, ",")
	if len(fields) < 3 {
		return "", "", 0, nil, errors.New("it is too short")
	}
	fault, err = strconv.Atoi(fields[2])
	for _, detour := range fields[3:] {
		var step, choice int
		if _, bad := fmt.Sscanf(detour, "%d:%d", &step, &choice); bad != nil || step < len(choices) || choice < 0 {
			return "", "", 0, nil, fmt.Errorf("bad step %q", detour)
		}
		if step <= maxSteps { // a later one is another explorer's
			choices = append(append(choices, make([]int, step-len(choices))...), choice)
		}
	}
	return fields[0], fields[1], fault, choices, err
}
