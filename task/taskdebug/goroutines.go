package taskdebug

import (
	"bytes"
	"compress/gzip"
	"io"
	"runtime"
	"runtime/pprof"
	"slices"
	"strconv"
)

// A profile has the stacks of the goroutines that may be running a task. Like stacks are one.
// Unlike runtime.Stack, taking a profile lets the program run on.
type profile struct {
	bySlot map[int][]*stack // under zero are those of the goroutines that have no slot

	unlabelled map[uintptr][]*stack // those of bySlot[0] that have this body in them
}

// The tags of profile.proto in github.com/google/pprof.
const (
	profileSample, profileLocation, profileFunction, profileString = 2, 4, 5, 6

	sampleLocation, sampleLabel            = 1, 3
	labelKey, labelValue                   = 1, 2
	locationID, locationLine               = 1, 4
	lineFunction, lineNumber               = 1, 2
	functionID, functionName, functionFile = 1, 2, 4
)

// takeProfile reads the binary form of the goroutine profile. The text form repeats the name of
// every function for each goroutine, which is hundreds of megabytes for 100,000.
func takeProfile() *profile {
	var zipped bytes.Buffer
	_ = pprof.Lookup("goroutine").WriteTo(&zipped, 0) // none of these three can fail in memory
	unzipper, _ := gzip.NewReader(&zipped)
	message, _ := io.ReadAll(unzipper)

	t := readTables(message)
	p := &profile{bySlot: map[int][]*stack{}, unlabelled: map[uintptr][]*stack{}}
	stacks := map[string]*stack{} // nil for one that runs no task
	var locations []byte
	for tag, sample := range fields(message) {
		if tag != profileSample {
			continue
		}
		var slot int
		slot, locations = t.readSample(sample.bytes, locations[:0])
		s, known := stacks[string(locations)]
		if !known {
			s = t.taskStack(locations)
			stacks[string(locations)] = s
		}
		if s != nil && !slices.Contains(p.bySlot[slot], s) {
			p.bySlot[slot] = append(p.bySlot[slot], s)
		}
	}
	return p
}

// tables are the parts of a profile that its samples refer to.
type tables struct {
	strings              [][]byte
	locations, functions map[uint64][]byte
}

func readTables(message []byte) *tables {
	t := &tables{locations: map[uint64][]byte{}, functions: map[uint64][]byte{}}
	for tag, value := range fields(message) {
		switch tag {
		case profileString:
			t.strings = append(t.strings, value.bytes)
		case profileLocation:
			t.locations[numberIn(value.bytes, locationID)] = value.bytes
		case profileFunction:
			t.functions[numberIn(value.bytes, functionID)] = value.bytes
		}
	}
	return t
}

func (t *tables) stringIn(message []byte, tag uint64) []byte {
	return t.strings[numberIn(message, tag)]
}

// readSample returns a sample's slot, or zero, and appends the IDs of its locations to packed.
func (t *tables) readSample(sample, packed []byte) (slot int, _ []byte) {
	for tag, value := range fields(sample) {
		if tag == sampleLocation {
			packed = value.appendPacked(packed)
		} else if tag == sampleLabel && string(t.stringIn(value.bytes, labelKey)) == slotLabel {
			slot, _ = strconv.Atoi(string(t.stringIn(value.bytes, labelValue)))
		}
	}
	return slot, packed
}

// taskStack returns the stack that has these locations, or nil if no task can be running on it.
func (t *tables) taskStack(locations []byte) *stack {
	s := new(stack)
	for id := range unpack(locations) {
		for tag, line := range fields(t.locations[id]) {
			if tag == locationLine { // there are several where calls have been inlined
				function := t.functions[numberIn(line.bytes, lineFunction)]
				s.frames = append(s.frames, runtime.Frame{
					Function: withoutTypeArguments(string(t.stringIn(function, functionName))),
					File:     string(t.stringIn(function, functionFile)),
					Line:     int(numberIn(line.bytes, lineNumber)), //nolint:gosec // it was an int
				})
			}
		}
	}
	if !s.isCut() && !slices.ContainsFunc(s.frames, runsATask) {
		return nil
	}
	return s
}

// find returns the stack of the goroutine that has this slot, on which the innermost task has this
// body. It returns nil if there is any doubt.
//
// The label alone does not settle it. A goroutine that a task starts inherits the label, and may
// outlive the task and run unwatched tasks of its own. And a task that calls pprof.Do loses it.
func (p *profile) find(slot int, body uintptr) *stack {
	labelled := p.bySlot[slot]
	candidates := having(labelled, body)
	if len(candidates) == 0 {
		if _, known := p.unlabelled[body]; !known {
			p.unlabelled[body] = having(p.bySlot[0], body)
		}
		candidates = slices.Concat(labelled, p.unlabelled[body][:min(len(p.unlabelled[body]), 2)])
	}
	if len(candidates) != 1 {
		return nil
	}
	return candidates[0]
}

func having(stacks []*stack, body uintptr) (found []*stack) {
	for _, s := range stacks {
		if s.indexOf(body) >= 0 {
			found = append(found, s)
		}
	}
	return found
}
