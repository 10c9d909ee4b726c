package wrong

import (
	"context"
	"log"
	"net/http"

	"github.com/cotask/cotask/task"
)

func valueAfterBlank(ctx context.Context, s *task.Scope, given *task.Task[int]) {
	a, b, c, d, e := loader(), loader(), loader(), loader(), loader()
	_ = task.Join(ctx, a, b.NewTrace())
	log.Print(a.Value(), b.Value()) // want "the error of Join does not stop" "the error of Join does not stop"
	c.Await(ctx)
	log.Print(c.Value()) // want "the error of Await"
	given.AwaitTry(ctx)
	log.Print(given.Value()) // want "the error of AwaitTry"

	future := d.Start(s)
	_, _ = future.Await(ctx)
	log.Print(d.Value()) // want "the error of Await"
	_ = task.Scoped(ctx, func(_ context.Context, s *task.Scope) error { e.Start(s); return nil })
	log.Print(e.Value()) // want "the error of Scoped"
}

func valuesOfASlice(ctx context.Context, tasks []*task.Task[int]) {
	_, _ = task.All(ctx, tasks...)
	for _, t := range tasks {
		log.Print(t.Value()) // want "the error of All"
	}
	log.Print(tasks[0].Value()) // want "the error of All"
}

func valueBeforeTheCheck(ctx context.Context) (int, error) {
	t := loader()
	err := task.Join(ctx, t)
	return t.Value(), err // want "the error of Join"
}

func valueAfterLogging(w http.ResponseWriter, r *http.Request) {
	t := loader()
	if err := task.Join(r.Context(), t); err != nil {
		log.Print(err)
		http.Error(w, err.Error(), http.StatusBadGateway)
	}
	log.Print(t.Value()) // want "the error of Join"
}

func valueInACase(ctx context.Context, t *task.Task[int], wanted bool) {
	switch {
	case wanted:
		var _ = task.Join(ctx, t)
		log.Print(t.Value()) // want "the error of Join"
	}
}
