package main

import (
	"context"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/service"
)

const schema = `
	CREATE TABLE IF NOT EXISTS audit (id bigint PRIMARY KEY, event text NOT NULL);
	CREATE TABLE IF NOT EXISTS audit_totals (event text PRIMARY KEY, total bigint NOT NULL)`

// A postgresStore keeps each audit record, and a total for each event.
type postgresStore struct{ pool *pgxpool.Pool }

// part waits for a database that is still starting.
func (p postgresStore) part() service.Part {
	return service.Part{
		Name: "database",
		Run: func(ctx context.Context, _ func()) error {
			_, err := p.pool.Exec(ctx, schema)
			return err
		},
		Restart: task.RetryPolicy{MaxAttempts: 8},
		Stop: func(context.Context) error {
			p.pool.Close() // waits for the connections that are in use
			slog.Info("database closed", "connections", p.pool.Stat().TotalConns())
			return nil
		},
	}
}

func (p postgresStore) write(ctx context.Context, r record) error {
	tx, err := p.pool.Begin(ctx)
	if err != nil {
		return err
	}
	task.Undo(ctx, time.Second, func(ctx context.Context) error {
		_ = tx.Rollback(ctx) // if this fails, pgx closes the connection, which rolls back too
		return nil
	})
	// An earlier attempt may have been committed, and only its answer lost.
	inserted, err := tx.Exec(ctx, `INSERT INTO audit VALUES ($1, $2) ON CONFLICT DO NOTHING`, r.id, r.event)
	if err != nil {
		return err
	}
	if _, err := tx.Exec(ctx, `INSERT INTO audit_totals VALUES ($1, $2)
		ON CONFLICT (event) DO UPDATE SET total = audit_totals.total + $2`, r.event, inserted.RowsAffected()); err != nil {
		return err
	}
	return tx.Commit(ctx)
}
