package stream

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestALongChainClosesItsSourceOnlyAFewTimes(t *testing.T) {
	closes := 0
	chain := closable(func(func(int, error) bool) {}, func() { closes++ })
	for range 1000 {
		chain = Concat(chain)
	}
	chain(func(int, error) bool { return true })
	assert.Equal(t, 2, closes, "after its own loop, and by the stage that read it")
}
