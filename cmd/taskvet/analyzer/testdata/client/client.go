// Package client is another package of the user's.
package client

import (
	"context"
	"database/sql"
	"time"

	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/stream"
)

type API interface{ Load(id int) *task.Task[int] }

func Load[T any](quick bool) *task.Task[T] { // want Load:"makes a new one"
	t := task.New("load", func(context.Context) (v T, err error) { return })
	if quick {
		return t.Timeout(time.Second)
	}
	return t
}

func Checked(id int) (*task.Task[int], error) { // want Checked:"makes a new one"
	if id < 0 {
		return nil, sql.ErrNoRows
	}
	return Load[int](false), nil
}

func Numbers() *stream.Stream[int] { return stream.FromSlice([]int{1}) } // want Numbers:"makes a new one"

type Plan struct{ tasks []*task.Task[int] }

func (p *Plan) Add() *task.Task[int] {
	t := Load[int](true)
	p.tasks = append(p.tasks, t)
	return t
}

func (p *Plan) First() *task.Task[int] { return p.tasks[0] }

func Query(ctx context.Context, db *sql.DB) (*sql.Rows, error) { return db.QueryContext(ctx, "") }

func KeptQuery(ctx context.Context, db *sql.DB, release *func()) (*sql.Rows, error) { // want KeptQuery:"may keep"
	*release = task.Keep(ctx)
	return Query(ctx, db)
}
