package taskdebug_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/taskdebug"
	"github.com/cotask/cotask/trycontainer"
)

func kinds(s *taskdebug.Snapshot) (summary []string) {
	for _, f := range s.Failures {
		summary = append(summary, fmt.Sprintf("%d %s: %s", f.Count, f.Task, f.Message))
	}
	return summary
}

func TestARareFailureOutlivesCommonOnes(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		began := time.Now()
		taking("charge", time.Second, errors.New("card 4242 was charged twice")).AwaitTry(r.ctx)
		for i := range 200 {
			err := fmt.Errorf("order %d of u%d@example.com (%08x-beef-4aaa): dial 10.0.0.%d:443: gave up after %v", i, i, i*977, i, time.Duration(i)*7*time.Millisecond)
			taking("charge", time.Second, err).AwaitTry(r.ctx)
		}
		s := r.after(time.Hour)
		require.Equal(t, []string{"200 charge: order # of # (#): dial #:#: gave up after #", "1 charge: card # was charged twice"}, kinds(s))
		common, rare := s.Failures[0], s.Failures[1]
		assert.Equal(t, []time.Time{began.Add(2 * time.Second), began.Add(201 * time.Second)}, []time.Time{common.First, common.Last})
		assert.Equal(t, "*errors.errorString", rare.Type)
		assert.Equal(t, "card 4242 was charged twice", rare.Example.Error)
		assert.Equal(t, rare.Example.Error, rare.Example.Request.Tasks[0].Error)

		assert.Regexp(t, `failure of "charge", 1 ×, \*errors.errorString: card 4242 was charged twice\n  last 2000-01-01 00:00:01 UTC .*\n  example, .*card 4242.*\n  request, failed`, r.get("format=text"))
		assert.NotContains(t, r.get("format=text&filter=twice"), "gave up")
		var decoded taskdebug.Snapshot
		require.NoError(t, json.Unmarshal([]byte(r.get("format=json")), &decoded))
		assert.Equal(t, kinds(s), kinds(&decoded))

		taking("charge", time.Second, errors.New("card 1111 was charged twice")).AwaitTry(r.ctx)
		assert.Contains(t, r.after(0).Failures[1].Example.Error, "1111", "an old example makes way")
	})
}

func TestTheCauseAtTheEndOfALongMessageIsKept(t *testing.T) {
	for _, columns := range []int{20, 2000} {
		watch(t, func(t *testing.T, r *rig) {
			query := "SELECT " + strings.Repeat("orders.some_column, ", columns)
			taking("load", 1, fmt.Errorf("query %q: page is corrupt", query)).AwaitTry(r.ctx)
			for i := range 300 {
				taking("load", 1, fmt.Errorf("query %q: no user %s", query, word(i))).AwaitTry(r.ctx)
			}
			for _, format := range []string{"text", "html", "json"} {
				assert.Contains(t, r.get("format="+format), "page is corrupt")
			}
		})
	}
}

func TestKindsDifferByTaskAndByType(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		typed := &fs.PathError{Op: "open", Path: "x", Err: errBoom}
		taking("one", 1, typed).AwaitTry(r.ctx)
		taking("one", 1, errors.New(typed.Error())).AwaitTry(r.ctx)
		taking("other", 1, typed).AwaitTry(r.ctx)
		assert.Equal(t, []string{"1 other: open x: boom", "1 one: open x: boom", "1 one: open x: boom"}, kinds(r.after(0)))
	})
}

func TestAChildsFailureIsKeptThoughItsRequestSucceeds(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		for range 2 {
			task.NewVoid("request", func(ctx context.Context) error {
				taking("cache", time.Second, errBoom).AwaitTry(ctx)
				return nil
			}).AwaitTry(r.ctx)
		}
		s := r.after(0)
		require.Equal(t, []string{"2 cache: boom"}, kinds(s))
		assert.Equal(t, taskdebug.Handled, s.Failures[0].Example.Request.Why)
		assert.Len(t, s.Failures[0].Example.Request.Tasks, 2)
	})
}

func TestAnEchoOfARequestsTimeoutIsNoKindOfItsOwn(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		task.NewVoid("request", await(task.NewVoid("child", sleep))).Timeout(time.Second).AwaitTry(r.ctx)
		s := r.after(0)
		require.Len(t, s.Failures, 1)
		assert.Equal(t, []string{"request", "timeout"}, []string{s.Failures[0].Task, s.Failures[0].Type})
	})
}

func TestAFloodOfDifferentFailuresDrivesOutOnlyItsOwn(t *testing.T) {
	for name, flood := range map[string]func(i int) void{
		"messages":                          func(i int) void { return taking("load", 1, errors.New("user "+word(i)+" is not known")) },
		"messages as long as the rare ones": func(i int) void { return taking("load", 1, errors.New("no "+word(i))) },
		"messages with no word in common":   func(i int) void { return taking("load", 1, errors.New(word(i))) },
		"names":                             func(i int) void { return taking(fmt.Sprint("load ", i), 1, errBoom) },
	} {
		t.Run(name, func(t *testing.T) {
			watch(t, func(t *testing.T, r *rig) {
				var heap [2]int64
				for round, rare := range []string{"disk full", "bad checksum"} {
					taking("load", 1, errors.New(rare)).AwaitTry(r.ctx)
					for i := range 1000 {
						flood(1000*round + i).AwaitTry(r.ctx)
					}
					heap[round] = testkit.LiveHeap()
				}
				assert.Less(t, heap[1]-heap[0], int64(200<<10))
				s := r.after(0)
				assert.Len(t, s.Failures, 200)
				assert.Subset(t, kinds(s), []string{"1 load: disk full", "1 load: bad checksum"})
			})
		})
	}
}

func TestAPanicKeepsAllOfItsStack(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		var missing *rig
		var raised []string
		for _, bug := range []body{
			func(context.Context) error { return missing.ctx.Err() },
			func(context.Context) error { return missing.t.Context().Err() },
		} {
			err := task.NewVoid("request", await(task.NewVoid("child", bug))).AwaitTry(r.ctx).Err()
			panicked, ok := errors.AsType[*trycontainer.PanicError](err)
			require.True(t, ok)
			raised = append(raised, string(panicked.Stack))
			time.Sleep(time.Second)
		}
		s := r.after(0)
		require.Len(t, s.Failures, 4, "panics on different lines are different kinds")
		assert.Contains(t, lineAt(t, s.Failures[0].At), "missing.t.Context()")
		assert.Contains(t, lineAt(t, s.Failures[3].At), "missing.ctx.Err()")
		assert.Equal(t, raised[0], s.Failures[3].Example.Stack)
		assert.Equal(t, raised[1], s.Recent[0].Stack)
		assert.Equal(t, "panic: runtime error: invalid memory address or nil pointer dereference", s.Recent[0].Tasks[0].Error)
		for _, format := range []string{"text", "html"} {
			assert.Contains(t, r.get("format="+format), "created by ")
		}
	})
}
