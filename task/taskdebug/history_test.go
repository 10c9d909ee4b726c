package taskdebug_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/taskdebug"
)

var errBoom = errors.New("boom")

func taking(name string, d time.Duration, err error) *task.Task[struct{}] {
	return task.NewVoid(name, func(ctx context.Context) error { return cmp.Or(task.Sleep(ctx, d), err) })
}

func TestAFailedRequestIsKeptAsAWaterfall(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		serial := executor.NewSerial("db")
		task.NewVoid("other request", func(context.Context) error { time.Sleep(time.Second); return nil }).On(serial).Start(r.scope)
		r.after(0)
		_, err := task.NewVoid("request", func(ctx context.Context) error {
			hedged := task.NewVoid("download", func(ctx context.Context) error {
				_, err := task.Hedge(ctx, time.Second, taking("primary", time.Hour, nil), taking("mirror", time.Second/2, nil), taking("unneeded", 0, nil))
				return err
			})
			query := task.NewVoid("query", func(ctx context.Context) error { time.Sleep(time.Second); return sleep(ctx) }).On(serial)
			flaky := taking("flaky", 2*time.Second, errBoom).Retry(task.RetryPolicy{MaxAttempts: 2, MaxDelay: 1})
			return task.Join(ctx, hedged, query, flaky)
		}).Await(r.ctx)
		require.Equal(t, errBoom, err)

		s := r.after(time.Second)
		require.Equal(t, taskdebug.Failed, s.Recent[0].Why)
		got := map[string]taskdebug.EndedTask{}
		var tree []string
		for _, ended := range s.Recent[0].Tasks {
			got[ended.Name], tree = ended, append(tree, fmt.Sprint(ended.Depth, ended.Name, " ", ended.Outcome, " ", ended.Hedge, " ", ended.CancelledBy))
		}
		assert.ElementsMatch(t, []string{"0request error false ", "1download ok false ", "2primary canceled false mirror", "2mirror ok true ",
			"1query canceled false flaky", "1flaky error false "}, tree)
		assert.Equal(t, []taskdebug.Phase{{State: taskdebug.Queued, Duration: time.Second}, {State: taskdebug.Running, Start: time.Second, Duration: time.Second},
			{State: taskdebug.Parked, Start: 2 * time.Second, Duration: 2*time.Second + 1}}, got["query"].Phases)
		assert.Equal(t, 2, got["flaky"].Attempts)
		assert.Equal(t, []taskdebug.Retry{{At: 2 * time.Second, Error: "boom"}}, got["flaky"].Retries)

		for _, format := range []string{"text", "html"} {
			for _, want := range []string{"attempt 1 failed at 2s: boom", "2 attempts", "hedge", "cancelled by", "running 1s, queued 1s, parked 2s"} {
				assert.Contains(t, r.get("format="+format), want)
			}
		}
		var decoded taskdebug.Snapshot
		require.NoError(t, json.Unmarshal([]byte(r.get("format=json")), &decoded))
		assert.Equal(t, s.Recent[0].Tasks, decoded.Recent[0].Tasks)
		assert.Equal(t, s.Names, decoded.Names)
	})
}

func kept(s *taskdebug.Snapshot) (summary []string) {
	for _, r := range s.Recent {
		summary = append(summary, fmt.Sprint(r.Tasks[0].Name, " ", r.Why, " ", r.Tasks[0].Duration))
	}
	return summary
}

func TestTheLatestFailuresAndTheSlowestOfEachNameAreKept(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		_ = task.NewVoid("rare", func(context.Context) error { panic("bug") }).AwaitTry(r.ctx)
		for _, seconds := range []int{5, 1, 4, 2, 3} {
			d := time.Duration(seconds) * time.Second
			_, _ = taking("common", d, nil).Await(r.ctx)
			_, _ = taking("common", d, errBoom).Await(r.ctx)
		}
		assert.Equal(t, []string{"common failed 3s", "common failed 2s", "common failed 4s", "rare panicked 0s",
			"common slowest 5s", "common slowest 4s", "common slowest 3s"}, kept(r.after(time.Hour)))
		for range 3 {
			_, _ = taking("common", time.Second, nil).Await(r.ctx)
		}
		assert.Equal(t, "common slowest 1s", kept(r.after(0))[4], "the slow ones of long ago make way")
	})
}

func TestAnotherContextsCancellationIsAFailure(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		taking("request", 0, fmt.Errorf("read rows: %w", context.Canceled)).AwaitTry(r.ctx)
		kept := r.after(time.Second).Recent[0]
		assert.Equal(t, taskdebug.Failed, kept.Why)
		assert.Equal(t, "error", kept.Tasks[0].Outcome)
	})
}

func TestRoundsOfALongTaskAreRequests(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		r.scope.Go("main", func(ctx context.Context) error {
			_, _ = taking("round", time.Minute, errBoom).NewTrace().Await(ctx)
			_ = task.Sleep(ctx, time.Second)
			_, _ = taking("later", 0, errBoom).Await(ctx)
			return sleep(ctx)
		})
		assert.Equal(t, []string{"later failed 0s", "round failed 1m0s"}, kept(r.after(2*time.Minute)))
	})
}

func TestEachNameHasItsRateFailuresAndQuantiles(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		for i := range 200 {
			taking("load", time.Duration(i+1)*time.Millisecond, map[bool]error{true: errBoom}[i%10 == 0]).Start(r.scope)
		}
		taking("load", time.Hour, nil).Start(r.scope).Cancel(nil)
		names := r.after(100 * time.Second).Names
		require.Len(t, names, 1)
		assert.Equal(t, []int{201, 20}, []int{names[0].Ended, names[0].Failed})
		assert.InDelta(t, 2.01, names[0].Rate, 0.001)
		assert.InEpsilon(t, 100*time.Millisecond, names[0].P50, 0.125)
		assert.InEpsilon(t, 198*time.Millisecond, names[0].P99, 0.125)
		assert.Empty(t, r.after(5*time.Minute).Names)
	})
}

type heavyError struct{ result *[1 << 20]byte }

func (heavyError) Error() string { return strings.Repeat("long ", 200) }

func TestTheHistoryIsBoundedAndHoldsNoContextOrResult(t *testing.T) {
	if testing.Short() {
		t.Skip("fills the history")
	}
	watch(t, func(t *testing.T, r *rig) {
		type key struct{}
		value := new([1 << 20]byte)
		held := weak.Make(value)
		err := heavyError{value}
		_, _ = task.NewVoid("heavy", await(taking("child", 0, err).Retry(task.RetryPolicy{MaxAttempts: 2}))).Await(context.WithValue(r.ctx, key{}, value))
		r.after(time.Second)
		runtime.GC()
		assert.Nil(t, held.Value())

		before := testkit.LiveHeap()
		for i := range 700 {
			_, _ = task.NewVoid(fmt.Sprint("request ", i/2), func(ctx context.Context) error {
				for range 130 {
					_, _ = taking("child", 0, heavyError{}).Await(ctx)
				}
				return errBoom
			}).Await(r.ctx)
		}
		assert.Less(t, testkit.LiveHeap()-before, int64(24<<20))
		s := r.after(0)
		assert.Len(t, s.Names, 201)
		assert.Equal(t, "(other names)", s.Names[0].Name)
		assert.Len(t, s.Recent[0].Tasks, 120)
		assert.Equal(t, 11, s.Recent[0].Omitted)
		assert.Less(t, len(r.get("")), 5<<20)

		r.after(time.Hour)
		_, _ = taking("newcomer", 0, nil).Await(r.ctx)
		assert.Equal(t, "newcomer", r.after(0).Names[0].Name, "idle names make way")
	})
}
