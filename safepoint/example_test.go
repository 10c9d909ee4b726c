package safepoint_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/safepoint"
	"github.com/cotask/cotask/task"
)

// A loop that only computes calls Check, so that it stops soon after its context is cancelled.
func Example() {
	ctx, stop := context.WithCancelCause(context.Background())
	for i := range 1_000_000 {
		if err := safepoint.Check(ctx); err != nil {
			fmt.Println("stopped at", i, "by", err)
			break
		}
		if i == 41 {
			stop(errors.New("found it")) // in a real program, another goroutine does this
		}
	}
	stop(nil)
	// Output: stopped at 42 by context canceled: found it
}

// A transfer must not stop between the debit and the credit. Shield gives the credit five more seconds
// after the request is cancelled.
func ExampleShield() {
	ctx, stop := context.WithCancel(context.Background())
	stop() // the client has gone, but the debit was made

	shielded, release := safepoint.Shield(ctx, 5*time.Second)
	defer release()
	fmt.Println("request:", safepoint.Check(ctx))
	fmt.Println("credit:", safepoint.Check(shielded))
	// Output:
	// request: context canceled
	// credit: <nil>
}

// io.Copy takes no context. Reader makes the copy stop when the context is cancelled.
func ExampleReader() {
	ctx, stop := context.WithCancelCause(context.Background())
	upload := safepoint.Reader(ctx, strings.NewReader("header and a very long body"))

	fmt.Println(io.CopyN(io.Discard, upload, 6))
	stop(errors.New("client has gone"))
	fmt.Println(io.Copy(io.Discard, upload))
	// Output:
	// 6 <nil>
	// 0 context canceled: client has gone
}

// A serial executor runs one task at a time. The long task calls Yield after each page, so the short
// task does not have to wait for the whole report.
func ExampleYield() {
	report := task.NewVoid("report", func(ctx context.Context) error {
		for page := 1; page <= 3; page++ {
			fmt.Println("report page", page)
			if err := safepoint.Yield(ctx); err != nil {
				return err
			}
		}
		return nil
	})
	lookup := task.NewVoid("lookup", func(context.Context) error {
		fmt.Println("lookup")
		return nil
	})

	both := task.NewVoid("both", func(ctx context.Context) error { return task.Join(ctx, report, lookup) })
	if _, err := both.On(executor.NewSerial("index")).Await(context.Background()); err != nil {
		fmt.Println(err)
	}
	// Output:
	// report page 1
	// lookup
	// report page 2
	// report page 3
}
