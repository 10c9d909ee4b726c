package taskdebug

import (
	"slices"
	"sync"
	"time"
)

// A PastFinding is a finding that is over. If it has come and gone several times, it describes the latest.
type PastFinding struct {
	Finding
	Seen  time.Time `json:"seen"`  // when its message and stack were taken
	Until time.Time `json:"until"` // when it was found to be over

	Times int       `json:"times"` // that it has come and gone
	First time.Time `json:"first"` // when it began for the first of those
}

const mostPastFindings = 100

// A journal follows findings from their beginning to their end, and keeps the latest that are over.
type journal struct {
	mu   sync.Mutex
	at   time.Time // of the latest inquiry that it has heard of
	open map[leadKey]PastFinding
	past []PastFinding // oldest first
}

// update tells j all that is wrong at some time, and returns the findings that it has described.
// Unless describeAll is set, those are only the new ones, so that a finding which lasts costs one profile.
func (j *journal) update(at time.Time, leads []lead, describeAll bool) []Finding {
	j.mu.Lock()
	known := j.open // which is replaced, and never changed
	j.mu.Unlock()

	findings, open := []Finding{}, map[leadKey]PastFinding{}
	for _, l := range leads {
		entry, isKnown := known[l.key]
		if describeAll || !isKnown {
			f := l.describe()
			findings = append(findings, f)
			if isKnown && entry.Since.Before(f.Since) {
				f.Since = entry.Since
			}
			if f.Stack != "" || entry.Stack == "" {
				f.Task, f.Message = clip(f.Task), clipTo(f.Message, mostMessage)
				entry = PastFinding{Finding: f, Seen: at}
			}
		}
		open[l.key] = entry
	}

	j.mu.Lock()
	defer j.mu.Unlock()
	if at.Before(j.at) { // a later inquiry has overtaken this one
		return findings
	}
	var ended []PastFinding
	for key, entry := range j.open {
		if _, isOpen := open[key]; !isOpen {
			ended = append(ended, entry)
		}
	}
	slices.SortFunc(ended, func(a, b PastFinding) int { return a.Since.Compare(b.Since) })
	for _, entry := range ended {
		j.close(entry, at)
	}
	j.at, j.open = at, open
	return findings
}

// close lets a finding replace an earlier one like it, so that a frequent one crowds out no other.
func (j *journal) close(f PastFinding, at time.Time) {
	f.Until, f.Times, f.First = at, 1, f.Since
	name := withoutIDs(f.Task)
	i := slices.IndexFunc(j.past, func(old PastFinding) bool {
		return old.Kind == f.Kind && old.At == f.At && withoutIDs(old.Task) == name
	})
	if i >= 0 {
		f.Times, f.First = j.past[i].Times+1, j.past[i].First
		j.past = slices.Delete(j.past, i, i+1)
	} else if len(j.past) == mostPastFindings {
		j.past = slices.Delete(j.past, 0, 1)
	}
	j.past = append(j.past, f)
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
	past := append([]PastFinding{}, j.past...)
	slices.Reverse(past)
	return past
}
