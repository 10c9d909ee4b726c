package client

import (
	"context"
	"database/sql"
	"net/http"

	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/taskhttp"
)

func Get(req *http.Request) *task.Task[*http.Response] { // want Get:"makes a new one" Get:"returns a response"
	return taskhttp.RequestOK("get", nil, req).Retry(task.RetryPolicy{MaxAttempts: 3})
}

// A Feed has no method that gives it away as a cursor.
type Feed interface{ More() (string, bool) }

type feed struct{ rows *sql.Rows }

func (f *feed) More() (string, bool) { return "", f.rows.Next() }

func OpenFeed(ctx context.Context, db *sql.DB) (Feed, error) { // want OpenFeed:"hides an open result"
	rows, err := db.QueryContext(ctx, "")
	return &feed{rows}, err
}

func AsFeed(rows *sql.Rows) Feed { return &feed{rows: rows} } // want AsFeed:"hides an open result"

type Cursor[T any] interface {
	Next() (T, bool)
	Close() error
}

type Store interface {
	Orders(ctx context.Context) (Cursor[int], error)
	Users(ctx context.Context) (Cursor[string], error)
}

type Postgres struct{ release func() }

func (p *Postgres) Users(ctx context.Context) (Cursor[string], error) { // want Users:"may keep"
	p.release = task.Keep(ctx)
	return nil, nil
}
