//go:build !race

package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// The frames that cotask puts under a body must leave it room to park in the goroutine's first stack,
// which is 2 kB. A second would make it more than 4,500 bytes. The race detector enlarges every frame.
func TestAParkedTaskFitsItsFirstStack(t *testing.T) {
	bytes, _ := parked(withAll, 20_000, onDone)(t.Context())
	assert.Less(t, bytes, 3500.0)
}
