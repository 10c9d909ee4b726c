package taskdebug_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/taskdebug"
	"github.com/cotask/cotask/task/taskhttp"
)

func named(t *testing.T, s *taskdebug.Snapshot, name string) taskdebug.Name {
	t.Helper()
	i := slices.IndexFunc(s.Names, func(n taskdebug.Name) bool { return n.Name == name })
	require.GreaterOrEqual(t, i, 0, "%q in\n%s", name, s)
	return s.Names[i]
}

func TestTheChildThatHasChangedStandsOut(t *testing.T) {
	const ms = time.Millisecond
	watch(t, func(t *testing.T, r *rig) {
		for second := range 239 {
			query := 10 * ms
			if second >= 180 {
				query *= 3
			}
			task.NewVoid("page", func(ctx context.Context) error {
				for _, child := range []void{taking("auth", 20*ms, nil), taking("auth", 20*ms, nil), taking("render", 50*ms, nil)} {
					child.AwaitTry(ctx)
				}
				return task.Join(ctx, task.NewVoid("stock", await(taking("query", query, nil))))
			}).Start(r.scope)
			time.Sleep(time.Second)
		}
		s := r.after(0)
		page := named(t, s, "page")
		assert.Equal(t, []int{59, 180, 239}, []int{page.LastMinute.Ended, page.Before.Ended, page.Ended})
		assert.Equal(t, []float64{1, 1, 1}, []float64{page.LastMinute.Rate, page.Before.Rate, page.Rate})
		assert.Equal(t, []time.Duration{120 * ms, 100 * ms}, []time.Duration{page.LastMinute.Mean, page.Before.Mean})
		assert.Zero(t, page.Slowdown)
		assert.Equal(t, []taskdebug.Child{
			{Name: "stock", LastMinute: taskdebug.Share{Tasks: 1, Time: 30 * ms, Fraction: 0.25}, Before: taskdebug.Share{Tasks: 1, Time: 10 * ms, Fraction: 0.1}, Slowdown: 3},
			{Name: "auth", LastMinute: taskdebug.Share{Tasks: 2, Time: 40 * ms, Fraction: 1.0 / 3}, Before: taskdebug.Share{Tasks: 2, Time: 40 * ms, Fraction: 0.4}},
			{Name: "render", LastMinute: taskdebug.Share{Tasks: 1, Time: 50 * ms, Fraction: 5.0 / 12}, Before: taskdebug.Share{Tasks: 1, Time: 50 * ms, Fraction: 0.5}},
		}, page.Children)
		assert.Equal(t, 3.0, named(t, s, "stock").Children[0].Slowdown)
		assert.Equal(t, 3.0, named(t, s, "query").Slowdown)
		assert.Contains(t, r.get("format=text"), `child "stock": last minute 25% of its time (30ms in 1 tasks); before 10% of its time (10ms in 1 tasks); 3.0× as slow`)
	})
}

func TestChildrenCountUnderARouteThatIsLearnedLate(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		mux := http.NewServeMux()
		mux.HandleFunc("GET /orders", func(_ http.ResponseWriter, req *http.Request) {
			for range 150 { // more than a waterfall has room for
				taking("query", time.Millisecond, nil).AwaitTry(req.Context())
			}
		})
		middleware := http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) { mux.ServeHTTP(w, req) }) // it hides the mux
		taskhttp.Handler(middleware).ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(r.ctx, http.MethodGet, "/orders", nil))
		assert.Equal(t, []taskdebug.Child{{Name: "query", LastMinute: taskdebug.Share{Tasks: 150, Time: 150 * time.Millisecond, Fraction: 1}}},
			named(t, r.after(0), "GET /orders").Children)
	})
}

func TestChildrenPastThirtyNamesShareARow(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		task.NewVoid("parent", func(ctx context.Context) error {
			for i := range 100 {
				taking(fmt.Sprint("child ", i), time.Millisecond, nil).AwaitTry(ctx)
			}
			return nil
		}).AwaitTry(r.ctx)
		children := named(t, r.after(0), "parent").Children
		require.Len(t, children, 31)
		assert.Equal(t, taskdebug.Child{Name: "(other names)", LastMinute: taskdebug.Share{Tasks: 70, Time: 70 * time.Millisecond, Fraction: 0.7}}, children[0])
	})
}

// steadily starts a task each second for four minutes, and tells it whether that is in the last minute.
func (r *rig) steadily(name string, request func(ctx context.Context, isLate bool) error) taskdebug.Name {
	for second := range 239 {
		task.NewVoid(name, func(ctx context.Context) error { return request(ctx, second >= 180) }).Start(r.scope)
		time.Sleep(time.Second)
	}
	return named(r.t, r.after(0), name)
}

func TestANewChildStandsOut(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		page := r.steadily("page", func(ctx context.Context, isLate bool) error {
			taking("auth", 100*time.Millisecond, nil).AwaitTry(ctx)
			if isLate {
				taking("recommend", 400*time.Millisecond, nil).AwaitTry(ctx)
			}
			return nil
		})
		assert.Equal(t, taskdebug.Child{Name: "recommend", LastMinute: taskdebug.Share{Tasks: 1, Time: 400 * time.Millisecond, Fraction: 0.8}, New: true}, page.Children[0])
		assert.False(t, page.Children[1].New)
		assert.Contains(t, r.get("format=text"), `; 5.0× as slow (mean 500ms, was 100ms); child "recommend" is new`)
		assert.Contains(t, r.get(""), `Slower in the last minute: <bdi>&#34;page&#34;</bdi>`)
	})
}

func TestTimeInNoChildHasARow(t *testing.T) {
	const ms = time.Millisecond
	watch(t, func(t *testing.T, r *rig) {
		page := r.steadily("page", func(ctx context.Context, isLate bool) error {
			time.Sleep(5 * ms)
			taking("auth", 10*ms, nil).AwaitTry(ctx)
			time.Sleep(5 * ms)
			if isLate {
				time.Sleep(40 * ms)
			}
			_, err := task.Hedge(ctx, 10*ms, taking("replica", time.Hour, nil), taking("replica", 20*ms, nil))
			return err
		})
		assert.Equal(t, taskdebug.Child{
			Name: "(its own time)", LastMinute: taskdebug.Share{Time: 50 * ms, Fraction: 5.0 / 9}, Before: taskdebug.Share{Time: 10 * ms, Fraction: 0.2}, Slowdown: 5,
		}, page.Children[0])
		assert.Contains(t, r.get("format=text"), "; its own time 5.0× as slow")
	})
}

func TestTheSharesOfALongTaskAreRight(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		r.scope.Go("main", func(ctx context.Context) error {
			for ctx.Err() == nil {
				task.NewVoid("job", func(ctx context.Context) error {
					for range 100 {
						taking("step", time.Second, nil).AwaitTry(ctx)
					}
					return nil
				}).AwaitTry(ctx)
			}
			return nil
		})
		whole := taskdebug.Share{Tasks: 100, Time: 100 * time.Second, Fraction: 1}
		assert.Equal(t, []taskdebug.Child{{Name: "step", LastMinute: whole}}, named(t, r.after(125*time.Second), "job").Children)
		assert.Equal(t, []taskdebug.Child{{Name: "step", LastMinute: whole, Before: whole}}, named(t, r.after(10*time.Minute), "job").Children)
	})
}

func TestTimeInAChildIsNotTheParentsOwn(t *testing.T) {
	for name, parent := range map[string]func(r *rig) void{
		"a long child beside short ones": func(*rig) void {
			return task.NewVoid("parent", func(ctx context.Context) error {
				return task.Scoped(ctx, func(_ context.Context, s *task.Scope) error {
					s.Go("child", pause(time.Second))
					for range 9 {
						time.Sleep(99 * time.Millisecond)
						s.Go("short", pause(time.Millisecond))
					}
					return nil
				})
			})
		},
		"a child that times out in a queue": func(*rig) void {
			return task.NewVoid("parent", await(task.NewVoid("child", sleep).On(executor.NewManual()))).Timeout(time.Second)
		},
		"a parent that outlives its request": func(*rig) void {
			return task.NewVoid("handler", func(ctx context.Context) error {
				go task.NewVoid("parent", await(taking("child", time.Second, nil))).AwaitTry(context.WithoutCancel(ctx))
				return task.Sleep(ctx, time.Millisecond)
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			watch(t, func(t *testing.T, r *rig) {
				parent(r).Start(r.scope)
				children := named(t, r.after(2*time.Second), "parent").Children
				require.NotEmpty(t, children)
				assert.Equal(t, taskdebug.Child{Name: "child", LastMinute: taskdebug.Share{Tasks: 1, Time: time.Second, Fraction: 1}}, children[0])
				assert.NotEqual(t, "(its own time)", children[len(children)-1].Name)
			})
		})
	}
}

func TestATaskThatNeverEndsHoldsNoMoreForEachNameOfChild(t *testing.T) {
	if testing.Short() {
		t.Skip("fills the history twice")
	}
	watch(t, func(t *testing.T, r *rig) {
		var heap [2]int64
		task.NewVoid("main", func(ctx context.Context) error {
			for round := range heap {
				for i := range 700 { // the first round fills the history
					task.NewVoid(fmt.Sprint("job ", round, i), func(ctx context.Context) error {
						for range 19 {
							taking("step", time.Second, nil).AwaitTry(ctx)
						}
						return nil
					}).AwaitTry(ctx)
				}
				heap[round] = testkit.LiveHeap()
			}
			return nil
		}).AwaitTry(r.ctx)
		assert.Less(t, heap[1]-heap[0], int64(500<<10))
	})
}
