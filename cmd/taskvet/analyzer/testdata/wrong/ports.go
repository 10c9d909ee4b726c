package wrong

import (
	"context"
	"database/sql"
	"io"
	"iter"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	health "google.golang.org/grpc/health/grpc_health_v1"

	"cases/client"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/service"
	"github.com/cotask/cotask/task/stream"
)

func openResults(ctx context.Context, s *task.Scope, pool *pgxpool.Pool, rpc health.HealthClient, db *sql.DB) {
	task.New("rows", func(ctx context.Context) (pgx.Rows, error) {
		return pool.Query(ctx, "") // want "the pgx.Rows .* is cut off"
	}).Timeout(time.Second).Await(ctx)
	task.New("stream", func(ctx context.Context) (watch health.Health_WatchClient, err error) {
		watch, err = rpc.Watch(context.WithValue(ctx, 1, 2), nil) // want "ServerStreamingClient.* is cut off"
		return
	}).Start(s)

	type cursor struct{ rows *sql.Rows }
	task.New("wrapped", func(ctx context.Context) (*cursor, error) {
		rows, err := client.Query(ctx, db) // want "sql.Rows .* is cut off"
		return &cursor{rows: rows}, err
	}).Start(s)
	download().Timeout(time.Second).Await(ctx)
}

func download() *task.Task[io.Reader] {
	return task.New("download", func(ctx context.Context) (io.Reader, error) {
		req, _ := http.NewRequestWithContext(ctx, http.MethodGet, "", nil)
		resp, err := http.DefaultClient.Do(req) // want "http.Response .* is cut off"
		if err == nil && resp.StatusCode != http.StatusOK {
			resp.Body.Close()
			return nil, io.EOF
		}
		return resp.Body, err
	})
}

type store[T any] struct{ pool *pgxpool.Pool }

func (s *store[T]) row(ctx context.Context) (pgx.Row, error) {
	return s.pool.QueryRow(ctx, ""), nil // want "the pgx.Row .* is cut off"
}

func nap[T any](context.Context) (v T, err error) {
	time.Sleep(time.Second) // want "use task.Sleep"
	return
}

func otherBodies(ctx context.Context, s *store[int], e executor.Executor) error {
	return task.Join(ctx, task.New("method", s.row), task.New("instance", nap[int]).On(e))
}

func fromAnyFunction(ctx context.Context, api client.API, build func() *task.Task[int]) {
	client.Load[int](true)             // want "task never runs"
	api.Load(1).NewTrace()             // want "task never runs"
	build()                            // want "task never runs"
	client.Numbers().Take(1)           // want "stream never runs"
	_ = client.Load[int](true).Value() // want "task never runs"
	t, _ := client.Checked(1)          // want "task never runs"
	t.Timeout(time.Second)

	early, numbers := api.Load(2), client.Numbers()
	_ = early.Value() // want "early has no owner yet"
	early.Await(ctx)
	for range numbers.All(ctx) { // want "drops the stream's error"
	}
	for n, _ := range numbers.All(ctx) { // want "numbers gets a second owner" "drops the stream's error"
		_ = n
	}
}

func ignoredErrors(ctx context.Context, s *task.Scope) {
	s.Submit(ctx, "a", blocks)                                                   // want "error of Submit is ignored"
	s.TrySubmit(ctx, "b", blocks)                                                // want "error of TrySubmit is ignored"
	task.All(ctx, loader())                                                      // want "error of All is ignored"
	go task.Scoped(ctx, func(context.Context, *task.Scope) error { return nil }) // want "error of Scoped is ignored"
}

func comparisons(ctx context.Context) bool {
	_, err := loader().Await(ctx)
	switch err {
	case context.DeadlineExceeded: // want "this comparison fails"
	}
	return ctx.Err() != err || task.Sleep(ctx, 1) == context.Canceled // want "this comparison fails" "this comparison fails"
}

func skipsWait(ctx context.Context) error {
	s := task.NewScope(ctx, nil)
	for range 3 {
		if err := s.Submit(ctx, "job", blocks); err != nil {
			return err // want "this return skips s.Wait"
		}
	}
	return s.Wait(ctx)
}

func closesEarly(ctx context.Context, rows *sql.Rows) error {
	return task.Scoped(ctx, func(ctx context.Context, s *task.Scope) error {
		file, _ := os.Create("out")
		defer file.Close() // want "while the scope's tasks still use file"
		results := make(chan int, 9)
		defer close(results) // want "while the scope's tasks still use results"
		defer rows.Close()
		for rows.Next() {
			s.Go("write", func(context.Context) error { results <- 1; return file.Sync() })
		}
		return rows.Err()
	})
}

var patient = task.RetryPolicy{MaxDelay: time.Hour} // want "no MaxAttempts"

func noAttempts(ctx context.Context) service.Part {
	loader().Retry(task.RetryPolicy{}).Retry(patient).Await(ctx) // want "no MaxAttempts"
	return service.Part{Restart: task.RetryPolicy{MaxDelay: 1}}  // want "no MaxAttempts"
}

func holdsTheTurn(ctx context.Context, e executor.Executor, once *sync.Once, numbers *stream.Stream[int]) {
	task.NewVoid("bound", func(ctx context.Context) (err error) {
		once.Do(func() { err = task.Sleep(ctx, time.Second) }) // want "sync.Once is held across a wait"
		_, stop := iter.Pull2(numbers.All(ctx))                // want "iter.Pull waits on another goroutine"
		stop()
		return err
	}).On(e).Await(ctx)
}
