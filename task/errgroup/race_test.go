//go:build race

package errgroup_test

import (
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/cotask/cotask/task/errgroup"
)

// Two functions write one variable, and the first has returned before the second is added. x/sync
// does not order them unless there is a limit, so the race detector has to report that.
func TestTheRaceDetectorSeesFunctionsThatDoNotOverlap(t *testing.T) {
	const variable = "ERRGROUP_TEST_LIMIT"
	if limit, err := strconv.Atoi(os.Getenv(variable)); err == nil {
		g, _ := errgroup.WithContext(t.Context())
		g.SetLimit(limit)
		shared, idle := 0, runtime.NumGoroutine()
		for range 2 {
			g.Go(func() error { shared++; return nil })
			for runtime.NumGoroutine() > idle { // which orders nothing
				runtime.Gosched()
			}
		}
		assert.NoError(t, g.Wait())
		return
	}
	for limit, races := range map[int]bool{-1: true, 10: false} {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$") //nolint:gosec // this test's own binary
		child.Env = append(os.Environ(), variable+"="+strconv.Itoa(limit), "GORACE=atexit_sleep_ms=0")
		output, _ := child.CombinedOutput()
		assert.Equal(t, races, strings.Contains(string(output), "DATA RACE"), "limit %d: %s", limit, output)
	}
}
