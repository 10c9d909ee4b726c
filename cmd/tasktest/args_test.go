package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/internal/explore"
)

func TestThePackagesAreFoundAsGoTestFindsThem(t *testing.T) {
	for line, want := range map[string]string{
		"":                                  "",
		"-race -run X ./a ./b -count 1":     "./a ./b",
		"--tags=t ./a -v word":              "./a",
		"-tasktest.runs 3":                  "",
		"./a -test.run X -args -tags t ./b": "./a",
	} {
		r, err := parseArgs(strings.Fields(line))
		require.NoError(t, err)
		assert.Equal(t, want, strings.Join(r.patterns, " "), line)
		assert.Equal(t, line, strings.Join(r.testArgs, " "))
	}
}

func TestOnlyTheFlagsOfGoTestGoToIt(t *testing.T) {
	r, err := parseArgs(strings.Fields("-tasktest.seed 7 -explore -timeout 5s -tasktest.leaks -race ./a -tasktest.budget=2s"))
	require.NoError(t, err)
	assert.Equal(t, []string{"-race", "./a"}, r.testArgs)
	assert.EqualValues(t, 7, r.seed)
	assert.Equal(t, "2s 5s", r.budget.String()+" "+r.timeout)
	assert.True(t, r.orders.Leaks)
}

func TestAReplayKeepsTheFlagsThatMatterAndQuotesThem(t *testing.T) {
	r, err := parseArgs([]string{"-explore", "-json", "-tags", "a b", "-tasktest.timers", "./...", "-run", "X", "-args", "it's"})
	require.NoError(t, err)
	assert.Equal(t, `tasktest -explore m/p -run '^TestX$' -tasktest.replay=00000001,00000002,-1 -tags 'a b' -tasktest.timers -args 'it'\''s'`,
		r.replayCommand("m/p", "TestX", explore.Token{Test: 1, Digest: 2}))
}

func TestMisuseIsRefused(t *testing.T) {
	for line, want := range map[string]string{
		"-overlay x.json":                  "-overlay cannot be given",
		"-explore -exec wine":              "-exec cannot be given with -explore",
		"-tasktest.leaks":                  "needs -explore",
		"-explore -tasktest.budget 0s":     "more than zero",
		"-explore -tasktest.budget":        "needs a value",
		"-explore -tasktest.budgte=1s":     "not defined: -tasktest.budgte",
		"-explore -tasktest.replay=banana": "does not begin with three numbers",
		"-explore -timeout soon":           "invalid duration",
		"-h":                               "usage: tasktest",
	} {
		_, err := parseArgs(strings.Fields(line))
		assert.ErrorContains(t, err, want, line)
	}
}
