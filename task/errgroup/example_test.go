package errgroup_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/cotask/cotask/task/errgroup" // in place of golang.org/x/sync/errgroup
)

func ExampleWithContext() {
	g, ctx := errgroup.WithContext(context.Background())
	g.Go(func() error { <-ctx.Done(); return ctx.Err() })
	g.Go(func() error { return errors.New("no such user") })
	fmt.Println(g.Wait())
	// Output: no such user
}
