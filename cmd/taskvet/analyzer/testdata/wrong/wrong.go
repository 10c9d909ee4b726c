package wrong

import (
	"context"
	"database/sql"
	"net/http"
	"runtime"
	"sync"
	"time"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/safepoint"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/stream"
)

func load(context.Context) (int, error) { return 1, nil }

func loader() *task.Task[int] { return task.New("load", load).Timeout(time.Second) }

func forgotten() int {
	task.New("a", load)                          // want "never runs"
	_ = task.New("b", load).Timeout(time.Second) // want "never runs"
	loader()                                     // want "never runs"
	t := task.New("c", load)                     // want "never runs"
	t = t.Timeout(time.Second)
	return t.Value()
}

func twoOwners(ctx context.Context) {
	a, b, c := loader(), loader(), loader()
	if _, err := a.Await(ctx); err != nil {
		a.Detach(ctx) // want "a gets a second owner"
	}
	_ = task.Join(ctx, b, b) // want "b gets a second owner"
	for range 3 {
		if _, err := c.Await(ctx); err == nil { // want "c gets a second owner"
			break
		}
	}
}

func ignored(ctx context.Context) {
	safepoint.Yield(ctx)         // want "error of safepoint.Yield is ignored"
	task.Keep(ctx)               // want "never released"
	defer task.Keep(ctx)         // want "never released"
	s := task.NewScope(ctx, nil) // want "never waited for"
	loader().Start(s)
	s.Cancel(nil)
	stream.Completed(loader()) // want "stream never runs"
	stream.Completed(loader()).Take(1) // want "stream never runs"
	stream.Completed(loader()).All(ctx) // want "stream never runs"
}

func cutOff(ctx context.Context, db *sql.DB, req *http.Request) {
	task.New("get", func(ctx context.Context) (*http.Response, error) {
		return http.DefaultClient.Do(req.WithContext(ctx)) // want "the .http.Response .* is cut off"
	}).Timeout(time.Second).Await(ctx)

	var queries []*task.Task[*sql.Rows]
	queries = append(queries, task.New("query", func(ctx context.Context) (*sql.Rows, error) {
		return db.QueryContext(ctx, "select 1") // want "the .sql.Rows .* is cut off"
	}))
	_, _ = task.Race(ctx, queries...)

	type wrapped struct{ *sql.Row }
	_ = task.Join(ctx, task.New("row", func(ctx context.Context) (wrapped, error) {
		return wrapped{db.QueryRowContext(ctx, "select 1")}, nil // want "the .sql.Row .* is cut off"
	}))

	_, _ = task.Map(ctx, "begin", 2, []*sql.DB{db}, func(ctx context.Context, db *sql.DB) (*sql.Tx, error) {
		return db.BeginTx(ctx, nil) // want "the .sql.Tx .* is cut off"
	})
}

var (
	mu   sync.Mutex
	jobs = make(chan int)
)

func blocks(ctx context.Context) error {
	time.Sleep(time.Second) // want "use task.Sleep"
	jobs <- 1               // want "keeps the executor's turn"
	<-jobs                  // want "keeps the executor's turn"
	for range jobs {        // want "keeps the executor's turn"
	}
	select { // want "keeps the executor's turn"
	case <-jobs:
	case <-ctx.Done():
	}
	mu.Lock()
	defer mu.Unlock()
	runtime.LockOSThread()              // want "leaves the thread locked"
	return task.Sleep(ctx, time.Second) // want "a sync lock is held"
}

func bound(ctx context.Context, e executor.Executor) {
	t := task.NewVoid("blocks", blocks)
	_ = task.Join(ctx, t.On(e), task.NewVoid("again", blocks).On(e))
}
