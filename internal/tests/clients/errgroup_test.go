package clients_test

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	xsync "golang.org/x/sync/errgroup"

	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task/errgroup"
)

const theirPath, ourPath = "golang.org/x/sync/errgroup", "github.com/cotask/cotask/task/errgroup"

func runGo(t *testing.T, args ...string) string {
	out, err := exec.CommandContext(t.Context(), "go", args...).CombinedOutput() //nolint:gosec // the tests' own
	require.NoError(t, err, "%s", out)
	return strings.TrimSpace(string(out))
}

func TestErrgroupPassesTheTestsOfXSync(t *testing.T) {
	theirs, _ := filepath.Glob(runGo(t, "list", "-f", "{{.Dir}}", theirPath) + "/*_test.go")
	args, dir := []string{"test", "-race", "-v"}, t.TempDir()
	for _, name := range theirs {
		source, err := os.ReadFile(name) //nolint:gosec // in the module cache
		require.NoError(t, err)
		require.Contains(t, string(source), theirPath)
		copied := filepath.Join(dir, filepath.Base(name))
		require.NoError(t, os.WriteFile(copied, bytes.ReplaceAll(source, []byte(theirPath), []byte(ourPath)), 0o600)) //nolint:gosec // in TempDir
		args = append(args, copied)
	}
	assert.GreaterOrEqual(t, strings.Count(runGo(t, args...), "--- PASS"), 6)
}

func TestErrgroupHasTheAPIOfXSync(t *testing.T) {
	declarations := func(pkg string) []string {
		return regexp.MustCompile(`(?m)^(func|type|var|const) .*`).FindAllString(runGo(t, "doc", "-all", pkg), -1)
	}
	assert.Equal(t, declarations(theirPath), declarations(ourPath))
}

type group interface {
	Go(func() error)
	TryGo(func() error) bool
	SetLimit(int)
	Wait() error
}

// An implementation makes a zero Group if ctx is nil.
type implementation func(ctx context.Context) (group, context.Context)

func implementationOf[G any, P interface {
	*G
	group
}](withContext func(context.Context) (P, context.Context)) implementation {
	return func(ctx context.Context) (group, context.Context) {
		if ctx == nil {
			return P(new(G)), nil
		}
		return withContext(ctx)
	}
}

// A program makes random calls, and writes down all that it can see. Each part of it has a random
// source of its own, and acts at instants of its own, so there is only one way for it to go.
type program struct {
	newGroup implementation
	start    time.Time
	seen     testkit.Journal
}

type failure struct{ by string }

func (f *failure) Error() string { return "failure of " + f.by }

func (p *program) note(who string, what ...any) {
	p.seen.Add(fmt.Sprintf("%s %v %#v", who, time.Since(p.start), fmt.Sprint(what...)))
}

func pause(random *rand.Rand) { time.Sleep(time.Duration(1 + random.Int64N(int64(time.Hour)))) }

func fork(random *rand.Rand) *rand.Rand { return rand.New(rand.NewPCG(random.Uint64(), 0)) }

// useGroup makes a group, uses it once or twice, and returns its error.
func (p *program) useGroup(parent context.Context, who string, random *rand.Rand, depth int) (err error) {
	parent, stop := context.WithCancelCause(parent)
	defer stop(nil)
	g, ctx := p.newGroup([]context.Context{parent, parent, nil}[random.IntN(3)])
	if ctx == nil {
		ctx = parent
	}
	for round := range 1 + random.IntN(2) {
		limit := random.IntN(5) - 1
		g.SetLimit(limit)
		for i := range random.IntN(6) {
			name := fmt.Sprint(who, "/", round, ".", i)
			f := p.function(ctx, g, name, fork(random), depth)
			pause(random)
			switch random.IntN(12) {
			case 0:
				stop(&failure{"the parent"})
			case 1:
				if limit > 0 {
					g.Go(f)
					p.note(name, testkit.PanicValue(testkit.Ending(func() error { g.SetLimit(limit); return nil })))
				}
			case 2, 3, 4:
				p.note(name, "tried ", g.TryGo(f))
			default:
				if limit != 0 {
					g.Go(f)
					p.note(name, "went")
				}
			}
		}
		other := make(chan error)
		go func() { other <- g.Wait() }()
		err = g.Wait()
		_, asReturned := err.(*failure)                                                                                         //nolint:errorlint // that is the point
		p.note(who, err, asReturned, <-other == err, g.Wait() == err, ctx.Err(), context.Cause(ctx), context.Cause(ctx) == err) //nolint:errorlint // likewise
	}
	return err
}

func (p *program) function(ctx context.Context, g group, who string, random *rand.Rand, depth int) func() error {
	return func() error {
		p.note(who, "began ", ctx.Err())
		pause(random)
		switch random.IntN(10) {
		case 0:
			return &failure{who}
		case 1:
			return ctx.Err()
		case 2:
			return context.Cause(ctx)
		case 3:
			runtime.Goexit()
		case 4:
			p.note(who, "tried ", g.TryGo(p.function(ctx, g, who+"+", fork(random), depth)))
			pause(random)
		case 5, 6:
			if depth < 2 {
				defer pause(random)
				return p.useGroup(ctx, who, random, depth+1)
			}
		}
		return nil
	}
}

func TestErrgroupDoesWhatXSyncDoesInRandomPrograms(t *testing.T) {
	run := func(seed uint64, newGroup implementation, observe func(context.Context) context.Context) (seen []string) {
		testkit.Bubble(t, func(_ *testing.T, ctx context.Context) {
			p := &program{newGroup: newGroup, start: time.Now()}
			_ = p.useGroup(observe(ctx), "", rand.New(rand.NewPCG(seed, 0)), 0)
			seen = slices.Sorted(slices.Values(p.seen.Entries()))
		})
		return seen
	}
	plain, events := func(ctx context.Context) context.Context { return ctx }, 0
	for seed := range uint64(2000) {
		want := run(seed, implementationOf(xsync.WithContext), plain)
		require.Equal(t, want, run(seed, implementationOf(errgroup.WithContext), plain), "seed %d", seed)
		require.Equal(t, want, run(seed, implementationOf(errgroup.WithContext), testkit.Watched), "seed %d, watched", seed)
		events += len(want)
	}
	assert.Greater(t, events, 20_000)
}
