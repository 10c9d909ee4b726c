package errlist

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"go.uber.org/multierr"
)

type uncomparable []string

func (u uncomparable) Error() string { return strings.Join(u, ",") }

func numbered(n int) []error {
	errs := make([]error, n)
	for i := range errs {
		errs[i] = fmt.Errorf("e%d", i)
	}
	return errs
}

func TestOneErrorStaysAsItIs(t *testing.T) {
	assert.NoError(t, Combine())
	assert.NoError(t, Combine(nil, nil))
	assert.Same(t, io.EOF, Combine(nil, io.EOF, nil))
	assert.Same(t, io.EOF, Combine(io.EOF, io.EOF))
}

func TestListsAreFlattenedAndNoneIsTwice(t *testing.T) {
	e := numbered(3)
	var one, lookalike error = uncomparable(strings.Fields("u")), uncomparable(strings.Fields("u"))
	combined := Combine(e[0], Combine(e[1], e[0]), Combine(e[2], e[1]), one, lookalike, one)
	assert.Equal(t, []error{e[0], e[1], e[2], one, lookalike}, multierr.Errors(combined))
	assert.EqualError(t, combined, "e0; e1; e2; u; u")
}

func TestEachMemberIsPrintedWithTheInnermostTaskThatItCameFrom(t *testing.T) {
	e := numbered(5)
	named := errors.New(`task "d" timed out`)
	inner := Of(Member{Err: e[0], Task: "a"}, Member{Err: e[1], Task: "b", Item: 1})
	combined := Of(Member{Err: inner, Task: "outer"}, Member{Err: Combine(e[2], e[3]), Task: "c\n"}, Member{Err: named, Task: "d"}, Member{Err: e[4]})
	assert.EqualError(t, combined, `task "a": e0; task "b", item 0: e1; task "c\n": e2; task "c\n": e3; task "d" timed out; e4`)
}

func TestWithoutLeavesRealMembersAlone(t *testing.T) {
	e := numbered(3)
	always := func(error) bool { return true }
	assert.NoError(t, Without(Combine(e...), always))
	assert.Same(t, e[1], Without(Combine(e[0], Of(Member{Err: e[1], Real: true}, Member{Err: e[2]})), always))
}

func TestExtendingAListTwiceKeepsAllThreeApart(t *testing.T) {
	e := numbered(4)
	base := Combine(e[0], e[1])
	left, right := Combine(base, e[2]), Combine(base, e[3], e[2])
	assert.Equal(t, e[:2], multierr.Errors(base))
	assert.Equal(t, e[:3], multierr.Errors(left))
	assert.Equal(t, []error{e[0], e[1], e[3], e[2]}, multierr.Errors(right))
}

func TestAListPrintsTenAndCountsTheRest(t *testing.T) {
	e := numbered(25)
	combined := Combine(e...)
	assert.EqualError(t, combined, "e0; e1; e2; e3; e4; e5; e6; e7; e8; e9; and 15 more")
	assert.Equal(t, "e0; e1; e2; e3; e4; e5; e6; e7; e8; e9; and more", Brief(combined))
	assert.Contains(t, fmt.Sprintf("%+v", combined), "\n -  e9\n -  and 15 more")
	assert.ErrorIs(t, combined, e[24])
	assert.Len(t, multierr.Errors(combined), 25)
}
