package main

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/cotask/cotask/internal/testkit"
)

func TestMain(m *testing.M) {
	if os.Getenv(urlVariable) != "" {
		main()
		return
	}
	goleak.VerifyTestMain(m)
}

func TestTheCountIsRightThoughAWorkerIsKilled(t *testing.T) {
	var out testkit.Journal
	require.NoError(t, lead(t.Context(), &out, 5_000_000))
	assert.Regexp(t, "a worker has ended: .*killed", out.String())
	assert.Contains(t, out.String(), "there are 348513 primes below 5000000")
}
