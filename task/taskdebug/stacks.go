package taskdebug

import "time"

// A Stack is the call stack of one or more live tasks. Tasks whose goroutines are making the same
// calls share one Stack.
type Stack struct {
	// ID is the number by which the StackID of a [Task] refers to this stack. The stack is at index
	// ID-1 of Snapshot.Stacks.
	ID int `json:"id"`

	// Count is the number of tasks that have this stack.
	Count int `json:"count"`

	// At is the file:line of the innermost call in your own code, and In is the function that your
	// code calls there. Both are empty if none of your code is on the stack.
	At string `json:"at,omitempty"`
	In string `json:"in,omitempty"`

	// Text is the whole stack, for a person to read. It begins with the call at At, followed by
	// that call's callers. The calls that were made inside that call come last.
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

// partOf returns o's part of its goroutine's stack. The profile is later than o, so the caller has to
// check afterwards that the slot has not gone to another goroutine.
func (in *inquiry) partOf(o *observed) part {
	if o.strand == nil {
		return part{}
	}
	if in.stackOf == nil {
		in.findStacks()
	}
	s := in.stackOf[o.goroutine]
	if o.above != nil {
		return s.outside(o.above.depth)
	}
	if s != nil && len(s.attempts) > o.depth+1 && o.hasAwaited() { // the innermost calls may be those of a new child
		return part{}
	}
	return part{stack: s}
}

// findStacks takes a goroutine profile, and fills in.stackOf.
func (in *inquiry) findStacks() {
	began := time.Now()
	p := takeProfile()
	in.stackOf = make(map[uint64]*stack, len(p.bySlot))
	var unfound []*observed
	missing := map[string]int{}
	for _, o := range in.tasks {
		if o.strand == nil || o.above != nil {
			continue
		}
		in.stackOf[o.goroutine] = p.find(o.slot)
		if in.stackOf[o.goroutine] == nil {
			unfound = append(unfound, o)
			missing[functionAt(o.body)]++
		}
	}
	byBody := p.findUnlabelled(missing)
	for _, o := range unfound {
		in.stackOf[o.goroutine] = byBody[functionAt(o.body)]
	}
	in.profileTook = time.Since(began)
}
