package explore

import "slices"

// A Segment is a stretch of a run in which one thread takes the steps. Only its first step may be a detour.
// A list of segments can be cut and merged and still make sense, which a list of detours cannot.
type Segment struct {
	Thread uint32
	Until  int // the thread's progress at the segment's end
	Case   int `json:",omitempty"` // the choice of that last step, if it is a select's
}

// followSegments takes plain steps while the thread of the next segment is not ready, and after the last.
// A segment ends early if the plain schedule would not go on with its thread, which has then blocked or yielded.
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
			case begun && i > 0:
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
	Failure     Failure
	Digest      uint32
	Schedule    Schedule  // that repeats the run
	Segments    []Segment // up to a few after the last detour
	Trailing    int       // how many of those come after it
	Fault       Fault
	Preemptions int
	Choices     int // as in a Result
}

// Trace returns that of the run.
func (r *Result) Trace() Trace {
	t := Trace{Failure: r.Failure, Digest: r.Digest, Schedule: r.Schedule(), Fault: r.fault, Preemptions: preemptionsIn(r.steps), Choices: r.Choices}
	t.Fault.Point = 0
	const beyond = 16 // segments after the last detour, which keep the order that it has led to
	steps, relevant, extra := r.steps, r.relevant(), 0
	for i := range steps {
		s := &steps[i]
		if i == 0 || s.thread != steps[i-1].thread || s.isDetour() && !s.isCase || steps[i-1].isCase && steps[i-1].isDetour() {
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
