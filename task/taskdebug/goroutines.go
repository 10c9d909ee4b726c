package taskdebug

import (
	"bytes"
	"compress/gzip"
	"io"
	"runtime"
	"runtime/pprof"
	"slices"
	"strconv"
	"strings"
)

// A profile has the stacks of the goroutines that may be running a task. Like stacks are one.
// Unlike runtime.Stack, taking a profile lets the program run on.
type profile struct {
	bySlot map[int][]*stack

	// unlabelled counts the watched goroutines that have lost their slot, by their stack. A call of
	// pprof.Do replaces all of a goroutine's labels.
	unlabelled map[*stack]int
}

// The tags of profile.proto in github.com/google/pprof.
const (
	profileSample, profileLocation, profileFunction, profileString = 2, 4, 5, 6

	sampleLocation, sampleValue, sampleLabel = 1, 2, 3
	labelKey, labelValue                     = 1, 2
	locationID, locationLine                 = 1, 4
	lineFunction, lineNumber                 = 1, 2
	functionID, functionName, functionFile   = 1, 2, 4
)

// takeProfile reads the binary form of the goroutine profile. The text form repeats the name of
// every function for each goroutine, which is hundreds of megabytes for 100,000.
func takeProfile() *profile {
	var zipped bytes.Buffer
	_ = pprof.Lookup("goroutine").WriteTo(&zipped, 0) // none of these three can fail in memory
	unzipper, _ := gzip.NewReader(&zipped)
	message, _ := io.ReadAll(unzipper)

	t := readTables(message)
	p := &profile{bySlot: map[int][]*stack{}, unlabelled: map[*stack]int{}}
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
		switch {
		case s == nil:
		case slot == 0 && s.isWatched():
			p.unlabelled[s] += int(numberIn(sample.bytes, sampleValue)) //nolint:gosec // it counts goroutines
		case slot != 0 && !slices.Contains(p.bySlot[slot], s):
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
	for i, f := range slices.Backward(s.frames) {
		if strings.HasSuffix(f.Function, "/cotask/internal/sched.(*Watched).Attempt") {
			s.attempts = append(s.attempts, i)
		}
	}
	return s
}

// find returns the stack of the watched goroutine that has this slot, or nil if there is any doubt.
//
// The label alone does not settle it, because a goroutine that a task starts inherits the label. But
// that goroutine has no call of sched.Watched.Attempt, unless it has got a slot of its own.
func (p *profile) find(slot int) *stack {
	labelled := p.bySlot[slot]
	if i := slices.IndexFunc(labelled, (*stack).isWatched); i >= 0 {
		return labelled[i]
	}
	// The goroutine may be between two items, or in a Finally function, or its stack may be cut.
	if len(labelled) == 1 && len(p.unlabelled) == 0 {
		return labelled[0]
	}
	return nil
}

// findUnlabelled returns stacks for the goroutines that find has not found. missing counts those by the name of
// their innermost task's body, and so does the result. A body has a stack only if all its goroutines are
// inside that body, and have the same stack.
func (p *profile) findUnlabelled(missing map[string]int) map[string]*stack {
	found := map[string]*stack{}
	for s, goroutines := range p.unlabelled {
		// One body may call another, so the outermost counts.
		for _, f := range slices.Backward(s.frames[:s.attempts[len(s.attempts)-1]]) {
			if missing[f.Function] == 0 {
				continue
			}
			_, hasAnother := found[f.Function]
			found[f.Function] = nil
			if !hasAnother && goroutines == missing[f.Function] {
				found[f.Function] = s
			}
			break
		}
	}
	return found
}
