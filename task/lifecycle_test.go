package task_test

import (
	"context"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/trycontainer"
)

// A lifecycle is one cell of the table: a task with some outcome, on some
// executor, that is cancelled at some moment.
type lifecycle struct {
	outcome, moment string
	executor        executor.Executor
	events          testkit.Journal
	cancel          func()
}

func TestEveryOutcomeOnEveryExecutorAtEveryMomentOfCancellation(t *testing.T) {
	owners := map[string]func(context.Context, intTask) error{
		"Await":  func(ctx context.Context, t intTask) error { return errOf(t.Await(ctx)) },
		"All":    func(ctx context.Context, t intTask) error { return errOf(task.All(ctx, t)) },
		"AllTry": func(ctx context.Context, t intTask) error { return errOf(task.AllTry(ctx, t)[0].Raise()) },
	}
	for ownerName, owner := range owners {
		for _, outcome := range []string{"value", "error", "panic", "Goexit"} {
			for _, moment := range []string{"before", "queued", "running", "parked", "after"} {
				t.Run(ownerName+"/"+outcome+"/"+moment, func(t *testing.T) {
					testkit.OnEachExecutor(t, func(t *testing.T, ctx context.Context, e executor.Executor) {
						(&lifecycle{outcome: outcome, moment: moment, executor: e}).check(ctx, t, owner)
					})
					t.Run("manual", func(t *testing.T) {
						testkit.WatchedOrNot(t, func(t *testing.T, ctx context.Context) {
							(&lifecycle{outcome: outcome, moment: moment, executor: executor.NewManual()}).check(ctx, t, owner)
						})
					})
				})
			}
		}
	}
}

func (l *lifecycle) body(ctx context.Context) (int, error) {
	l.events.Add("began")
	task.Defer(ctx, time.Hour, func(ctx context.Context) error { l.events.Add("cleaned"); return task.Sleep(ctx, time.Second) })
	if l.moment == "running" {
		l.cancel()
	}
	if err := task.Sleep(ctx, time.Minute); err != nil {
		l.events.Add("noticed")
	}
	if task.CurrentExecutor(ctx) != l.executor {
		l.events.Add("on the wrong executor")
	}
	switch l.outcome {
	case "error":
		return 0, errBoom
	case "panic":
		panic("boom")
	case "Goexit":
		runtime.Goexit()
	}
	return 7, nil
}

func (l *lifecycle) check(root context.Context, t *testing.T, owner func(context.Context, intTask) error) {
	ctx, stop := context.WithCancelCause(root)
	defer stop(nil)
	l.cancel = func() { stop(errCause) }
	subject := task.New("subject", l.body).On(l.executor).Finally(func(trycontainer.Try[int]) { l.events.Add("finally") })

	manual, _ := l.executor.(*executor.Manual)
	settle := func() {
		for synctest.Wait(); manual != nil && manual.Drain() > 0; {
			synctest.Wait()
		}
	}
	unblock := make(chan struct{})
	defer close(unblock)
	if l.moment == "queued" && manual == nil {
		for range 3 {
			task.NewVoid("hog", func(context.Context) error { <-unblock; return nil }).On(l.executor).Detach(root)
		}
	}
	if l.moment == "before" {
		l.cancel()
	}
	ended := make(chan trycontainer.Try[struct{}], 1)
	go func() { ended <- testkit.Ending(func() error { return owner(ctx, subject) }) }()
	synctest.Wait()
	if l.moment == "parked" {
		settle()
	}
	if l.moment == "queued" || l.moment == "parked" {
		l.cancel()
	}
	for settle(); len(ended) == 0; settle() {
		time.Sleep(time.Second)
	}
	l.cancel()
	l.verify(t, <-ended, subject.Result())
}

func (l *lifecycle) verify(t *testing.T, ending trycontainer.Try[struct{}], result trycontainer.Try[int]) {
	// Nothing queues on the default executor, so there the task has parked by then.
	if l.moment == "before" || l.moment == "queued" && l.executor != executor.Default() {
		assert.Equal(t, "finally", l.events.String())
		assertCancelled(t, ending.Err())
		assertCancelled(t, result.Err())
		assert.ErrorIs(t, result.Err(), task.ErrNotStarted)
		return
	}
	if l.moment == "after" {
		assert.Equal(t, "began cleaned finally", l.events.String())
	} else {
		assert.Equal(t, "began noticed cleaned finally", l.events.String())
	}
	assert.Equal(t, result.Err(), ending.Err())
	assert.Equal(t, l.outcome == "panic" || l.outcome == "Goexit", ending.Unwound())
	switch l.outcome {
	case "value":
		assert.Equal(t, trycontainer.Of(7, nil), result)
	case "error":
		assert.Same(t, errBoom, result.Err())
	case "panic":
		assert.Equal(t, "boom", testkit.PanicValue(result))
	case "Goexit":
		assert.Same(t, trycontainer.ErrGoexit, result.Err())
	}
}
