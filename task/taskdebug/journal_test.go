package taskdebug_test

import (
	"context"
	"encoding/json"
	"fmt"
	"runtime/pprof"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/taskdebug"
	"github.com/cotask/cotask/task/tasksync"
)

func deaf(d time.Duration) body {
	return func(context.Context) error { time.Sleep(d); return nil }
}

func TestAFindingThatNobodySawIsKept(t *testing.T) {
	for kind, c := range map[taskdebug.Kind]struct {
		start        func(r *rig)
		since, until time.Duration
		line         string
	}{
		taskdebug.Cycle: {func(r *rig) {
			var a, b tasksync.Mutex
			task.NewVoid("debit", lockBoth(&a, &b)).Timeout(5 * time.Second).Start(r.scope)
			task.NewVoid("credit", lockBoth(&b, &a)).Timeout(5 * time.Second).Start(r.scope)
		}, time.Millisecond, 5 * time.Second, "mu.Lock(ctx)"},
		taskdebug.HeldTurn: {func(r *rig) {
			task.NewVoid("hog", deaf(10*time.Minute)).On(executor.NewSerial("ui")).Start(r.scope)
		}, 0, 10 * time.Minute, "time.Sleep(d)"},
		taskdebug.StalledLimit: {func(r *rig) {
			r.scope.Go("owner", func(ctx context.Context) error {
				return task.Scoped(ctx, func(_ context.Context, s *task.Scope) error {
					s.Go("holder", pause(20*time.Second))
					s.Go("waiting", nothing)
					return nil
				}, task.Limit(1))
			})
		}, 0, 20 * time.Second, "task.Sleep(ctx, d)"},
		taskdebug.IgnoredCancellation: {func(r *rig) { // long after all has gone quiet
			task.NewVoid("deaf", deaf(10*time.Minute+7*time.Second)).Timeout(10 * time.Minute).Start(r.scope)
		}, 10 * time.Minute, 10*time.Minute + 7*time.Second, "time.Sleep(d)"},
		taskdebug.UnreleasedKeep: {func(r *rig) {
			release, _ := task.New("open", func(ctx context.Context) (func(), error) { return task.Keep(ctx), nil }).Await(r.ctx)
			time.AfterFunc(5*time.Minute, release)
		}, 0, 5 * time.Minute, "task.Keep(ctx)"},
	} {
		t.Run(string(kind), func(t *testing.T) {
			watch(t, func(t *testing.T, r *rig) {
				began := time.Now()
				c.start(r)
				s := r.after(time.Hour)
				assert.Empty(t, s.Findings)
				require.Len(t, s.PastFindings, 1)
				f := s.PastFindings[0]
				assert.Equal(t, kind, f.Kind)
				assert.Equal(t, began.Add(c.since), f.Since)
				assert.WithinRange(t, f.Until, began.Add(c.until), began.Add(c.until+time.Second/2))
				assert.WithinRange(t, f.Seen, f.Since, f.Until)
				assert.Contains(t, lineAt(t, f.At), c.line)
				assert.Contains(t, f.Stack, f.At)

				for _, format := range []string{"text", "html"} {
					assert.Contains(t, r.get("format="+format), "began "+f.Since.UTC().Format(time.DateTime)+" UTC")
					assert.Contains(t, r.get("format="+format), "Inside the call at "+f.At)
				}
				var decoded taskdebug.Snapshot
				require.NoError(t, json.Unmarshal([]byte(r.get("format=json")), &decoded))
				assert.Equal(t, f.Stack, decoded.PastFindings[0].Stack)
			})
		})
	}
}

func TestAFrequentFindingCrowdsOutNoOther(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		began, serial := time.Now(), executor.NewSerial("ui")
		hog := func(name string) {
			task.NewVoid(name, deaf(2*time.Second)).On(serial).AwaitTry(r.ctx)
			time.Sleep(time.Second)
		}
		hog("rare")
		for i := range 120 {
			hog(fmt.Sprint("job ", i))
		}
		past := r.after(0).PastFindings
		require.Len(t, past, 2)
		assert.Equal(t, []string{"job 119", "rare"}, []string{past[0].Task, past[1].Task})
		assert.Equal(t, 120, past[0].Times)
		assert.Equal(t, began.Add(3*time.Second), past[0].First)

		for i := range 120 {
			hog(word(i))
		}
		assert.Len(t, r.after(0).PastFindings, 100)
	})
}

// word returns a different word for each n, with no digit in it.
func word(n int) string {
	return string([]rune{'a' + rune(n%26), 'a' + rune(n/26%26), 'a' + rune(n/26/26%26)})
}

// A countingExecutor counts the calls of its String method, which each inquiry makes.
type countingExecutor struct {
	executor.Executor
	asked func()
}

func (e *countingExecutor) String() string { e.asked(); return "counting" }

func TestSweepsStopWhenAllIsQuiet(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		asked := make(chan struct{}, 10_000)
		e := &countingExecutor{executor.NewSerial("ui"), func() { asked <- struct{}{} }}
		task.NewVoid("healthy", sleep).On(e).Start(r.scope)
		time.Sleep(time.Hour)
		assert.Empty(t, asked, "with no suspect, there is no inquiry")

		task.NewVoid("hog", r.ignoreContext).On(e).Start(r.scope)
		time.Sleep(2 * time.Minute)
		soFar := len(asked)
		assert.Positive(t, soFar)
		time.Sleep(time.Hour)
		assert.Len(t, asked, soFar)
	})
}

func TestAPanicInASweepIsLogged(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		logged := testkit.Logs(t)
		e := &countingExecutor{executor.NewSerial("ui"), func() { panic("a bug in String") }}
		task.NewVoid("hog", deaf(2*time.Second)).On(e).AwaitTry(r.ctx)
		assert.Contains(t, logged.String(), "a bug in String")
	})
}

func TestAFindingThatComesBackWithoutAStackKeepsItsEarlierOne(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		serial := executor.NewSerial("ui")
		for _, losesLabel := range []bool{false, true} {
			task.NewVoid("hog", func(ctx context.Context) error {
				if losesLabel { // and a cleanup is outside the body, so nothing tells which stack is its own
					pprof.SetGoroutineLabels(ctx)
					task.Defer(ctx, time.Minute, deaf(2*time.Second))
					return nil
				}
				return deaf(2 * time.Second)(ctx)
			}).On(serial).AwaitTry(r.ctx)
			time.Sleep(time.Second)
		}
		past := r.after(0).PastFindings
		require.Len(t, past, 1)
		assert.Equal(t, 2, past[0].Times)
		assert.NotEmpty(t, past[0].Stack)
	})
}
