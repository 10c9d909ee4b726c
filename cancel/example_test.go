package cancel_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/cotask/cotask/cancel"
)

func Example() {
	shutdown := cancel.NewSource()
	ctx, release := cancel.Merge(context.Background(), shutdown.Token())
	defer release()

	errDraining := errors.New("server is draining")
	shutdown.Cancel(errDraining)

	err := cancel.Err(ctx)
	fmt.Println(err)
	fmt.Println(errors.Is(err, context.Canceled), errors.Is(err, errDraining))
	// Output:
	// context canceled: server is draining
	// true true
}

func ExampleIs() {
	ctx, stop := context.WithCancel(context.Background())
	stop()

	mixed := errors.Join(ctx.Err(), errors.New("rollback failed"))
	fmt.Println("errors.Is:", errors.Is(mixed, context.Canceled))
	fmt.Println("cancel.Is:", cancel.Is(ctx, mixed))
	// Output:
	// errors.Is: true
	// cancel.Is: false
}
