package right

import (
	"context"
	"database/sql"
	"io"

	"cases/client"

	"github.com/cotask/cotask/task"
)

type inMemory struct{ left int }

func (*inMemory) Next() (int, bool) { return 0, false }
func (*inMemory) Close() error      { return nil }

func preloaded(ctx context.Context, db *sql.DB) (client.Cursor[int], error) {
	var n int
	err := db.QueryRowContext(ctx, "").Scan(&n)
	return &inMemory{n}, err
}

type ownContext interface {
	Next(context.Context) (int, error)
	Close() error
}

type source interface {
	Open(context.Context) (ownContext, error)
	Lock(context.Context) (io.Closer, error)
	Kept(context.Context) (client.Cursor[int], error)
}

type keeper struct{ release func() }

func (k *keeper) Kept(ctx context.Context) (client.Cursor[int], error) { // want Kept:"may keep"
	k.release = task.Keep(ctx)
	return nil, nil
}

func ownCursors(ctx context.Context, db *sql.DB, store client.Store, src source, release *func()) error {
	task.New("plain", func(ctx context.Context) (client.Cursor[int], error) { return store.Orders(ctx) }).Await(ctx)
	return task.Join(ctx,
		task.New("kept", func(ctx context.Context) (client.Cursor[int], error) {
			*release = task.Keep(ctx)
			return store.Orders(ctx)
		}),
		task.New("uncancelled", func(ctx context.Context) (client.Feed, error) { return client.OpenFeed(context.WithoutCancel(ctx), db) }),
		task.New("kept in another package", func(ctx context.Context) (client.Cursor[string], error) { return store.Users(ctx) }),
		task.New("kept in this package", func(ctx context.Context) (client.Cursor[int], error) { return src.Kept(ctx) }),
		task.New("preloaded", func(ctx context.Context) (client.Cursor[int], error) { return preloaded(ctx, db) }),
		task.New("takes a context", func(ctx context.Context) (ownContext, error) { return src.Open(ctx) }),
		task.New("only closes", func(ctx context.Context) (io.Closer, error) { return src.Lock(ctx) }))
}
