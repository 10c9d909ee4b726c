package sched

import (
	"math/rand/v2"

	"github.com/cotask/cotask/internal/observe/spans"
)

// Observation returns nil unless f is a task that is observed and has begun. f may be nil.
func (f *Frame) Observation() *Observation {
	if f == nil {
		return nil
	}
	if e := f.env; e != nil && e.seenIn == &f.extrasRef {
		return e.seen
	}
	return nil
}

// ID returns the ID of the task f. A task that is not observed gets one when it is first asked.
// It returns zero if f is nil.
func (f *Frame) ID() uint64 {
	if id := f.ObservedID(); id != 0 || f == nil {
		return id
	}
	x := f.needExtras()
	x.id.CompareAndSwap(0, newID())
	return x.id.Load()
}

func newID() uint64 { return max(rand.Uint64(), 1) }

// ObservedID returns the ID of f if that is observed and has begun, and otherwise zero. f may be nil.
func (f *Frame) ObservedID() uint64 {
	if seen := f.Observation(); seen != nil {
		return seen.ID
	}
	return 0
}

// RunningTask returns the nearest task at or above f that has not ended, or nil. f may be nil.
func (f *Frame) RunningTask() *Frame {
	for f = f.Task(); f != nil && f.Ended(); {
		f = f.Parent()
	}
	return f
}

// Span returns the span of the innermost task, which may not exist.
func (s Site) Span() spans.Span {
	if seen := s.Task().Observation(); seen != nil {
		return seen.Span
	}
	return spans.Span{}
}

// Group returns the innermost group that s is inside, or nil.
func (s Site) Group() *Frame {
	f := s.frame
	for f != nil && !f.isGroup() {
		f = f.outer
	}
	return f
}

// Slot returns the slot of the member that s is part of, if hooks watch it and its scope has a
// limit. Otherwise it returns nil.
func (s Site) Slot() SlotInfo { return s.frame.env.slot }
