package taskdebug_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"runtime/pprof"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/errgroup"
	"github.com/cotask/cotask/task/policy"
	"github.com/cotask/cotask/task/service"
	"github.com/cotask/cotask/task/stream"
	"github.com/cotask/cotask/task/taskdebug"
	"github.com/cotask/cotask/task/taskhttp"
	"github.com/cotask/cotask/task/tasksync"
)

func (r *rig) withStacks() *taskdebug.Snapshot {
	r.after(0)
	return r.SnapshotWithStacks()
}

func stackOf(t *testing.T, s *taskdebug.Snapshot, live taskdebug.Task) taskdebug.Stack {
	t.Helper()
	require.Positive(t, live.StackID, "%q has no stack in\n%s", live.Name, s)
	return s.Stacks[live.StackID-1]
}

func TestTheFunctionsOfAZeroGroupAreUnderTheirTaskWithTheirStacks(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		socket, peer := net.Pipe()
		defer peer.Close()
		r.scope.Go("request", func(context.Context) error {
			var g errgroup.Group
			for i := range 2 {
				g.Go(func() error {
					if i == 0 {
						<-r.stuck
					}
					_, err := socket.Write([]byte("x"))
					return err
				})
			}
			return g.Wait()
		})
		s := r.withStacks()
		require.Len(t, s.Tasks, 3)
		request := find(t, s, "request")
		assert.Equal(t, "wait", string(request.Op))
		assert.Contains(t, lineAt(t, stackOf(t, s, request).At), "g.Wait()")

		lines := map[string]string{}
		for _, live := range s.Tasks {
			if stack := stackOf(t, s, live); live.ParentID == request.ID {
				lines[strings.TrimSpace(lineAt(t, stack.At))] = stack.In
				assert.Regexp(t, `^\S+taskdebug_test.TestTheFunctionsOf\S+\n\t\S+`+stack.At+"\n", stack.Text, "the user's own frame is first")
				assert.Contains(t, stack.Text, "runtime.gopark", "and nothing is left out")
			}
		}
		assert.Equal(t, map[string]string{"<-r.stuck": "runtime.chanrecv1", `_, err := socket.Write([]byte("x"))`: "net.(*pipe).Write"}, lines)
	})
}

func TestAZeroGroupIsUnderTheInnermostTask(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		inner := task.NewVoid("inner", func(ctx context.Context) error {
			var g errgroup.Group
			g.Go(func() error { return r.ignoreContext(ctx) })
			return g.Wait()
		})
		r.scope.Go("outer", func(ctx context.Context) error {
			g, ctx := errgroup.WithContext(ctx)
			g.Go(func() error { return await(inner)(ctx) })
			return g.Wait()
		})
		s := r.after(0)
		var parents []uint64
		for _, live := range s.Tasks {
			parents = append(parents, live.ParentID)
		}
		assert.Len(t, parents, 4)
		assert.Contains(t, parents, find(t, s, "inner").ID)
	})
}

// Each of 3,000 tasks has the same body, and waits on one of three lines.
func TestEachOfThousandsOfTasksHasItsOwnStack(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		serial := executor.NewSerial("ui")
		for i := range 3000 {
			job := task.NewVoid(fmt.Sprint("job ", min(i%2+1, 2999-i)), func(ctx context.Context) error {
				if i == 2999 {
					return r.ignoreContext(ctx)
				}
				if i%2 == 0 {
					return task.Sleep(ctx, 1*time.Hour)
				}
				return task.Sleep(ctx, 2*time.Hour)
			})
			job.On(serial).Start(r.scope)
		}
		f := only(t, r.after(2*time.Second), taskdebug.HeldTurn)
		assert.Equal(t, "job 0", f.Task)
		assert.Contains(t, lineAt(t, f.At), "<-r.stuck")
		assert.Empty(t, r.Snapshot().Stacks, "stacks are taken only when they are asked for")

		s := r.withStacks()
		require.Len(t, s.Stacks, 3)
		for id, want := range map[string]string{"job 0": "<-r.stuck", "job 1": "1*time.Hour", "job 2": "2*time.Hour"} {
			stack, count := stackOf(t, s, find(t, s, id)), 0
			assert.Contains(t, lineAt(t, stack.At), want)
			for _, live := range s.Tasks {
				if live.Name == id && assert.Equal(t, stack.ID, live.StackID) {
					count++
				}
			}
			assert.Equal(t, count, stack.Count)
		}

		assert.Regexp(t, `\n1500 × "job 1" .*\n  - 1500 × at taskdebug/stacks_test.go:\d+, in task.Sleep;.*\n +\S+TestEachOfThousands`, r.get("format=text&stacks=all"))
		var decoded taskdebug.Snapshot
		require.NoError(t, json.Unmarshal([]byte(r.get("format=json&stacks=all")), &decoded))
		assert.Len(t, decoded.Stacks, 3)
	})
}

func TestTasksThatShareAGoroutineHaveTheirOwnLines(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		var level func(n int) void
		level = func(n int) void {
			return task.NewVoid(fmt.Sprint("level ", n), func(ctx context.Context) error {
				switch n {
				case 0:
					return level(1).AwaitTry(ctx).Err()
				case 1:
					return level(2).AwaitTry(ctx).Err()
				}
				return task.Sleep(ctx, time.Hour)
			})
		}
		level(0).Start(r.scope)
		s := r.withStacks()
		for n, want := range []string{"level(1)", "level(2)", "task.Sleep"} {
			assert.Contains(t, lineAt(t, stackOf(t, s, find(t, s, fmt.Sprint("level ", n))).At), want)
		}
	})
}

func generic[T any](ctx context.Context, _ T) (zero T, _ error) { return zero, sleep(ctx) }

func recurse(ctx context.Context, depth int) error {
	if depth == 0 {
		return sleep(ctx)
	}
	return recurse(ctx, depth-1)
}

func TestEveryKindOfLiveTaskHasAStack(t *testing.T) {
	for name, start := range map[string]body{
		"the items of a Map": func(ctx context.Context) error {
			_, err := task.Map(ctx, "item", 3, make([]int, 5), generic[int])
			return err
		},
		"a stream": func(ctx context.Context) error {
			mapped := stream.Map("item", 2, stream.FromSlice(make([]int, 5)), generic[int])
			return stream.ForEach(ctx, stream.Batch(2, time.Hour, mapped), func(context.Context, []int) error { return nil })
		},
		"shared work": func(ctx context.Context) error {
			_, err := new(tasksync.Flight[int, int]).Do(ctx, "load", 1, func(ctx context.Context) (int, error) { return generic(ctx, 1) })
			return err
		},
		"the parts of a service": func(ctx context.Context) error {
			server := &http.Server{Handler: http.NotFoundHandler(), ReadHeaderTimeout: time.Hour}
			return service.Run(ctx, service.HTTP("api", server, newPipeListener()), service.Every("clean", time.Hour, sleep))
		},
		"an abandonable body": await(task.NewVoid("child", sleep).Abandon()),
		"a cleanup": func(ctx context.Context) error {
			task.Defer(ctx, time.Minute, pause(time.Second))
			return nil
		},
		"a retry's delay":   await(taking("child", 0, errBoom).Retry(task.RetryPolicy{MaxAttempts: 2})),
		"a very deep stack": func(ctx context.Context) error { return recurse(ctx, 500) },
		"a profiled task":   func(ctx context.Context) error { return await(task.NewVoid("child", sleep))(taskdebug.Profile(ctx)) },
		"a task with a second Monitor": func(ctx context.Context) error {
			ctx, _ = taskdebug.Watch(ctx)
			return task.Join(ctx, task.NewVoid("child", sleep), task.NewVoid("child", sleep))
		},
		"a task that sets labels": func(ctx context.Context) (err error) {
			pprof.Do(ctx, pprof.Labels("tenant", "a"), func(ctx context.Context) { err = sleep(ctx) })
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			watch(t, func(t *testing.T, r *rig) {
				r.scope.Go("root", start)
				s := r.withStacks()
				require.NotEmpty(t, s.Tasks)
				for _, live := range s.Tasks {
					assert.NotEmpty(t, stackOf(t, s, live).Text)
				}
			})
		})
	}
}

// lineOf returns the source line at which the task with this name is, or "" if it has no stack.
func lineOf(t *testing.T, s *taskdebug.Snapshot, name string) string {
	t.Helper()
	live := find(t, s, name)
	if live.StackID == 0 {
		return ""
	}
	return lineAt(t, stackOf(t, s, live).At)
}

func TestEachAncestorIsAtItsOwnAwait(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		call := func(ctx context.Context, _ int) (int, error) {
			return 0, taskhttp.Request("call", &http.Client{Transport: silentTransport{}}, &http.Request{URL: new(url.URL)}).AwaitTry(ctx).Err()
		}
		handler := task.NewVoid("handler", func(ctx context.Context) error {
			_, err := task.Map(ctx, "item", 1, []int{0}, call)
			return err
		})
		middle := task.NewVoid("middle", func(ctx context.Context) error { return handler.AwaitTry(ctx).Err() })
		r.scope.Go("top", func(ctx context.Context) error { return middle.AwaitTry(ctx).Err() })
		s := r.withStacks()
		for name, want := range map[string]string{"top": "middle.AwaitTry", "middle": "handler.AwaitTry", "handler": "task.Map", "item": "taskhttp.Request"} {
			assert.Contains(t, lineOf(t, s, name), want, name)
		}
	})
}

func TestATaskThatHasYetToReachItsBodyIsNotTakenForItsParent(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		bulkhead := policy.NewBulkhead(2, task.NoLimit)
		var walk func(n int) void
		walk = func(n int) void {
			return task.NewVoid(fmt.Sprint("level ", n), func(ctx context.Context) error {
				if n == 0 {
					return walk(1).AwaitTry(ctx).Err()
				}
				return walk(2).AwaitTry(ctx).Err()
			}).Through(bulkhead)
		}
		walk(0).Start(r.scope)
		s := r.withStacks()
		assert.Contains(t, lineOf(t, s, "level 0"), "walk(1)")
		assert.Contains(t, lineOf(t, s, "level 1"), "walk(2)")
	})
}

func TestAGoroutineThatInheritsTheLabelIsNotTakenForTheTask(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		unwatched, stop := context.WithCancel(t.Context())
		defer stop()
		var twin body
		twin = func(ctx context.Context) error {
			if ctx.Value(r) != nil {
				return task.Sleep(ctx, 1*time.Hour)
			}
			go task.NewVoid("unwatched", twin).AwaitTry(context.WithValue(unwatched, r, true))
			return task.Sleep(ctx, 2*time.Hour)
		}
		r.scope.Go("twin", twin)
		assert.Contains(t, lineOf(t, r.withStacks(), "twin"), "2*time.Hour")
	})
}

func TestATaskThatHasLostItsLabelIsNotGivenTheStackOfOneThatCallsItsBody(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		shared := func(ctx context.Context) error {
			pprof.SetGoroutineLabels(ctx)
			if promise.Stack(ctx)[0].Name == "between attempts" {
				return errBoom
			}
			return r.ignoreContext(ctx)
		}
		task.NewVoid("between attempts", shared).Retry(task.RetryPolicy{MaxAttempts: 2}).Start(r.scope)
		r.scope.Go("caller", func(ctx context.Context) error { return shared(ctx) })
		s := r.withStacks()
		assert.Empty(t, lineOf(t, s, "between attempts"))
		assert.Contains(t, lineOf(t, s, "caller"), "<-r.stuck")
	})
}

func TestAStackThatIsInDoubtIsAbsent(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		relabelled := func(ctx context.Context) error {
			pprof.Do(ctx, pprof.Labels("tenant", "a"), func(context.Context) {})
			if promise.Stack(ctx)[0].Name == "between attempts" {
				return errBoom
			}
			return r.ignoreContext(ctx)
		}
		for _, name := range []string{"between attempts", "stuck"} {
			task.NewVoid(name, relabelled).Retry(task.RetryPolicy{MaxAttempts: 2}).Start(r.scope)
		}
		task.NewVoid("queued", sleep).On(executor.NewManual()).Start(r.scope)
		assert.Empty(t, r.withStacks().Stacks)
		assert.Contains(t, r.get("format=text&stacks=all"), "cannot be told from another")
		assert.Contains(t, r.get("format=text&stacks=all"), "it has not begun")
	})
}
