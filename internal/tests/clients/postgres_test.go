package clients_test

import (
	"context"
	"database/sql"
	"os"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	_ "github.com/lib/pq"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/task"
)

// withEachDriver runs test against the real server that make integration starts.
func withEachDriver(t *testing.T, test func(*testing.T, *sql.DB)) {
	url := os.Getenv("COTASK_TEST_POSTGRES")
	if url == "" {
		t.Skip("COTASK_TEST_POSTGRES is not set to the URL of a database")
	}
	for _, driver := range []string{"postgres", "pgx"} {
		t.Run(driver, func(t *testing.T) {
			db, err := sql.Open(driver, url+"?sslmode=disable")
			require.NoError(t, err)
			defer db.Close()
			test(t, db)
		})
	}
}

func TestPostgresQueryThatASiblingCancelsIsAnEcho(t *testing.T) {
	withEachDriver(t, func(t *testing.T, db *sql.DB) {
		query := "SELECT pg_sleep(600) -- " + t.Name() //nolint:gosec // the name of this test
		err := task.Join(t.Context(),
			task.NewVoid("query", func(ctx context.Context) error { _, err := db.ExecContext(ctx, query); return err }),
			task.NewVoid("fail", func(ctx context.Context) error {
				for sleeping := 0; sleeping == 0; {
					row := db.QueryRowContext(ctx, "SELECT count(*) FROM pg_stat_activity WHERE query = $1 AND wait_event = 'PgSleep'", query)
					if err := row.Scan(&sleeping); err != nil {
						return err
					}
				}
				return errDatabase
			}))
		assert.Same(t, errDatabase, err)
	})
}

func TestPostgresStatementTimeoutIsAFailureUnderALiveContext(t *testing.T) {
	withEachDriver(t, func(t *testing.T, db *sql.DB) {
		_, err := db.ExecContext(t.Context(), "SET statement_timeout = 1; SELECT pg_sleep(600)")
		assert.ErrorContains(t, err, "57014")
		assert.False(t, cancel.Is(t.Context(), err))
	})
}

func TestPostgresCommitAfterACancellationIsAnEcho(t *testing.T) {
	withEachDriver(t, func(t *testing.T, db *sql.DB) {
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		tx, err := db.BeginTx(ctx, nil)
		require.NoError(t, err)
		stop()
		require.Eventually(t, func() bool { return db.Stats().InUse == 0 }, time.Minute, time.Millisecond)
		err = tx.Commit()
		assert.ErrorIs(t, err, sql.ErrTxDone)
		assert.True(t, cancel.Is(ctx, err))
	})
}
