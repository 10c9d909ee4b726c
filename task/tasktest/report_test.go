package tasktest_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/cotask/cotask/internal/explore"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/safepoint"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/tasksync"
	"github.com/cotask/cotask/task/tasktest"
)

// broken is a variable that tells a child process to run TestBroken.
const broken = "TASKTEST_BROKEN"

func TestMain(m *testing.M) {
	if os.Getenv(broken) != "" {
		tasktest.SetPatience(2 * time.Second)
		os.Exit(m.Run())
	}
	goleak.VerifyTestMain(m)
}

type scenario = func(t *testing.T, ctx context.Context)

func explored(fn scenario, opts ...tasktest.Option) func(*testing.T) {
	return func(t *testing.T) { tasktest.Explore(t, fn, opts...) }
}

// interleaved fails if b runs between two particular steps of a, among many.
func interleaved(length int) scenario {
	return func(t *testing.T, ctx context.Context) {
		var order testkit.Journal
		require.NoError(t, task.Join(ctx, steps("a", length, &order), steps("b", length, &order), steps("c", length, &order)))
		assert.False(t, strings.Contains(order.String(), map[bool]string{false: "a b a", true: "a b c a b c a"}[length > 10]), "bad order")
	}
}

var runsSoFar atomic.Int64

func drifting(fails bool) scenario {
	return func(t *testing.T, ctx context.Context) {
		n := runsSoFar.Add(1)
		var order testkit.Journal
		_ = task.Join(ctx, steps(fmt.Sprint("a", n), 1, &order), steps("b", 1, &order))
		assert.False(t, fails && n == 3)
	}
}

var brokenTests = map[string]struct {
	test func(*testing.T)
	want []string // patterns
}{
	"assertion": {
		func(t *testing.T) {
			tasktest.Explore(t, func(*testing.T, context.Context) {}) // so that the replay has to find the second
			tasktest.Explore(t, interleaved(3), tasktest.Random())
		},
		[]string{`bad order`, `which line:\n(.*go:\d+\n)+(.*tasktest_test.go:\d+ +preempts\n(.*go:\d+\n)*){2} *Later`},
	},
	"too long to search": {explored(interleaved(30), tasktest.Random()), []string{`bad order`, `replay=\w+,\w+,-1(,\d+:\d+){1,12}\n`}},
	"it's a deadlock": {
		explored(func(_ *testing.T, ctx context.Context) {
			var mu tasksync.Mutex
			_ = mu.Lock(ctx)
			_ = task.Join(ctx, void("ends", safepoint.Check), void("locks", mu.Lock), void("raw", func(context.Context) error { <-make(chan int); return nil }))
		}),
		[]string{`deadlock:`, `task "test" waits in join at report_test.go:\d+\n`, `task "locks" waits in lock, for task "test"`, `task "raw" (is blocked out of sight|waits in receive)`},
	},
	"livelock": {
		explored(func(_ *testing.T, ctx context.Context) {
			for {
				_ = safepoint.Yield(ctx)
			}
		}, tasktest.MaxSteps(100)),
		[]string{`livelock: still going after 100 steps:\n *task "test" is running at report_test.go`},
	},
	"panic": {explored(func(*testing.T, context.Context) { panic("boom") }), []string{`panic: boom`}},
	"task left": {
		explored(func(_ *testing.T, ctx context.Context) { task.New("orphan", promise.New[int]().Await).Detach(ctx) }),
		[]string{`tasks are left over:\n *task "orphan" waits in promise`},
	},
	"goroutine left": {
		explored(func(_ *testing.T, ctx context.Context) { go func() { <-ctx.Done() }() }),
		[]string{`goroutines are left over`, `(chan receive[^\n]*\n.*\n.*|waits in receive at )report_test.go`},
	},
	"Keep left": {
		explored(func(_ *testing.T, ctx context.Context) { _ = task.Keep(ctx) }),
		[]string{`task "test" never released the Keep at report_test.go:\d+`},
	},
	"cancellation": {
		func(t *testing.T) {
			tasktest.CancelEverywhere(t, func(t *testing.T, ctx context.Context) {
				assert.Equal(t, safepoint.Check(ctx) == nil, task.Sleep(ctx, 1) == nil)
			})
		},
		[]string{`"test" +sleep +report_test.go:\d+ +CANCELLED HERE`},
	},
	"sync.Mutex": {
		explored(func(_ *testing.T, ctx context.Context) {
			var mu sync.Mutex
			hold := func(ctx context.Context) error { mu.Lock(); defer mu.Unlock(); return safepoint.Yield(ctx) }
			_ = task.Join(ctx, void("a", hold), void("b", hold))
		}),
		[]string{`a step never ended`, `sync.Mutex.Lock`, `tasktest command`},
	},
	"outside channel": {
		func(t *testing.T) {
			outside := make(chan int)
			tasktest.Explore(t, func(*testing.T, context.Context) { <-outside })
		},
		[]string{`a step never ended`, `chan receive`},
	},
	"ticker": {
		explored(func(*testing.T, context.Context) {
			go func() {
				for range time.Tick(time.Millisecond) {
				}
			}()
			select {}
		}),
		[]string{`a ticker or a loop that sleeps keeps the test alive|livelock`},
	},
	"unseen and rare": {
		explored(func(t *testing.T, _ context.Context) { assert.NotEqual(t, int64(500), runsSoFar.Add(1)) }, tasktest.Exhaustive(1)),
		[]string{`run 500 with seed`},
	},
	"timeout": {
		func(t *testing.T) { tasktest.TimeOutEverywhere(t, chargedTwice) },
		[]string{`"charge" +check +timeout_test.go:\d+ +A TIMER FIRES FIRST`},
	},
	"no timer": {
		func(t *testing.T) { tasktest.TimeOutEverywhere(t, interleaved(1)) },
		[]string{`nothing was tested, as no timer is pending`},
	},
	"drift and fail":    {explored(drifting(true)), []string{`not deterministic.*the replay may pass`}},
	"drift and exhaust": {explored(drifting(false), tasktest.Exhaustive(1)), []string{`not deterministic`, `cannot be exhausted`}},
	"too many": {explored(func(_ *testing.T, ctx context.Context) {
		_ = task.Join(ctx, void("a", safepoint.Check), void("b", safepoint.Check))
	}, tasktest.Exhaustive(2), tasktest.Runs(3)), []string{`more than 3 schedules`}},
	"nothing to inject": {
		func(t *testing.T) { tasktest.CancelEverywhere(t, interleaved(1), tasktest.FailIn("typo", errBoom)) },
		[]string{`nothing was tested, as no task named "typo"`},
	},
}

func TestBroken(t *testing.T) {
	if os.Getenv(broken) == "" {
		t.Skip("only for a child process")
	}
	for name, b := range brokenTests {
		t.Run(name, b.test)
	}
	t.Run("race", explored(func(_ *testing.T, ctx context.Context) {
		count := 0
		increment := func(ctx context.Context) error { count++; return safepoint.Check(ctx) }
		_ = task.Join(ctx, void("a", increment), void("b", increment))
	}))
	t.Run("drift and pass", explored(drifting(false), tasktest.Runs(5)))
	t.Run("everything", explored(everything(func(trace string) { t.Log(trace) }), tasktest.Runs(40)))
}

func child(t *testing.T, args ...string) (output string, passed bool) {
	cmd := exec.CommandContext(t.Context(), os.Args[0], args...) //nolint:gosec // this test binary
	cmd.Env = append(os.Environ(), broken+"=1")
	out, err := cmd.CombinedOutput()
	return string(out), err == nil
}

var (
	printedCommand  = regexp.MustCompile(`(?:go test|tasktest) github.com/cotask/cotask/task/tasktest -run '(.*)' (-tasktest.replay=\S+)`)
	printedSchedule = regexp.MustCompile(`(?m)^ +\d+ +".*$`)
)

func TestAFailureSaysWhatHappenedAndItsCommandReplaysIt(t *testing.T) {
	for name, b := range brokenTests {
		t.Run(name, func(t *testing.T) {
			if name == "sync.Mutex" && explore.Patched() {
				t.Skip("the command controls it")
			}
			t.Parallel()
			report, passed := child(t, "-test.run=^TestBroken$/^"+name+"$")
			assert.False(t, passed)
			for _, want := range b.want {
				assert.Regexp(t, want, report)
			}
			command := printedCommand.FindStringSubmatch(report)
			if command == nil || name == "unseen and rare" || strings.HasPrefix(name, "drift") {
				return
			}
			replay, passed := child(t, "-test.timeout=1m", "-test.cpu=3", "-test.run="+strings.ReplaceAll(command[1], `'\''`, "'"), command[2])
			assert.False(t, passed)
			assert.Contains(t, replay, "the replay failed")
			assert.NotContains(t, replay, "differ")
			assert.Equal(t, printedSchedule.FindAllString(report, -1), printedSchedule.FindAllString(replay, -1))
		})
	}
}

func TestAPassSaysIfTheCodeIsNotDeterministic(t *testing.T) {
	output, passed := child(t, "-test.v", "-test.run=^TestBroken$/^drift and pass$")
	assert.True(t, passed)
	assert.Contains(t, output, "not deterministic")
}

func TestABadReplayTokenIsRefused(t *testing.T) {
	output, passed := child(t, "-test.run=^TestThreeTasks$", "-tasktest.replay=a,b,-1,9:1,3:1")
	assert.False(t, passed)
	assert.Contains(t, output, `is not what a failure printed: bad step "3:1"`)
}

func TestASeedGivesTheSameSchedulesInAnyProcessAtAnyGOMAXPROCS(t *testing.T) {
	var first []string
	for _, procs := range []string{"1", "2", "16"} {
		output, passed := child(t, "-test.v", "-test.cpu="+procs, "-test.run=^TestBroken$/^everything$")
		require.True(t, passed, output)
		traces := regexp.MustCompile(`trace: .*`).FindAllString(output, -1)
		if first == nil {
			first = traces
			assert.Greater(t, len(slices.Compact(slices.Sorted(slices.Values(traces)))), 30, "they differ from each other")
		}
		assert.Equal(t, first, traces)
	}
}
