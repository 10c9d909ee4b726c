package fixable

import (
	"context"
	"errors"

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
	_, _ = task.Map(ctx, "b", 1, []int{1}, func(context.Context, int) (int, error) {
		return 0, ctx.Err() // want "uses the outer ctx"
	})
}

func redeclares(ctx context.Context, s *task.Scope, own int) {
	s.Go("c", func(context.Context) error {
		ctx := context.WithValue(ctx, own, 2) // want "uses the outer ctx"
		return work(ctx)
	})
	s.Go("d", func(_ context.Context) (err error) {
		defer work(ctx) // want "uses the outer ctx"
		var ctx int
		_ = ctx
		return
	})
}

func ignores(ctx context.Context, s *task.Scope) (err error) {
	// want +1 "error of Submit is ignored"
	s.Submit(ctx, "e", work)
	if err = task.Sleep(ctx, 1); err != context.Canceled { // want "this comparison fails"
		return errors.New("other")
	}
	return
}
