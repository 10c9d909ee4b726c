package supervisor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cotask/cotask/internal/explore"
	"github.com/cotask/cotask/internal/explore/worker"
)

// A summary counts the tests of all packages. It leaves out those that skip themselves.
type summary struct {
	packages, tests, explored, runs int
	exploreThemselves               int
	failed                          []string
	unexplored                      []unexplored
}

// unexplored are the tests of one package that have one reason.
type unexplored struct {
	pkg, reason string
	tests       []string
}

func (s *summary) addUnexplored(pkg, test, reason string) {
	i := slices.IndexFunc(s.unexplored, func(u unexplored) bool { return u.pkg == pkg && u.reason == reason })
	if i < 0 {
		i, s.unexplored = len(s.unexplored), append(s.unexplored, unexplored{pkg: pkg, reason: reason})
	}
	s.unexplored[i].tests = append(s.unexplored[i].tests, test)
}

func (s *summary) add(importPath, test string, v worker.Verdict) {
	if v.Report != "" && v.Reason == "" {
		s.failed = append(s.failed, importPath+" "+test)
	}
	switch {
	case v.Reason == explore.ExploresItself:
		s.exploreThemselves++
	case v.Reason != "":
		s.tests++
		s.addUnexplored(importPath, test, v.Reason)
	case !v.Skipped:
		s.tests, s.explored, s.runs = s.tests+1, s.explored+1, s.runs+v.Runs
	}
}

func (s summary) String() string {
	if s.tests+s.exploreThemselves+len(s.unexplored) == 0 {
		return ""
	}
	var b strings.Builder
	fmt.Fprintf(&b, "tasktest: explored %d of %d tests, in %d runs.", s.explored, s.tests, s.runs)
	if s.exploreThemselves > 0 {
		fmt.Fprintf(&b, " Another %d use package tasktest, and explore themselves.", s.exploreThemselves)
	}
	if len(s.unexplored) > 0 {
		b.WriteString(" These were not explored, and have had only their plain run:")
	}
	for _, u := range s.unexplored {
		fmt.Fprintf(&b, "\n  %s %s: %s", u.pkg, strings.Join(u.tests, ", "), u.reason)
	}
	if len(s.failed) > 0 {
		b.WriteString("\ntasktest: these have a schedule that fails:\n  " + strings.Join(s.failed, "\n  "))
	}
	return b.String() + "\n"
}
