package errlist

import (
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
	combined := Combine(e[0], Combine(e[1], e[0]), Combine(e[2], e[1]), uncomparable{"u"}, uncomparable{"u"})
	assert.Equal(t, []error{e[0], e[1], e[2], uncomparable{"u"}}, multierr.Errors(combined))
}

func TestExtendingAListTwiceKeepsAllThreeApart(t *testing.T) {
	e := numbered(4)
	base := Combine(e[0], e[1])
	left, right := Combine(base, e[2]), Combine(base, e[3], e[2])
	assert.Equal(t, e[:2], Flatten(base))
	assert.Equal(t, e[:3], Flatten(left))
	assert.Equal(t, []error{e[0], e[1], e[3], e[2]}, Flatten(right))
}

func TestAListPrintsTenAndCountsTheRest(t *testing.T) {
	e := numbered(25)
	combined := Combine(e...)
	assert.EqualError(t, combined, "e0; e1; e2; e3; e4; e5; e6; e7; e8; e9; and 15 more")
	assert.Contains(t, fmt.Sprintf("%+v", combined), "\n -  e9\n -  and 15 more")
	assert.ErrorIs(t, combined, e[24])
	assert.Len(t, multierr.Errors(combined), 25)
}
