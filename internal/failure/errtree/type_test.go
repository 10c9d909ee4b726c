package errtree_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/cotask/cotask/internal/failure/errtree"
)

// A countingError counts the calls of its ErrorType.
type countingError struct{ calls int }

func (*countingError) Error() string { return "counting" }

func (e *countingError) ErrorType() string {
	e.calls++
	return "quota"
}

// Each Wrapper calls Type in turn, so asking twice would double the work with every layer.
func TestTypeAsksAnErrorOnceHoweverOftenItIsWrapped(t *testing.T) {
	inner := new(countingError)
	var err error = inner
	for range 10 {
		err = errtree.Wrapper{Err: err}
	}
	assert.Equal(t, "quota", errtree.Type(err))
	assert.Equal(t, 1, inner.calls)
}
