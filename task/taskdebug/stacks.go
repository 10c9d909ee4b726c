package taskdebug

import "time"

// A Stack is where some live tasks are. Tasks whose goroutines are making the same calls share one.
type Stack struct {
	ID    int `json:"id"`    // one more than its index in Snapshot.Stacks
	Count int `json:"count"` // of the tasks that have it

	// At is the file:line of the innermost call in your own code, and In is the function that is
	// called there. Both are empty if none of your code is on the stack.
	At string `json:"at,omitempty"`
	In string `json:"in,omitempty"`

	// Text has that call and its callers, and then the calls inside it.
	Text string `json:"text"`
}

// stacks gives each task the ID of its stack, and returns those.
func (in *inquiry) stacks() (stacks []Stack) {
	ids := map[part]int{}
	for _, o := range in.tasks {
		p := in.partOf(o)
		if p.stack == nil || !o.isLive() {
			continue
		}
		if ids[p] == 0 {
			stacks = append(stacks, Stack{ID: len(stacks) + 1, At: p.site(), In: p.callee(), Text: p.String()})
			ids[p] = len(stacks)
		}
		o.StackID = ids[p]
		stacks[o.StackID-1].Count++
	}
	return stacks
}

// partOf returns o's part of the stack that has o's slot. The profile is later than o, so the
// caller has to check afterwards that the slot has not gone to another goroutine.
func (in *inquiry) partOf(o *observed) part {
	switch {
	case o.strand == nil || o.part.stack != nil:
	case o.above != nil:
		o.part = in.partOf(o.above).outside(o.above.body)
	default:
		if in.profile == nil {
			began := time.Now()
			in.profile = takeProfile()
			in.profileTook = time.Since(began)
		}
		o.part.stack = in.profile.find(o.slot, o.body)
	}
	return o.part
}
