package taskdebug_test

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/safepoint"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/taskdebug"
	"github.com/cotask/cotask/task/taskhttp"
	"github.com/cotask/cotask/task/tasksync"
)

// These are of what must not raise an alarm, and of what is easy to miss.

func TestACleanupIsNoAlarmUntilItsGraceIsOver(t *testing.T) {
	for name, body := range map[string]func(ctx context.Context, cleanup func(context.Context) error) error{
		"Defer": func(ctx context.Context, cleanup func(context.Context) error) error {
			task.Defer(ctx, time.Minute, cleanup)
			return sleep(ctx)
		},
		"Shield": func(ctx context.Context, cleanup func(context.Context) error) error {
			shielded, lower := safepoint.Shield(ctx, time.Minute)
			defer lower()
			_, err := task.NewVoid("flush", cleanup).Await(shielded)
			return err
		},
		"the Undo of a child that has ended": func(ctx context.Context, cleanup func(context.Context) error) error {
			return task.Join(ctx, task.NewVoid("done", func(ctx context.Context) error { task.Undo(ctx, time.Minute, cleanup); return nil }), task.NewVoid("slow", sleep))
		},
	} {
		t.Run(name, func(t *testing.T) {
			watch(t, func(t *testing.T, r *rig) {
				task.NewVoid("tidy", func(ctx context.Context) error { return body(ctx, r.ignoreContext) }).Timeout(time.Second).Start(r.scope)
				s := r.after(time.Minute)
				assert.Empty(t, s.Findings)
				assert.True(t, find(t, s, "tidy").CleaningUp)
				assert.Contains(t, s.String(), "cancelled, cleaning up")
				only(t, r.after(10*time.Second), taskdebug.IgnoredCancellation)
			})
		})
	}
}

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestAKeptBodyIsNoAlarmWhileItIsRead(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		events, server := io.Pipe()
		client := &http.Client{Transport: transportFunc(func(*http.Request) (*http.Response, error) { return &http.Response{Body: events}, nil })}
		req, _ := http.NewRequestWithContext(context.Background(), http.MethodGet, "http://events.test", nil)
		resp, err := taskhttp.Request("subscribe", client, req).Await(r.ctx)
		require.NoError(t, err)
		defer resp.Body.Close()

		go func() { _, _ = resp.Body.Read(make([]byte, 1)) }()
		assert.Empty(t, r.after(time.Hour).Findings, "a Read is under way")
		_, _ = server.Write([]byte("x"))
		assert.Empty(t, r.after(59*time.Second).Findings)
		f := only(t, r.after(2*time.Second), taskdebug.UnreleasedKeep)
		assert.Contains(t, f.Message, "neither closed nor being read")
		assert.Contains(t, lineAt(t, f.At), `taskhttp.Request("subscribe"`)
	})
}

func lineAt(t *testing.T, place string) string {
	file, number, _ := strings.Cut(strings.TrimPrefix(place, "taskdebug/"), ":")
	source, err := os.ReadFile(file) //nolint:gosec // this package's
	require.NoError(t, err)
	line, err := strconv.Atoi(number)
	require.NoError(t, err)
	return strings.Split(string(source), "\n")[line-1]
}

func TestAHeldTurnIsBlamedOnTheTaskThatHasHeldIt(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		step := func(context.Context) error { time.Sleep(5 * time.Millisecond); return nil }
		loop := task.NewVoid("loop", func(ctx context.Context) (err error) {
			for err == nil {
				_, err = task.NewVoid("step", step).Await(ctx)
			}
			return err
		})
		task.NewVoid("outer", func(ctx context.Context) error { _, err := loop.Await(ctx); return err }).On(executor.NewSerial("ui")).Start(r.scope)
		f := only(t, r.after(3*time.Second+time.Millisecond), taskdebug.HeldTurn)
		assert.Equal(t, "loop", f.Task)
		assert.Contains(t, lineAt(t, f.At), "time.Sleep(5")
	})
}

func TestACycleIsFoundHoweverTheLockWasTaken(t *testing.T) {
	for name, take := range map[string]func(context.Context, *tasksync.Mutex) bool{
		"TryLock": func(_ context.Context, mu *tasksync.Mutex) bool { return mu.TryLock() },
		"in a child that has ended": func(ctx context.Context, mu *tasksync.Mutex) bool {
			return task.Join(ctx, task.NewVoid("helper", mu.Lock)) == nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			watch(t, func(t *testing.T, r *rig) {
				var a, b tasksync.Mutex
				s := task.NewScope(testkit.Traced(r.ctx), func(string, error) {})
				transfer := func(first, second *tasksync.Mutex) *task.Task[struct{}] {
					return task.NewVoid("transfer", func(ctx context.Context) error {
						require.True(t, take(ctx, first))
						time.Sleep(time.Millisecond)
						return second.Lock(ctx)
					})
				}
				s.Go("both", func(ctx context.Context) error { return task.Join(ctx, transfer(&a, &b), transfer(&b, &a)) })
				r.scope.Go("join", s.Wait)
				f := only(t, r.after(time.Second), taskdebug.Cycle)
				assert.Contains(t, lineAt(t, f.At), "second.Lock(ctx)")
				assert.Len(t, f.TraceID, 32)
				tags := regexp.MustCompile(`"transfer" (#\w+)`).FindAllStringSubmatch(f.Message, -1)
				require.Len(t, tags, 3)
				assert.NotEqual(t, tags[0][1], tags[1][1])
				assert.Contains(t, r.get("format=text&filter="+url.QueryEscape(tags[1][0])), "of which 1 match")
			})
		})
	}
}

func TestALimitWhoseHoldersAreAllParkedIsFound(t *testing.T) {
	busy := func(ctx context.Context) (err error) {
		for err == nil {
			err = task.Sleep(ctx, time.Second)
		}
		return err
	}
	for name, c := range map[string]struct {
		second func(context.Context) error
		queued int
		found  bool
	}{
		"all parked":           {await(task.NewVoid("inner", sleep)), 3, true},
		"nobody is queued":     {sleep, 0, false},
		"one is at work":       {busy, 3, false},
		"one's child is at it": {await(task.NewVoid("inner", busy)), 3, false},
	} {
		t.Run(name, func(t *testing.T) {
			watch(t, func(t *testing.T, r *rig) {
				r.scope.Go("owner", func(ctx context.Context) error {
					return task.Scoped(ctx, func(_ context.Context, s *task.Scope) error {
						s.Go("first", sleep)
						time.Sleep(time.Millisecond)
						s.Go("second", c.second)
						for range c.queued {
							s.Go("waiting", sleep)
						}
						return nil
					}, task.Limit(2))
				})
				assert.Empty(t, r.after(9*time.Second).Findings)
				s := r.after(time.Minute)
				if c.found {
					assert.Regexp(t, `^task "first" .* all 2 of whose holders are parked; the queue has 3, and "waiting"`, only(t, s, taskdebug.StalledLimit).Message)
				} else {
					assert.Empty(t, s.Findings)
				}
			})
		})
	}
}

func TestWorkInsideBlockingIsNoAlarm(t *testing.T) {
	for name, before := range map[string]body{"plain": nothing, "after a wait of cotask's": pause(time.Millisecond), "after a child": func(ctx context.Context) error { return task.Join(ctx, task.NewVoid("child", nothing)) }} {
		t.Run(name, func(t *testing.T) {
			watch(t, func(t *testing.T, r *rig) {
				s := task.NewScope(r.ctx, func(string, error) {}, task.Limit(1))
				task.NewVoid("holder", func(ctx context.Context) error {
					return task.Blocking(ctx, func() error { return cmp.Or(before(ctx), r.ignoreContext(ctx)) })
				}).On(executor.NewSerial("ui")).Start(s)
				s.Go("waiting", nothing)
				r.scope.Go("join", s.Wait)
				seen := r.after(time.Minute)
				assert.Equal(t, promise.OpBlocking, find(t, seen, "holder").Op)
				assert.Equal(t, taskdebug.Queued, find(t, seen, "waiting").State)
				assert.Empty(t, seen.Findings)
				assert.Empty(t, seen.PastFindings)
			})
		})
	}
}
