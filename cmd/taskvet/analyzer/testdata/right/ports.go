package right

import (
	"bytes"
	"context"
	"database/sql"
	"io"
	"iter"
	"log"
	"net"
	"net/http"
	"slices"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"cases/client"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/errgroup"
	"github.com/cotask/cotask/task/service"
	"github.com/cotask/cotask/task/tasksync"
)

func independentResults(ctx context.Context, pool *pgxpool.Pool, db *sql.DB, req *http.Request, release *func(), keep func(context.Context)) error {
	return task.Join(ctx,
		task.New("dial", func(ctx context.Context) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "", "") }),
		task.New("connect", func(ctx context.Context) (*pgx.Conn, error) { return pgx.Connect(ctx, "") }),
		task.New("begin", func(ctx context.Context) (pgx.Tx, error) { return pool.Begin(ctx) }),
		task.New("prepare", func(ctx context.Context) (*sql.Stmt, error) { return db.PrepareContext(ctx, "") }),
		task.New("request", func(ctx context.Context) (*http.Request, error) { return req.WithContext(ctx), nil }),
		task.New("kept elsewhere", func(ctx context.Context) (*sql.Rows, error) { return client.KeptQuery(ctx, db, release) }),
		task.New("kept by a value", func(ctx context.Context) (*sql.Rows, error) { keep(ctx); return client.Query(ctx, db) }),
		task.New("uncancelled", func(ctx context.Context) (*sql.Tx, error) {
			ctx = context.WithoutCancel(ctx)
			return db.BeginTx(ctx, nil)
		}),
		task.New("collected", func(ctx context.Context) ([]int, error) {
			rows, _ := pool.Query(ctx, "")
			return pgx.CollectRows(rows, pgx.RowTo[int])
		}),
		task.New("buffered", func(ctx context.Context) (*http.Response, error) {
			resp, _ := http.DefaultClient.Do(req.WithContext(ctx))
			data, err := io.ReadAll(resp.Body)
			resp.Body = io.NopCloser(bytes.NewReader(data))
			return resp, err
		}))
}

func ownedElsewhere(ctx context.Context, plan *client.Plan, s *task.Scope, start func(*task.Scope) *task.Task[int]) int {
	plan.Add()
	start(s)
	_, _ = client.Checked(1)
	later := client.Load[int](true)
	defer func() { _ = later.Value() }()
	later.Await(ctx)
	for n, err := range client.Numbers().All(ctx) {
		log.Print(n, err)
	}
	_ = s.TrySubmit(ctx, "on purpose", func(context.Context) error { return nil })
	return plan.First().Value()
}

func comparisons(ctx context.Context, g *errgroup.Group) bool {
	err := task.Sleep(ctx, 1)
	if err == io.EOF {
		return true
	}
	err = ctx.Err()
	return err == context.Canceled || g.Wait() == context.Canceled
}

func alwaysWaits(ctx context.Context, how int) (*task.Scope, error) {
	if how == 0 {
		return nil, nil
	}
	s := task.NewScope(ctx, nil)
	switch how {
	case 1:
		log.Fatal("no")
	case 2:
		return s, nil
	case 3:
		defer func() { _ = s.Wait(ctx) }()
	default:
		if err := s.Wait(ctx); err != nil {
			return nil, err
		}
	}
	return nil, nil
}

func closesOnPurpose(ctx context.Context, listener net.Listener, queue *tasksync.Queue[int]) error {
	_ = task.Scoped(ctx, func(ctx context.Context, s *task.Scope) error {
		defer listener.Close()
		s.Go("accept", func(context.Context) error { _, err := listener.Accept(); return err })
		<-ctx.Done()
		return nil
	})
	return task.Scoped(ctx, func(ctx context.Context, s *task.Scope) error {
		jobs := make(chan int, 1)
		defer close(jobs)
		defer queue.Close(nil)
		jobs <- 1
		s.Go("work", func(ctx context.Context) error { <-jobs; _, err := queue.Get(ctx); return err })
		return nil
	})
}

func attemptsLater(ctx context.Context) (task.RetryPolicy, service.Part) {
	p := task.RetryPolicy{MaxDelay: 1}
	p.MaxAttempts = 3
	task.New("t", load).Retry(p).Await(ctx)
	return task.RetryPolicy{}, service.Part{Restart: task.RetryPolicy{}}
}

func neverWaitsInside(ctx context.Context, e executor.Executor, once *sync.Once) {
	task.NewVoid("bound", func(context.Context) error {
		once.Do(func() { log.Print("once") })
		_, stop := iter.Pull(slices.Values([]int{1}))
		stop()
		return nil
	}).On(e).Await(ctx)
}
