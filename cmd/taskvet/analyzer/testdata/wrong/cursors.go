package wrong

import (
	"context"
	"database/sql"

	"cases/client"

	"github.com/cotask/cotask/task"
)

type rowsLike interface {
	Next() bool
	Close() error
}

type pager struct {
	ctx  context.Context
	rows *sql.Rows
}

func (*pager) Next() bool   { return false }
func (*pager) Close() error { return nil }

func newPager(ctx context.Context) rowsLike { return &pager{ctx: ctx} }

func ownCursors(ctx context.Context, db *sql.DB, store client.Store, open func(context.Context) (rowsLike, error)) error {
	return task.Join(ctx,
		task.New("method", func(ctx context.Context) (client.Cursor[int], error) {
			return store.Orders(ctx) // want `the client.Cursor\[int\] .* is cut off`
		}),
		task.New("function value", func(ctx context.Context) (rowsLike, error) {
			return open(ctx) // want "the wrong.rowsLike .* is cut off"
		}),
		task.New("any methods", func(ctx context.Context) (client.Feed, error) {
			return client.OpenFeed(ctx, db) // want "the client.Feed .* is cut off"
		}),
		task.New("wrapped", func(ctx context.Context) (client.Feed, error) {
			rows, err := db.QueryContext(ctx, "")
			return client.AsFeed(rows), err // want "the client.Feed .* is cut off"
		}),
		task.New("converted", func(ctx context.Context) (rowsLike, error) {
			rows, err := db.QueryContext(ctx, "") // want "sql.Rows .* is cut off"
			return any(rows).(rowsLike), err
		}),
		task.New("field", func(ctx context.Context) (_ rowsLike, err error) {
			p := new(pager)
			p.rows, err = db.QueryContext(ctx, "") // want "sql.Rows .* is cut off"
			return p, err
		}),
		task.New("holds the context", func(ctx context.Context) (rowsLike, error) {
			return newPager(ctx), nil // want "the wrong.rowsLike .* is cut off"
		}))
}
