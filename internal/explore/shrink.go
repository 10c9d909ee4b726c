package explore

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"time"
)

// isSimpler reports whether t has fewer preemptions than other, or else is shorter to read.
func (t Trace) isSimpler(other Trace) bool {
	return cmp.Or(t.Preemptions-other.Preemptions, t.length()-other.length()) < 0
}

func (t Trace) length() int {
	detours := t.Schedule.Detours
	if len(detours) == 0 {
		return 0
	}
	return detours[len(detours)-1].Step + 2*len(detours)
}

const (
	// shrinkTime is how long Shrink goes on.
	shrinkTime = 5 * time.Second

	// polishTime is how long it goes on once no preemption is left, only to make the schedule shorter.
	polishTime = 200 * time.Millisecond
)

// CutShort is what a report says when Shrink has not finished.
const CutShort = "The schedule is not as short as it could be, so some of its preemptions may be needless."

// Shrink returns the simplest run that it can find which fails as found does, and whether it has tried all
// that it could to remove the preemptions. try makes a run, or reports that no more can be made.
func Shrink(found Trace, try func(Schedule) (t Trace, ok bool)) (best Trace, finished bool) {
	s := shrinker{best: found, try: try, deadline: time.Now().Add(shrinkTime)}
	if schedule := found.Schedule; schedule.Chance != 0 { // most failures do not depend on it
		schedule.Chance = 0
		if t, ok := try(schedule); ok && t.Failure == found.Failure {
			s.best = t
		}
	}
	for improved := true; improved && s.best.Schedule.Detours != nil; {
		improved = false
		for segments := range simplifications(&s.best) {
			improved = s.consider(segments) || improved
			if time.Now().After(s.deadline) {
				return s.best, s.best.Preemptions == 0
			}
		}
	}
	return s.best, true
}

type shrinker struct {
	best     Trace
	try      func(Schedule) (Trace, bool)
	deadline time.Time
}

// consider reports whether segments have given a better run. If they fail without being better, it tries them
// without the trailing ones, which may only have added detours.
func (s *shrinker) consider(segments []Segment) bool {
	for _, n := range []int{len(segments), max(len(segments)-s.best.Trailing, 0)} {
		t, ok := s.try(Schedule{Segments: append([]Segment{}, segments[:n]...), Fault: s.best.Fault, Chance: s.best.Schedule.Chance})
		switch {
		case !ok:
			s.deadline = time.Time{}
			return false
		case t.Failure != s.best.Failure:
			return false
		case t.isSimpler(s.best):
			s.best = t
			if t.Preemptions == 0 && time.Until(s.deadline) > polishTime {
				s.deadline = time.Now().Add(polishTime)
			}
			return true
		}
	}
	return false
}

// simplifications yields changes to the segments of t, the boldest first. t may change between them.
func simplifications(t *Trace) iter.Seq[[]Segment] {
	return func(yield func([]Segment) bool) {
		for size := len(t.Segments); size > 0; size /= 2 {
			for _, change := range []func([]Segment, int, int) []Segment{slices.Delete[[]Segment], runToEnd} {
				for end := len(t.Segments); end > 0; end = min(end-size, len(t.Segments)) {
					// A thread whose segments are deleted does that work in its next one, or at the end.
					if !yield(change(slices.Clone(t.Segments), max(end-size, 0), end)) {
						return
					}
				}
			}
		}
		for i := range t.Segments {
			for _, change := range []func([]Segment, int) []Segment{withoutThread, mergeWithNext, keepingSteps(0), keepingSteps(1)} {
				if i >= len(t.Segments) {
					return
				}
				changed := change(slices.Clone(t.Segments), i)
				if !slices.Equal(changed, t.Segments) && !yield(changed) {
					return
				}
			}
		}
	}
}

// withoutThread leaves the thread of segment i for the end, from there on.
func withoutThread(segments []Segment, i int) []Segment {
	thread := segments[i].Thread
	return append(segments[:i:i], slices.DeleteFunc(segments[i:], func(s Segment) bool { return s.Thread == thread })...)
}

// runToEnd lets the thread of each segment from i up to j go on until it blocks.
func runToEnd(segments []Segment, i, j int) []Segment {
	for k := range segments[i:j] {
		segments[i+k].Until, segments[i+k].Case = math.MaxInt32, 0
	}
	return segments
}

// mergeWithNext has the thread of segment i do the work of its next segment at once.
func mergeWithNext(segments []Segment, i int) []Segment {
	if next := slices.IndexFunc(segments[i+1:], func(s Segment) bool { return s.Thread == segments[i].Thread }); next >= 0 {
		segments[i] = segments[i+1+next]
	}
	return segments
}

// keepingSteps returns the change that cuts a segment down to n steps, and has its thread's later segments
// come that much sooner. It helps where a thread goes round a loop, and any turn would do.
func keepingSteps(n int) func([]Segment, int) []Segment {
	return func(segments []Segment, i int) []Segment {
		thread, from := segments[i].Thread, 0
		for _, s := range segments[:i] {
			if s.Thread == thread {
				from = s.Until
			}
		}
		cut := max(segments[i].Until&^1-from&^1-2*n, 0)
		for j := range segments[i:] {
			if s := &segments[i+j]; s.Thread == thread {
				s.Until -= cut
			}
		}
		return segments
	}
}
