package gallery

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/safepoint"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/tasktest"
)

type exhibit struct {
	name    string
	program func(t *testing.T, ctx context.Context, fixed bool)
	cancels bool
}

var exhibits = []exhibit{
	{"lost update across a wait", lostUpdate, false},
	{"check, then act", checkThenAct, false},
	{"lock order", lockOrder, false},
	{"lost wake-up", lostWakeUp, false},
	{"stolen wake-up", stolenWakeUp, false},
	{"recursive read lock", recursiveReadLock, false},
	{"stale cache fill", staleCacheFill, false},
	{"ready too soon", readyTooSoon, false},
	{"permit leaked on cancellation", leakedPermit, true},
	{"reply left on a pooled connection", replyLeftOnConnection, true},
	{"transfer half done", halfDoneTransfer, true},
	{"clean-up under a cancelled context", cancelledCleanUp, true},
	{"orphaned heartbeat", orphanedHeartbeat, true},
	{"item dropped after it was taken", droppedItem, true},
}

// A row stands for something in a database: each access is a wait.
type row struct{ atomic.Int64 }

func (r *row) get(ctx context.Context) int64 {
	_ = safepoint.Check(ctx)
	return r.Load()
}

func (r *row) set(ctx context.Context, v int64) error {
	err := safepoint.Check(ctx)
	if err == nil {
		r.Store(v)
	}
	return err
}

type locker interface {
	Lock(ctx context.Context) error
	Unlock()
}

// lock is for the programs that are never cancelled, unless to end a deadlock.
func lock(ctx context.Context, l locker) (unlock func()) {
	if l.Lock(ctx) != nil {
		return func() {}
	}
	return l.Unlock
}

func concurrently(ctx context.Context, bodies ...func(context.Context) error) error {
	tasks := make([]task.Joinable, len(bodies))
	for i, body := range bodies {
		tasks[i] = task.NewVoid(string(rune('A'+i)), body)
	}
	return task.Join(ctx, tasks...)
}

func (e exhibit) check(t *testing.T, fixed bool) {
	run := func(t *testing.T, ctx context.Context) { e.program(t, ctx, fixed) }
	if e.cancels {
		tasktest.CancelEverywhere(t, run)
	} else {
		tasktest.Explore(t, run)
	}
}

var (
	repeat = flag.Int("repeat", 0, "have TestBug repeat it this often, without tasktest")
	table  = flag.Bool("table", false, "print how many runs each bug takes to find")
)

func TestEveryFixPasses(t *testing.T) {
	for _, e := range exhibits {
		t.Run(e.name, func(t *testing.T) { e.check(t, true) })
	}
}

// TestBug fails, so it runs only when it is asked for by name.
func TestBug(t *testing.T) {
	if !strings.Contains(flag.Lookup("test.run").Value.String(), t.Name()) {
		t.Skip("not asked for")
	}
	for _, e := range exhibits {
		t.Run(e.name, func(t *testing.T) {
			if *repeat == 0 {
				e.check(t, false)
			}
			for run := 1; run <= *repeat; run++ {
				func() {
					passed := false
					defer func() {
						if !passed {
							fmt.Printf("repetition %d failed\n", run)
						}
					}()
					e.plainly(t)
					passed = true
				}()
			}
		})
	}
}

// plainly is a test without tasktest. It has a goroutine cancel at about the right time.
func (e exhibit) plainly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		if e.cancels {
			go stop()
			for range rand.IntN(20_000) {
				_ = ctx.Err()
			}
		}
		e.program(t, ctx, false)
	})
}

// runsToFind returns the number of the run that found the bug, or 0.
func runsToFind(t *testing.T, e exhibit, pattern string, args ...string) int {
	child := exec.CommandContext(t.Context(), os.Args[0], append(args, "-test.run=TestBug/"+e.name)...) //nolint:gosec // this test binary
	out, err := child.CombinedOutput()
	if err == nil {
		return 0
	}
	match := regexp.MustCompile(pattern).FindSubmatch(out)
	require.NotNil(t, match, "%s", out)
	runs, err := strconv.Atoi(string(match[1]))
	require.NoError(t, err)
	return runs
}

const foundByTasktest = `tasktest: run (\d+) with seed`

func TestEveryBugIsFound(t *testing.T) {
	for _, e := range exhibits {
		assert.Greater(t, runsToFind(t, e, foundByTasktest), 1, "%s: found, and not by the plain run", e.name)
	}
}

func TestTable(t *testing.T) {
	if !*table {
		t.Skip("no -table")
	}
	const tries, most = 5, 20_000
	fmt.Println("| Bug | Tool | Runs with tasktest | Runs by repetition |\n|---|---|--:|--:|")
	for _, e := range exhibits {
		plain := make([]int, tries)
		for i := range plain {
			plain[i] = cmp.Or(runsToFind(t, e, `repetition (\d+) failed`, fmt.Sprint("-repeat=", most)), most+1)
		}
		slices.Sort(plain)
		median := strings.Replace(strconv.Itoa(plain[tries/2]), strconv.Itoa(most+1), fmt.Sprint("over ", most), 1)
		tool := map[bool]string{false: "Explore", true: "CancelEverywhere"}[e.cancels]
		fmt.Printf("| %s | `%s` | %d | %s |\n", e.name, tool, runsToFind(t, e, foundByTasktest), median)
	}
}
