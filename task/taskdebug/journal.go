package taskdebug

import (
	"slices"
	"sync"
	"time"
)

// A PastFinding is a [Finding] whose problem is over. If the same problem has come and gone several
// times, one PastFinding stands for all the occurrences. Its message and stack are then from the
// latest occurrence that had a stack.
type PastFinding struct {
	Finding

	// Seen is when the message and the stack were recorded.
	Seen time.Time `json:"seen"`

	// Until is when the Monitor noticed that the problem was over.
	Until time.Time `json:"until"`

	// Times is how many times the problem has come and gone.
	Times int `json:"times"`

	// First is when the first occurrence began.
	First time.Time `json:"first"`
}

// An entry is a finding in the journal, which may not be over yet.
type entry struct {
	PastFinding
	key leadKey
}

const mostPastFindings = 100

// A journal follows findings from their beginning to their end, and keeps the latest that are over.
type journal struct {
	mu   sync.Mutex
	at   time.Time // of the latest inquiry that it has heard of
	open map[leadKey]entry
	past []entry // oldest first
}

// update tells j all that is wrong at some time, and returns the findings that it has described.
// Unless describeAll is set, those are only the new ones, so that a finding which lasts costs one profile.
func (j *journal) update(at time.Time, leads []lead, describeAll bool) []Finding {
	j.mu.Lock()
	known := j.open // which is replaced, and never changed
	j.mu.Unlock()

	findings, open := []Finding{}, map[leadKey]entry{}
	for _, l := range leads {
		e, isKnown := known[l.key]
		if describeAll || !isKnown {
			f := l.describe()
			findings = append(findings, f)
			if isKnown && e.Since.Before(f.Since) {
				f.Since = e.Since
			}
			if f.Stack != "" || e.Stack == "" {
				f.Task, f.Message = clip(f.Task), clipTo(f.Message, mostMessage)
				e = entry{PastFinding{Finding: f, Seen: at}, l.key}
			}
		}
		open[l.key] = e
	}

	j.mu.Lock()
	defer j.mu.Unlock()
	if at.Before(j.at) { // a later inquiry has overtaken this one
		return findings
	}
	var ended []entry
	for key, e := range j.open {
		if _, isOpen := open[key]; !isOpen {
			ended = append(ended, e)
		}
	}
	slices.SortFunc(ended, func(a, b entry) int { return a.Since.Compare(b.Since) })
	for _, e := range ended {
		j.close(e, at)
	}
	j.at, j.open = at, open
	return findings
}

// close lets a finding replace an earlier one like it, so that a frequent one crowds out no other.
func (j *journal) close(f entry, at time.Time) {
	f.Until, f.Times, f.First = at, 1, f.Since
	if i := slices.IndexFunc(j.past, func(old entry) bool { return old.key == f.key }); i >= 0 {
		old := j.past[i]
		f.Times, f.First = old.Times+1, old.First
		if f.Stack == "" && old.Stack != "" { // the earlier description is the more useful
			old.Since = f.Since
			f.Finding, f.Seen = old.Finding, old.Seen
		}
		j.past = slices.Delete(j.past, i, i+1)
	} else if len(j.past) == mostPastFindings {
		j.past = slices.Delete(j.past, 0, 1)
	}
	j.past = append(j.past, f)
}

// wasOpenAfter reports whether a finding is open, or has ended later than at.
func (j *journal) wasOpenAfter(key leadKey, at time.Time) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	_, isOpen := j.open[key]
	return isOpen || slices.ContainsFunc(j.past, func(e entry) bool { return e.Until.After(at) && e.key == key })
}

func (j *journal) hasOpen() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return len(j.open) > 0
}

// over returns the findings that are over, latest first.
func (j *journal) over() []PastFinding {
	j.mu.Lock()
	defer j.mu.Unlock()
	past := []PastFinding{}
	for _, e := range slices.Backward(j.past) {
		past = append(past, e.PastFinding)
	}
	return past
}
