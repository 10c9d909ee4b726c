package task_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/trycontainer"
)

// The task times out, but its cleanup gets a context that still works, with which it could release
// a remote lock.
func ExampleDefer() {
	_, err := task.NewVoid("migrate", func(ctx context.Context) error {
		task.Defer(ctx, time.Minute, func(ctx context.Context) error {
			fmt.Println("unlocking; context error:", ctx.Err())
			return nil
		})
		return task.Sleep(ctx, time.Hour)
	}).Timeout(time.Millisecond).Await(context.Background())

	fmt.Println("timed out:", errors.Is(err, context.DeadlineExceeded))
	// Output:
	// unlocking; context error: <nil>
	// timed out: true
}

// A trip needs both a flight and a hotel. The hotel is full, so Join fails and the flight booking,
// which has succeeded, is undone.
func ExampleUndo() {
	flight := task.New("book flight", func(ctx context.Context) (string, error) {
		booking := "flight 815"
		fmt.Println("booked", booking)
		task.Undo(ctx, time.Minute, func(context.Context) error {
			fmt.Println("cancelled", booking)
			return nil
		})
		return booking, nil
	})
	hotel := task.New("book hotel", func(context.Context) (string, error) {
		return "", errors.New("the hotel is full")
	})

	fmt.Println(task.Join(context.Background(), flight, hotel))
	// Output:
	// booked flight 815
	// cancelled flight 815
	// the hotel is full
}

// One connection opens and the other does not. The caller gets no connections from All, so
// OnDiscard has to close the open one.
func ExampleTask_OnDiscard() {
	type conn struct{ host string }
	dial := func(host string) *task.Task[*conn] {
		return task.New("dial "+host, func(context.Context) (*conn, error) {
			if host == "replica" {
				return nil, errors.New("replica refused the connection")
			}
			return &conn{host}, nil
		}).OnDiscard(func(c *conn) {
			fmt.Println("closing the connection to", c.host)
		})
	}

	conns, err := task.All(context.Background(), dial("primary"), dial("replica"))
	fmt.Println(len(conns), err)
	// Output:
	// closing the connection to primary
	// 0 replica refused the connection
}

// Like sql.Rows, this cursor can be read only while the context of its query is alive. Timeout would
// cancel that context as soon as the body returns, but Keep postpones the cancellation.
func ExampleKeep() {
	type cursor struct {
		err   func() error // not nil once the cursor can no longer be read
		close func()
	}

	rows, err := task.New("query", func(ctx context.Context) (cursor, error) {
		release := task.Keep(ctx)
		return cursor{err: ctx.Err, close: release}, nil
	}).OnDiscard(func(c cursor) {
		c.close()
	}).Timeout(time.Minute).Await(context.Background())
	if err != nil {
		fmt.Println(err)
		return
	}

	fmt.Println("after Await:", rows.err())
	rows.close()
	fmt.Println("after close:", rows.err())
	// Output:
	// after Await: <nil>
	// after close: context canceled
}

// The context is already cancelled, so the body never begins, and a defer statement in it would not
// run. The Finally function is called all the same.
func ExampleTask_Finally() {
	ctx, stop := context.WithCancel(context.Background())
	stop()

	_, err := task.NewVoid("upload", func(context.Context) error {
		fmt.Println("uploading")
		return nil
	}).Finally(func(trycontainer.Try[struct{}]) {
		fmt.Println("removing the temporary file")
	}).Await(ctx)

	fmt.Println(err)
	// Output:
	// removing the temporary file
	// task not started: context canceled
}
