//go:build unix

package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/cotask/cotask/internal/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func build(t *testing.T, jobs int, text string) (string, error) {
	rules, first, err := parse(text)
	require.NoError(t, err)
	var out strings.Builder
	_, err = newBuilder(rules, jobs, &out).build(t.Context(), first)
	return out.String(), err
}

func TestEachTargetIsBuiltOnceAfterWhatItNeeds(t *testing.T) {
	out, err := build(t, 1, "app: a b; echo linked\na: base;\nb: base;\nbase:;")
	require.NoError(t, err)
	assert.Regexp(t, `^\[1/[34]\] "base"\n\[2/[34]\] "[ab]"\n\[3/4\] "[ab]"\n\[4/4\] "app"\nlinked\n$`, out)
}

func TestAFailureStopsTheRestAndIsReportedAlone(t *testing.T) {
	logs := testkit.Logs(t)
	for rules, want := range map[string]string{
		"app: slow bad;\nslow:; sleep 1000\nbad:; echo no >&2; exit 2": `"bad": sh: exit status 2: no`,
		"app: a;\na: app;": "tasksync: shared work waits for itself: app -> a -> app",
		"app: a;":          `no rule for "a"`,
	} {
		_, err := build(t, 2, rules)
		assert.EqualError(t, err, want)
	}
	assert.Empty(t, logs.String())
}
