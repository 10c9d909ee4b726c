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

	scheduler "github.com/cotask/cotask/internal/explore"
	"github.com/cotask/cotask/safepoint"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/tasktest"
)

type exhibit struct {
	name    string
	program func(t *testing.T, ctx context.Context, fixed bool)
	tool    tool
	plain   bool // it is plain Go, and needs the tasktest command
}

type tool string

const (
	explore           tool = "Explore"
	cancelEverywhere  tool = "CancelEverywhere"
	timeOutEverywhere tool = "TimeOutEverywhere"
)

// shown returns the exhibits that can be run in this binary.
func shown() []exhibit {
	return slices.DeleteFunc(slices.Clone(exhibits), func(e exhibit) bool { return e.plain && !scheduler.Patched() })
}

var exhibits = []exhibit{
	{"lost update across a wait", lostUpdate, explore, false},
	{"check, then act", checkThenAct, explore, false},
	{"lock order", lockOrder, explore, false},
	{"lost wake-up", lostWakeUp, explore, false},
	{"stolen wake-up", stolenWakeUp, explore, false},
	{"recursive read lock", recursiveReadLock, explore, false},
	{"stale cache fill", staleCacheFill, explore, false},
	{"ready too soon", readyTooSoon, explore, false},
	{"permit leaked on cancellation", leakedPermit, cancelEverywhere, false},
	{"reply left on a pooled connection", replyLeftOnConnection, cancelEverywhere, false},
	{"transfer half done", halfDoneTransfer, cancelEverywhere, false},
	{"cleanup under a cancelled context", cancelledCleanup, cancelEverywhere, false},
	{"orphaned heartbeat", orphanedHeartbeat, cancelEverywhere, false},
	{"item dropped after it was taken", droppedItem, cancelEverywhere, false},
	{"retry that charges twice", chargedTwice, timeOutEverywhere, false},

	{"double lock", doubleLock, explore, true},
	{"locks in opposite orders", plainLockOrder, explore, true},
	{"read lock taken twice round a writer", readLockTwice, explore, true},
	{"return without Unlock", missingUnlock, explore, true},
	{"lock held across a send", lockHeldAcrossSend, explore, true},
	{"missed Signal", missedSignal, explore, true},
	{"Signal in place of Broadcast", signalForBroadcast, explore, true},
	{"WaitGroup.Add in the goroutine", addInTheGoroutine, explore, true},
	{"WaitGroup.Wait with a lock held", waitWithTheLock, explore, true},
	{"a Once and a lock in opposite orders", onceAndLock, explore, true},
	{"atomic load, then store", loadThenStore, explore, true},
	{"sync.Map load, then store", mapCheckThenStore, explore, true},
	{"sender left after a timeout", senderLeftAfterTimeout, timeOutEverywhere, true},
	{"sender left after an early return", senderLeftAfterEarlyReturn, explore, true},
	{"producer ignores cancellation", producerIgnoresCancellation, cancelEverywhere, true},
	{"close races a send", closeRacesSend, explore, true},
	{"closed twice", closedTwice, explore, true},
	{"select drops an item", selectDropsAnItem, explore, true},
	{"wake-up dropped by a default case", wakeUpDropped, explore, true},
	{"len, then receive", lenThenReceive, explore, true},
	{"request to a server that has stopped", requestToAStoppedServer, explore, true},
	{"both sides send first", bothSendFirst, explore, true},
	{"timer fires before Stop", timerFiresBeforeStop, timeOutEverywhere, true},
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
	map[tool]func(*testing.T, func(*testing.T, context.Context), ...tasktest.Option){
		explore: tasktest.Explore, cancelEverywhere: tasktest.CancelEverywhere, timeOutEverywhere: tasktest.TimeOutEverywhere,
	}[e.tool](t, run)
}

var (
	repeat = flag.Int("repeat", 0, "have TestBug repeat it this often, without tasktest")
	table  = flag.Bool("table", false, "print how many runs each bug takes to find")
)

func TestEveryFixPasses(t *testing.T) {
	for _, e := range shown() {
		t.Run(e.name, func(t *testing.T) { e.check(t, true) })
	}
}

// TestBug fails, so it runs only when it is asked for by name.
func TestBug(t *testing.T) {
	if !strings.Contains(flag.Lookup("test.run").Value.String(), t.Name()) {
		t.Skip("not asked for")
	}
	for _, e := range shown() {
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
		if e.tool == cancelEverywhere {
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
	child := exec.CommandContext(t.Context(), os.Args[0], append(args, "-test.run=TestBug/^"+e.name+"$")...) //nolint:gosec // this test binary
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
	for _, e := range shown() {
		runs := runsToFind(t, e, foundByTasktest)
		if e.plain {
			assert.Positive(t, runs, e.name)
		} else {
			assert.Greater(t, runs, 1, "%s: found, and not by the plain run", e.name)
		}
	}
}

func TestTable(t *testing.T) {
	if !*table {
		t.Skip("no -table")
	}
	const tries, most = 5, 20_000
	fmt.Println("| Bug | Tool | Runs with tasktest | Runs by repetition |\n|---|---|--:|--:|")
	for _, e := range shown() {
		median := "" // repetition would hang on a lock of package sync
		if !e.plain {
			plain := make([]int, tries)
			for i := range plain {
				plain[i] = cmp.Or(runsToFind(t, e, `repetition (\d+) failed`, fmt.Sprint("-repeat=", most)), most+1)
			}
			slices.Sort(plain)
			median = strings.Replace(strconv.Itoa(plain[tries/2]), strconv.Itoa(most+1), fmt.Sprint("over ", most), 1)
		}
		fmt.Printf("| %s | `%s` | %d | %s |\n", e.name, e.tool, runsToFind(t, e, foundByTasktest), median)
	}
}
