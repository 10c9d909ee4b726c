package explore

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"time"
)

// A Segment is a stretch of a run in which one thread takes the steps. A list of them can be cut and merged
// and still make sense, which a list of detours cannot.
type Segment struct {
	Thread uint32
	Until  int // the thread's progress at the segment's end
	Case   int `json:",omitempty"` // the choice of that last step, if it is a select's
}

// followSegments takes plain steps while the thread of the next segment is not ready, and after the last.
// A segment ends early if its thread blocks.
func followSegments(segments []Segment) strategy {
	begun, seen := false, map[uint32]*Thread{}
	pick := func(ready []*Thread) int {
		if ready[0].spare && !slices.ContainsFunc(segments, func(s Segment) bool { return s.Thread == ready[0].id }) {
			return 0
		}
		for ; len(segments) > 0; segments, begun = segments[1:], false {
			s := segments[0]
			i := slices.IndexFunc(ready, func(th *Thread) bool { return th.id == s.Thread })
			switch {
			case i >= 0 && ready[i].progressAfterStep() <= s.Until:
				begun = true
				return i
			case i < 0 && !begun && (seen[s.Thread] == nil || seen[s.Thread].progress < s.Until&^1):
				return 0
			}
		}
		return 0
	}
	return func(d decision) int {
		if th := d.selecting; th != nil {
			if len(segments) > 0 && segments[0].Thread == th.id && segments[0].Until == th.progressAfterStep() {
				return segments[0].Case % len(d.options)
			}
			return 0
		}
		choice := pick(d.options)
		seen[d.options[choice].id] = d.options[choice]
		return choice
	}
}

// A Trace is what Shrink needs to know of a run. It can be sent to another process.
type Trace struct {
	Failure       Failure
	Digest        uint32
	Schedule      Schedule  // that repeats the run
	Segments      []Segment // up to a few after the last detour
	Trailing      int       // how many of those come after it
	Fault         Fault
	Preemptions   int
	Choices, Work int // as in a Result
}

// Trace returns that of the run.
func (r *Result) Trace() Trace {
	t := Trace{Failure: r.Failure, Digest: r.Digest, Schedule: r.Schedule(), Fault: r.fault, Preemptions: preemptionsIn(r.steps), Choices: r.Choices, Work: r.Work}
	t.Fault.Point = 0
	const beyond = 16 // which say what a preemption was for
	steps, relevant, extra := r.steps, r.relevant(), 0
	for i := range steps {
		s := &steps[i]
		if i == 0 || s.thread != steps[i-1].thread || steps[i-1].isCase && steps[i-1].isDetour() {
			if i >= relevant {
				extra++
			}
			if extra > beyond {
				break
			}
			t.Trailing, t.Segments = extra, append(t.Segments, Segment{Thread: s.thread})
		}
		last := &t.Segments[len(t.Segments)-1]
		last.Until = int(s.progress)
		if s.isCase {
			last.Case = int(s.choice)
		}
	}
	return t
}

// relevant returns how many steps there are until the last detour or fault has had its effect: its thread
// has blocked or ended.
func (r *Result) relevant() int {
	n := len(r.steps)
	for n > 0 && !r.steps[n-1].isDetour() && !r.steps[n-1].faulted {
		n--
	}
	for n > 0 && n < len(r.steps) && r.steps[n].thread == r.steps[n-1].thread {
		n++
	}
	return n
}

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

// Shrink returns the simplest run that it can find which fails as found does. try makes a run, or reports
// that no more can be made.
func Shrink(found Trace, try func(Schedule) (t Trace, ok bool)) Trace {
	best, deadline := found, time.Now().Add(shrinkTime)
	if s := found.Schedule; s.Chance != 0 { // most failures do not depend on it
		s.Chance = 0
		if t, ok := try(s); ok && t.Failure == found.Failure {
			best = t
		}
	}
	for improved := true; improved && best.Schedule.Detours != nil; {
		improved = false
		for segments := range simplifications(&best) {
			// The trailing segments may be what makes the run fail, or may only add detours.
			for _, n := range []int{len(segments), max(len(segments)-best.Trailing, 0)} {
				t, ok := try(Schedule{Segments: append([]Segment{}, segments[:n]...), Fault: best.Fault, Chance: best.Schedule.Chance})
				isBetter := ok && t.Failure == found.Failure && t.isSimpler(best)
				if isBetter {
					best, improved = t, true
				}
				if best.Preemptions == 0 && time.Until(deadline) > polishTime {
					deadline = time.Now().Add(polishTime)
				}
				if !ok || time.Now().After(deadline) {
					return best
				}
				if isBetter || t.Failure != found.Failure {
					break
				}
			}
		}
	}
	return best
}

// simplifications yields changes to the segments of t, the boldest first. t may change between them.
func simplifications(t *Trace) iter.Seq[[]Segment] {
	return func(yield func([]Segment) bool) {
		// Without a stretch of segments, their threads do that work in their next ones, or at the end.
		for size := len(t.Segments); size > 0; size /= 2 {
			for end := len(t.Segments); end > 0; end = min(end-size, len(t.Segments)) {
				if !yield(slices.Concat(t.Segments[:max(end-size, 0)], t.Segments[end:])) {
					return
				}
			}
		}
		for i := range t.Segments {
			for _, change := range []func([]Segment, int) []Segment{withoutThread, runToEnd, mergeWithNext, keepingSteps(0), keepingSteps(1)} {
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

// runToEnd lets the thread of segment i go on until it blocks.
func runToEnd(segments []Segment, i int) []Segment {
	segments[i].Until, segments[i].Case = math.MaxInt32, 0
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
