package task_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/multierr"
	"pgregory.net/rapid"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/tasksync"
	"github.com/cotask/cotask/task/tracing"
	"github.com/cotask/cotask/trycontainer"
)

// This file builds random trees of tasks, runs them on real goroutines, and checks the
// library's promises on each.

// A node is the plan for one task, and then the record of what it did.
type node struct {
	Sleep     time.Duration
	Combine   string
	Limit     int
	Children  []*node
	Cleanup   string // how it ends, or "" for none
	Ending    string
	Holds     string // during its sleep, or in the case of a Keep until its value is disposed of
	Modifiers []string

	task     intTask
	loose    bool // it may outlive its owner, or is inside something that may
	absorbs  bool // it may rightly drop an error from below
	over     atomic.Bool
	finally  atomic.Int64
	counters [5]atomic.Int64
}

const (
	made = iota
	accounted
	deferred
	cleaned
	standing // attempts that have not been undone, less values that have not been discarded
)

var (
	combinators = []string{"Await", "Join", "All", "AllTry", "Map", "MapTry", "Race", "Any", "Quorum", "Hedge", "Go", "Submit", "Start", "Detach"}
	holdings    = []string{"", "", "Keep", "Mutex", "Semaphore"}
	modifiers   = []string{"serial", "pool", "lane", "lifo", "default", "Timeout", "CancelOn", "Retry", "OrElse", "Abandon"}
	endings     = slices.Concat(slices.Repeat([]string{"value"}, 20), []string{"error", "error", "error", "panic", "Goexit"})
)

func drawNode(t *rapid.T, depth int) *node {
	// Rapid favours small numbers, which would make nearly every choice the first.
	pick := func(from []string) string { return from[rapid.Uint32().Draw(t, "")*2654435761>>16%uint32(len(from))] } //nolint:gosec // short
	n := &node{Sleep: time.Duration(rapid.IntRange(0, 3).Draw(t, "")), Ending: pick(endings), Holds: pick(holdings), Limit: rapid.IntRange(1, 3).Draw(t, "")}
	if rapid.IntRange(0, 2).Draw(t, "") == 2 {
		n.Cleanup = pick(endings)
	}
	for range rapid.IntRange(0, 2).Draw(t, "") {
		n.Modifiers = append(n.Modifiers, pick(modifiers))
	}
	if depth > 0 {
		n.Combine = pick(combinators)
		for range rapid.IntRange(1, 4).Draw(t, "") {
			n.Children = append(n.Children, drawNode(t, rapid.IntRange(0, depth-1).Draw(t, "")))
		}
	}
	return n
}

// copyOf returns a fresh plan, as a body that is retried makes new children.
func (n *node) copyOf(parent *node) *node {
	return &node{
		Sleep: n.Sleep, Combine: n.Combine, Limit: n.Limit, Children: n.Children, Cleanup: n.Cleanup, Ending: n.Ending, Holds: n.Holds, Modifiers: n.Modifiers,
		loose: parent.loose || parent.Combine == "Detach" || slices.Contains(n.Modifiers, "Abandon"),
	}
}

// A forest is one run.
type forest struct {
	executors map[string]executor.Executor
	running   map[executor.Executor]*testkit.Gauge
	token     cancel.Token
	faults    testkit.Journal

	mutex     tasksync.Mutex
	semaphore *tasksync.Semaphore
	holders   map[string]*testkit.Gauge
	open      [3]atomic.Int64 // what hooks have heard begin, and not end

	mu     sync.Mutex
	kept   []keeper
	nodes  []*node
	real   []error // the errors and panics that must reach somebody
	handed []error // the errors that did reach code which may drop them
}

func (f *forest) check(ok bool, format string, args ...any) {
	if !ok {
		f.faults.Add(fmt.Sprintf(format, args...))
	}
}

// runs is a stretch of a body's code, without waits.
func (f *forest) runs(ctx context.Context, n *node) {
	f.check(n.loose || !n.over.Load(), "a body or cleanup ran after its owner returned")
	if gauge := f.running[task.CurrentExecutor(ctx)]; gauge != nil {
		gauge.Enter()
		runtime.Gosched()
		gauge.Leave()
	}
}

// detachedKey marks the contexts under a Detach, whose own never ends.
type detachedKey struct{}

var serialNumber atomic.Int64

func (f *forest) end(n *node, how string) error {
	if how == "Goexit" {
		runtime.Goexit()
	}
	if how == "value" || how == "panic" && n.loose { // which would end the process
		return nil
	}
	err := fmt.Errorf("%s #%d#", how, serialNumber.Add(1))
	if how == "panic" || !n.absorbs {
		f.mu.Lock()
		f.real = append(f.real, err)
		f.mu.Unlock()
	}
	if how == "panic" {
		panic(err)
	}
	return err
}

func (f *forest) handOver(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.handed = append(f.handed, err)
}

func (f *forest) build(n *node) intTask {
	n.absorbs = n.absorbs || slices.Contains(n.Modifiers, "Retry")
	n.task = task.New("node", func(ctx context.Context) (int, error) { return f.body(ctx, n) }).
		OnDiscard(func(int) { n.counters[accounted].Add(1); n.counters[standing].Add(1) }).
		Finally(func(trycontainer.Try[int]) { n.finally.Add(1) })
	for _, name := range n.Modifiers {
		switch name {
		case "Timeout":
			n.task.Timeout(2)
		case "CancelOn":
			n.task.CancelOn(f.token)
		case "Retry":
			n.task.Retry(task.RetryPolicy{MaxAttempts: 2, InitialDelay: 1})
		case "OrElse":
			n.task.OrElse(func(err error) (int, error) { f.handOver(err); return 0, errOther })
		case "Abandon":
			n.task.Abandon()
		default:
			n.task.On(f.executors[name])
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.nodes = append(f.nodes, n)
	return n.task
}

func (f *forest) body(ctx context.Context, n *node) (int, error) {
	f.runs(ctx, n)
	defer f.runs(ctx, n)
	n.counters[standing].Add(1)
	task.Undo(ctx, 2, func(ctx context.Context) error {
		n.counters[standing].Add(-1)
		_ = task.Sleep(ctx, n.Sleep%2)
		f.runs(ctx, n)
		return nil
	})
	if n.Cleanup != "" {
		n.counters[deferred].Add(1)
		task.Defer(ctx, 2, func(ctx context.Context) error {
			n.counters[cleaned].Add(1)
			_ = task.Sleep(ctx, n.Sleep)
			f.runs(ctx, n)
			return f.end(n, n.Cleanup)
		})
	}
	if err := cmp.Or(f.sleep(ctx, n), f.combine(ctx, n)); err != nil && n.Limit > 1 {
		return 0, err
	} else if err != nil {
		f.handOver(err) // this body carries on regardless
	}
	if err := f.end(n, n.Ending); err != nil {
		return 0, err
	}
	n.counters[made].Add(1)
	n.counters[standing].Add(-1)
	return 1, nil
}

// sleep takes whatever n holds, and sleeps.
func (f *forest) sleep(ctx context.Context, n *node) error {
	switch n.Holds {
	case "Keep":
		k := keeper{ctx, task.Keep(ctx)}
		f.mu.Lock()
		f.kept = append(f.kept, k)
		f.mu.Unlock()
	case "Mutex":
		if err := f.mutex.Lock(ctx); err != nil {
			return err
		}
		defer f.mutex.Unlock()
	case "Semaphore":
		if err := f.semaphore.Acquire(ctx, 1); err != nil {
			return err
		}
		defer f.semaphore.Release(1)
	}
	if holders := f.holders[n.Holds]; holders != nil {
		holders.Enter()
		defer holders.Leave()
	}
	return task.Sleep(ctx, n.Sleep)
}

// hooks count what begins and ends.
func (f *forest) hooks() promise.Hooks {
	const tasks, waits, others = 0, 1, 2
	begin := func(context.Context, promise.Info) func() {
		f.open[others].Add(1)
		return func() { f.open[others].Add(-1) }
	}
	return promise.Hooks{
		Start:   func(ctx context.Context, _ promise.Info) context.Context { f.open[tasks].Add(1); return ctx },
		Finish:  func(context.Context, promise.Info, error) { f.open[tasks].Add(-1) },
		Suspend: func(context.Context, promise.Info, promise.Op) { f.open[waits].Add(1) },
		Resume:  func(context.Context, promise.Info) { f.open[waits].Add(-1) },
		Await:   func(ctx context.Context, _ promise.Info, _ promise.Op) (context.Context, error) { return ctx, nil },
		Branch:  begin,
		Keep:    begin,
	}
}

// combine runs the children of n, and counts the values that it is given.
func (f *forest) combine(ctx context.Context, n *node) error {
	children := make([]*node, len(n.Children))
	for i, plan := range n.Children {
		children[i] = plan.copyOf(n)
		children[i].absorbs = n.absorbs || slices.Contains([]string{"Race", "Any", "Quorum", "Hedge"}, n.Combine)
	}
	defer func() {
		for _, child := range children {
			child.over.Store(true)
			f.check(child.task == nil || child.finally.Load() == 1, "%s returned before Finally", n.Combine)
			if child.task != nil && child.task.Result().Err() == nil {
				child.counters[accounted].Add(1)
			}
		}
	}()
	var inFlight testkit.Gauge
	await := func(ctx context.Context, child *node) (int, error) {
		inFlight.Enter()
		defer inFlight.Leave()
		return f.build(child).Await(ctx)
	}
	defer func() { f.check(inFlight.Peak() <= n.Limit, "%s exceeded its limit", n.Combine) }()

	switch n.Combine {
	case "":
		return nil
	case "Await":
		return errOf(await(ctx, children[0]))
	case "Detach":
		_, err := f.build(children[0]).Detach(context.WithValue(ctx, detachedKey{}, true)).AwaitTry(context.WithoutCancel(ctx)).Raise()
		return err
	case "Map":
		return errOf(task.Map(ctx, "map", n.Limit, children, await))
	case "MapTry":
		return f.collect(task.MapTry(ctx, "map", n.Limit, children, await))
	case "Go", "Submit", "Start":
		return task.Scoped(ctx, func(ctx context.Context, s *task.Scope) (err error) {
			for i := 0; i < len(children) && err == nil; i++ {
				member := func(ctx context.Context) error { return errOf(await(ctx, children[i])) }
				switch n.Combine {
				case "Go":
					s.Go("member", member)
				case "Submit":
					err = s.Submit(ctx, "member", member)
				default:
					f.build(children[i]).Start(s)
				}
			}
			return err
		}, task.Limit(n.Limit))
	}
	return f.group(ctx, n, children)
}

// group checks that the values which a combinator returns are those that it did not discard.
func (f *forest) group(ctx context.Context, n *node, children []*node) (err error) {
	tasks, joinables := make([]intTask, len(children)), make([]task.Joinable, len(children))
	for i, child := range children {
		tasks[i] = f.build(child)
		joinables[i] = tasks[i]
	}
	delivered := 0
	defer func() {
		kept := len(slices.DeleteFunc(tasks, func(t intTask) bool { return t.Result().Err() != nil }))
		f.check(kept == delivered, "%s delivered %d values and kept %d", n.Combine, delivered, kept)
	}()
	var values []int
	switch n.Combine {
	case "AllTry":
		tries := task.AllTry(ctx, tasks...)
		for _, try := range tries {
			delivered += map[bool]int{true: 1}[try.Err() == nil]
		}
		return f.collect(tries)
	case "Join":
		if err = task.Join(ctx, joinables...); err == nil {
			delivered = len(tasks)
		}
	case "All":
		values, err = task.All(ctx, tasks...)
	case "Quorum":
		values, err = task.Quorum(ctx, min(n.Limit, len(tasks)), tasks...)
	case "Race":
		delivered, err = task.Race(ctx, tasks...)
	case "Any":
		delivered, err = task.Any(ctx, tasks...)
	case "Hedge":
		delivered, err = task.Hedge(ctx, 1, tasks...)
	}
	delivered += len(values)
	return err
}

func (f *forest) collect(tries []trycontainer.Try[int]) error {
	for _, try := range tries {
		f.handOver(try.Err())
	}
	return nil
}

// mentions returns the messages of err and of everything in it.
func mentions(err error) string {
	if p, ok := err.(*trycontainer.PanicError); ok {
		return fmt.Sprint(p.Value)
	}
	if members := multierr.Errors(err); len(members) > 1 {
		var b strings.Builder
		for _, member := range members {
			b.WriteString(mentions(member))
		}
		return b.String()
	}
	if errors.Is(err, context.Canceled) { // an echo may quote a failure, which is not delivering it
		return ""
	}
	return fmt.Sprint(err)
}

// errorLog is a slog.Handler that keeps the errors that are logged.
type errorLog struct {
	slog.Handler
	forest atomic.Pointer[forest]
}

func (l *errorLog) Handle(_ context.Context, r slog.Record) error {
	for attr := range r.Attrs {
		if err, ok := attr.Value.Any().(error); ok {
			l.forest.Load().handOver(err)
		}
	}
	return nil
}

func TestRandomTreesKeepEveryPromise(t *testing.T) {
	logs := &errorLog{Handler: slog.NewTextHandler(io.Discard, nil)}
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(logs))

	trees, tasks := 0, 0
	defer func() { t.Logf("%d trees, %d tasks", trees, tasks) }()
	rapid.Check(t, func(t *rapid.T) {
		root := drawNode(t, 3).copyOf(new(node))
		cancelAt, tokenAt, isTraced := rapid.IntRange(0, 20).Draw(t, "cancel at"), rapid.IntRange(0, 8).Draw(t, "token at"), rapid.Bool().Draw(t, "traced")
		isHooked := rapid.Bool().Draw(t, "hooked")
		rapid.SyncTest(t, func(t *rapid.T) {
			ctx, stop := context.WithCancel(context.Background())
			defer stop()
			cancellation := time.AfterFunc(time.Duration(20-cancelAt), stop)
			source := cancel.NewSource()
			time.AfterFunc(time.Duration(tokenAt), func() { source.Cancel(nil) })
			spans := new(testkit.Spans)
			if isTraced {
				ctx = tracing.WithProvider(ctx, spans)
			}
			f := newForest(source.Token())
			logs.forest.Store(f)
			if isHooked {
				ctx = promise.WithHooks(ctx, f.hooks())
			}

			f.handOver(task.AllTry(ctx, f.build(root))[0].Err())
			root.over.Store(true)
			cancellation.Stop() // or it would hide a context that is never released
			root.counters[accounted].Add(map[bool]int64{true: 1}[root.task.Result().Err() == nil])
			time.Sleep(time.Hour) // for what was abandoned

			f.audit()
			trees, tasks = trees+1, tasks+len(f.nodes)
			f.check(spans.Open() == 0, "spans do not balance")
			if faults := f.faults.Entries(); len(faults) > 0 {
				plan, _ := json.Marshal(root)
				t.Fatalf("%s\nin %s", strings.Join(faults, "\n"), plan)
			}
		})
	})
}

var turnLimits = map[string]int{"serial": 1, "pool": 2, "lane": 1, "lifo": 1}

func newForest(token cancel.Token) *forest {
	f := &forest{token: token, running: map[executor.Executor]*testkit.Gauge{}, executors: map[string]executor.Executor{
		"serial": executor.NewSerial("serial"), "pool": executor.NewParallel("pool", 2), "lane": executor.NewPriority("lanes", 1, 2)[1],
		"lifo": new(testkit.LIFO), "default": executor.Default(),
	}}
	f.semaphore, f.holders = tasksync.NewSemaphore(2), map[string]*testkit.Gauge{"Mutex": {}, "Semaphore": {}}
	for name := range turnLimits {
		f.running[f.executors[name]] = new(testkit.Gauge)
	}
	return f
}

func (f *forest) audit() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, n := range f.nodes {
		f.check(n.finally.Load() == 1, "Finally ran %d times", n.finally.Load())
		f.check(n.counters[made].Load() == n.counters[accounted].Load(), "%d values were made, and %d delivered or discarded", n.counters[made].Load(), n.counters[accounted].Load())
		f.check(n.counters[standing].Load() == 0, "Undo did not run for exactly the attempts that were in vain")
		f.check(n.counters[deferred].Load() == n.counters[cleaned].Load(), "a cleanup did not run exactly once")
	}
	for _, k := range f.kept {
		k.release()
	}
	for _, k := range f.kept {
		_, loose := k.ctx.Value(detachedKey{}).(bool)
		f.check(loose || k.ctx.Err() != nil, "a context outlives every Keep")
	}
	for i := range f.open {
		f.check(f.open[i].Load() == 0, "hooks do not balance: kind %d is at %d", i, f.open[i].Load())
	}
	f.check(f.holders["Mutex"].Peak() <= 1 && f.holders["Semaphore"].Peak() <= 2, "a lock had too many holders")
	f.check(f.mutex.TryLock() && f.semaphore.TryAcquire(2), "a lock was lost")
	var seen strings.Builder
	for _, err := range f.handed {
		seen.WriteString(mentions(err))
	}
	for _, err := range f.real {
		f.check(strings.Contains(seen.String(), err.Error()), "%v was lost", err)
	}
	for name, limit := range turnLimits {
		e := f.executors[name]
		f.check(f.running[e].Peak() <= limit, "executor %s ran too many", name)
		f.check(e.(interface{ Stats() executor.Stats }).Stats() == executor.Stats{}, "executor %s is not idle", name)
	}
}
