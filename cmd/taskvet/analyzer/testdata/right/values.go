package right

import (
	"context"
	"log"

	"github.com/cotask/cotask/task"
)

func must(error) {}

func checksTheError(ctx context.Context, a, b, c, d, e *task.Task[int]) int {
	if err := task.Join(ctx, a); err != nil {
		log.Print(err)
		return 0
	}
	if _, err := b.Await(ctx); err != nil {
		log.Fatal(err)
	}
	must(task.Join(ctx, c))
	err := task.Join(ctx, d)
	must(err)
	if err := task.Join(ctx, e); err != nil {
		log.Print(err)
	} else {
		log.Print(e.Value())
	}
	return a.Value() + b.Value() + c.Value() + d.Value()
}

func succeeded(t *task.Task[int]) bool { return t.Result().Err() == nil }

func checksTheTask(ctx context.Context, a, b, c *task.Task[int], many []*task.Task[int]) {
	_ = task.Join(ctx, a, b)
	if a.Result().Err() == nil {
		log.Print(a.Value(), b.Value())
	}
	c.Await(ctx)
	if succeeded(c) {
		log.Print(c.Value())
	}
	task.AllTry(ctx, many...)
	if succeeded(many[0]) {
		log.Print(many[0].Value())
	}
	for _, t := range many {
		if succeeded(t) {
			log.Print(t.Value())
		}
	}
}

func checksSomethingElse(ctx context.Context, a *task.Task[int]) {
	if values, _ := task.All(ctx, a); values != nil {
		log.Print(a.Value())
	}
	loaded := false
	b := task.New("b", func(context.Context) (int, error) { loaded = true; return 1, nil })
	b.Await(ctx)
	if loaded {
		log.Print(b.Value())
	}
}

func cannotFail(ctx context.Context) int {
	t := task.New("t", load).OrElse(func(error) (int, error) { return 0, nil })
	_ = task.Join(ctx, t)
	return t.Value()
}
