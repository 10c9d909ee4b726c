package explore

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// A Schedule says how a run is to go. At most one of Draw, Detours and Segments is set. The zero value is
// the plain schedule: a thread goes on until it blocks or yields, and then the one that has waited longest does.
type Schedule struct {
	Draw     *Draw     `json:",omitempty"`
	Detours  []Detour  `json:",omitempty"`
	Segments []Segment `json:",omitzero"`
	Fault    Fault
	Chance   uint32 // under the command, the seed of math/rand and of the order of small maps

	MaxSteps int `json:",omitempty"` // lowers the default, for a run that is never replayed
}

// IsPlain reports whether s is the zero value.
func (s Schedule) IsPlain() bool {
	return s.Draw == nil && s.Detours == nil && s.Segments == nil && s.Fault == Fault{} && s.Chance == 0
}

// A Detour is a step that differs from the plain schedule.
type Detour struct{ Step, Choice int }

func (s Schedule) strategy() strategy {
	switch {
	case s.Draw != nil:
		return s.Draw.strategy()
	case s.Segments != nil:
		return followSegments(s.Segments)
	}
	return followDetours(s.Detours)
}

func followDetours(detours []Detour) strategy {
	return func(d decision) int {
		if len(detours) == 0 || detours[0].Step != d.step {
			return 0
		}
		choice := detours[0].Choice % len(d.options)
		detours = detours[1:]
		return choice
	}
}

// Schedule returns one that repeats the run.
func (r *Result) Schedule() Schedule {
	return Schedule{Detours: detoursOf(r.steps), Fault: Fault{Point: r.fault.Point}, Chance: r.chance}
}

func detoursOf(steps []step) (detours []Detour) {
	for i := range steps {
		if s := &steps[i]; s.isDetour() {
			detours = append(detours, Detour{i, int(s.choice)})
		}
	}
	return detours
}

// A Token is what the flag -tasktest.replay takes.
type Token struct {
	Test   uint32 // tells the test that it is for from the others
	Digest uint32 // of the run that it was made from
	Schedule
}

// String gives the test, the digest, the fault and any seed of chance, and then either the draw or each detour as step:choice.
func (t Token) String() string {
	fields := []string{fmt.Sprintf("%08x,%08x,%d", t.Test, t.Digest, t.Fault.Point-1)}
	if t.Chance != 0 {
		fields = append(fields, fmt.Sprint("r", t.Chance))
	}
	if d := t.Draw; d != nil {
		fields = append(fields, fmt.Sprintf("%d/%d/%d/%d", d.Strategy, d.Seed, d.Stream, d.Choices))
	}
	for _, d := range t.Detours {
		fields = append(fields, fmt.Sprint(d.Step, ":", d.Choice))
	}
	return strings.Join(fields, ",")
}

// ParseToken is the inverse of Token.String.
func ParseToken(text string) (t Token, err error) {
	fields := strings.Split(text, ",")
	if _, err := fmt.Sscanf(text, "%x,%x,", &t.Test, &t.Digest); err != nil || len(fields) < 3 {
		return t, errors.New("it does not begin with three numbers")
	}
	fault, err := strconv.Atoi(fields[2])
	if err != nil {
		return t, err
	}
	t.Fault.Point = fault + 1
	next := 0
	for _, field := range fields[3:] {
		if _, err := fmt.Sscanf(field, "r%d", &t.Chance); err == nil {
			continue
		}
		var draw Draw
		var d Detour
		if _, err := fmt.Sscanf(field, "%d/%d/%d/%d", &draw.Strategy, &draw.Seed, &draw.Stream, &draw.Choices); err == nil && draw.Strategy <= horizon {
			t.Draw = &draw
			continue
		}
		if _, err := fmt.Sscanf(field, "%d:%d", &d.Step, &d.Choice); err != nil || d.Step < next || d.Choice < 0 {
			return t, fmt.Errorf("bad step %q", field)
		}
		t.Detours, next = append(t.Detours, d), d.Step+1
	}
	return t, nil
}

// Shorter returns the schedule that a failure should print: the shrunk one, unless that would not fit on a
// command line.
func Shorter(drawn, shrunk Schedule) Schedule {
	const mostDetours = 500
	if len(shrunk.Detours) > mostDetours {
		return drawn
	}
	return shrunk
}
