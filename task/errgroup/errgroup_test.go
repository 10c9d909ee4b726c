package errgroup_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime/pprof"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/errgroup"
	"github.com/cotask/cotask/task/taskdebug"
	"github.com/cotask/cotask/task/tasktest"
)

// That it behaves as x/sync's does is tested in internal/tests/clients.

var errBoom = errors.New("boom")

func outer(ctx context.Context, leaf func() error) error {
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error { return middle(ctx, leaf) })
	return g.Wait()
}

func middle(ctx context.Context, leaf func() error) error {
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error { return zero(ctx, leaf) })
	return g.Wait()
}

func zero(ctx context.Context, leaf func() error) error {
	var g errgroup.Group
	g.Go(func() error { sibling(&g, func() error { return inner(ctx, leaf) }); return nil })
	return g.Wait()
}

func sibling(g *errgroup.Group, f func() error) { g.TryGo(f) }

func inner(ctx context.Context, leaf func() error) error {
	g, _ := errgroup.WithContext(ctx)
	g.Go(leaf)
	return g.Wait()
}

var taskName = regexp.MustCompile(`^errgroup_test\.(\w+) errgroup_test\.go:\d+$`)

func short(name string) string { return taskName.ReplaceAllString(name, "$1") }

var wantParents = map[string]string{"outer": "request", "middle": "outer", "zero": "middle", "sibling": "middle", "inner": "sibling"}

func TestSpansNestUnderTheFunctionThatMadeTheGroup(t *testing.T) {
	ctx, recorder := testkit.RecordSpans(t.Context())
	ctx, request := recorder.Tracer("test").Start(ctx, "request")
	assert.Equal(t, errBoom, outer(ctx, func() error { return errBoom }))
	request.End()

	names, parents := map[string]string{}, map[string]string{}
	for _, s := range recorder.Ended() {
		names[s.SpanContext().SpanID().String()] = short(s.Name)
	}
	for _, s := range recorder.Ended() {
		if name := short(s.Name); name != "request" {
			parents[name] = names[s.Parent.SpanID().String()]
			assert.Equal(t, name != "zero", s.Description == "boom", "%s: an error is not the echo of its own cancellation", name)
		}
	}
	assert.Equal(t, wantParents, parents)
}

func TestASpanThatAFunctionStartsIsTheParentOfItsGroup(t *testing.T) {
	ctx, recorder := testkit.RecordSpans(t.Context())
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error {
		ctx, own := recorder.Tracer("test").Start(ctx, "own")
		defer own.End()
		return inner(ctx, func() error { return nil })
	})
	require.NoError(t, g.Wait())
	assert.Equal(t, recorder.Ended()[1].SpanContext(), recorder.Ended()[0].Parent)
}

func TestHooksAndTheDebugPageSeeTheSameTree(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		ctx, monitor := taskdebug.Watch(ctx)
		var j testkit.Journal
		ctx = promise.WithHooks(ctx, promise.Hooks{Start: func(ctx context.Context, info promise.Info) context.Context {
			if stack := task.Stack(ctx); len(stack) > 1 {
				j.Add(short(info.Name) + "<" + short(stack[1].Name))
			}
			return ctx
		}})
		_, err := task.NewVoid("request", func(ctx context.Context) error {
			return outer(ctx, func() error {
				synctest.Wait()
				assert.Regexp(t, `(?s)request.*wait.*\.outer errgroup_test.go:\d+.*\.middle .*\.sibling .*\.inner `, monitor.Snapshot().String())
				return nil
			})
		}).Await(ctx)
		require.NoError(t, err)
		assert.Equal(t, "outer<request middle<outer zero<middle sibling<middle inner<sibling", j.String())
	})
}

func TestTasktestChoosesTheOrderOfAnyGroup(t *testing.T) {
	for name, newGroup := range map[string]func(context.Context) *errgroup.Group{
		"zero":         func(context.Context) *errgroup.Group { return new(errgroup.Group) },
		"with context": func(ctx context.Context) *errgroup.Group { g, _ := errgroup.WithContext(ctx); return g },
	} {
		orders := map[string]bool{}
		tasktest.Explore(t, func(t *testing.T, ctx context.Context) {
			var j testkit.Journal
			g := newGroup(ctx)
			g.SetLimit(2)
			for _, letter := range []string{"a", "b", "c"} {
				g.Go(func() error { j.Add(letter); return nil })
			}
			assert.NoError(t, g.Wait())
			orders[j.String()] = true
		}, tasktest.Exhaustive(3))
		assert.Equal(t, map[string]bool{"a b c": true, "a c b": true, "b a c": true, "b c a": true}, orders, name)
	}
}

func TestAWaitGivesUpTheTurn(t *testing.T) {
	testkit.OnEachExecutor(t, func(t *testing.T, ctx context.Context, e executor.Executor) {
		_, err := task.NewVoid("owner", func(ctx context.Context) error {
			g, ctx := errgroup.WithContext(ctx)
			g.SetLimit(1)
			for range 2 {
				g.Go(func() error {
					assert.Equal(t, executor.Default(), task.CurrentExecutor(ctx))
					_, err := task.NewVoid("hop", func(ctx context.Context) error { return task.Sleep(ctx, time.Second) }).On(e).Await(ctx)
					return err
				})
			}
			return g.Wait()
		}).On(e).Await(ctx)
		assert.NoError(t, err)
	})
}

func TestAFunctionInheritsTheLabelsOfItsCaller(t *testing.T) {
	var profile strings.Builder
	pprof.Do(t.Context(), pprof.Labels("who", "caller"), func(context.Context) {
		var g errgroup.Group
		g.Go(func() error { return pprof.Lookup("goroutine").WriteTo(&profile, 1) })
		require.NoError(t, g.Wait())
	})
	assert.Regexp(t, `"who":"caller"}\n#.*runtime/pprof\.`, profile.String())
}

// misbehave fails in a process of its own, and returns what that printed.
func misbehave(t *testing.T, fn func()) string {
	if os.Getenv("ERRGROUP_TEST") == t.Name() {
		fn()
		t.SkipNow()
	}
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$") //nolint:gosec // this test binary
	child.Env = append(os.Environ(), "ERRGROUP_TEST="+t.Name())
	out, err := child.CombinedOutput()
	require.Error(t, err, "%s", out)
	return fmt.Sprint(err, "\n", string(out))
}

func TestAPanicEndsTheProcess(t *testing.T) {
	out := misbehave(t, func() {
		defer func() { _ = recover() }()
		_ = inner(t.Context(), func() error { panic("a bug") })
	})
	assert.Regexp(t, `(?s)^exit status 2\npanic: .*a bug.*TestAPanicEndsTheProcess`, out)
}

func TestTasktestNamesTheFunctionsInADeadlock(t *testing.T) {
	out := misbehave(t, func() {
		tasktest.Explore(t, func(*testing.T, context.Context) {
			var g errgroup.Group
			g.SetLimit(1)
			sibling(&g, func() error { g.Go(func() error { return nil }); return nil })
			_ = g.Wait()
		})
	})
	assert.Regexp(t, `task "errgroup_test.sibling errgroup_test.go:\d+" waits in go at errgroup_test.go:\d+`, out)
}
