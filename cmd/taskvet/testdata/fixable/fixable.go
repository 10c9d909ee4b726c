package fixable

import (
	"context"

	"github.com/cotask/cotask/safepoint"
	"github.com/cotask/cotask/task"
)

func work(ctx context.Context) error {
	// want +1 "error of safepoint.Check is ignored"
	safepoint.Check(ctx)
	return nil
}

func outer(ctx context.Context, s *task.Scope) {
	s.Go("a", func(_ context.Context) error {
		return work(ctx) // want "uses the outer ctx"
	})
	task.Map(ctx, "b", 1, []int{1}, func(context.Context, int) (int, error) {
		return 0, ctx.Err() // want "uses the outer ctx"
	})
}
