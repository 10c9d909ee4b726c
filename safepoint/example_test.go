package safepoint_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cotask/cotask/safepoint"
)

func Example() {
	ctx, stop := context.WithCancelCause(context.Background())
	for i := range 1_000_000 {
		if err := safepoint.Check(ctx); err != nil {
			fmt.Println("stopped at", i, "by", err)
			break
		}
		if i == 41 {
			stop(errors.New("found it"))
		}
	}
	stop(nil)
	// Output: stopped at 42 by context canceled: found it
}

func ExampleShield() {
	ctx, stop := context.WithCancel(context.Background())
	stop() // the client has gone, but the debit was made

	shielded, lower := safepoint.Shield(ctx, 5*time.Second)
	defer lower()
	fmt.Println("credit:", safepoint.Check(shielded))
	// Output: credit: <nil>
}
