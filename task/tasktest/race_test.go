//go:build race

package tasktest_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheSchedulerHidesNoDataRace(t *testing.T) {
	report, passed := child(t, "-test.run=^TestBroken$/^race$")
	assert.False(t, passed)
	assert.Contains(t, report, "WARNING: DATA RACE")
	assert.Contains(t, report, " -race github.com/")
}
